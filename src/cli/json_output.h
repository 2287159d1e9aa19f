#pragma once

#include <fmt/format.h>

#include "base/json_tree.h"

namespace headrace::cli {

using Json = nlohmann::ordered_json;

inline void print_json(const Json& value) { fmt::print("{}\n", json_text(value, 2)); }

}  // namespace headrace::cli
