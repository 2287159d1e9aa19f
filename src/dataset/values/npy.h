#pragma once

#include "dataset/values/column.h"

// NumPy's file format. Damage, and arrays of Python objects, throw kData.
namespace headrace {

struct NpyHeader {
  // One without a name, or those of a structured type. They describe one item.
  std::vector<StoredColumn> columns;
  bool is_fortran = false;
  Shape shape;
  uint64_t data_offset = 0;

  bool is_structured() const {
    return columns.size() != 1 || !columns[0].name.empty() ||
           columns[0].encoding == StoredColumn::Encoding::kPadding;
  }
  uint64_t item_size() const;
};

inline constexpr uint64_t kLargestNpyHeader = 1 << 20;

bool is_npy(std::string_view head);

// `head` is the start of a file of `file_size` bytes, which must be what the header promises.
NpyHeader parse_npy_header(std::string_view head, uint64_t file_size);

// A header for `shape` items in C order.
std::string make_npy_header(std::span<const StoredColumn> columns, const Shape& shape);

// A whole file. A structured array gives a group, with an array for each name.
RawField::Value read_npy(std::string_view file, RawFields& storage);
std::string write_npy(const RawField::Array& array);

// Appends rows [first, first + count) of the array in C order, whatever order it is stored in.
void append_rows(const NpyHeader& header, std::string_view file, uint64_t first, uint64_t count,
                 std::string& out);

// The column that holds `shape` of what `item` holds one of.
StoredColumn repeated(StoredColumn item, std::span<const size_t> shape);

}  // namespace headrace
