#pragma once

#include <optional>
#include <span>
#include <string>

#include "store/store.h"

// Names that tell training data from test data, which nobody wants mixed by accident.
namespace headrace {

// The last word in the name such as "train", "val" or "test", in lower case.
std::optional<std::string> split_in_name(std::string_view name);

// Whether two such words mean the same, as "val" and "validation" do.
bool is_same_split(std::string_view first, std::string_view second);

// For the files that one folder or glob gave.
std::optional<std::string> warning_of_mixed_splits(std::span<const Object> files,
                                                   std::string_view source);

}  // namespace headrace
