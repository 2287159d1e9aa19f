#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

namespace headrace::energy {

using Json = nlohmann::ordered_json;

// Names from the data need not be UTF-8, but JSON must be.
inline std::string text_of(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

inline double in_millionths(double value) { return std::round(value * 1e6) / 1e6; }

inline Json or_null(std::optional<double> value) {
  return value ? Json(in_millionths(*value)) : Json();
}

}  // namespace headrace::energy
