#include "loader/pipeline.h"

#include <algorithm>
#include <numeric>

#include "base/interrupt.h"
#include "base/threads.h"

namespace headrace {
namespace {

// Samples are located this many at a time, so that remote index pages cost few round trips.
constexpr size_t kMostSamplesPlanned = 4096;

// The feeder waits for this much room, so that small batches share a request.
constexpr uint64_t kLargestBurst = 2 * kMiB;

// A table's samples arrive as they are planned, before they count against the budget.
size_t most_samples_planned(const Dataset& dataset) {
  constexpr uint64_t kMostBytesPlanned = 32 * kMiB;
  uint64_t largest = 1;
  for (const Shard& shard : dataset.shards()) {
    if (shard.info->format == FormatId::kParquet)
      largest = std::max(largest, shard.info->largest_sample);
  }
  return std::min(divide_up(kMostBytesPlanned, largest), kMostSamplesPlanned);
}

}  // namespace

Pipeline::Pipeline(std::shared_ptr<const Job> job, const Schedule& schedule, size_t threads)
    : job_(std::move(job)),
      ahead_(schedule),
      most_planned_(most_samples_planned(*job_->dataset)),
      samples_to_plan_(std::min<size_t>(256, most_planned_)),
      memory_(job_->options.memory, *job_->dataset, *job_->layout, job_->options.batch_size,
              threads),
      planning_epoch_(schedule.start().epoch),
      last_epoch_(planning_epoch_) {
  const auto start = [this](const char* name, void (Pipeline::*body)()) {
    threads_.push_back(start_thread(name, [this, body] {
      const InterruptScope scope([this] {
        if (*stopping_) throw_cancelled();
      });
      (this->*body)();
    }));
  };
  try {
    start("hr-feed", &Pipeline::feed);
    for (size_t i = 0; i < threads; ++i) start("hr-decode", &Pipeline::decode);
  } catch (...) {
    join();
    throw;
  }
}

Pipeline::~Pipeline() { join(); }

void Pipeline::read_ahead_to(uint64_t epoch) {
  const std::lock_guard lock(mutex_);
  last_epoch_ = std::max(last_epoch_, epoch);
  feeder_wake_.notify_one();
}

void Pipeline::stop() {
  const std::lock_guard lock(mutex_);
  *stopping_ = true;
  feeder_wake_.notify_all();
  decoder_wake_.notify_all();
  consumer_wake_.notify_all();
}

void Pipeline::join() {
  stop();
  for (std::thread& thread : threads_) thread.join();
  std::unique_lock lock(mutex_);
  feeder_wake_.wait(lock, [&] { return chunks_in_flight_ == 0; });
  job_->counters.buffered_bytes = 0;
}

// The feeder

void Pipeline::feed() {
  std::unique_lock lock(mutex_);
  for (;;) {
    feeder_wake_.wait(lock, [&] { return *stopping_ || feeder_has_work(); });
    if (*stopping_) return;
    const std::vector<Admitted> admitted = admit();
    lock.unlock();
    if (admitted.empty()) {
      plan_more();
    } else {
      request(admitted);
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
  lock.unlock();
  try {
    std::vector<std::pair<Turn, Order>> turns;
    std::vector<uint64_t> numbers;
    while (numbers.size() < samples_to_plan_ && ahead_.start().epoch <= last_epoch) {
      if (std::exchange(order_epoch_, ahead_.start().epoch) != ahead_.start().epoch)
        order_.emplace(job_->identity, ahead_.start());
      const auto& [turn, order] = turns.emplace_back(ahead_.next(), order_.value());
      for (uint64_t draw = turn.draws.begin; draw < turn.draws.end; ++draw)
        numbers.push_back(order.sample_at(draw));
      ahead_.finish(turn);
    }
    samples_to_plan_ = std::min(2 * samples_to_plan_, most_planned_);
    std::vector<Sample> samples = job_->dataset->locate(numbers, job_->layout->filter);

    std::span<Sample> left = samples;
    for (auto& [turn, order] : turns) {
      lock.lock();
      const uint64_t chunk_bytes = memory_.chunk_bytes();
      lock.unlock();
      auto batch = std::make_unique<PendingBatch>(*job_, turn, std::move(order),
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
    chunks_in_flight_ += next_unit_->chunks;
    for (size_t i = 0; i < next_unit_->chunks; ++i) {
      PendingBatch* batch = batch_to_request();
      if (batch->requested_chunks == 0) {
        active_.push_back(std::move(planned_.front()));
        planned_.pop_front();
      }
      admitted.push_back({batch, &batch->chunks[batch->requested_chunks++]});
    }
  }
  publish_usage();
  return admitted;
}

// One read for each store, whatever batches the chunks belong to.
void Pipeline::request(const std::vector<Admitted>& chunks) {
  struct Share {
    std::vector<Range> ranges;
    std::vector<std::pair<Admitted, size_t>> owners;  // of each range: its chunk, and sample there

    // So that a disk sees long sequential reads.
    void sort_by_place() {
      std::vector<size_t> numbers(ranges.size());
      std::iota(numbers.begin(), numbers.end(), 0);
      std::ranges::sort(numbers, {}, [&](size_t i) {
        return std::tie(ranges[i].object->path, ranges[i].offset);
      });
      Share sorted;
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
      Share& share = shares[chunk.samples[i].shard().store];
      chunk.samples[i].add_ranges(chunk.buffer.get() + chunk.offsets[i], share.ranges);
      chunk.open_ranges += share.ranges.size() - share.owners.size();
      share.owners.resize(share.ranges.size(), {admitted, i});
    }
  }
  for (const Admitted& admitted : chunks) on_range_end(admitted, 0, nullptr);
  for (auto& [store, share] : shares) {
    if (share.ranges.empty()) continue;
    if (job_->identity.blocks) share.sort_by_place();
    job_->counters.ranges_read += share.ranges.size();
    store->read(std::make_shared<Read>(
        Read{.ranges = std::move(share.ranges),
             .next_use = reads_issued_++,
             .cancelled = stopping_,
             .on_end = [this, owners = std::move(share.owners)](size_t range, Outcome outcome) {
               on_range_end(owners[range].first, owners[range].second, outcome.error);
             }}));
  }
}

// The stores' threads

void Pipeline::on_range_end(const Admitted& admitted, size_t sample, const Error* error) {
  if (error != nullptr) {
    const std::lock_guard lock(mutex_);
    fail_batch(*admitted.batch, admitted.chunk->samples[sample].read_failure(*error));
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
  if (chunk->bytes > 0) window_.on_read(now - chunk->requested, now);
  job_->counters.bytes_read += chunk->bytes;
  ++batch->arrived_chunks;
  batch->add_slices(*chunk);
  if (batch->builder) {
    decoder_wake_.notify_one();
  } else {
    open_batches();
  }
}

void Pipeline::fail_batch(PendingBatch& batch, const Error& error) {
  if (!batch.delivery.failure) batch.delivery.failure = error;
  batch.slices.clear();
  consumer_wake_.notify_all();
}

// Gives batches memory for their output. No batch may take it from an earlier group, which has to
// be delivered first.
void Pipeline::open_batches() {
  const PendingBatch* passed_over = nullptr;
  const size_t most = memory_.batches_at_once();
  for (const BatchPointer& batch : active_) {
    if (open_.size() >= most) return;
    if (batch->builder) continue;
    if (passed_over != nullptr && !batch->delivery.turn.shares_group(passed_over->delivery.turn))
      return;
    if (!open_.empty() && read_cost_ + output_cost_ + memory_.batch_bytes() > memory_.total())
      return;
    // Out of order, a batch waits until it is complete, unless it cannot be in memory all at once.
    const bool is_streamed =
        batch == active_.front() && batch->requested_chunks < batch->chunks.size();
    if (!job_->options.ordered && !is_streamed && batch->arrived_chunks < batch->chunks.size()) {
      passed_over = batch.get();
      continue;
    }
    batch->output_cost =
        std::min(memory_.batch_bytes(), memory_.total() - std::min(memory_.total(), read_cost_));
    output_cost_ += batch->output_cost;
    publish_usage();
    try {
      batch->builder.emplace(job_->layout, batch->delivery.turn.draws.size(),
                             job_->options.batch_size, memory_.varying_limit(batch->least_cost),
                             *pool_);
    } catch (const std::exception&) {
      fail_batch(*batch, current_error());
      return;
    }
    open_.push_back(batch.get());
    if (!batch->slices.empty()) decoder_wake_.notify_one();
  }
}

void Pipeline::publish_usage() {
  const uint64_t cost = read_cost_ + output_cost_;
  peak_cost_ = std::max(peak_cost_, cost);
  // Idle buffers count against the budget too, and more than were ever in use are of no use.
  pool_->set_idle_limit(std::min(memory_.total() - std::min(memory_.total(), cost), peak_cost_));
  Counters& counters = job_->counters;
  counters.memory = memory_.total();
  counters.buffered_bytes = cost;
  counters.peak_buffered_bytes = std::max(counters.peak_buffered_bytes.load(), cost);
  counters.window_bytes = std::min(window_.bytes(), memory_.read_bytes());
  counters.read_delay = window_.delay_seconds();
}

void Pipeline::release(uint64_t read_cost, uint64_t output_cost) {
  read_cost_ -= read_cost;
  output_cost_ -= output_cost;
  if (read_cost > 0) window_.on_used(read_cost, Clock::now());
  publish_usage();
  open_batches();
  if (feeder_has_work()) feeder_wake_.notify_one();
  if (batch_to_decode() != nullptr) decoder_wake_.notify_one();
}

// The decoders

PendingBatch* Pipeline::batch_to_decode() const {
  for (PendingBatch* batch : open_) {
    if (!batch->slices.empty()) return batch;
    // Values of varying size have outgrown the budget, so only the oldest batch goes on.
    if (read_cost_ + output_cost_ > memory_.total()) break;
  }
  return nullptr;
}

void Pipeline::charge_output(PendingBatch& batch) {
  const uint64_t cost = memory_.fixed_bytes() + batch.builder.value().kept_varying_bytes();
  if (cost <= batch.output_cost) return;
  output_cost_ += cost - std::exchange(batch.output_cost, cost);
  publish_usage();
}

void Pipeline::decode() {
  PictureDecoder decoder;
  std::unique_lock lock(mutex_);
  for (;;) {
    PendingBatch* batch = nullptr;
    decoder_wake_.wait(lock, [&] { return *stopping_ || (batch = batch_to_decode()) != nullptr; });
    if (*stopping_) return;
    const Slice slice = batch->slices.front();
    batch->slices.pop_front();
    if (batch_to_decode() != nullptr) decoder_wake_.notify_one();  // each wakes the next
    lock.unlock();

    try {
      const auto started = Clock::now();
      PendingBatch::Findings findings = batch->decode(slice, decoder);
      job_->counters.decode_time += (Clock::now() - started).count();
      lock.lock();
      batch->delivery.damaged.merge(findings.damaged);
      batch->delivery.replaced.merge(findings.replaced);
      charge_output(*batch);
      slice.chunk->undecoded -= slice.end - slice.begin;
      batch->undecoded -= slice.end - slice.begin;
      if (slice.chunk->undecoded == 0 && !job_->layout->keeps_buffers) {
        release(slice.chunk->cost(), 0);
        slice.chunk->buffer.reset();
        slice.chunk->samples = std::vector<Sample>();
      }
      if (batch->undecoded == 0) finish(*batch, lock);
    } catch (const std::exception&) {
      if (!lock.owns_lock()) lock.lock();
      fail_batch(*batch, current_error());
    }
  }
}

void Pipeline::finish(PendingBatch& batch, std::unique_lock<std::mutex>& lock) {
  BatchBuilder& builder = batch.builder.value();
  if (builder.is_over_limit()) throw memory_.too_small(batch.least_cost, builder.varying_bytes());
  memory_.on_varying_bytes(builder.varying_bytes());
  if (batch.delivery.damaged.empty()) {
    lock.unlock();
    Batch finished = builder.finish();
    lock.lock();
    batch.delivery.batch = std::move(finished);
  }
  batch.is_ready = true;
  consumer_wake_.notify_all();
}

// The consumer

std::deque<Pipeline::BatchPointer>::iterator Pipeline::deliverable() {
  for (auto batch = active_.begin(); batch != active_.end(); ++batch) {
    if (!(*batch)->delivery.turn.shares_group(active_.front()->delivery.turn)) break;
    if ((*batch)->is_ready || (*batch)->delivery.failure) return batch;
  }
  return active_.end();
}

Delivery Pipeline::next() {
  std::unique_lock lock(mutex_);
  const auto has_run_dry = [&] { return planning_failure_ && active_.empty() && planned_.empty(); };
  const auto has_news = [&] {
    return *stopping_ || deliverable() != active_.end() || has_run_dry();
  };
  const bool must_wait = !has_news();
  if (must_wait) {
    interruptible_wait(consumer_wake_, lock, has_news);
    // A signal that came during the wait must be heard before this batch counts as delivered.
    lock.unlock();
    check_interrupt();
    lock.lock();
  }
  if (*stopping_) throw_cancelled();
  if (has_run_dry()) return {.failure = planning_failure_, .was_awaited = must_wait};

  const auto found = deliverable();
  // Threads may still be at work on a failed batch, so it stays.
  if ((*found)->delivery.failure)
    return {.failure = (*found)->delivery.failure, .was_awaited = must_wait};
  const BatchPointer batch = std::move(*found);
  active_.erase(found);
  std::erase(open_, batch.get());
  release(job_->layout->keeps_buffers ? batch->cost : 0, batch->output_cost);
  lock.unlock();
  return std::move(batch->delivery);
}

}  // namespace headrace
