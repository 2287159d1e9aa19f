#pragma once

#include "decode/jpeg/scan_walker.h"

// The stored form of a picture's marks; docs/formats.md describes the bytes. Tables can be joined,
// and each is known by a hash of its picture.
namespace headrace::jpeg {

// In bytes. A smaller picture gains nothing from splicing, and so gets no table.
inline constexpr size_t kSmallestSpliced = 4096;

// Empty for anything but a JPEG that fits a Layout, is sound, and is large enough to gain. A table
// takes at most 3.5% of its picture.
std::string make_seek_table(std::string_view picture, ScanWalker& walker);

// Whether `tables` hold an intact one for these very bytes. If not, `marks` are left empty.
bool read_seek_table(std::string_view tables, std::string_view picture, const Layout& layout,
                     Marks& marks);

std::string encode_seek_table(std::string_view picture, const Layout& layout, const Marks& marks);

}  // namespace headrace::jpeg
