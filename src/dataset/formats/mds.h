#pragma once

#include "dataset/formats/format.h"

namespace headrace {

// A shard of MosaicML's Streaming library. It describes its own columns.
extern const Format kMdsFormat;

}  // namespace headrace
