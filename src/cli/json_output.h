#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace headrace::cli {

using Json = nlohmann::ordered_json;

// Names from the data need not be UTF-8, but JSON must be.
inline std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

inline void print_json(const Json& value) { fmt::print("{}\n", json_text(value, 2)); }

}  // namespace headrace::cli
