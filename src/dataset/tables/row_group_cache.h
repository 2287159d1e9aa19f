#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "dataset/tables/row_group.h"

namespace headrace {

// Keeps the row groups that were used last in memory. One that has to be decoded a second time, as
// under a global shuffle, goes to a nameless file in the cache folder. Safe for any thread.
class RowGroupCache {
 public:
  RowGroup get(uint64_t key, const std::function<RowGroup()>& decode);

 private:
  bool take_disk_room(uint64_t bytes);
  void keep_in_memory(uint64_t key, const RowGroup& group);

  std::mutex mutex_;
  std::condition_variable decoded_;
  std::unordered_set<uint64_t> under_way_;
  std::unordered_set<uint64_t> seen_;
  std::unordered_map<uint64_t, RowGroup> on_disk_;
  std::list<std::pair<uint64_t, RowGroup>> recent_;  // the last used first
  uint64_t memory_bytes_ = 0;
  std::optional<uint64_t> disk_room_;
};

}  // namespace headrace
