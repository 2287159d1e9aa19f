#pragma once

#include <string>
#include <vector>

namespace headrace::cli {

// As it would be typed: a list has several values.
struct Setting {
  std::string name;
  std::vector<std::string> values;
  uint32_t line = 0;
};

// Of a TOML file without sections. No error quotes the file, which may hold secrets.
std::vector<Setting> read_config_file(const std::string& path);

}  // namespace headrace::cli
