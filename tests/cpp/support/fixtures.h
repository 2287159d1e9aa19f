#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "decode/picture.h"

namespace headrace::testing {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// A temporary folder for data, with a fresh HEADRACE_CACHE_DIR beside it.
class Sandbox {
 public:
  Sandbox();
  ~Sandbox();

  const std::string& root() const { return root_; }
  std::string path(std::string_view name) const;
  // Returns the file's path. Each write gives it a later modification time.
  std::string write(std::string_view name, std::string_view content);

 private:
  std::string top_;
  std::string root_;
  int writes_ = 0;
};

// The message of the error that `action` throws. Another kind, or none, fails the test.
std::string error_from(ErrorKind kind, const std::function<void()>& action);

std::string random_bytes(size_t size, uint64_t seed);

using Members = std::vector<std::pair<std::string, std::string>>;
std::string make_tar(const Members& members);

// Samples "00000" on, with the fields "bin" (payload_of) and "cls" (the number).
std::string make_numbered_tar(size_t first, size_t count, size_t payload_size);
std::string payload_of(size_t number, size_t payload_size);

std::string make_record(std::string_view payload);

Pixels make_noise(Size size, uint64_t seed, Canvas& canvas);

// The folder of real test files, or "" where it is absent (which fails the test in CI).
std::string shared_files();

}  // namespace headrace::testing
