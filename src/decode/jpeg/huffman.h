#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// A JPEG's Huffman codes, for finding where its blocks lie without decoding them. A `definition`
// is what a DHT segment holds for one table: 16 counts of codes by length, then the symbols.
namespace headrace::jpeg {

inline constexpr int kLongestCode = 16;

// The number of bytes of the definition that `bytes` start with. Damage throws kData.
size_t definition_size(std::string_view bytes);

struct Code {
  uint16_t bits = 0;
  uint8_t length = 0;  // 0: there is no such code
  uint8_t symbol = 0;
};

// All codes of one table, the shortest first.
class CodeList {
 public:
  // False if it has this definition already. An impossible one throws kData.
  bool define(std::string_view definition);

  const Code* begin() const { return codes_.data(); }
  const Code* end() const { return codes_.data() + size_; }
  std::string_view definition() const { return definition_; }

  // The code at the top of `window`. It is slow, and throws kData where there is none.
  const Code& find(uint64_t window) const;

 private:
  std::string definition_;
  std::array<Code, 256> codes_;
  size_t size_ = 0;
  std::array<uint32_t, kLongestCode + 1> ends_{};    // of the codes of each length, left-aligned
  std::array<int32_t, kLongestCode + 1> offsets_{};  // from a code's bits to its place
};

// Reads and writes the differences between DC values. A symbol is the number of bits that follow.
class DcCodes {
 public:
  static constexpr int kLargestSymbol = 11;

  void define(std::string_view definition);

  Code read(uint64_t window) const {
    const Code code = short_codes_[window >> (64 - kLookupBits)];
    return code.length > 0 ? code : stored_.find(window);
  }

  // An encoder leaves out the symbols that it does not need. This definition has them all.
  std::string_view full_definition() const { return full_.definition(); }
  Code code_of(int symbol) const { return by_symbol_[symbol]; }

 private:
  static constexpr int kLookupBits = 8;

  CodeList stored_;
  CodeList full_;
  std::array<Code, 1 << kLookupBits> short_codes_;
  std::array<Code, kLargestSymbol + 1> by_symbol_;
};

// Passes over AC coefficients, several at a step where their codes are short.
class AcSkipper {
 public:
  static constexpr int kLookupBits = 11;
  static constexpr unsigned kEndOfBlock = 128;
  // The symbols of a stride, but for its last, cover at most so many coefficients.
  static constexpr unsigned kLongestStride = 6;

  struct Step {
    uint8_t bits = 0;          // 0: the code is too long for the lookup
    uint8_t coefficients = 0;  // plus kEndOfBlock
  };
  using Lookup = std::array<Step, 1 << kLookupBits>;  // by the next bits

  void define(std::string_view definition);

  const Lookup& singles() const { return singles_; }
  const Lookup& strides() const { return strides_; }
  Step long_step(uint64_t window) const;

 private:
  CodeList codes_;
  Lookup singles_;
  Lookup strides_;
};

}  // namespace headrace::jpeg
