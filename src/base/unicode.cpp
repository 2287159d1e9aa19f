#include "base/unicode.h"

#include <array>
#include <bit>

#include "base/error.h"

namespace headrace {

size_t valid_utf8_length(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    const auto lead = static_cast<unsigned char>(text[at]);
    const size_t length = lead < 0x80 ? 1 : std::countl_one(lead);
    if (lead >= 0x80) {
      if (length < 2 || length > 4 || length > text.size() - at) break;
      uint32_t code = lead & (0x7fU >> length);
      for (size_t i = 1; i < length; ++i) {
        if ((text[at + i] & 0xc0) != 0x80) return at;
        code = code << 6 | (text[at + i] & 0x3f);
      }
      constexpr std::array<uint32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
      if (code < kLeast[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) break;
    }
    at += length;
  }
  return at;
}

std::string as_utf8(std::string_view bytes) {
  std::string text;
  for (;;) {
    const size_t valid = valid_utf8_length(bytes);
    text += bytes.substr(0, valid);
    if (valid == bytes.size()) return text;
    text += "\uFFFD";
    bytes.remove_prefix(valid + 1);
  }
}

void append_utf8(std::string& text, uint32_t code) {
  if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) code = 0xfffd;
  const int tails = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(tails == 0 ? code : 0xff80U >> tails | code >> 6 * tails);
  for (int i = tails - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

uint32_t joined_surrogates(uint32_t high, uint32_t low) {
  if (high >> 10 != 0x36 || low >> 10 != 0x37) return 0;
  return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

bool is_utf16(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return true;
  return bytes.size() >= 4 && (bytes[0] == 0) == (bytes[2] == 0) &&
         (bytes[1] == 0) == (bytes[3] == 0) && (bytes[0] == 0) != (bytes[1] == 0);
}

std::string from_utf16(std::string_view bytes) {
  if (bytes.size() % 2 != 0) fail(ErrorKind::kData, "it is UTF-16, and ends in half a character");
  const size_t high = bytes.starts_with("\xfe\xff") || bytes.starts_with('\0') ? 0 : 1;
  const auto unit = [&](size_t at) -> uint32_t {
    if (at >= bytes.size()) return 0;
    return static_cast<uint8_t>(bytes[at + high]) << 8 | static_cast<uint8_t>(bytes[at + 1 - high]);
  };
  std::string text;
  for (size_t at = unit(0) == 0xfeff ? 2 : 0; at < bytes.size(); at += 2) {
    const uint32_t pair = joined_surrogates(unit(at), unit(at + 2));
    append_utf8(text, pair != 0 ? pair : unit(at));
    if (pair != 0) at += 2;
  }
  return text;
}

std::string from_windows_1252(std::string_view bytes) {
  // Where it differs from Latin-1, from 0x80 on.
  constexpr std::u16string_view kExtras =
      u"€\ufffd‚ƒ„…†‡ˆ‰Š‹Œ\ufffdŽ\ufffd\ufffd‘’“”•–—˜™š›œ\ufffdžŸ";
  std::string text;
  for (const char byte : bytes) {
    const uint32_t code = static_cast<uint8_t>(byte);
    append_utf8(text, code - 0x80 < kExtras.size() ? kExtras[code - 0x80] : code);
  }
  return text;
}

}  // namespace headrace
