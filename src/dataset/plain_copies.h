#pragma once

#include <mutex>

#include "base/compression.h"
#include "dataset/index/shard_index.h"

namespace headrace {

// By content. Throws kData for a compression that Headrace knows of but cannot read.
Compression recognise_compression(std::string_view head, std::string_view file_name);

Inflater::Kind inflater_for(Compression compression);

// As much of the plain content as `head` yields, up to a few KiB.
std::string inflate_head(std::string_view head, Compression compression);

// Local copies of objects that cannot be read in place, in the cache folder. Together they stay
// within HEADRACE_INFLATED_SIZE, else half of what their disk has for them. Safe for any thread.
class PlainCopies {
 public:
  // `cache_folder` is asked only when a copy is needed.
  explicit PlainCopies(std::function<std::string()> cache_folder)
      : cache_folder_(std::move(cache_folder)) {}

  // Makes the copy, whole or not at all, if it is not there. `on_advance` is then told by how many
  // of the object's bytes it has come further. Errors do not name the URL.
  Object get(Store& store, const Object& object, Compression compression,
             const std::function<void(uint64_t)>& on_advance);

 private:
  void reserve(const std::string& folder, uint64_t bytes);

  std::function<std::string()> cache_folder_;
  std::mutex mutex_;
  std::optional<uint64_t> limit_;
  uint64_t used_ = 0;
};

}  // namespace headrace
