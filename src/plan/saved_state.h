#pragma once

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace headrace {

// A loader's state as the user hands it back. Whatever is missing or wrong throws kUsage.
class SavedState {
 public:
  using Json = nlohmann::json;

  explicit SavedState(std::string_view text)
      : state_(Json::parse(text, nullptr, /*allow_exceptions=*/false)) {}

  bool has(const char* name) const { return state_.is_object() && state_.contains(name); }

  const Json& entry(const char* name) const {
    if (!has(name)) fail(ErrorKind::kUsage, "this is not a loader's state: it has no \"{}\"", name);
    return state_[name];
  }

  uint64_t whole_number(const char* name) const {
    const Json& value = entry(name);
    if (!value.is_number_unsigned()) {
      fail(ErrorKind::kUsage, "the state's \"{}\" must be a whole number, not {}", name,
           value.dump());
    }
    return value.get<uint64_t>();
  }

  void require_version(const char* name, uint64_t known) const {
    if (whole_number(name) == known) return;
    fail(ErrorKind::kUsage, "the state has {} {}, and this Headrace knows {}; upgrade Headrace",
         name, whole_number(name), known);
  }

  // `usual` stands for an entry that may be left out.
  void require_same(const char* name, const Json& ours, const Json& usual = nullptr) const {
    const Json& theirs = has(name) || usual.is_null() ? entry(name) : usual;
    if (theirs == ours) return;
    fail(ErrorKind::kUsage, "the state was saved with {0}={1}, but this loader has {0}={2}", name,
         theirs.dump(), ours.dump());
  }

 private:
  Json state_;
};

}  // namespace headrace
