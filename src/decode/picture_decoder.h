#pragma once

#include <functional>

#include "decode/codec.h"
#include "decode/resampler.h"

namespace headrace {

enum class ColorMode : uint8_t { kGrey = 1, kRgb = 3, kRgba = 4 };  // the number of channels

// What to make of an encoded picture.
struct PictureRecipe {
  std::vector<Transform> transforms;
  ColorMode mode = ColorMode::kRgb;
  bool channels_first = true;
  bool exif = false;   // turn it upright first
  bool exact = false;  // no shortcut that changes pixels

  // Throws kUsage where the steps do not go together.
  void validate() const;

  int channels() const { return static_cast<int>(mode); }
  const Normalize* normalization() const;
  size_t value_bytes() const { return normalization() != nullptr ? sizeof(float) : 1; }
  uint64_t bytes_for(Size size) const { return size.area() * channels() * value_bytes(); }
};

// Whether the bytes start like a picture of any common format.
bool looks_like_picture(std::string_view bytes);

struct StoredPicture {
  std::string_view bytes;
  Shape shape;  // where the bytes are plain pixels
};

// Decodes and transforms pictures, one after another, on one thread.
class PictureDecoder {
 public:
  // Says where a result of this size goes. With null, nothing is decoded.
  using Destination = std::function<char*(Size)>;

  // Damage throws kData.

  void decode(const StoredPicture& picture, const PictureRecipe& recipe, Random random,
              const Destination& destination);

  // These read only the header.
  Size size_of(std::string_view bytes) { return codec_for(bytes).open(bytes); }
  int orientation_of(std::string_view bytes);

 private:
  Codec& codec_for(std::string_view bytes);

  std::unique_ptr<Codec> jpeg_ = make_jpeg_codec();
  std::unique_ptr<Codec> png_ = make_png_codec();
  std::unique_ptr<Codec> webp_ = make_webp_codec();
  std::unique_ptr<Codec> bmp_ = make_bmp_codec();
  Resampler resampler_;
  std::array<Canvas, 2> canvases_;  // a pass reads one and writes the other
};

}  // namespace headrace
