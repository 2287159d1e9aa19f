#include "loader/batch_transforms.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/distributions.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "decode/kernels.h"

namespace headrace {
namespace {

constexpr uint64_t kMostClasses = 1 << 24;

std::string_view name_of(const Mixing& mixing) {
  return mixing.kind == Mixing::Kind::kMixUp ? "MixUp" : "CutMix";
}

Column& column_named(Batch& batch, const std::string& name, std::string_view transform) {
  const auto found = std::ranges::find(batch.columns, name, &Column::name);
  if (found == batch.columns.end())
    fail(ErrorKind::kUsage, "{}: the batch has no field '{}'", transform, printable(name));
  return *found;
}

// The bytes of a row that change: `count` runs of `length`, in each of `planes`.
struct Patch {
  size_t planes = 1;
  size_t plane_stride = 0;
  size_t first = 0;
  size_t count = 1;
  size_t stride = 0;
  size_t length = 0;
};

// Gives the patch of each row the rest of `own` from the row before it, and the first from the
// last.
void mix_rows(Tensor& tensor, const Patch& patch, float own) {
  const size_t each = tensor.row_bytes();
  const size_t rows = tensor.shape[0];
  const Buffer last = allocate_buffer(each);
  std::memcpy(last.get(), tensor.data.get() + (rows - 1) * each, each);
  for (size_t row = rows; row-- > 0;) {
    char* into = tensor.data.get() + row * each;
    const char* from = row == 0 ? last.get() : into - each;
    for (size_t run = 0; run < patch.planes * patch.count; ++run) {
      const size_t at =
          patch.first + run / patch.count * patch.plane_stride + run % patch.count * patch.stride;
      if (own == 0) {
        std::memcpy(into + at, from + at, patch.length);
      } else {
        kernels::blend_values(into + at, from + at, patch.length / info_of(tensor.type).size,
                              tensor.type, own);
      }
    }
  }
}

// Returns the share of each picture that is still its own.
double cut_and_paste(Tensor& pictures, double own, Random& random) {
  const Shape& shape = pictures.shape;
  const bool channels_last = shape.size() == 4 && shape[3] <= 4 && shape[1] > 4;
  const size_t across = shape.size() - (channels_last ? 2 : 1);
  const size_t pixel = info_of(pictures.type).size * (channels_last ? shape[3] : 1);
  const auto draw_stretch = [&](size_t side) {
    const size_t middle = random.below(side);
    const auto half = static_cast<size_t>(0.5 * std::sqrt(1 - own) * static_cast<double>(side));
    const size_t begin = middle - std::min(middle, half);
    return std::pair(begin, std::min(middle + half, side) - begin);
  };
  const auto [left, width] = draw_stretch(shape[across]);
  const auto [top, height] = draw_stretch(shape[across - 1]);
  const size_t stride = shape[across] * pixel;
  const size_t plane = stride * shape[across - 1];
  mix_rows(pictures,
           {pictures.row_bytes() / plane, plane, top * stride + left * pixel, height, stride,
            width * pixel},
           0);
  return 1 - static_cast<double>(width * height * pixel) / static_cast<double>(plane);
}

Tensor class_shares(const Mixing& mixing, const Column& column, BufferPool& pool) {
  const auto* labels = std::get_if<Tensor>(&column.values);
  const bool are_numbers = labels != nullptr && labels->shape.size() == 1;
  if (are_numbers ? mixing.classes == 0 : labels == nullptr || labels->shape.size() != 2) {
    fail(ErrorKind::kUsage,
         "{}: '{}' must hold a class number for each sample, with num_classes given, or a row of "
         "shares",
         name_of(mixing), printable(column.name));
  }
  const size_t rows = labels->shape[0];
  const size_t classes = are_numbers ? mixing.classes : labels->shape[1];
  Tensor shares{DType::kFloat32, {rows, classes}, pool.acquire(rows * classes * sizeof(float))};
  const std::span values(reinterpret_cast<float*>(shares.data.get()), rows * classes);
  const std::string_view stored(labels->data.get(), rows * labels->row_bytes());
  if (are_numbers) {
    std::vector<int64_t> numbers(rows);
    convert_items(stored, labels->type, reinterpret_cast<char*>(numbers.data()), DType::kInt64);
    std::ranges::fill(values, 0.0F);
    for (size_t row = 0; row < rows; ++row) {
      if (static_cast<uint64_t>(numbers[row]) >= classes) {
        fail(ErrorKind::kUsage, "{}: a label is {}, and num_classes is {}", name_of(mixing),
             numbers[row], classes);
      }
      values[row * classes + numbers[row]] = 1;
    }
  } else {
    convert_items(stored, labels->type, shares.data.get(), DType::kFloat32);
  }
  const auto spread = static_cast<float>(mixing.label_smoothing);
  for (float& value : values) value = value * (1 - spread) + spread / static_cast<float>(classes);
  return shares;
}

void mix_batch(const Mixing& mixing, Batch& batch, Random& random, BufferPool& pool) {
  auto* pictures = std::get_if<Tensor>(&column_named(batch, mixing.images, name_of(mixing)).values);
  constexpr std::array kTypes = {DType::kUint8, DType::kFloat32, DType::kFloat16, DType::kBfloat16};
  if (pictures == nullptr || pictures->shape.size() < 3 || pictures->row_bytes() == 0 ||
      std::ranges::count(kTypes, pictures->type) == 0) {
    fail(ErrorKind::kUsage,
         "{}: '{}' must hold pictures of one size, as uint8, float32, float16 or bfloat16",
         name_of(mixing), printable(mixing.images));
  }
  Column& labels = column_named(batch, mixing.labels, name_of(mixing));
  Tensor shares = class_shares(mixing, labels, pool);
  if (shares.shape[0] != pictures->shape[0])
    fail(ErrorKind::kUsage, "{}: it needs one label for each picture", name_of(mixing));
  if (random.uniform() < mixing.probability) {
    double own = draw_symmetric_beta(mixing.alpha, random);
    if (mixing.kind == Mixing::Kind::kCutMix) {
      own = cut_and_paste(*pictures, own, random);
    } else {
      mix_rows(*pictures, {.length = pictures->row_bytes()}, static_cast<float>(own));
    }
    mix_rows(shares, {.length = shares.row_bytes()}, static_cast<float>(own));
  }
  labels.values = std::move(shares);
}

std::vector<Tensor> arrays_to_pad(const Column& column) {
  std::vector<Tensor> arrays;
  if (const auto* all = std::get_if<Tensor>(&column.values)) {
    for (size_t row = 0; row < all->shape[0]; ++row) arrays.push_back(all->row(row));
    return arrays;
  }
  for (const Value& value : std::get<std::vector<Value>>(column.values)) {
    if (!std::holds_alternative<Tensor>(value)) {
      fail(ErrorKind::kUsage,
           "PadToLongest: '{}' must hold an array in every sample; hr.Array makes one",
           printable(column.name));
    }
    arrays.push_back(std::get<Tensor>(value));
  }
  return arrays;
}

// Copies an array into the first corner of a larger one.
void copy_into(const char* from, std::span<const size_t> shape, char* into,
               std::span<const size_t> larger, size_t item) {
  if (std::ranges::equal(shape.subspan(1), larger.subspan(1))) {
    std::memcpy(into, from, bytes_of(shape, item));
    return;
  }
  for (size_t i = 0; i < shape[0]; ++i) {
    copy_into(from + i * bytes_of(shape.subspan(1), item), shape.subspan(1),
              into + i * bytes_of(larger.subspan(1), item), larger.subspan(1), item);
  }
}

void fill_with(double value, const Tensor& tensor, size_t bytes) {
  const size_t item = info_of(tensor.type).size;
  std::array<char, 16> filler{};
  try {
    if (value != 0) {
      convert_items({reinterpret_cast<const char*>(&value), sizeof(value)}, DType::kFloat64,
                    filler.data(), tensor.type == DType::kBool ? DType::kUint8 : tensor.type);
    }
  } catch (const Error& error) {
    fail(ErrorKind::kUsage, "PadToLongest: {}", error.what());
  }
  std::memcpy(tensor.data.get(), filler.data(), std::min(item, bytes));
  for (size_t done = item; done < bytes; done *= 2)
    std::memcpy(tensor.data.get() + done, tensor.data.get(), std::min(done, bytes - done));
}

void pad_batch(const PadToLongest& padding, Batch& batch, BufferPool& pool) {
  Column& column = column_named(batch, padding.field, "PadToLongest");
  const std::vector<Tensor> arrays = arrays_to_pad(column);
  const auto is_empty = [](const Tensor& array) { return bytes_of(array.shape, 1) == 0; };
  // An empty list says nothing of its items' type or shape.
  const auto filled = std::ranges::find_if_not(arrays, is_empty);
  const Tensor& model = filled == arrays.end() ? arrays.front() : *filled;
  Shape shape = model.shape;
  const size_t axis = padding.axis + (padding.axis < 0 ? std::ssize(shape) : 0);
  if (axis >= shape.size()) {
    fail(ErrorKind::kUsage, "PadToLongest: the arrays of '{}' have no axis {}",
         printable(column.name), padding.axis);
  }
  Tensor lengths{DType::kInt64, {arrays.size()}, allocate_buffer(arrays.size() * sizeof(int64_t))};
  auto* length = reinterpret_cast<int64_t*>(lengths.data.get());
  for (const Tensor& array : arrays) {
    const bool is_alike = array.type == model.type && array.shape.size() == shape.size();
    if (!is_alike && !is_empty(array)) {
      fail(ErrorKind::kUsage, "PadToLongest: the arrays of '{}' differ in type or in dimensions",
           printable(column.name));
    }
    for (size_t i = 0; is_alike && i < shape.size(); ++i)
      shape[i] = std::max(shape[i], array.shape[i]);
    *length++ = is_alike ? static_cast<int64_t>(array.shape[axis]) : 0;
  }
  shape[axis] = divide_up(shape[axis], padding.multiple_of) * padding.multiple_of;
  const size_t item = info_of(model.type).size;
  Tensor padded{model.type, shape};
  padded.shape.insert(padded.shape.begin(), arrays.size());
  const size_t bytes = bytes_of(padded.shape, item);
  padded.data = pool.acquire(BufferPool::size_class(bytes));
  fill_with(padding.value, padded, bytes);
  for (size_t row = 0; row < arrays.size(); ++row) {
    if (is_empty(arrays[row])) continue;
    copy_into(arrays[row].data.get(), arrays[row].shape,
              padded.data.get() + row * padded.row_bytes(), shape, item);
  }
  column.values = std::move(padded);
  std::erase_if(batch.columns, [&](const Column& other) { return other.name == padding.lengths; });
  batch.columns.push_back({padding.lengths, std::move(lengths)});
}

}  // namespace

void validate(const BatchTransform& transform) {
  if (const auto* mixing = std::get_if<Mixing>(&transform)) {
    const auto is_share = [](double value) { return value >= 0 && value <= 1; };
    if (!(mixing->alpha >= 1e-9 && mixing->alpha <= 1e9))
      fail(ErrorKind::kUsage, "{}: alpha must be positive", name_of(*mixing));
    if (!is_share(mixing->probability) || !is_share(mixing->label_smoothing))
      fail(ErrorKind::kUsage, "{}: p and label_smoothing must be from 0 to 1", name_of(*mixing));
    if (mixing->classes > kMostClasses)
      fail(ErrorKind::kUsage, "{}: num_classes must be at most {}", name_of(*mixing), kMostClasses);
  } else if (const auto* padding = std::get_if<PadToLongest>(&transform)) {
    if (padding->multiple_of < 1 || padding->multiple_of > UINT32_MAX)
      fail(ErrorKind::kUsage, "PadToLongest: multiple_of must be from 1 to {}", UINT32_MAX);
    if (padding->lengths == padding->field)
      fail(ErrorKind::kUsage, "PadToLongest: lengths needs a name of its own");
  } else {
    const auto& choice = std::get<BatchChoice>(transform);
    if (choice.weights.size() != choice.options.size())
      fail(ErrorKind::kUsage, "RandomChoice: p needs one value for each transform");
    require_weights(choice.weights, "RandomChoice");
    for (const BatchTransform& option : choice.options) validate(option);
  }
}

std::vector<std::string> fields_changed_by(std::span<const BatchTransform> transforms) {
  std::vector<std::string> names;
  for (const BatchTransform& transform : transforms) {
    if (const auto* mixing = std::get_if<Mixing>(&transform)) {
      names.insert(names.end(), {mixing->images, mixing->labels});
    } else if (const auto* padding = std::get_if<PadToLongest>(&transform)) {
      names.push_back(padding->field);
    } else {
      std::ranges::move(fields_changed_by(std::get<BatchChoice>(transform).options),
                        std::back_inserter(names));
    }
  }
  return names;
}

std::string describe(const BatchTransform& transform) {
  if (const auto* mixing = std::get_if<Mixing>(&transform))
    return fmt::format("{} of '{}' and '{}'", name_of(*mixing), mixing->images, mixing->labels);
  if (const auto* padding = std::get_if<PadToLongest>(&transform))
    return fmt::format("PadToLongest of '{}', with '{}'", padding->field, padding->lengths);
  std::vector<std::string> options;
  std::ranges::transform(std::get<BatchChoice>(transform).options, std::back_inserter(options),
                         describe);
  return join(options, ", or ");
}

void transform_batch(std::span<const BatchTransform> transforms, Batch& batch, Random random,
                     BufferPool& pool) {
  for (const BatchTransform& transform : transforms) {
    if (const auto* mixing = std::get_if<Mixing>(&transform)) {
      mix_batch(*mixing, batch, random, pool);
    } else if (const auto* padding = std::get_if<PadToLongest>(&transform)) {
      pad_batch(*padding, batch, pool);
    } else {
      const auto& choice = std::get<BatchChoice>(transform);
      const size_t chosen = draw_choice(choice.weights, random);
      transform_batch({&choice.options[chosen], 1}, batch, Random(random.next()), pool);
    }
  }
}

}  // namespace headrace
