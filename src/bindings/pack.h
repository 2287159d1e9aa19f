#pragma once

#include <nanobind/nanobind.h>

#include "jobs/pack/pack_options.h"
#include "loader/views/view.h"

namespace headrace::bindings {

nanobind::dict to_python(const PackReport& report);

// Of a view of one dataset. Without `slots`, all; nothing for all of that dataset.
std::optional<std::vector<uint64_t>> numbers_in_dataset(const View& view,
                                                        std::optional<std::vector<uint64_t>> slots);

}  // namespace headrace::bindings
