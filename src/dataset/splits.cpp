#include "dataset/splits.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace headrace {

std::optional<std::string> split_in_name(std::string_view name) {
  constexpr std::array<std::string_view, 9> kSplits = {
      "train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"};
  std::string words = lower(name);
  std::ranges::replace_if(words, [](char c) { return c < 'a' || c > 'z'; }, ' ');
  std::optional<std::string> found;
  for (const std::string_view word : split(words, ' ')) {
    if (std::ranges::count(kSplits, word) > 0) found = word;
  }
  return found;
}

bool is_same_split(std::string_view first, std::string_view second) {
  return first.substr(0, 3) == second.substr(0, 3);
}

std::optional<std::string> warning_of_mixed_splits(std::span<const Object> files,
                                                   std::string_view source) {
  const Object* first = nullptr;
  std::string first_split;
  for (const Object& file : files) {
    const std::optional<std::string> its = split_in_name(file.path);
    if (!its) continue;
    if (first == nullptr) std::tie(first, first_split) = std::pair(&file, *its);
    if (!is_same_split(*its, first_split)) {
      return fmt::format("{} mixes splits, such as '{}' and '{}'; a glob chooses one", source,
                         printable(first->path), printable(file.path));
    }
  }
  return std::nullopt;
}

}  // namespace headrace
