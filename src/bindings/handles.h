#pragma once

#include <memory>

#include "dataset/dataset.h"

namespace headrace::bindings {

// Python owns these, not what they hold, so the core's threads can let go of one without the GIL.
struct DatasetHandle {
  std::shared_ptr<const Dataset> dataset;
};

struct BridgeHandle {
  std::shared_ptr<Bridge> bridge;
};

}  // namespace headrace::bindings
