#pragma once

#include "mount/file_system.h"

struct fuse_session;

namespace headrace::cli {

struct FuseOptions {
  std::string folder;
  std::string source;  // as `mount` and `df` show it
  Duration refresh{};
  bool allows_others = false;
  std::function<void(std::string_view)> log;
};

// Puts a FileSystem before the kernel, from construction to destruction.
class FuseSession {
 public:
  // Throws kUsage in a build without libfuse.
  static void require_support();

  FuseSession(FileSystem& files, FuseOptions options);
  ~FuseSession();

  // Until it is unmounted, or SIGINT, SIGTERM or SIGHUP comes.
  void serve();
  // Safe for any thread, and it does not wait.
  void invalidate(InodeNumber folder, const std::string& name);

 private:
  struct Operations;

  FileSystem& files_;
  FuseOptions options_;
  fuse_session* session_ = nullptr;
  std::atomic<bool> is_serving_{true};
  std::atomic<bool> is_invalidating_{false};
  Timer invalidations_;
};

}  // namespace headrace::cli
