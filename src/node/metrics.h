#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace headrace {

struct DaemonMetrics {
  std::atomic<uint64_t> connections{0};
  std::atomic<uint64_t> requests{0};
  std::atomic<uint64_t> refused_requests{0};
  std::atomic<uint64_t> ranges{0};
  std::atomic<uint64_t> failed_ranges{0};
  std::atomic<uint64_t> bytes_sent{0};

  // In Prometheus's text format.
  std::string render() const;
};

}  // namespace headrace
