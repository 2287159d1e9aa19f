#include <spng.h>

#include <new>

#include "base/bytes.h"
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
    check(spng_get_ihdr(context_.get(), &header_));
    size_ = {static_cast<int>(header_.width), static_cast<int>(header_.height)};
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

  bool decode_labels(std::span<int32_t> labels) override {
    const bool is_colored = header_.color_type == SPNG_COLOR_TYPE_TRUECOLOR ||
                            header_.color_type == SPNG_COLOR_TYPE_TRUECOLOR_ALPHA;
    const bool has_alpha = header_.color_type == SPNG_COLOR_TYPE_GRAYSCALE_ALPHA ||
                           header_.color_type == SPNG_COLOR_TYPE_TRUECOLOR_ALPHA;
    if (is_colored && header_.bit_depth > 8)
      fail(ErrorKind::kData, "16-bit colours are too many for a mask's labels");
    const size_t label_bits = is_colored ? 24 : header_.bit_depth;
    const size_t bits = label_bits + (has_alpha ? header_.bit_depth : 0);
    const size_t stride = divide_up(size_.width * bits, 8);
    std::string stored(stride * size_.height + sizeof(uint32_t), 0);
    check(spng_decode_image(context_.get(), stored.data(), stored.size(), SPNG_FMT_PNG, 0));
    for (size_t y = 0, i = 0; i < labels.size(); ++y) {
      for (size_t bit = 0; bit < size_.width * bits; bit += bits) {
        // Small values fill a byte from its top. Large ones come in this machine's byte order.
        const uint32_t word = load<uint32_t>(&stored[y * stride + bit / 8]);
        labels[i++] = static_cast<int32_t>(word >> (bits < 8 ? 8 - bits - bit % 8 : 0) &
                                           ((1U << label_bits) - 1));
      }
    }
    return true;
  }

 private:
  std::unique_ptr<spng_ctx, void (*)(spng_ctx*)> context_{nullptr, spng_ctx_free};
  spng_ihdr header_{};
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
