#include "loader/array_stack.h"

#include <algorithm>

#include "loader/values.h"

namespace headrace {
namespace {

bool is_row_shape(const Tensor& stack, DType type, const Shape& shape) {
  return type == stack.type && std::ranges::equal(shape, std::span(stack.shape).subspan(1));
}

}  // namespace

Tensor ArrayStack::place(size_t row, const RawField::Array& array, BufferPool& pool) {
  std::unique_lock lock(mutex_);
  if (!stack_ && !is_hopeless_ && array.bytes.size() <= most_bytes_ / capacity_) {
    stack_ = {array.type, array.shape, pool.acquire(capacity_ * array.bytes.size())};
    stack_->shape.insert(stack_->shape.begin(), capacity_);
  }
  const bool fits = stack_ && is_row_shape(*stack_, array.type, array.shape);
  lock.unlock();
  if (!fits) return tensor_of(array.type, array.shape, array.bytes);
  Tensor placed = stack_->row(row);
  std::ranges::copy(array.bytes, placed.data.get());
  return placed;
}

std::optional<Tensor> ArrayStack::whole(std::span<const Value> rows) {
  if (!stack_) return std::nullopt;
  const size_t each = stack_->row_bytes();
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto* row = std::get_if<Tensor>(&rows[i]);
    if (row == nullptr || row->data.get() != stack_->data.get() + i * each ||
        !is_row_shape(*stack_, row->type, row->shape)) {
      is_hopeless_ = true;
      return std::nullopt;
    }
  }
  stack_->shape[0] = rows.size();
  return std::exchange(stack_, std::nullopt);
}

}  // namespace headrace
