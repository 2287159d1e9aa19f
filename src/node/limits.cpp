#include "node/limits.h"

#include "base/error.h"

namespace headrace {

Limits::Limits(const LimitOptions& options)
    : connections(options.connections),
      memory(parse_size(options.memory)),
      request(parse_size(options.request)),
      idle(parse_duration(options.idle)),
      drain(parse_duration(options.drain)) {
  if (connections == 0) fail(ErrorKind::kUsage, "--max-connections must be at least 1");
  if (request < 64 * kKiB) fail(ErrorKind::kUsage, "--max-request must be at least 64KiB");
  if (memory < 2 * request)
    fail(ErrorKind::kUsage, "--memory must be at least twice --max-request, so {}",
         format_size(2 * request));
  if (idle <= Duration::zero()) fail(ErrorKind::kUsage, "--idle-timeout must be above 0");
}

}  // namespace headrace
