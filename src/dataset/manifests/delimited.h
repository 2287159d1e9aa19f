#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace headrace {

// In place of a delimiter: a line is a path, white space, and a label.
inline constexpr char kBlanks = ' ';

struct TextRecord {
  uint64_t line = 0;
  std::vector<std::string> cells;  // trimmed, and without the empty ones at the end
};

// Reads CSV and its kin with any line ends, and passes over empty rows.
class DelimitedReader {
 public:
  DelimitedReader(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  std::optional<TextRecord> next();

 private:
  std::string cell();
  std::optional<std::string> quoted_cell();
  std::vector<std::string> path_and_label();
  bool is_boundary(std::string_view rest) const;

  std::string_view rest_;
  char delimiter_;
  uint64_t line_ = 1;
};

}  // namespace headrace
