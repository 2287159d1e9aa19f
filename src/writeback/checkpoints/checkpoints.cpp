#include "writeback/checkpoints/checkpoints.h"

#include <numeric>
#include <ranges>

#include "base/interrupt.h"
#include "base/path.h"

namespace headrace {
namespace {

constexpr std::string_view kMeetingsFolder = ".meetings";

CheckpointOptions completed(CheckpointOptions options) {
  if (options.rank >= options.world_size)
    fail(ErrorKind::kUsage, "rank {} is not below the world size {}", options.rank,
         options.world_size);
  if (options.keep == 0U) fail(ErrorKind::kUsage, "keep must be at least 1");
  if (!options.writers) {
    options.writers.emplace(options.world_size);
    std::iota(options.writers->begin(), options.writers->end(), 0);
  }
  std::vector<uint64_t>& writers = *options.writers;
  std::ranges::sort(writers);
  writers.erase(std::unique(writers.begin(), writers.end()), writers.end());
  if (writers.empty() || writers.back() >= options.world_size)
    fail(ErrorKind::kUsage,
         "writers must name at least one rank, and only ranks below the world size {}",
         options.world_size);
  return options;
}

std::shared_ptr<Store> writable(std::shared_ptr<Store> store, const std::string& folder) {
  if (!store->traits(folder).can_write)
    fail(ErrorKind::kUsage, "{}: this store is read-only, so it takes no checkpoints",
         store->url(folder));
  return store;
}

}  // namespace

Checkpoints::Checkpoints(std::shared_ptr<Store> store, const std::string& folder,
                         CheckpointOptions options)
    : options_(completed(std::move(options))),
      destination_(writable(std::move(store), folder), folder),
      shelf_(options_.staging, destination_.store().place(folder)),
      meeting_(destination_.store(), join_path(folder, kMeetingsFolder),
               {options_.rank, options_.world_size, writers().front(), options_.timeout}),
      own_run_(CheckpointName::new_run()),
      sender_(shelf_, destination_, options_.timeout, [this](const CheckpointName& name) {
        shelf_.tidy(name);
        if (is_leader()) prune(name);
      }) {
  sender_.resume();
}

void Checkpoints::admit_writers() {
  const InterruptScope scope([this] {
    if (stopping_) throw_cancelled();
  });
  for (const auto started = Clock::now(); !stopping_;) {
    try {
      interruptible_sleep(pause_after(Clock::now() - started));
      if (meeting_.admit(writers())) return;
    } catch (const std::exception&) {
      continue;  // the uploads tell what is wrong with the store
    }
  }
}

void Checkpoints::wait_for_room() {
  for (const auto started = Clock::now();
       !shelf_.make_room(last_bytes_) && Clock::now() - started < options_.timeout;) {
    interruptible_sleep(kInterruptInterval / 2);
    sender_.raise_failure();
  }
}

std::string Checkpoints::begin(uint64_t step) {
  if (open_)
    fail(ErrorKind::kUsage, "the checkpoint of step {} is still being written",
         open_->manifest.name.step);
  if (attempts_.empty() && is_leader() && writers().size() > 1)
    admitter_.submit(0, [this] { admit_writers(); });
  // It counts even if this rank fails here, so that the ranks' next attempts have one name.
  const uint64_t attempt = ++attempts_[step];
  unannounced_.emplace_back(step, attempt);
  const std::string& run = is_writer() ? meeting_.run() : own_run_;
  unannounced_.pop_back();
  for (const auto& [earlier, number] : std::exchange(unannounced_, {}))
    sender_.withdraw({{{earlier, run, number}, writers()}, options_.rank});
  const CheckpointManifest share{{step, run, attempt}, writers()};
  try {
    if (is_writer()) wait_for_room();
    open_ = shelf_.begin(share, options_.rank);
  } catch (...) {
    if (is_writer()) sender_.withdraw({share, options_.rank});
    throw;
  }
  return open_->folder;
}

void Checkpoints::seal() {
  if (!is_writer()) {
    if (!names_in(open_.value().folder).empty() && !std::exchange(has_warned_of_discards_, true))
      sender_.warn(fmt::format("rank {} is not in writers=, so what it writes is in no checkpoint",
                               options_.rank));
    abandon();
    return;
  }
  try {
    CheckpointShelf::seal(open_.value());
  } catch (...) {
    abandon();
    throw;
  }
  last_bytes_ = open_->manifest.bytes();
  sender_.send(std::exchange(open_, std::nullopt).value());
  sender_
      .raise_failure();  // only now, so that an earlier failure does not cost this checkpoint too
}

void Checkpoints::abandon() {
  CheckpointShelf::Share share = std::exchange(open_, std::nullopt).value();
  CheckpointShelf::discard(share);
  if (is_writer()) sender_.withdraw({share.manifest, share.rank});
}

void Checkpoints::wait(std::optional<Duration> patience) {
  sender_.resume();
  sender_.wait(patience);
}

std::optional<std::pair<uint64_t, std::string>> Checkpoints::latest(
    const std::vector<std::string>& only) {
  // The store is asked each time, since another job may be adding checkpoints and removing them.
  std::set<CheckpointName> passed_over;
  const auto newest = [&](std::span<const std::string> = {}) {
    std::set<CheckpointName> complete = destination_.survey().complete;
    for (const CheckpointName& name : passed_over) complete.erase(name);
    return complete.empty() ? "" : complete.rbegin()->text();
  };
  const auto finish_uploads = [&] {
    sender_.resume();
    sender_.wait(Duration::zero(), true);
    return "";
  };
  // Once every rank's uploads are through, nothing more of this job can become complete.
  std::string proposed = meeting_.decide(finish_uploads, newest);
  while (!proposed.empty()) {
    std::string_view rest;
    const CheckpointName name = CheckpointName::parse(proposed, rest).value();
    std::optional<CheckpointShelf::Restored> restored;
    const auto restore = [&]() -> std::string {
      try {
        restored = shelf_.restore(destination_.manifest_of(name), only, destination_);
        return "";
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kData && error.kind() != ErrorKind::kNotFound &&
            error.kind() != ErrorKind::kChanged)
          throw;
        sender_.warn(
            fmt::format("the checkpoint of step {} is passed over: {}", name.step, error.what()));
        return error.what();
      }
    };
    const auto judge = [&](std::span<const std::string> damage) {
      const std::string& worst = *std::ranges::max_element(damage);
      if (worst.empty()) return proposed;
      passed_over.insert(name);
      std::string next = newest();
      const std::lock_guard lock(pruning_);
      damaged_.insert(name);
      if (next.empty())
        fail(ErrorKind::kData, "{} holds no intact checkpoint: {}",
             destination_.store().url(destination_.folder()), worst);
      return next;
    };
    proposed = meeting_.decide(restore, judge);
    if (proposed != name.text()) continue;
    restored_ = std::move(restored);
    return std::pair(name.step, restored_.value().folder);
  }
  return std::nullopt;
}

std::vector<uint64_t> Checkpoints::steps() {
  sender_.raise_failure();
  std::vector<uint64_t> steps;
  for (const CheckpointName& name : destination_.survey().complete) {
    if (steps.empty() || steps.back() != name.step) steps.push_back(name.step);
  }
  return steps;
}

void Checkpoints::pin(uint64_t step, bool is_pinned) {
  sender_.raise_failure();
  const std::lock_guard lock(pruning_);
  // A rank that does not write cannot know what is on its way.
  const bool is_coming =
      !is_writer() || (open_ && open_->manifest.name.step == step) || sender_.has_step(step);
  if (is_pinned && !is_coming && !std::ranges::binary_search(steps(), step))
    fail(ErrorKind::kNotFound, "{} holds no checkpoint of step {}",
         destination_.store().url(destination_.folder()), step);
  destination_.set_pin(step, is_pinned);
}

// Only `committed` is known to be good, so later steps, which a run that went back may have found
// damaged, neither count nor go.
void Checkpoints::prune(const CheckpointName& committed) {
  const std::lock_guard lock(pruning_);
  const CheckpointDestination::Survey survey = destination_.survey();
  if (!survey.complete.contains(committed)) return;
  std::set<uint64_t> kept_steps;
  for (const CheckpointName& name : std::views::reverse(survey.begun)) {
    if (name.step > committed.step) continue;
    bool stays = name == committed;
    const bool is_pinned = survey.pins.contains(CheckpointName::text_of_step(name.step));
    if (!survey.complete.contains(name)) {
      // Another rank may still be sending it.
      stays = (name.run == meeting_.run() || name.run == committed.run ||
               (is_pinned && !kept_steps.contains(name.step))) &&
              !sender_.has_failed(name);
    } else if (!kept_steps.contains(name.step)) {
      stays |= is_pinned || kept_steps.size() < options_.keep.value_or(UINT64_MAX);
      if (!damaged_.contains(name)) kept_steps.insert(name.step);
    }
    if (!stays) destination_.remove(name);
  }
}

}  // namespace headrace
