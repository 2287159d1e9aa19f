#include <algorithm>

#include "loader/pipeline.h"

// The part of the pipeline that shares batches with other loaders. The first to plan a batch reads
// it, and the first to have memory for it decodes it; the others take a copy.
namespace headrace {
namespace {

using Stage = BatchBoard::Stage;

// For a loader that has read a batch to come to decoding it. One with a slower trainer does not.
constexpr std::chrono::milliseconds kGraceForTheReader{50};
// A loader that takes this many times as long as this one for a batch is not waited for.
constexpr int kSlownessBorne = 4;
constexpr std::chrono::milliseconds kShortestPatience{500};
// Silence on the board is no change, so it is looked at again now and then.
constexpr std::chrono::milliseconds kBetweenLooks{20};

}  // namespace

void Pipeline::offer_to_read(PendingBatch& batch) {
  batch.is_undecided = true;
  const BatchBoard::Sight seen = board_->look(batch.ticket);
  // A block shuffle reads whole windows, in which gaps would cost more than they save.
  const bool is_own =
      seen.stage == Stage::kUnshared || job_->identity.blocks ||
      (seen.stage == Stage::kFree && board_->claim(batch.ticket, seen, Stage::kReading));
  batch.defers_reads = !is_own;
}

void Pipeline::wake_sharer() {
  sharer_wake_.notify_one();
  if (is_watching_board_) board_->announce_change();
}

void Pipeline::share() {
  std::unique_lock lock(mutex_);
  for (;;) {
    sharer_wake_.wait(lock, [&] {
      return *stopping_ || std::ranges::any_of(open_, &PendingBatch::is_undecided);
    });
    if (*stopping_) return;
    const uint32_t seen = board_->changes();
    // Deciding lets go of the lock, so the search starts again after it.
    bool has_acted = false;
    for (size_t i = 0; !has_acted && i < open_.size(); ++i) {
      PendingBatch& batch = *open_[i];
      try {
        has_acted = batch.is_undecided && decide(batch, lock);
      } catch (const std::exception&) {
        if (!lock.owns_lock()) lock.lock();
        batch.is_undecided = false;
        fail_batch(batch, current_error());
        has_acted = true;
      }
    }
    if (has_acted) continue;
    is_watching_board_ = true;
    lock.unlock();
    board_->wait_for_change(seen, kBetweenLooks);
    lock.lock();
    is_watching_board_ = false;
  }
}

// False where it has to wait.
bool Pipeline::decide(PendingBatch& batch, std::unique_lock<std::mutex>& lock) {
  if (batch.delivery.failure) {
    batch.is_undecided = false;
    return true;
  }
  const BatchBoard::Sight seen = board_->look(batch.ticket);
  const Duration waited = Clock::now() - batch.opened.value();
  if (!seen.is_own && seen.stage == Stage::kReading && batch.defers_reads &&
      waited < kGraceForTheReader)
    return false;
  if (!seen.is_own && seen.stage == Stage::kDecoding &&
      waited < std::max<Duration>(kSlownessBorne * own_pace_, kShortestPatience))
    return false;
  if (seen.stage == Stage::kReady) {
    batch.defers_reads = true;
    if (batch.arrived_chunks + batch.deferred.size() < batch.requested_chunks) return false;
    lock.unlock();
    std::optional<BatchBoard::Taken> taken = board_->take(batch.ticket, *pool_);
    lock.lock();
    if (taken) {
      adopt(batch, std::move(*taken), lock);
      return true;
    }
  }
  if (seen.stage != Stage::kUnshared && !board_->claim(batch.ticket, seen, Stage::kDecoding))
    return true;

  batch.is_undecided = batch.defers_reads = false;
  batch.opened = Clock::now();
  if (!start_building(batch)) return true;
  std::vector<Admitted> chunks;
  for (Chunk* chunk : std::exchange(batch.deferred, {})) chunks.push_back({&batch, chunk});
  chunks_in_flight_ += chunks.size();
  lock.unlock();
  request(chunks, /*next_use=*/0);
  lock.lock();
  return true;
}

void Pipeline::adopt(PendingBatch& batch, BatchBoard::Taken taken,
                     std::unique_lock<std::mutex>& lock) {
  batch.is_undecided = false;
  batch.slices.clear();
  for (size_t i = 0; i < batch.chunks.size(); ++i) {
    batch.chunks[i].buffer.reset();
    if (i >= batch.requested_chunks) read_cost_ += batch.chunks[i].cost();
  }
  if (std::exchange(batch.requested_chunks, batch.chunks.size()) < batch.chunks.size())
    find_next_unit();
  memory_.on_varying_bytes(taken.varying_bytes);
  release(batch.cost - kept_cost(batch), 0);
  batch.times.arrived = batch.times.decoded = Clock::now();
  hand_on(batch, std::move(taken.batch), lock);
}

}  // namespace headrace
