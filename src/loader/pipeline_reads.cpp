#include <algorithm>
#include <numeric>

#include "loader/pipeline.h"

// The half of the pipeline that plans batches and gets their bytes.
namespace headrace {
namespace {

// The feeder waits for this much room, so that small batches share a request.
constexpr uint64_t kLargestBurst = 2 * kMiB;

// Added to a sample's number for the range of its seek tables, whose failure costs only time.
constexpr size_t kOfSeekTables = size_t{1} << 63;

}  // namespace

// The feeder

void Pipeline::feed() {
  std::unique_lock lock(mutex_);
  for (;;) {
    feeder_wake_.wait(lock, [&] { return *stopping_ || feeder_has_work(); });
    if (*stopping_) return;
    const bool must_plan = !next_unit_;
    const std::vector<Admitted> admitted = admit();
    lock.unlock();
    if (must_plan) {
      plan_more();
    } else {
      request(admitted, ++reads_issued_);
    }
    lock.lock();
  }
}

PendingBatch* Pipeline::batch_to_request() const {
  if (!active_.empty() && active_.back()->requested_chunks < active_.back()->chunks.size())
    return active_.back().get();
  return planned_.empty() ? nullptr : planned_.front().get();
}

bool Pipeline::has_room_for(const PendingBatch& batch, uint64_t cost) const {
  const uint64_t wanted = read_cost_ + cost;
  if (wanted <= std::min(window_.bytes(), memory_.read_bytes()) &&
      wanted + output_cost_ <= memory_.total())
    return true;
  // The oldest batch must always get on. That it fits alone was checked when it was planned.
  const bool is_oldest = active_.empty() || active_.front().get() == &batch;
  return is_oldest && (job_->layout->keeps_buffers || read_cost_ == 0);
}

void Pipeline::find_next_unit() {
  next_unit_.reset();
  const PendingBatch* first = batch_to_request();
  if (first == nullptr) return;
  const Chunk& start = first->chunks[first->requested_chunks];
  if (!job_->identity.blocks) {
    next_unit_ = {1, start.cost()};
    return;
  }
  Unit unit;
  const auto goes_on_after = [&](const PendingBatch& batch) {
    for (size_t i = batch.requested_chunks; i < batch.chunks.size(); ++i) {
      if (batch.chunks[i].window != start.window ||
          batch.delivery.turn.epoch != first->delivery.turn.epoch)
        return false;
      unit = {unit.chunks + 1, unit.cost + batch.chunks[i].cost()};
    }
    return true;
  };
  bool goes_on = first->requested_chunks == 0 || goes_on_after(*first);
  for (auto batch = planned_.begin(); goes_on && batch != planned_.end(); ++batch)
    goes_on = goes_on_after(**batch);
  if (goes_on && planning_epoch_ == first->delivery.turn.epoch && !planning_failure_) return;
  try {
    memory_.require_room_for_window(unit.cost);
    window_.on_batch(unit.cost);
    next_unit_ = unit;
  } catch (const Error& error) {
    planned_.clear();
    planning_failure_ = error;
    if (!active_.empty() && active_.back().get() == first) fail_batch(*active_.back(), error);
    consumer_wake_.notify_all();
  }
}

bool Pipeline::feeder_has_work() const {
  if (!next_unit_) return !planning_failure_ && planning_epoch_ <= last_epoch_;
  const uint64_t burst = std::min(kLargestBurst, memory_.read_bytes() / 8);
  return has_room_for(*batch_to_request(), std::max(burst, next_unit_->cost));
}

void Pipeline::plan_more() {
  std::unique_lock lock(mutex_);
  const uint64_t last_epoch = last_epoch_;
  // A prepared sample is larger than a stored one, and a hit must not break the budget.
  const uint64_t largest_prepared =
      memory_.read_bytes() / 2 / (job_->layout->keeps_buffers ? job_->options.batch_size : 1);
  lock.unlock();
  try {
    std::vector<std::pair<Turn, Order>> turns;
    std::vector<Pick> picks;
    while (picks.size() < samples_to_plan_ && ahead_.start().epoch <= last_epoch) {
      if (std::exchange(order_epoch_, ahead_.start().epoch) != ahead_.start().epoch)
        order_.emplace(job_->identity, ahead_.start());
      const auto& [turn, order] = turns.emplace_back(ahead_.next(), order_.value());
      for (uint64_t draw = turn.draws.begin; draw < turn.draws.end; ++draw)
        picks.push_back(job_->view->pick(order.sample_at(draw), job_->round(turn.epoch)));
      ahead_.finish(turn);
    }
    samples_to_plan_ = std::min(2 * samples_to_plan_, most_planned_);
    std::vector<Sample> samples = locate(picks, job_->layout->filter);
    if (job_->preparer) job_->preparer->look_up(picks, samples, job_->plan, largest_prepared);

    std::span<Sample> left = samples;
    for (auto& [turn, order] : turns) {
      lock.lock();
      const uint64_t chunk_bytes = memory_.chunk_bytes();
      lock.unlock();
      auto batch = std::make_unique<PendingBatch>(
          *job_, turn, std::move(order),
          std::span(picks).last(left.size()).first(turn.draws.size()),
          left.first(turn.draws.size()), chunk_bytes);
      left = left.subspan(turn.draws.size());
      const std::lock_guard held(mutex_);
      memory_.require_room(batch->least_cost);
      window_.on_batch(batch->cost);
      planned_.push_back(std::move(batch));
    }
    lock.lock();
    planning_epoch_ = ahead_.start().epoch;
  } catch (const std::exception&) {
    lock.lock();
    planning_failure_ = current_error();
    consumer_wake_.notify_all();
  }
  find_next_unit();
}

std::vector<Pipeline::Admitted> Pipeline::admit() {
  std::vector<Admitted> admitted;
  for (; next_unit_ && has_room_for(*batch_to_request(), next_unit_->cost); find_next_unit()) {
    read_cost_ += next_unit_->cost;
    for (size_t i = 0; i < next_unit_->chunks; ++i) {
      PendingBatch* batch = batch_to_request();
      if (batch->requested_chunks == 0) {
        active_.push_back(std::move(planned_.front()));
        planned_.pop_front();
        if (board_) offer_to_read(*batch);
      }
      Chunk* chunk = &batch->chunks[batch->requested_chunks++];
      if (batch->defers_reads) {
        batch->deferred.push_back(chunk);
      } else {
        admitted.push_back({batch, chunk});
      }
    }
  }
  chunks_in_flight_ += admitted.size();
  if (board_) open_batches();
  publish_usage();
  return admitted;
}

// One read for each store, whatever batches the chunks belong to.
void Pipeline::request(const std::vector<Admitted>& chunks, uint64_t next_use) {
  struct Owner {
    Admitted admitted;
    size_t sample;  // in its chunk
    uint64_t bytes;
  };
  struct Share {
    Plan plan = kNoPlan;
    std::vector<Range> ranges;
    std::vector<Owner> owners;  // of each range

    // The ranges that were just added.
    void claim(const Admitted& admitted, size_t sample) {
      admitted.chunk->open_ranges += ranges.size() - owners.size();
      while (owners.size() < ranges.size())
        owners.push_back({admitted, sample, ranges[owners.size()].into.size()});
    }

    // So that a disk sees long sequential reads.
    void sort_by_place() {
      std::vector<size_t> numbers(ranges.size());
      std::iota(numbers.begin(), numbers.end(), 0);
      std::ranges::sort(numbers, {}, [&](size_t i) {
        return std::tie(ranges[i].object->path, ranges[i].offset);
      });
      Share sorted{plan};
      for (const size_t i : numbers) {
        sorted.ranges.push_back(ranges[i]);
        sorted.owners.push_back(owners[i]);
      }
      *this = std::move(sorted);
    }
  };
  std::map<Store*, Share> shares;
  for (const Admitted& admitted : chunks) {
    Chunk& chunk = *admitted.chunk;
    chunk.requested = Clock::now();
    chunk.open_ranges = 1;  // ended below, so that a chunk without ranges arrives too
    try {
      chunk.buffer = pool_->acquire(BufferPool::size_class(chunk.bytes));
    } catch (const std::exception&) {
      const std::lock_guard lock(mutex_);
      fail_batch(*admitted.batch, current_error());
      continue;
    }
    for (size_t i = 0; i < chunk.samples.size(); ++i) {
      if (chunk.is_repeat[i]) continue;
      Sample& sample = chunk.samples[i];
      char* buffer = chunk.buffer.get() + chunk.offsets[i];
      Cache* prepared_in =
          job_->preparer
              ? job_->preparer->cache_of(admitted.batch->picks[chunk.first_slot + i].dataset)
              : nullptr;
      Share& share = shares[sample.reads_kept() ? &prepared_in->kept() : sample.shard().store];
      // What is read to be prepared is not read again, so it makes room for what is.
      share.plan = prepared_in == nullptr || sample.reads_kept() ? job_->plan : kNoPlan;
      sample.add_ranges(buffer, share.ranges);
      share.claim(admitted, i);
      if (const Range tables = sample.seek_tables_range(buffer); !tables.into.empty()) {
        Share& of_index = shares[&sample.shard().index->store()];
        of_index.plan = share.plan;
        of_index.ranges.push_back(tables);
        of_index.claim(admitted, i + kOfSeekTables);
      }
    }
  }
  for (const Admitted& admitted : chunks) on_range_end(admitted, 0, {.was_cached = true});
  for (auto& [store, share] : shares) {
    if (share.ranges.empty()) continue;
    if (job_->identity.blocks) share.sort_by_place();
    job_->counters.ranges_read += share.ranges.size();
    store->read(std::make_shared<Read>(
        Read{.ranges = std::move(share.ranges),
             .next_use = next_use,
             .cancelled = stopping_,
             .on_end =
                 [this, owners = std::move(share.owners)](size_t range, Outcome outcome) {
                   if (outcome.was_cached) job_->counters.cached_bytes += owners[range].bytes;
                   on_range_end(owners[range].admitted, owners[range].sample, outcome);
                 },
             .plan = share.plan}));
  }
}

// The stores' threads

void Pipeline::on_range_end(const Admitted& admitted, size_t sample, Outcome outcome) {
  const Error* error = outcome.error;
  if (!outcome.was_cached) admitted.chunk->has_missed.store(true, std::memory_order_relaxed);
  if (error != nullptr && sample >= kOfSeekTables) {
    if (!error->is_inconclusive())
      admitted.chunk->samples[sample - kOfSeekTables].shard().index->give_up_seek_tables();
  } else if (error != nullptr && admitted.chunk->samples[sample].reads_kept()) {
    admitted.chunk->samples[sample].kept()->is_lost = true;
  } else if (error != nullptr) {
    const std::lock_guard lock(mutex_);
    const Dataset& dataset = *admitted.batch->picks[admitted.chunk->first_slot + sample].dataset;
    fail_batch(*admitted.batch,
               dataset.options().with_remedy(admitted.chunk->samples[sample].read_failure(*error)));
  }
  if (--admitted.chunk->open_ranges > 0) return;
  const std::lock_guard lock(mutex_);
  on_arrival(admitted);
  // Still under the lock: once it is released, the pipeline may be gone.
  if (--chunks_in_flight_ == 0 && *stopping_) feeder_wake_.notify_all();
}

void Pipeline::on_arrival(const Admitted& admitted) {
  auto& [batch, chunk] = admitted;
  if (batch->delivery.failure) return;
  const auto now = Clock::now();
  // A hit says nothing of how far the origin is, and the window is for the misses.
  if (chunk->has_missed) window_.on_read(now - chunk->requested, now);
  job_->counters.bytes_read += chunk->bytes;
  ++batch->arrived_chunks;
  batch->times.arrived = now;
  batch->add_slices(*chunk);
  if (board_) board_->note_progress();
  if (batch->builder) {
    decoder_wake_.notify_one();
  } else if (batch->opened) {
    wake_sharer();
  } else {
    open_batches();
  }
}

}  // namespace headrace
