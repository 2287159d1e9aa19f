#include "loader/followers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/text.h"
#include "dataset/values/convert.h"

namespace headrace {
namespace {

std::span<float, 4> box_at(const Tensor& boxes, size_t row) {
  return std::span<float, 4>(reinterpret_cast<float*>(boxes.data.get()) + 4 * row, 4);
}

RawField::Array one_array(const RawField::Value& stored, RawFields& storage) {
  RawField::Value arrays = as_arrays(stored, std::nullopt, storage);
  if (!std::holds_alternative<RawField::Array>(arrays))
    fail(ErrorKind::kData, "it holds several arrays; name one, as in \"npz.boxes\"");
  return std::get<RawField::Array>(std::move(arrays));
}

}  // namespace

Tensor moved_boxes(const RawField::Value& stored, const BoxRecipe& recipe,
                   const PicturePlan& plan) {
  RawFields storage;
  const RawField::Array array = one_array(stored, storage);
  const size_t items = bytes_of(array.shape, 1);
  if (items % 4 != 0 || (items > 0 && array.shape.size() > 1 && array.shape.back() != 4)) {
    fail(ErrorKind::kData, "a box is four numbers, but it has the shape ({})",
         fmt::join(array.shape, ", "));
  }
  Tensor boxes{DType::kFloat32, {items / 4, 4}, allocate_buffer(items * sizeof(float))};
  convert_items(array.bytes, array.type, boxes.data.get(), DType::kFloat32);
  for (size_t row = 0; row < items / 4; ++row) {
    const std::span<float, 4> box = box_at(boxes, row);
    Corners corners = corners_of(box, recipe.stored);
    if (!(corners[2] >= corners[0] && corners[3] >= corners[1]) ||
        !std::isfinite(corners[0] + corners[1] + corners[2] + corners[3])) {
      fail(ErrorKind::kData, "({}) is no box in the format that was given", fmt::join(box, ", "));
    }
    for (size_t i = 0; recipe.is_relative && i < corners.size(); ++i)
      corners[i] *= i % 2 == 0 ? plan.input.width : plan.input.height;
    write_box(follow(corners, plan.passes), recipe.wanted, box);
  }
  return boxes;
}

std::vector<bool> boxes_to_keep(const Tensor& boxes, const BoxRecipe& recipe) {
  std::vector<bool> kept(boxes.shape[0]);
  for (size_t row = 0; row < kept.size(); ++row) {
    const Corners box = corners_of(box_at(boxes, row), recipe.wanted);
    kept[row] = std::min(box[2] - box[0], box[3] - box[1]) >= recipe.least_side.value();
  }
  return kept;
}

void keep_rows(Value& value, const std::vector<bool>& kept, std::string_view name) {
  auto* array = std::get_if<Tensor>(&value);
  if (array == nullptr) return;  // the sample has none
  if (array->shape.empty()) array->shape = {1};
  if (array->shape[0] != kept.size()) {
    fail(ErrorKind::kData, "it has {} boxes, but {} rows in '{}'", kept.size(), array->shape[0],
         printable(name));
  }
  const size_t each = array->row_bytes();
  size_t rows = 0;
  for (size_t row = 0; row < kept.size(); ++row) {
    if (kept[row])
      std::memmove(array->data.get() + each * rows++, array->data.get() + each * row, each);
  }
  array->shape[0] = rows;
}

Tensor moved_mask(const RawField::Value& stored, const Field& field, const PicturePlan& plan,
                  PictureDecoder& decoder, BufferPool& pool) {
  Shape shape;
  std::vector<int32_t> labels;
  RawFields storage;
  RawField::Array array;
  if (const auto* bytes = std::get_if<std::string_view>(&stored);
      bytes != nullptr && looks_like_picture(*bytes)) {
    Size size;
    labels = decoder.decode_labels(*bytes, size);
    shape = {static_cast<size_t>(size.height), static_cast<size_t>(size.width)};
  } else {
    array = one_array(stored, storage);
    shape = array.shape;
  }
  const Shape picture = {static_cast<size_t>(plan.input.height),
                         static_cast<size_t>(plan.input.width)};
  if (shape == Shape{0}) shape = {0, picture[0], picture[1]};  // an empty list of masks
  if (array.type == DType::kUint8 && array.shape == Shape{picture[0], picture[1], 3}) {
    for (size_t at = 0; at < array.bytes.size(); at += 3)
      std::memcpy(&labels.emplace_back(), &array.bytes[at], 3);
    array = {};
    shape = picture;
  }
  if (shape.size() < 2 || shape.size() > 3 ||
      !std::ranges::equal(std::span(shape).last(2), picture)) {
    fail(ErrorKind::kData, "the mask has the shape ({}), and its picture ({})",
         fmt::join(shape, ", "), fmt::join(picture, ", "));
  }
  const size_t masks = shape.size() == 3 ? shape[0] : 1;
  shape.end()[-2] = plan.output().height;
  shape.back() = plan.output().width;
  const DType type = field.dtype.value_or(DType::kInt64);
  const size_t bytes = bytes_of(shape, info_of(type).size);
  Tensor result{type, shape, pool.acquire(BufferPool::size_class(bytes))};

  const PicturePlan own{plan.input, passes_for_mask(plan.passes, field.mask_fill)};
  labels.resize(plan.input.area());
  std::vector<int32_t> moved(plan.output().area());
  for (size_t i = 0; i < masks; ++i) {
    if (const size_t each = array.bytes.size() / masks; each > 0) {
      convert_items(array.bytes.substr(i * each, each), array.type,
                    reinterpret_cast<char*>(labels.data()), DType::kInt32);
    }
    decoder.move_labels(labels, own, moved.data());
    char* into = result.data.get() + i * (bytes / masks);
    if (type == DType::kBool) {
      std::ranges::transform(moved, into, [](int32_t label) { return label != 0; });
    } else {
      convert_items(bytes_in(moved), DType::kInt32, into, type);
    }
  }
  return result;
}

}  // namespace headrace
