#pragma once

#include <fmt/format.h>

#include <chrono>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace headrace {

// The numbers travel on the wire.
enum class ErrorKind : uint8_t {
  kUsage = 1,    // the call is wrong
  kData = 2,     // a sample or a file is damaged
  kChanged = 3,  // an object is not the version that was indexed
  kNotFound = 4,
  kDenied = 5,
  kNetwork = 6,  // the only kind that a retry can cure
  kIo = 7,
  kCancelled = 8,
  kFull = 9,  // a staging disk has no room, and gets none
};

// What a server that answered with an error says about trying again.
struct RetryAdvice {
  bool is_overloaded = false;
  std::chrono::nanoseconds wait{};
};

class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message, std::optional<RetryAdvice> advice = std::nullopt)
      : kind_(kind), message_(std::move(message)), advice_(advice) {}

  ErrorKind kind() const { return kind_; }
  const std::optional<RetryAdvice>& advice() const { return advice_; }
  // Whether it says nothing about what was asked for.
  bool is_inconclusive() const {
    return kind_ == ErrorKind::kNetwork || kind_ == ErrorKind::kCancelled;
  }
  const char* what() const noexcept override { return message_.c_str(); }

  // The same error, with "context: " in front.
  Error within(std::string_view context) const;

 private:
  ErrorKind kind_;
  std::string message_;
  std::optional<RetryAdvice> advice_;
};

template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> text, Args&&... args) {
  throw Error(kind, fmt::format(text, std::forward<Args>(args)...));
}

std::string errno_text(int code);

// A failed file operation on `subject`, with the kind that `code` stands for.
Error file_error(int code, std::string_view subject);

// The exception being handled, as an Error. Call it inside a catch block.
Error current_error();

}  // namespace headrace
