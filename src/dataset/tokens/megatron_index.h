#pragma once

#include "base/dtype.h"

namespace headrace {

// The .idx beside a Megatron .bin. It reads `file` where it lies, on demand.
class MegatronIndex {
 public:
  static bool recognises(std::string_view head) { return head.starts_with("MMIDIDX"); }

  // Throws kData unless it describes a .bin of `data_size` bytes.
  MegatronIndex(std::string_view file, uint64_t data_size);

  DType type() const { return type_; }

  // Sets the marks of the tokens from `first` on that begin a document.
  void mark_documents(uint64_t first, std::span<char> marks) const;

 private:
  uint64_t first_token_of(uint64_t document) const;

  DType type_ = DType::kUint16;
  std::string_view pointers_;   // to each sequence, in bytes
  std::string_view documents_;  // the first sequence of each
};

}  // namespace headrace
