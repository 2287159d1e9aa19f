#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace headrace {

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

// "4096", "500G", "1.5GiB", "20 MB". KB, MB... count in thousands; K and KiB in 1,024s.
uint64_t parse_size(std::string_view text);

// Bytes a second: a size, with "/s" or without, or bits as in "10Gbit" and "800 Mbps".
uint64_t parse_rate(std::string_view text);

// "30ms", "1.5s", "2min". A bare number is seconds.
Duration parse_duration(std::string_view text);

std::string format_size(uint64_t bytes);

inline double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

inline Duration from_seconds(double value) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(value));
}

// Milliseconds since 1970, for times that are stored or compared between processes.
using WallTime = uint64_t;

inline WallTime wall_time() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(
             std::chrono::system_clock::now().time_since_epoch())
      .count();
}

constexpr uint64_t divide_up(uint64_t value, uint64_t divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

}  // namespace headrace
