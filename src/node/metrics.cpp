#include "node/metrics.h"

#include <fmt/core.h>

#include "base/host.h"

namespace headrace {

std::string DaemonMetrics::render() const {
  std::string text;
  const auto add = [&](std::string_view name, std::string_view help, auto value) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n{0} {3}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge", value);
  };
  add("headrace_connections", "Open client connections.", connections.load());
  add("headrace_requests_total", "Requests received.", requests.load());
  add("headrace_refused_requests_total", "Requests answered with an error.",
      refused_requests.load());
  add("headrace_ranges_total", "Byte ranges requested.", ranges.load());
  add("headrace_failed_ranges_total", "Byte ranges that could not be read.", failed_ranges.load());
  add("headrace_sent_bytes_total", "Bytes of ranges sent.", bytes_sent.load());
  add("process_cpu_seconds_total", "CPU time of the daemon.", process_cpu_seconds());
  return text;
}

}  // namespace headrace
