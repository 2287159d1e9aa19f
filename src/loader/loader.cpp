#include "loader/loader.h"

#include <algorithm>
#include <cmath>

#include "base/host.h"
#include "energy/profile_folder.h"
#include "loader/pipeline.h"

namespace headrace {
namespace {

constexpr uint64_t kMostRanks = uint64_t{1} << 24;

constexpr uint64_t kLargestTableShuffledFreely = kGiB;

// A peek or two at the first batch is usual.
constexpr uint64_t kRestartsBeforeWarning = 3;

Error naming_all(const std::map<size_t, Error>& damaged, std::string_view ending) {
  constexpr size_t kMostNamed = 8;
  std::string message;
  size_t named = 0;
  for (const auto& [slot, error] : damaged) {
    if (named++ < kMostNamed)
      message += fmt::format("{}{}", message.empty() ? "" : "\n", error.what());
  }
  if (damaged.size() > kMostNamed)
    message += fmt::format("\nand {} more in this batch", damaged.size() - kMostNamed);
  return {ErrorKind::kData, message.append(ending)};
}

}  // namespace

Loader::Loader(ViewPointer view, LoaderOptions options)
    : job_(make_job(std::move(view), std::move(options))) {
  if (const auto profiler = energy::profiler_for_the_folder()) report_to(profiler);
  uint64_t table_bytes = 0;
  for (const Shard* shard : job_->view->shards())
    table_bytes += shard->info->format == FormatId::kParquet ? shard->info->sample_bytes : 0;
  if (job_->options.shuffle && !job_->options.blocks && table_bytes > kLargestTableShuffledFreely) {
    warnings_.emplace_back(
        "Parquet is read a row group at a time, so a global shuffle first copies all of it to the "
        "cache folder, "
        "and crawls if that is too small; shuffle=hr.BlockShuffle() does neither");
  }
}

Loader::~Loader() {
  try {
    close();
  } catch (const std::exception&) {
    return;  // the caches end its plan when its reads have ceased
  }
}

void Loader::set_ranks(const Ranks& ranks) {
  if (ranks.rank >= ranks.world_size || ranks.world_size > kMostRanks) {
    fail(ErrorKind::kUsage, "there is no rank {} in a world of {} (from {})", ranks.rank,
         ranks.world_size, ranks.origin);
  }
  const std::lock_guard lock(running_->mutex);
  ranks_ = ranks;
  move_to(start_);
}

size_t Loader::sharers() const { return ranks_on_this_host(ranks_.on_this_host); }

size_t Loader::threads() const {
  return job_->options.threads > 0 ? job_->options.threads : usable_cores(sharers());
}

Deal Loader::deal() const {
  return {job_->identity.samples, job_->options.batch_size, ranks_.world_size,
          job_->options.last_batch};
}

uint64_t Loader::steps_per_epoch() const {
  const std::lock_guard lock(running_->mutex);
  return Steps(deal(), 0).count();
}

uint64_t Loader::epoch() const {
  const std::lock_guard lock(running_->mutex);
  return start_.epoch;
}

uint64_t Loader::step() const {
  const std::lock_guard lock(running_->mutex);
  return divide_up(start_.draw, deal().batch_size * deal().world_size) +
         (schedule_ ? schedule_->done() : 0);
}

void Loader::set_epoch(uint64_t epoch) {
  const std::lock_guard lock(running_->mutex);
  if (epoch == start_.epoch + 1 && start_.draw > 0 && schedule_ && schedule_->done() > 0) {
    warnings_.push_back(
        fmt::format("the resumed epoch {} was left with {} draws to go; a trainer that counts "
                    "steps needs the same ranks and batch size as before, and ordered=True",
                    start_.epoch, job_->identity.samples - schedule_->position().draw));
  }
  if (epoch != start_.epoch) {
    move_to({epoch, 0});
  } else if (schedule_ && schedule_->done() > 0) {
    move_to(start_);  // so that the state says where the next pass will begin
  }
}

std::string Loader::state() const {
  const std::lock_guard lock(running_->mutex);
  return save_state(job_->identity, schedule_ ? schedule_->position() : start_);
}

void Loader::restore(std::string_view state) {
  const std::lock_guard lock(running_->mutex);
  move_to(load_state(job_->identity, state));
}

std::vector<uint64_t> Loader::mix_offsets() const {
  const std::lock_guard lock(running_->mutex);
  const Position position = schedule_ ? schedule_->position() : start_;
  if (!job_->view->is_mix()) fail(ErrorKind::kUsage, "the loader's dataset is no mix");
  if (job_->identity.blocks && position.draw > 0)
    fail(ErrorKind::kUsage, "under BlockShuffle a mix has offsets only between epochs");
  return job_->view->offsets_after(
      position.draw == 0 ? 0 : Order(job_->identity, position).samples_met(position.draw),
      job_->round(position.epoch));
}

void Loader::move_to(Position start) {
  if (start.epoch > INT64_MAX) fail(ErrorKind::kUsage, "epoch {} is too large", start.epoch);
  drop_pipeline();
  if (start.epoch != start_.epoch || start.draw != start_.draw) restarts_ = 0;
  start_ = std::move(start);
  schedule_.reset();
  damaged_turn_.reset();
  ++pass_number_;
}

void Loader::drop_pipeline() {
  if (const auto pipeline = std::exchange(running_->pipeline, nullptr)) pipeline->stop();
}

void Loader::require_open() const {
  if (is_closed_) fail(ErrorKind::kUsage, "the loader is closed");
}

void Loader::close() {
  const std::lock_guard lock(running_->mutex);
  is_closed_ = true;
  drop_pipeline();
  running_->board.reset();
  if (!std::exchange(running_->has_read, false)) return;
  for (const auto& profiler : job_->observers.current()) profiler->on_break();
  energy::write_to_the_folder(fmt::format("rank {}", ranks_.rank));
  for (const std::shared_ptr<Cache>& cache : job_->caches) cache->end_plan(job_->plan);
}

Loader::Pass Loader::begin() {
  for (const auto& profiler : job_->observers.current()) profiler->on_break();
  const std::lock_guard lock(running_->mutex);
  return begin_pass();
}

Loader::Pass Loader::begin_pass() {
  require_open();
  if (Steps(deal(), 0).count() == 0) {
    fail(
        ErrorKind::kUsage,
        R"(last_batch="drop" leaves no batch of {} samples for {} ranks with batch_size={}; use "shrink" or "pad")",
        deal().samples, deal().world_size, deal().batch_size);
  }
  if (schedule_ && (schedule_->done() > 0 || damaged_turn_)) {
    if (++restarts_ == kRestartsBeforeWarning) {
      warnings_.push_back(
          fmt::format("epoch {} keeps starting again, with the same batches, because no loop "
                      "reaches its end; call set_epoch() to move on",
                      start_.epoch));
    }
    move_to(start_);
  }
  if (!schedule_) schedule_.emplace(deal(), ranks_.rank, job_->options.ordered, start_);
  replaced_in_pass_ = 0;
  if (running_->pipeline && has_ended_an_epoch_)
    running_->pipeline->read_ahead_to(start_.epoch + 1);
  start_pipeline();
  return {++pass_number_};
}

void Loader::join_board() {
  const LoaderOptions& options = job_->options;
  const CacheKey name = job_->name_of_batches(ranks_);
  if (running_->board && running_->board->name() == name) return;
  const uint64_t usual = std::max(std::clamp(usable_memory() / 16 / sharers(), 64 * kMiB, 4 * kGiB),
                                  8 * options.batch_size * job_->layout->fixed_sample_bytes);
  running_->board.reset();
  try {
    running_->board =
        std::make_shared<BatchBoard>(name, options.share > 0U ? *options.share : usual);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kIo) throw;
    if (!std::exchange(has_warned_of_sharing_, true))
      warnings_.push_back(fmt::format("this loader shares no batches: {}", error.what()));
  }
}

void Loader::start_pipeline() {
  if (running_->pipeline || schedule_.value().is_empty()) return;
  if (job_->options.share) join_board();
  running_->has_read = true;
  running_->pipeline =
      std::make_shared<Pipeline>(job_, schedule_.value(), threads(), sharers(), running_->board);
  // A single pass should not pay for a second window, nor a resumed one read what it has consumed.
  if (has_ended_an_epoch_ || (start_.draw == 0 && !job_->identity.blocks))
    running_->pipeline->read_ahead_to(start_.epoch + 1);
}

bool Loader::finish(const Turn& turn, Pass& pass) {
  pass.has_ended = schedule_.value().finish(turn);
  if (pass.has_ended) {
    start_ = schedule_.value().start();
    has_ended_an_epoch_ = true;
    restarts_ = 0;
  }
  return pass.has_ended;
}

// Nothing where the loader was closed or moved meanwhile.
std::optional<Delivery> Loader::wait_for_delivery(std::unique_lock<std::mutex>& lock) {
  const std::shared_ptr<Pipeline> pipeline = running_->pipeline;
  std::optional<Delivery> delivery;
  std::exception_ptr interruption;
  running_->is_waiting = true;
  lock.unlock();
  const auto started = Clock::now();
  try {
    delivery = pipeline->next();
  } catch (...) {
    interruption = std::current_exception();
  }
  lock.lock();
  running_->is_waiting = false;
  totals_.wait_seconds += seconds(Clock::now() - started);
  if (pipeline != running_->pipeline) return std::nullopt;
  if (interruption) std::rethrow_exception(interruption);
  return delivery;
}

std::optional<Batch> Loader::next(Pass& pass) {
  for (const auto& profiler : job_->observers.current()) profiler->on_ask(Clock::now());
  std::unique_lock lock(running_->mutex);
  if (running_->is_waiting)
    fail(ErrorKind::kUsage, "another thread is already waiting for a batch of this loader");
  for (;;) {
    if (pass.has_ended) return std::nullopt;
    require_open();
    if (pass.number != pass_number_) {
      if (pass.has_delivered)
        fail(ErrorKind::kUsage,
             "this iterator is stale: iter(), set_epoch() or load_state_dict() has moved its "
             "loader since");
      pass = begin_pass();  // frameworks make an iterator first and set the epoch afterwards
    }
    if (const auto turn = std::exchange(damaged_turn_, std::nullopt); turn && finish(*turn, pass))
      return std::nullopt;
    if (schedule_.value().is_empty()) {
      move_to({start_.epoch + 1, 0});
      pass.has_ended = true;
      return std::nullopt;
    }
    start_pipeline();

    std::optional<Delivery> delivery = wait_for_delivery(lock);
    if (!delivery) continue;
    if (pass.number != pass_number_) {
      drop_pipeline();  // the newer pass needs this batch too
      continue;
    }
    if (!delivery->failure) return accept(std::move(*delivery), pass);

    drop_pipeline();
    // An outage that ended while nobody was waiting is no reason to stop training.
    if (delivery->was_awaited || delivery->failure->kind() != ErrorKind::kNetwork) {
      throw Error(*delivery->failure);
    }
  }
}

uint64_t Loader::replacement_limit() const {
  if (const auto* count = std::get_if<uint64_t>(&job_->options.max_errors)) return *count;
  const auto samples = static_cast<double>(divide_up(deal().samples, deal().world_size));
  // Without the margin, 0.07 of 100 would round up to 8.
  return static_cast<uint64_t>(
      std::ceil(std::get<double>(job_->options.max_errors) * samples * (1 - 1e-12)));
}

Batch Loader::accept(Delivery delivery, Pass& pass) {
  pass.has_delivered = true;
  replaced_in_pass_ += delivery.replaced.size();
  const bool is_over_limit = !delivery.replaced.empty() && replaced_in_pass_ > replacement_limit();
  if (!delivery.damaged.empty() || is_over_limit) {
    damaged_turn_ = delivery.turn;
    if (!delivery.damaged.empty())
      throw naming_all(delivery.damaged, job_->options.replace_damaged
                                             ? "\n(and no good sample was found to replace it)"
                                             : "");
    throw naming_all(
        delivery.replaced,
        fmt::format("\n(that makes {} damaged samples in this epoch, and max_errors allows {})",
                    replaced_in_pass_, replacement_limit()));
  }
  if (delivery.is_rejected) {
    damaged_turn_ = delivery.turn;
    return std::move(delivery.batch);
  }
  for (const auto& [slot, error] : delivery.replaced)
    warnings_.push_back(fmt::format("replaced a damaged sample: {}", error.what()));
  totals_.replaced += delivery.replaced.size();
  totals_.samples += delivery.batch.size;
  ++totals_.batches;
  for (const auto& profiler : job_->observers.current()) profiler->on_batch();
  finish(delivery.turn, pass);
  return std::move(delivery.batch);
}

std::vector<std::string> Loader::take_warnings() {
  const std::lock_guard lock(running_->mutex);
  for (size_t i = 0; running_->has_read && i < job_->caches.size(); ++i)
    std::ranges::move(job_->caches[i]->take_warnings(), std::back_inserter(warnings_));
  if (job_->counters.has_outgrown_ring && !std::exchange(has_warned_of_sharing_, true))
    warnings_.emplace_back(R"(a batch is too large to be shared; give a size, as in share="8GiB")");
  return std::exchange(warnings_, {});
}

void Loader::report_to(const std::shared_ptr<energy::Profiler>& profiler) const {
  for (const auto& dataset : job_->view->datasets())
    profiler->on_opening(dataset->opening().first, dataset->opening().second);
  job_->observers.add(profiler);
}

void Loader::begin_quiet() const {
  job_->has_been_quiet = true;
  ++job_->quiet_callers;
}

void Loader::end_quiet() const {
  if (--job_->quiet_callers > 0) return;
  const std::lock_guard lock(running_->mutex);
  if (running_->pipeline) running_->pipeline->on_quiet_end();
}

LoaderStats Loader::stats() const {
  const std::lock_guard lock(running_->mutex);
  const Counters& counters = job_->counters;
  LoaderStats stats = totals_;
  stats.decode_seconds = seconds(Duration(counters.decode_time.load()));
  stats.bytes_read = counters.bytes_read;
  stats.cached_bytes = counters.cached_bytes;
  stats.prepared_samples = counters.prepared_samples;
  stats.shared_batches = counters.shared_batches;
  stats.ranges_read = counters.ranges_read;
  stats.seek_tables_used = counters.seek_tables_used;
  for (const auto& dataset : job_->view->datasets()) stats.retries += dataset->retries();
  stats.read_delay_seconds = counters.read_delay;
  stats.window_bytes = counters.window_bytes;
  stats.buffered_bytes = counters.buffered_bytes;
  stats.peak_buffered_bytes = counters.peak_buffered_bytes;
  stats.memory_bytes = counters.memory;
  stats.threads = threads();
  stats.active_threads = counters.active_threads;
  stats.prefetch_batches = counters.prefetch_batches;
  stats.map_seconds = seconds(Duration(counters.map_time.load()));
  stats.bottleneck = counters.bottleneck;
  return stats;
}

}  // namespace headrace
