#pragma once

#include <memory>

#include "loader/views/view.h"

namespace headrace::bindings {

// Python owns these, not what they hold, so the core's threads can let go of one without the GIL.
struct DatasetHandle {
  ViewPointer view;
};

struct CacheHandle {
  std::shared_ptr<Cache> cache;
};

struct BridgeHandle {
  std::shared_ptr<Bridge> bridge;
};

}  // namespace headrace::bindings
