#pragma once

#include <memory>

#include "loader/views/view.h"

namespace headrace {
class Peers;
class Rehearsal;
class Stream;
}  // namespace headrace

namespace headrace::bindings {

// Python owns these, not what they hold, so the core's threads can let go of one without the GIL.
struct DatasetHandle {
  ViewPointer view;
};

struct StreamHandle {
  std::shared_ptr<Stream> stream;
};

struct RehearsalHandle {
  std::shared_ptr<Rehearsal> rehearsal;
};

// Waiting for a rank's card keeps nothing alive.
struct PeersHandle {
  std::weak_ptr<Peers> peers;
};

struct CacheHandle {
  std::shared_ptr<Cache> cache;
};

struct BridgeHandle {
  std::shared_ptr<Bridge> bridge;
};

}  // namespace headrace::bindings
