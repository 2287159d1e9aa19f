#include "writeback/upload_queue.h"

#include "base/path.h"

namespace headrace {
namespace {

constexpr size_t kUploadsAtOnce = 32;
// While others run. Looking further each time would make a long queue slow whose head is held up.
constexpr size_t kChangesLookedAt = 1024;
constexpr std::chrono::seconds kLongestUploadPause{32};

// The part that is being filled, and those under way.
uint64_t memory_for(const Change& change) {
  return std::min(2 * size_of(change.pieces), 48 * kMiB);
}

bool is_related_to_any(const std::string& path, const std::set<std::string_view>& others) {
  for (std::string_view above = path; !above.empty() && above != "/"; above = parent_path(above)) {
    if (others.contains(above)) return true;
  }
  const std::string prefix = path + "/";
  const auto below = others.lower_bound(prefix);
  return below != others.end() && below->starts_with(prefix);
}

}  // namespace

void UploadQueue::add(std::shared_ptr<const Change> change, Clock::time_point due) {
  const uint64_t number = change->number;
  const std::string key = change->key();
  waiting_.erase(std::exchange(numbers_[key], number));
  for (const auto& [earlier, job] : running_) {
    if (change->is_removal() && job.change->key() == key) *job.is_needless = true;
  }
  waiting_[number] = {std::move(change), due};
}

bool UploadQueue::holds_removal_of(const std::string& key) const {
  const auto found = numbers_.find(key);
  return found != numbers_.end() && waiting_.at(found->second).change->is_removal();
}

std::vector<UploadQueue::Job> UploadQueue::take(Clock::time_point now, Clock::time_point& next) {
  std::set<std::string_view> earlier;
  uint64_t memory = 0;
  for (const auto& [number, job] : running_) {
    earlier.insert(job.change->path);
    memory += memory_for(*job.change);
  }
  std::vector<Job> jobs;
  bool follows_put = false;
  bool follows_bytes = false;
  size_t left_to_look_at = running_.empty() ? SIZE_MAX : kChangesLookedAt;
  for (const auto& [number, waiting] : waiting_) {
    if (running_.size() == kUploadsAtOnce || left_to_look_at-- == 0) break;
    const Change& change = *waiting.change;
    const bool is_put = change.kind == Change::Kind::kPut;
    const bool has_bytes = size_of(change.pieces) > 0;
    const bool is_early = waiting.due > now && (waiting.failures > 0 || number > hurried_up_to_);
    if (is_early) next = std::min(next, waiting.due);
    if (is_early && waiting.failures == 0) break;  // and so are all later ones
    if (!is_early && !(change.is_removal() && follows_put) &&
        !(is_put && !has_bytes && follows_bytes) && !is_related_to_any(change.path, earlier)) {
      memory += memory_for(change);
      if (memory > memory_ && !running_.empty()) break;
      jobs.push_back(
          running_[number] = {waiting.change, std::make_shared<std::atomic<bool>>(false)});
    }
    earlier.insert(change.path);
    follows_put |= is_put;
    follows_bytes |= has_bytes;
  }
  return jobs;
}

void UploadQueue::succeed(const Change& change) {
  if (waiting_.erase(change.number) > 0) numbers_.erase(change.key());
  running_.erase(change.number);
}

void UploadQueue::postpone(const Change& change, Clock::time_point now) {
  if (const auto found = waiting_.find(change.number); found != waiting_.end()) {
    Waiting& waiting = found->second;
    waiting.due =
        now + std::min<Duration>(kLongestUploadPause,
                                 std::chrono::seconds(1 << std::min(waiting.failures++, 8)));
  }
  running_.erase(change.number);
}

void UploadQueue::hurry(bool failed_too) {
  if (!waiting_.empty()) hurried_up_to_ = waiting_.rbegin()->first;
  if (!failed_too) return;
  for (auto& [number, waiting] : waiting_) waiting.due = {};
}

std::vector<const Change*> UploadQueue::all() const {
  std::vector<const Change*> changes;
  changes.reserve(waiting_.size());
  for (const auto& [number, waiting] : waiting_) changes.push_back(waiting.change.get());
  return changes;
}

}  // namespace headrace
