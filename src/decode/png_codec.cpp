#include <spng.h>

#include <new>

#include "base/error.h"
#include "base/units.h"
#include "decode/codec.h"

namespace headrace {
namespace {

void check(int status) {
  if (status != 0) fail(ErrorKind::kData, "the PNG is damaged: {}", spng_strerror(status));
}

class PngCodec final : public Codec {
 public:
  Size open(std::string_view bytes) override {
    context_.reset(spng_ctx_new(0));
    if (!context_) throw std::bad_alloc();
    check(spng_set_chunk_limits(context_.get(), 64 * kMiB, 64 * kMiB));  // text chunks can inflate
    check(spng_set_png_buffer(context_.get(), bytes.data(), bytes.size()));
    spng_ihdr header{};
    check(spng_get_ihdr(context_.get(), &header));
    size_ = {static_cast<int>(header.width), static_cast<int>(header.height)};
    return size_;
  }

  std::string_view exif() const override {
    spng_exif block{};
    return spng_get_exif(context_.get(), &block) == 0 ? std::string_view(block.data, block.length)
                                                      : std::string_view();
  }

  // All of it, whatever the box, so that every checksum is verified.
  Pixels decode(const Box& box, int /*reduction*/, Canvas& canvas) override {
    const Pixels all = canvas.resize(size_);
    check(spng_decode_image(context_.get(), all.data, all.stride * size_.height, SPNG_FMT_RGBA8,
                            SPNG_DECODE_TRNS));
    return all.crop(box);
  }

 private:
  std::unique_ptr<spng_ctx, void (*)(spng_ctx*)> context_{nullptr, spng_ctx_free};
  Size size_;
};

}  // namespace

std::unique_ptr<Codec> make_png_codec() { return std::make_unique<PngCodec>(); }

std::string encode_png(const Pixels& pixels) {
  const std::unique_ptr<spng_ctx, void (*)(spng_ctx*)> context(spng_ctx_new(SPNG_CTX_ENCODER),
                                                               spng_ctx_free);
  if (!context) throw std::bad_alloc();
  const int channels = !is_opaque(pixels) ? 4 : is_grey(pixels) ? 1 : 3;
  std::vector<uint8_t> values;
  for (int y = 0; y < pixels.size.height; ++y) {
    for (int x = 0; x < pixels.size.width; ++x)
      values.insert(values.end(), pixels.at(x, y), pixels.at(x, y) + channels);
  }
  const uint8_t type = channels == 1   ? SPNG_COLOR_TYPE_GRAYSCALE
                       : channels == 3 ? SPNG_COLOR_TYPE_TRUECOLOR
                                       : SPNG_COLOR_TYPE_TRUECOLOR_ALPHA;
  spng_ihdr header{static_cast<uint32_t>(pixels.size.width),
                   static_cast<uint32_t>(pixels.size.height), 8, type};
  check(spng_set_ihdr(context.get(), &header));
  std::string file;
  const auto write = [](spng_ctx*, void* into, void* bytes, size_t size) {
    static_cast<std::string*>(into)->append(static_cast<const char*>(bytes), size);
    return 0;
  };
  check(spng_set_png_stream(context.get(), write, &file));
  check(spng_encode_image(context.get(), values.data(), values.size(), SPNG_FMT_PNG,
                          SPNG_ENCODE_FINALIZE));
  return file;
}

}  // namespace headrace
