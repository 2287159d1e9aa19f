#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "cli/command.h"

int main(int count, char** arguments) try {
  using namespace headrace::cli;
  std::signal(SIGPIPE, SIG_IGN);
  // A program that `energy` runs gets its words and its limits as they are.
  const bool wraps = count > 1 && std::string_view(arguments[1]) == "energy";
  char** const end = arguments + count;
  char** const own_end = wraps ? std::find(arguments, end, std::string_view("--")) : end;
  // A daemon has a socket and some files for each stream of each client.
  if (rlimit files{}; !wraps && ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  return run_program(static_cast<int>(own_end - arguments), arguments, [&](Command& program) {
    for (const auto add : {add_demo, add_serve, add_index, add_inspect, add_verify, add_pack,
                           add_bench, add_ls, add_cp, add_cache, add_mount, add_relay, add_report})
      add(program);
    add_energy(program, own_end == end ? end : own_end + 1);
  });
} catch (...) {  // from making the parser, or from reporting another error
  std::fputs("headrace: an internal error occurred\n", stderr);
  return 1;
}
