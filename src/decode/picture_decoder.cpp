#include "decode/picture_decoder.h"

#include <algorithm>
#include <cstring>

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
  const kernels::RowFormat format{recipe.channels(),
                                  recipe.channels_first ? static_cast<size_t>(size.area()) : 0,
                                  scaling_of(recipe.transforms)};
  return {data, size.width * recipe.value_bytes() * (recipe.channels_first ? 1 : format.channels),
          format};
}

}  // namespace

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

PicturePlan PictureDecoder::decode(const StoredPicture& picture, const PictureRecipe& recipe,
                                   Random random, const Destination& destination) {
  for (Canvas& canvas : canvases_) canvas.trim();
  const std::unique_ptr<Codec> array =
      picture.shape.empty() ? nullptr : make_array_codec(picture.shape);
  Codec& codec = array ? *array : codec_for(picture.bytes);
  const Size stored = codec.open(picture.bytes);
  require_sane(stored);
  const int orientation = recipe.exif ? exif_orientation(codec.exif()) : 1;
  PicturePlan plan{upright_size(stored, orientation)};
  const std::vector<Pass>& passes = plan.passes =
      plan_passes(recipe.transforms, plan.input, random);
  for (const Pass& pass : passes) require_sane(pass.output());
  char* result = destination(plan);
  if (result == nullptr) return plan;

  const bool is_upright = orientation == 1;
  plan.had_seek_table = is_upright && codec.adopt_seek_table(picture.seek_tables);
  const int reduction =
      is_upright && !recipe.exact ? reduction_for(passes[0], codec.largest_reduction()) : 1;
  const Box needed = resampler_.prepare(passes[0], reduction);
  const Pixels pixels =
      is_upright ? codec.decode(needed, reduction, canvases_[0])
                 : make_upright(codec.decode({0, 0, stored.width, stored.height}, 1, canvases_[1]),
                                orientation, canvases_[0])
                       .crop(needed);
  const bool is_grey = recipe.mode == ColorMode::kGrey;
  if (is_grey) convert_to_luma(pixels);
  run_passes(pixels, passes, is_grey, batch_target(result, plan.output(), recipe));
  return plan;
}

void PictureDecoder::run_passes(Pixels pixels, std::span<const Pass> passes, bool is_grey,
                                const RowTarget& target) {
  for (size_t i = 1; i < passes.size(); ++i) {
    const Pass& pass = passes[i - 1];
    Canvas& canvas = canvases_[i % 2];
    const Pixels next = canvas.resize(pass.output());
    resampler_.run(pixels, RowTarget::of(next.crop({pass.padding.left, pass.padding.top,
                                                    pass.window.width, pass.window.height})));
    fill_padding(next, pass.padding);
    pixels =
        effects_.run(pass.effects, next, canvas, is_grey).crop(resampler_.prepare(passes[i], 1));
  }
  resampler_.run(pixels, target);
  for (const Effect& erasure : passes.back().erasures) erase(erasure, target);
}

std::vector<int32_t> PictureDecoder::decode_labels(std::string_view bytes, Size& size) {
  Codec& codec = codec_for(bytes);
  size = codec.open(bytes);
  require_sane(size);
  std::vector<int32_t> labels(size.area());
  if (codec.decode_labels(labels)) return labels;
  const Pixels pixels = codec.decode({0, 0, size.width, size.height}, 1, canvases_[0]);
  for (int y = 0; y < size.height; ++y)
    std::memcpy(&labels[size_t{1} * y * size.width], pixels.row(y), size.width * kPixelBytes);
  for (int32_t& label : labels)
    label &= (label & 0xffffff) == (label & 0xff) * 0x10101 ? 0xff : 0xffffff;
  return labels;
}

// A label has the size of a pixel, and the nearest neighbour copies all of its bytes.
void PictureDecoder::move_labels(std::span<const int32_t> labels, const PicturePlan& plan,
                                 int32_t* into) {
  const Pixels all = canvases_[0].resize(plan.input);
  std::memcpy(all.data, labels.data(), labels.size_bytes());
  run_passes(all.crop(resampler_.prepare(plan.passes[0], 1)), plan.passes, false,
             {reinterpret_cast<char*>(into), plan.output().width * kPixelBytes, {.channels = 4}});
}

}  // namespace headrace
