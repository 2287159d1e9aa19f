#pragma once

#include "loader/batch.h"
#include "loader/fields.h"

// The fields that follow a picture's geometry. Damage throws kData.
namespace headrace {

// float32, with a row of four for each box.
Tensor moved_boxes(const RawField::Value& stored, const BoxRecipe& recipe, const PicturePlan& plan);

// For each of those rows, whether the box is large enough to stay.
std::vector<bool> boxes_to_keep(const Tensor& boxes, const BoxRecipe& recipe);

// Drops the other rows of an array, in place. `name` is its field's.
void keep_rows(Value& value, const std::vector<bool>& kept, std::string_view name);

// (height, width), or for a stack of masks (count, height, width).
Tensor moved_mask(const RawField::Value& stored, const Field& field, const PicturePlan& plan,
                  PictureDecoder& decoder, BufferPool& pool);

}  // namespace headrace
