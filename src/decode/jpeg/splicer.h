#pragma once

#include "decode/jpeg/scan_walker.h"

namespace headrace::jpeg {

// Copies some of a JPEG's blocks, still coded, into a smaller JPEG. Decoding that gives the same
// pixels, and spares the decoder all blocks above and beside them.
class Splicer {
 public:
  struct Part {
    std::string_view jpeg;  // until the next call
    int left = 0;           // where it lies in the picture, in pixels
    int top = 0;
  };

  // The MCUs that `box` touches. Nothing where decoding the picture itself is as quick, or where
  // its data is irregular.
  std::optional<Part> cut(const Layout& layout, const Marks& marks, const Box& box);

  // Of the memory that it keeps.
  size_t capacity() const { return walker_.capacity() + scan_.capacity() + jpeg_.capacity(); }

 private:
  void write_header(const Layout& layout, Size size);
  void write_table(int name, std::string_view definition);
  void write_scan(std::string_view scan);

  ScanWalker walker_;
  BitWriter scan_;
  std::string jpeg_;
};

}  // namespace headrace::jpeg
