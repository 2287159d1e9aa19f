#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "decode/picture.h"

// The transforms, with torchvision's names and meaning.
namespace headrace {

enum class Interpolation : uint8_t { kNearest, kBilinear, kBicubic };
enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kSymmetric };

struct Filter {
  Interpolation interpolation = Interpolation::kBilinear;
  bool antialias = true;
};

struct Padding {
  int left = 0;
  int top = 0;
  int right = 0;
  int bottom = 0;
  PadMode mode = PadMode::kConstant;
  std::array<uint8_t, kPixelBytes> fill{};

  bool is_empty() const { return left == 0 && top == 0 && right == 0 && bottom == 0; }
};

struct Resize {
  std::optional<Size> size;
  std::optional<int> shorter_side;  // with neither, the longer side becomes max_size
  std::optional<int> max_size;
  Filter filter;
};

struct CenterCrop {
  Size size;
};

struct RandomCrop {
  Size size;
  Padding padding;
  bool pad_if_needed = false;
};

struct RandomResizedCrop {
  Size size;
  std::array<double, 2> scale = {0.08, 1.0};
  std::array<double, 2> ratio = {3.0 / 4, 4.0 / 3};
  Filter filter;
};

struct RandomHorizontalFlip {
  double probability = 0.5;
};

// Scales to [0, 1] first, and gives float32.
struct Normalize {
  std::vector<float> mean;
  std::vector<float> deviation;
};

using Transform = std::variant<Resize, CenterCrop, RandomCrop, RandomResizedCrop,
                               RandomHorizontalFlip, Normalize>;

// Throws kUsage, naming the transform and the argument.
void validate(const Transform& transform);

}  // namespace headrace
