#pragma once

#include "base/units.h"

namespace headrace {

// How many bytes to have requested and not yet used: twice the rate of use times the delay of a
// read, above a floor. While the window is what limits the rate, that doubles it each round trip.
class ReadWindow {
 public:
  void on_read(Duration delay, Clock::time_point now);
  void on_used(uint64_t bytes, Clock::time_point now);
  // The floor is at least two batches, since a consumer takes a whole one at a time.
  void on_batch(uint64_t bytes);

  uint64_t bytes() const;
  double delay_seconds() const;

 private:
  uint64_t largest_batch_ = 0;

  double usual_delay_ = 0;
  // The least delay of the current period and of the one before.
  double least_delay_ = 1e9;
  double earlier_least_delay_ = 1e9;
  Clock::time_point period_start_;

  double rate_ = 0;
  uint64_t used_ = 0;
  Clock::time_point used_since_ = Clock::now();
};

}  // namespace headrace
