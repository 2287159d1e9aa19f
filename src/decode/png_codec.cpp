#include <png.h>

#include <algorithm>
#include <new>

#include "base/bytes.h"
#include "base/error.h"
#include "base/units.h"
#include "decode/codec.h"

namespace headrace {
namespace {

[[noreturn]] void on_png_error(png_structp /*png*/, const char* cause) {
  fail(ErrorKind::kData, "the PNG is damaged: {}", cause);
}

// libpng only warns where the pixels fail their last checksum.
void on_png_warning(png_structp png, const char* cause) {
  const std::string_view text = cause;
  if (text.find("ADLER32") != std::string_view::npos ||
      text.find("incorrect data check") != std::string_view::npos)
    on_png_error(png, cause);
}

// libpng's two structs.
template <bool kWrites>
struct PngHandles {
  PngHandles()
      : png((kWrites ? png_create_write_struct : png_create_read_struct)(
            PNG_LIBPNG_VER_STRING, nullptr, on_png_error, on_png_warning)),
        info(png_create_info_struct(png)) {
    if (info != nullptr) return;
    destroy();
    throw std::bad_alloc();
  }
  ~PngHandles() { destroy(); }
  PngHandles(const PngHandles&) = delete;
  PngHandles& operator=(const PngHandles&) = delete;

  void destroy() {
    if constexpr (kWrites) {
      png_destroy_write_struct(&png, &info);
    } else {
      png_destroy_read_struct(&png, &info, nullptr);
    }
  }

  png_structp png;
  png_infop info;
};

class PngCodec final : public Codec {
 public:
  Size open(std::string_view bytes) override {
    const auto& [png, info] = handles_.emplace();
    unread_ = bytes;
    png_set_read_fn(png, &unread_, [](png_structp reader, png_bytep into, size_t size) {
      auto& unread = *static_cast<std::string_view*>(png_get_io_ptr(reader));
      if (unread.size() < size) on_png_error(reader, "it is cut short");
      std::copy_n(unread.data(), size, reinterpret_cast<char*>(into));
      unread.remove_prefix(size);
    });
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // the caller has its own
    // Of the optional chunks only transparency and EXIF matter, and text can inflate.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                reinterpret_cast<png_const_bytep>("eXIf"), 1);
    png_read_info(png, info);
    size_ = {static_cast<int>(png_get_image_width(png, info)),
             static_cast<int>(png_get_image_height(png, info))};
    return size_;
  }

  std::string_view exif() const override {
    png_uint_32 size = 0;
    png_bytep block = nullptr;
    if (png_get_eXIf_1(handles_.value().png, handles_.value().info, &size, &block) == 0) return {};
    return {reinterpret_cast<const char*>(block), size};
  }

  // All of it, whatever the box, so that every checksum is verified.
  Pixels decode(const Box& box, int /*reduction*/, Canvas& canvas) override {
    png_structp png = handles_.value().png;
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, 0xff, PNG_FILLER_AFTER);
    const Pixels all = canvas.resize(size_);
    read_rows(all.data, all.stride);
    return all.crop(box);
  }

  bool decode_labels(std::span<int32_t> labels) override {
    const auto& [png, info] = handles_.value();
    const int type = png_get_color_type(png, info);
    const size_t depth = png_get_bit_depth(png, info);
    const bool is_colored = type == PNG_COLOR_TYPE_RGB || type == PNG_COLOR_TYPE_RGB_ALPHA;
    if (is_colored && depth > 8)
      fail(ErrorKind::kData, "16-bit colours are too many for a mask's labels");
    const size_t label_bits = is_colored ? 24 : depth;
    const size_t bits = label_bits + ((type & PNG_COLOR_MASK_ALPHA) != 0 ? depth : 0);
    const size_t stride = divide_up(size_.width * bits, 8);
    std::vector<uint8_t> stored(stride * size_.height + sizeof(uint32_t));
    png_set_swap(png);
    read_rows(stored.data(), stride);
    for (size_t y = 0, i = 0; i < labels.size(); ++y) {
      for (size_t bit = 0; bit < size_.width * bits; bit += bits) {
        // Small values fill a byte from its top. Large ones come in this machine's byte order.
        const auto word = load<uint32_t>(reinterpret_cast<char*>(&stored[y * stride + bit / 8]));
        labels[i++] = static_cast<int32_t>(word >> (bits < 8 ? 8 - bits - bit % 8 : 0) &
                                           ((1U << label_bits) - 1));
      }
    }
    return true;
  }

 private:
  void read_rows(uint8_t* into, size_t stride) {
    const auto& [png, info] = handles_.value();
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    if (png_get_rowbytes(png, info) > stride) on_png_error(png, "its rows are too long");
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < size_.height; ++y) png_read_row(png, into + y * stride, nullptr);
    }
  }

  std::optional<PngHandles<false>> handles_;
  std::string_view unread_;
  Size size_;
};

}  // namespace

std::unique_ptr<Codec> make_png_codec() { return std::make_unique<PngCodec>(); }

std::string encode_png(const Pixels& pixels) {
  const PngHandles<true> handles;
  const auto& [png, info] = handles;
  const int channels = !is_opaque(pixels) ? 4 : is_grey(pixels) ? 1 : 3;
  std::string file;
  const auto write = [](png_structp writer, png_bytep bytes, size_t size) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(reinterpret_cast<char*>(bytes), size);
  };
  png_set_write_fn(png, &file, write, [](png_structp /*writer*/) {});
  png_set_IHDR(png, info, pixels.size.width, pixels.size.height, 8,
               channels == 1   ? PNG_COLOR_TYPE_GRAY
               : channels == 3 ? PNG_COLOR_TYPE_RGB
                               : PNG_COLOR_TYPE_RGB_ALPHA,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  std::vector<uint8_t> row;
  for (int y = 0; y < pixels.size.height; ++y) {
    row.clear();
    for (int x = 0; x < pixels.size.width; ++x)
      row.insert(row.end(), pixels.at(x, y), pixels.at(x, y) + channels);
    png_write_row(png, row.data());
  }
  png_write_end(png, nullptr);
  return file;
}

}  // namespace headrace
