#pragma once

#include <array>
#include <cstdint>

namespace headrace {

// A keyed bijection on [0, size) that needs no table: a Feistel network over the next power of
// two, applied again until the value falls inside the range.
class Permutation {
 public:
  Permutation(uint64_t size, uint64_t key);

  uint64_t operator()(uint64_t position) const;

 private:
  uint64_t scramble(uint64_t value) const;

  uint64_t size_;
  int low_bits_;
  int high_bits_;
  std::array<uint64_t, 12> round_keys_{};
};

}  // namespace headrace
