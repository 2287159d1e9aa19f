#pragma once

#include <span>

#include "cache/key.h"

namespace headrace {

// Memory that this user's processes on this host find by a name. It is a System V segment that is
// marked as removed from the start, so it ends with the last of them, however they end, and the
// size of /dev/shm does not limit it.
class SharedMemory {
 public:
  // Whoever comes first chooses the size, and finds it zeroed. Throws kIo.
  SharedMemory(const CacheKey& name, uint64_t size);
  ~SharedMemory();
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;

  // Aligned to a page.
  std::span<char> bytes() const { return bytes_; }

 private:
  bool attach(int id, uint64_t size);
  void detach();

  std::span<char> bytes_;
};

}  // namespace headrace
