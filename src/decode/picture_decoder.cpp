#include "decode/picture_decoder.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "decode/exif.h"
#include "decode/pixel_ops.h"

namespace headrace {
namespace {

using namespace std::string_view_literals;

// The decoder may shrink a picture only while our filter still shrinks it this much more, which
// keeps the result close to that of the filter alone.
constexpr double kLeastRemainingScale = 1.5;

std::string_view format_of(std::string_view bytes) {
  constexpr std::array kSignatures = {
      std::pair{"\xff\xd8\xff"sv, "JPEG"sv}, std::pair{"\x89PNG\r\n\x1a\n"sv, "PNG"sv},
      std::pair{"GIF8"sv, "GIF"sv}, std::pair{"II*\0"sv, "TIFF"sv}, std::pair{"MM\0*"sv, "TIFF"sv}};
  for (const auto& [signature, name] : kSignatures) {
    if (bytes.starts_with(signature)) return name;
  }
  if (bytes.size() < 14) return {};
  if (bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP") return "WebP";
  return bytes.size() >= 18 && bytes.starts_with("BM") && bytes.substr(15, 3) == "\0\0\0"sv ? "BMP"
                                                                                            : "";
}

int reduction_for(const Pass& pass, int largest) {
  if (!pass.filter.antialias || pass.filter.interpolation == Interpolation::kNearest) return 1;
  const double scale = std::min(static_cast<double>(pass.source.width) / pass.resized.width,
                                static_cast<double>(pass.source.height) / pass.resized.height);
  int reduction = 1;
  while (reduction < largest && scale >= 2 * reduction * kLeastRemainingScale) reduction *= 2;
  return reduction;
}

RowTarget batch_target(char* data, Size size, const PictureRecipe& recipe) {
  kernels::RowFormat format{
      .channels = recipe.channels(),
      .plane_stride = recipe.channels_first ? static_cast<size_t>(size.area()) : 0};
  if (const Normalize* normalize = recipe.normalization()) {
    format.is_float = true;
    for (int c = 0; c < format.channels; ++c) {
      const double deviation = normalize->deviation[c % normalize->deviation.size()];
      format.scale[c] = static_cast<float>(1 / (255 * deviation));
      format.offset[c] =
          static_cast<float>(-normalize->mean[c % normalize->mean.size()] / deviation);
    }
  }
  return {data, size.width * recipe.value_bytes() * (recipe.channels_first ? 1 : format.channels),
          format};
}

}  // namespace

const Normalize* PictureRecipe::normalization() const {
  for (const Transform& transform : transforms) {
    if (const auto* normalize = std::get_if<Normalize>(&transform)) return normalize;
  }
  return nullptr;
}

void PictureRecipe::validate() const {
  bool is_normalized = false;
  for (const Transform& transform : transforms) {
    headrace::validate(transform);
    if (is_normalized && !std::holds_alternative<RandomHorizontalFlip>(transform)) {
      fail(ErrorKind::kUsage, "Normalize goes last among the transforms, and only once");
    }
    is_normalized = is_normalized || std::holds_alternative<Normalize>(transform);
  }
  if (const Normalize* normalize = normalization()) {
    for (const auto count : {std::ssize(normalize->mean), std::ssize(normalize->deviation)}) {
      if (count != 1 && count != channels()) {
        fail(ErrorKind::kUsage, "Normalize has {} values, but the picture has {} channels", count,
             channels());
      }
    }
  }
}

bool looks_like_picture(std::string_view bytes) { return !format_of(bytes).empty(); }

Codec& PictureDecoder::codec_for(std::string_view bytes) {
  const std::string_view format = format_of(bytes);
  if (format == "JPEG") return *jpeg_;
  if (format == "PNG") return *png_;
  if (format == "WebP") return *webp_;
  if (format == "BMP") return *bmp_;
  if (bytes.empty()) fail(ErrorKind::kData, "it is empty");
  if (!format.empty())
    fail(ErrorKind::kData, "it is a {} picture, and Headrace decodes JPEG, PNG, WebP and BMP",
         format);
  fail(ErrorKind::kData, "it is no picture; it starts with '{}'", printable(bytes, 16));
}

int PictureDecoder::orientation_of(std::string_view bytes) {
  Codec& codec = codec_for(bytes);
  codec.open(bytes);
  return exif_orientation(codec.exif());
}

void PictureDecoder::decode(const StoredPicture& picture, const PictureRecipe& recipe,
                            Random random, const Destination& destination) {
  for (Canvas& canvas : canvases_) canvas.trim();
  const std::unique_ptr<Codec> array =
      picture.shape.empty() ? nullptr : make_array_codec(picture.shape);
  Codec& codec = array ? *array : codec_for(picture.bytes);
  const Size stored = codec.open(picture.bytes);
  require_sane(stored);
  const int orientation = recipe.exif ? exif_orientation(codec.exif()) : 1;
  const std::vector<Pass> passes =
      plan_passes(recipe.transforms, upright_size(stored, orientation), random);
  for (const Pass& pass : passes) require_sane(pass.output());
  char* result = destination(passes.back().output());
  if (result == nullptr) return;

  const bool is_upright = orientation == 1;
  const int reduction =
      is_upright && !recipe.exact ? reduction_for(passes[0], codec.largest_reduction()) : 1;
  const Box needed = resampler_.prepare(passes[0], reduction);
  Pixels pixels =
      is_upright ? codec.decode(needed, reduction, canvases_[0])
                 : make_upright(codec.decode({0, 0, stored.width, stored.height}, 1, canvases_[1]),
                                orientation, canvases_[0])
                       .crop(needed);
  if (recipe.mode == ColorMode::kGrey) convert_to_luma(pixels);

  for (size_t i = 1; i < passes.size(); ++i) {
    const Pass& pass = passes[i - 1];
    const Pixels next = canvases_[i % 2].resize(pass.output());
    resampler_.run(pixels, RowTarget::of(next.crop({pass.padding.left, pass.padding.top,
                                                    pass.window.width, pass.window.height})));
    fill_padding(next, pass.padding);
    pixels = next.crop(resampler_.prepare(passes[i], 1));
  }
  resampler_.run(pixels, batch_target(result, passes.back().output(), recipe));
}

}  // namespace headrace
