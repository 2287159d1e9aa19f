#include "loader/fields.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "bindings/convert.h"

namespace headrace::bindings {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using Pair = std::array<int, 2>;  // height, width

// A variant cannot be a Python class itself.
struct Step {
  explicit Step(Transform checked) : transform(std::move(checked)) { validate(transform); }

  Transform transform;
};

Size size_of(Pair pair) { return {pair[1], pair[0]}; }

Field::Default default_of(nb::handle value) {
  if (nb::bytes bytes; nb::try_cast(value, bytes, false))
    return std::string(bytes.c_str(), bytes.size());
  if (int64_t integer = 0; nb::try_cast(value, integer, false)) return integer;
  if (double number = 0; nb::try_cast(value, number)) return number;
  return {};
}

void make_field(Field* self, Field::Type type, const nb::list& sources, const nb::tuple& fallback,
                const std::vector<Step>& steps, ColorMode mode, bool channels_first, bool exif,
                bool exact, const std::optional<std::string>& dtype,
                std::optional<std::vector<int64_t>> shape, std::optional<uint64_t> rate,
                std::optional<uint64_t> frames, bool mono) {
  Field field{.type = type,
              .sources = from_texts(sources),
              .picture = {{}, mode, channels_first, exif, exact},
              .audio = {rate, frames, mono},
              .dtype = dtype_named(dtype.value_or("")),
              .shape = std::move(shape)};
  if (dtype && !field.dtype)
    fail(ErrorKind::kUsage, "dtype must be a type of numbers, not {}", *dtype);
  for (const nb::handle value : fallback) field.fallback = default_of(value);
  for (const Step& step : steps) field.picture.transforms.push_back(step.transform);
  field.validate();
  new (self) Field(std::move(field));
}

void bind_transforms(nb::module_& module) {
  nb::enum_<Interpolation>(module, "Interpolation")
      .value("nearest", Interpolation::kNearest)
      .value("bilinear", Interpolation::kBilinear)
      .value("bicubic", Interpolation::kBicubic);
  nb::enum_<PadMode>(module, "PadMode")
      .value("constant", PadMode::kConstant)
      .value("edge", PadMode::kEdge)
      .value("reflect", PadMode::kReflect)
      .value("symmetric", PadMode::kSymmetric);
  nb::class_<Step>(module, "Transform")
      .def_static(
          "resize",
          [](std::optional<Pair> size, std::optional<int> shorter_side, std::optional<int> max_size,
             Interpolation interpolation, bool antialias) {
            return Step(Resize{size ? std::optional(size_of(*size)) : std::nullopt,
                               shorter_side,
                               max_size,
                               {interpolation, antialias}});
          },
          "size"_a.none(), "shorter_side"_a.none(), "max_size"_a.none(), "interpolation"_a,
          "antialias"_a)
      .def_static(
          "center_crop", [](Pair size) { return Step(CenterCrop{size_of(size)}); }, "size"_a)
      .def_static(
          "random_crop",
          [](Pair size, std::array<int, 4> padding, bool pad_if_needed, std::array<uint8_t, 4> fill,
             PadMode mode) {
            return Step(RandomCrop{size_of(size),
                                   {padding[0], padding[1], padding[2], padding[3], mode, fill},
                                   pad_if_needed});
          },
          "size"_a, "padding"_a, "pad_if_needed"_a, "fill"_a, "mode"_a)
      .def_static(
          "random_resized_crop",
          [](Pair size, std::array<double, 2> scale, std::array<double, 2> ratio,
             Interpolation interpolation, bool antialias) {
            return Step(RandomResizedCrop{size_of(size), scale, ratio, {interpolation, antialias}});
          },
          "size"_a, "scale"_a, "ratio"_a, "interpolation"_a, "antialias"_a)
      .def_static(
          "random_horizontal_flip",
          [](double probability) { return Step(RandomHorizontalFlip{probability}); },
          "probability"_a)
      .def_static(
          "normalize",
          [](std::vector<float> mean, std::vector<float> deviation) {
            return Step(Normalize{std::move(mean), std::move(deviation)});
          },
          "mean"_a, "deviation"_a);
}

}  // namespace

void bind_fields(nb::module_& module) {
  bind_transforms(module);
  nb::enum_<ColorMode>(module, "ColorMode")
      .value("L", ColorMode::kGrey)
      .value("RGB", ColorMode::kRgb)
      .value("RGBA", ColorMode::kRgba);
  nb::enum_<Field::Type>(module, "FieldType")
      .value("Bytes", Field::Type::kBytes)
      .value("Text", Field::Type::kText)
      .value("Int", Field::Type::kInt)
      .value("Float", Field::Type::kFloat)
      .value("Image", Field::Type::kImage)
      .value("Key", Field::Type::kKey)
      .value("Index", Field::Type::kIndex)
      .value("Valid", Field::Type::kValid)
      .value("Json", Field::Type::kJson)
      .value("Array", Field::Type::kArray)
      .value("Audio", Field::Type::kAudio)
      .value("AudioRate", Field::Type::kAudioRate);
  nb::class_<Field>(module, "Field")
      .def("__init__", &make_field, "type"_a, "sources"_a, "default"_a, "transforms"_a = nb::list(),
           "mode"_a = ColorMode::kRgb, "channels_first"_a = true, "exif"_a = false,
           "exact"_a = false, "dtype"_a = nb::none(), "shape"_a = nb::none(), "rate"_a = nb::none(),
           "frames"_a = nb::none(), "mono"_a = false);
}

}  // namespace headrace::bindings
