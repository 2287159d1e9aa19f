#pragma once

#include "loader/job.h"

namespace headrace {

// What a loader will do with each sample and batch, in words, a line for each step.
std::vector<std::string> explain(const Job& job);

}  // namespace headrace
