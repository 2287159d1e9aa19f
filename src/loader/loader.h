#pragma once

#include <mutex>

#include "base/fork.h"
#include "loader/batch.h"
#include "loader/job.h"
#include "loader/ranks.h"
#include "plan/schedule.h"

namespace headrace {

class BatchBoard;
class Pipeline;
struct Delivery;

struct LoaderStats {
  uint64_t batches = 0;
  uint64_t samples = 0;
  uint64_t replaced = 0;
  double wait_seconds = 0;
  double decode_seconds = 0;
  uint64_t bytes_read = 0;
  uint64_t cached_bytes = 0;
  uint64_t prepared_samples = 0;
  uint64_t shared_batches = 0;
  uint64_t ranges_read = 0;
  uint64_t seek_tables_used = 0;
  uint64_t retries = 0;
  double read_delay_seconds = 0;
  uint64_t window_bytes = 0;
  uint64_t buffered_bytes = 0;
  uint64_t peak_buffered_bytes = 0;
  uint64_t memory_bytes = 0;
  uint64_t threads = 0;
  uint64_t active_threads = 0;
  uint64_t prefetch_batches = 0;
  double map_seconds = 0;
  Bottleneck bottleneck = Bottleneck::kUnknown;
};

// One rank's batches, epoch after epoch (docs/semantics.md). One thread iterates; any thread or
// signal hook may call the rest meanwhile. A forked child goes on from the same position.
class Loader {
 public:
  // One pass over an epoch. begin() makes it, and next() advances it.
  struct Pass {
    uint64_t number = 0;
    bool has_delivered = false;
    bool has_ended = false;
  };

  Loader(ViewPointer view, LoaderOptions options);
  ~Loader();

  // Needed before anything that depends on the number of ranks; without it there is one.
  void set_ranks(const Ranks& ranks);

  uint64_t steps_per_epoch() const;
  uint64_t epoch() const;
  uint64_t step() const;
  void set_epoch(uint64_t epoch);

  std::string state() const;
  void restore(std::string_view state);

  // For a mix: the draws that each source has given to all ranks, at the position delivered.
  std::vector<uint64_t> mix_offsets() const;

  const Job& job() const { return *job_; }

  // Starts the current epoch, from its beginning or from the restored position.
  Pass begin();

  // Nothing after the epoch's last batch. After kData, or a ticket whose task failed, the next call
  // goes on with the following batch; after any other error it tries the same one again. Open to
  // interrupts.
  std::optional<Batch> next(Pass& pass);

  // What the user should hear of since the last call: replaced samples, a loop that never ends an
  // epoch.
  std::vector<std::string> take_warnings();

  LoaderStats stats() const;

  // From now on it reports to this one too, until that is closed.
  void report_to(const std::shared_ptr<energy::Profiler>& profiler) const;

  // Between the two it sends no reads but those of the next batch. They nest, and need not come
  // from one thread.
  void begin_quiet() const;
  void end_quiet() const;

  // Stops the threads and frees the buffers. The position stays, and next() is an error.
  void close();

 private:
  // What a forked child must not share.
  struct Running {
    std::mutex mutex;
    std::shared_ptr<Pipeline> pipeline;
    std::shared_ptr<BatchBoard> board;
    bool is_waiting = false;
    bool has_read = false;
  };

  // These need the lock.
  size_t sharers() const;
  size_t threads() const;
  Deal deal() const;
  void require_open() const;
  void move_to(Position start);
  Pass begin_pass();
  void join_board();
  void start_pipeline();
  void drop_pipeline();
  bool finish(const Turn& turn, Pass& pass);
  std::optional<Delivery> wait_for_delivery(std::unique_lock<std::mutex>& lock);
  Batch accept(Delivery delivery, Pass& pass);
  uint64_t replacement_limit() const;

  std::shared_ptr<const Job> job_;
  PerProcess<Running> running_;
  Ranks ranks_;
  Position start_;                    // of passes over the current epoch
  std::optional<Schedule> schedule_;  // from the first of those passes on
  std::optional<Turn> damaged_turn_;  // reported, and passed over by the next call
  uint64_t pass_number_ = 0;
  uint64_t restarts_ = 0;
  uint64_t replaced_in_pass_ = 0;
  bool has_ended_an_epoch_ = false;
  bool is_closed_ = false;
  bool has_warned_of_sharing_ = false;
  LoaderStats totals_;
  std::vector<std::string> warnings_;
};

}  // namespace headrace
