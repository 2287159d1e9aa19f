#pragma once

#include <memory>
#include <string_view>

#include "base/dtype.h"
#include "decode/picture.h"

namespace headrace {

// Decodes one picture format, one picture at a time, on one thread. Damage throws kData.
class Codec {
 public:
  virtual ~Codec() = default;

  // Reads the header. `bytes` must live until decode() has returned.
  virtual Size open(std::string_view bytes) = 0;

  // The picture's EXIF block (from its TIFF header on), or nothing.
  virtual std::string_view exif() const = 0;

  // The most by which it can shrink the picture while decoding: a power of two.
  virtual int largest_reduction() const { return 1; }

  // A seek table makes crops quicker, and changes no pixel. Empty where `bytes` can have none.
  virtual std::string make_seek_table(std::string_view /*bytes*/) { return {}; }
  // After open(): whether one of these is the picture's.
  virtual bool adopt_seek_table(std::string_view /*tables*/) { return false; }

  // The pixels of `box`, which is measured in the reduced picture.
  virtual Pixels decode(const Box& box, int reduction, Canvas& canvas) = 0;

  // In place of decode(): the number that each pixel stores. False where pixels are only colours.
  virtual bool decode_labels(std::span<int32_t> /*labels*/) { return false; }
};

std::unique_ptr<Codec> make_jpeg_codec();
std::unique_ptr<Codec> make_png_codec();
std::unique_ptr<Codec> make_webp_codec();
std::unique_ptr<Codec> make_bmp_codec();
// For 8-bit pixels that are not encoded: (height, width), or that with the channels last or first.
std::unique_ptr<Codec> make_array_codec(Shape shape);

// Of the libraries whose next version may decode a picture otherwise.
std::string codec_versions();
int jpeg_library_version();

// A JPEG of these pixels, with full-resolution colour.
std::string encode_jpeg(const Pixels& pixels, int quality);
// It has only the channels that some pixel needs.
std::string encode_png(const Pixels& pixels);
std::string encode_webp(const Pixels& pixels, int quality);

}  // namespace headrace
