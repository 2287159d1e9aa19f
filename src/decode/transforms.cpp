#include "decode/transforms.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace headrace {
namespace {

constexpr int kLongestSide = 1 << 16;

void require(bool holds, std::string_view transform, std::string_view rule) {
  if (!holds) fail(ErrorKind::kUsage, "{}: {}", transform, rule);
}

void require_size(Size size, std::string_view transform) {
  require(
      std::min(size.width, size.height) > 0 && std::max(size.width, size.height) <= kLongestSide,
      transform, "a size must be from 1 to 65536");
}

void check(const Resize& resize) {
  require(resize.size || resize.shorter_side || resize.max_size, "Resize", "give size or max_size");
  require(!resize.size || !resize.max_size, "Resize",
          "max_size goes only with a size that is one number");
  if (resize.size) require_size(*resize.size, "Resize");
  require_size({resize.shorter_side.value_or(1), resize.max_size.value_or(1)}, "Resize");
  require(!resize.max_size || resize.max_size > resize.shorter_side, "Resize",
          "max_size must be above size");
}

void check(const CenterCrop& crop) { require_size(crop.size, "CenterCrop"); }

void check(const RandomCrop& crop) {
  require_size(crop.size, "RandomCrop");
  const auto [least, most] =
      std::minmax({crop.padding.left, crop.padding.top, crop.padding.right, crop.padding.bottom});
  require(least >= 0 && most <= kLongestSide, "RandomCrop", "padding must be from 0 to 65536");
}

void check(const RandomResizedCrop& crop) {
  require_size(crop.size, "RandomResizedCrop");
  require(crop.scale[0] >= 0 && crop.scale[0] <= crop.scale[1] && crop.scale[1] > 0 &&
              std::isfinite(crop.scale[1]),
          "RandomResizedCrop", "scale must be (least, most), and positive");
  require(crop.ratio[0] > 0 && crop.ratio[0] <= crop.ratio[1] && std::isfinite(crop.ratio[1]),
          "RandomResizedCrop", "ratio must be (least, most), and positive");
}

void check(const RandomHorizontalFlip& flip) {
  require(flip.probability >= 0 && flip.probability <= 1, "RandomHorizontalFlip",
          "p must be from 0 to 1");
}

void check(const Normalize& normalize) {
  require(!normalize.mean.empty() && !normalize.deviation.empty(), "Normalize",
          "mean and std must not be empty");
  require(std::ranges::all_of(normalize.mean, [](float value) { return std::isfinite(value); }),
          "Normalize", "mean must be finite");
  require(
      std::ranges::all_of(normalize.deviation, [](float value) { return std::isnormal(value); }),
      "Normalize", "std must be finite and not zero");
}

}  // namespace

void validate(const Transform& transform) {
  std::visit([](const auto& one) { check(one); }, transform);
}

}  // namespace headrace
