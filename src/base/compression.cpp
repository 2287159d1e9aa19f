#include "base/compression.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"

namespace headrace {
namespace {

class ZlibInflater final : public Inflater {
 public:
  explicit ZlibInflater(int window_bits) {
    if (inflateInit2(&stream_, window_bits) != Z_OK) throw std::bad_alloc();
  }
  ~ZlibInflater() override { inflateEnd(&stream_); }
  ZlibInflater(const ZlibInflater&) = delete;
  ZlibInflater& operator=(const ZlibInflater&) = delete;

  std::string_view run(std::string_view& input, std::span<char> room) override {
    if (is_at_end()) inflateReset(&stream_);
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    const auto offered = stream_.avail_in = static_cast<uInt>(std::min<size_t>(input.size(), kGiB));
    stream_.next_out = reinterpret_cast<Bytef*>(room.data());
    const auto free = stream_.avail_out = static_cast<uInt>(std::min<size_t>(room.size(), kGiB));
    status_ = inflate(&stream_, Z_NO_FLUSH);
    input.remove_prefix(offered - stream_.avail_in);
    if (status_ != Z_OK && !is_at_end())
      fail(ErrorKind::kData, "{}", stream_.msg != nullptr ? stream_.msg : "it is cut short");
    return {room.data(), free - stream_.avail_out};
  }

  bool is_at_end() const override { return status_ == Z_STREAM_END; }

 private:
  z_stream stream_{};
  int status_ = Z_OK;
};

class ZstdInflater final : public Inflater {
 public:
  ZstdInflater() {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, 31);  // as `zstd --long=31` writes
  }

  std::string_view run(std::string_view& input, std::span<char> room) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer into{room.data(), room.size(), 0};
    const size_t result = ZSTD_decompressStream(context_.get(), &into, &from);
    if (ZSTD_isError(result) != 0) fail(ErrorKind::kData, "{}", ZSTD_getErrorName(result));
    is_at_end_ = result == 0;
    if (input.empty() && into.pos == 0 && !is_at_end_) fail(ErrorKind::kData, "it is cut short");
    input.remove_prefix(from.pos);
    return {room.data(), into.pos};
  }

  bool is_at_end() const override { return is_at_end_; }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool is_at_end_ = false;
};

}  // namespace

std::unique_ptr<Inflater> Inflater::create(Kind kind) {
  constexpr int kEitherHeader = 32;
  if (kind == Kind::kZstd) return std::make_unique<ZstdInflater>();
  return std::make_unique<ZlibInflater>(kind == Kind::kDeflate ? -MAX_WBITS
                                                               : MAX_WBITS + kEitherHeader);
}

std::string inflate_all(std::string_view input, Inflater::Kind kind) {
  const std::unique_ptr<Inflater> inflater = Inflater::create(kind);
  std::string plain(std::min(input.size() * 5 / 4 + 4 * kKiB, kLargestInflatedValue), '\0');
  size_t filled = 0;
  try {
    while (!inflater->is_at_end() || !input.empty()) {
      if (filled == kLargestInflatedValue)
        fail(ErrorKind::kData, "it has more than {}, which is the limit", format_size(filled));
      if (filled == plain.size()) plain.resize(std::min(2 * filled, kLargestInflatedValue));
      filled += inflater->run(input, std::span(plain).subspan(filled)).size();
    }
  } catch (const Error& error) {
    throw error.within("it cannot be inflated");
  }
  plain.resize(filled);
  return plain;
}

bool is_gzip(std::string_view head) { return head.starts_with("\x1f\x8b\x08"); }

// pzstd starts with a frame to be skipped.
bool is_zstd(std::string_view head) {
  return head.starts_with("\x28\xb5\x2f\xfd") ||
         (head.size() >= 4 && load<uint32_t>(head.data()) >> 4 == 0x184d2a5);
}

std::string_view without_compression_suffix(std::string_view name) {
  for (const std::string_view suffix : {".gz", ".zst", ".zstd"}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return name;
}

uint32_t crc32_of_zip(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace headrace
