#pragma once

#include <set>

#include "writeback/change.h"

namespace headrace {

// Decides which acknowledged changes may go to the origin now. Many go at once, but:
// - a change waits for earlier ones of its own path, and of the folders above and below it;
// - a removal waits for all earlier puts, and for those that have taken their place, so that what
//   replaces a file is there first;
// - an empty file, such as _SUCCESS, waits for all earlier files that are not empty.
// For one thread at a time.
class UploadQueue {
 public:
  struct Job {
    std::shared_ptr<const Change> change;
    CancelFlag is_needless;  // its file has been removed since
  };

  // Uploads that are under way hold about `memory`, or what a single one needs.
  explicit UploadQueue(uint64_t memory) : memory_(memory) {}

  // It replaces an earlier change with the same key.
  void add(std::shared_ptr<const Change> change, Clock::time_point due);
  // For when it is not known which puts have taken the place of others.
  void hold_all_removals();
  bool holds_removal_of(const std::string& key) const;

  // The jobs that start now. `next` is lowered to when another will be due.
  std::vector<Job> take(Clock::time_point now, Clock::time_point& next);
  void succeed(const Change& change);
  void postpone(const Change& change, Clock::time_point now);

  // No change waits for its time any more; with `failed_too`, not even after a failure.
  void hurry(bool failed_too);

  size_t size() const { return waiting_.size(); }
  size_t running() const { return running_.size(); }
  std::vector<const Change*> all() const;

 private:
  struct Waiting {
    std::shared_ptr<const Change> change;
    Clock::time_point due;
    int failures = 0;
  };

  void hold_removals(uint64_t from, uint64_t to);
  bool is_held(uint64_t removal) const;
  std::vector<Job> scan(Clock::time_point now, Clock::time_point& next);

  uint64_t memory_;
  uint64_t hurried_up_to_ = 0;
  std::map<uint64_t, Waiting> waiting_;      // by number, with those that run
  std::map<std::string, uint64_t> numbers_;  // by key
  std::map<uint64_t, Job> running_;
  std::set<uint64_t> puts_;  // that wait or run
  // The removals from one number to another wait for all puts up to that. These do not overlap.
  std::map<uint64_t, uint64_t> holds_;
};

}  // namespace headrace
