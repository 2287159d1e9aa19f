#include "energy/probes/probe.h"

#include <utility>

namespace headrace::energy {
namespace {

// No package draws this, so a "wrap" that implies more was a reset, as after a suspend.
constexpr double kMostWatts = 5000;
constexpr double kLongestRegularPause = 60;

}  // namespace

Reading EnergyCounter::advance(uint64_t value, Instant time) {
  const double taken = time - std::exchange(last_time_, time);
  const std::optional<uint64_t> before = std::exchange(last_value_, value);
  if (!before) return {};
  const bool has_wrapped = value < *before;
  const uint64_t units = has_wrapped ? range_.value_or(0) - *before + value : value - *before;
  const double joules = static_cast<double>(units) * joules_per_unit_;
  const double expected = recent_seconds_ > 0 ? recent_joules_ / recent_seconds_ * taken : 0;
  // While the process was stopped, the counter may have gone round any number of times.
  const bool may_have_lapped =
      range_ && taken > kLongestRegularPause &&
      expected - joules > static_cast<double>(*range_) * joules_per_unit_ / 2;
  if (may_have_lapped ||
      (has_wrapped && (range_ < before || joules > kMostWatts * std::max(taken, 1.0))))
    return {joules_ += expected, true};
  const double kept = 1 / (1 + taken);
  recent_joules_ = recent_joules_ * kept + joules;
  recent_seconds_ = recent_seconds_ * kept + taken;
  return {joules_ += joules};
}

}  // namespace headrace::energy
