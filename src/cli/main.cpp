#include <sys/resource.h>

#include <csignal>
#include <cstdio>

#include "cli/command.h"

int main(int count, char** arguments) try {
  using namespace headrace::cli;
  std::signal(SIGPIPE, SIG_IGN);
  // A daemon has a socket and some files for each stream of each client.
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  return run_program(count, arguments, [](Command& program) {
    for (const auto add : {add_demo, add_serve, add_index, add_inspect, add_verify, add_pack,
                           add_bench, add_ls, add_cp, add_cache, add_mount, add_relay})
      add(program);
  });
} catch (...) {  // from making the parser, or from reporting another error
  std::fputs("headrace: an internal error occurred\n", stderr);
  return 1;
}
