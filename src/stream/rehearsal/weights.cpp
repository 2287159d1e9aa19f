#include "stream/rehearsal/weights.h"

#include <algorithm>
#include <unordered_set>

namespace headrace {

void Weights::set(size_t slot, double weight) {
  while (slot >= leaves()) {
    std::vector<double> wider(2 * sums_.size());
    const auto old_leaves = static_cast<ptrdiff_t>(leaves());
    std::copy(sums_.begin() + old_leaves, sums_.end(), wider.begin() + 2 * old_leaves);
    sums_ = std::move(wider);
    for (size_t node = leaves() - 1; node > 0; --node)
      sums_[node] = sums_[2 * node] + sums_[2 * node + 1];
  }
  sums_[leaves() + slot] = weight;
  // Each sum is made anew, so that rounding errors do not pile up.
  for (size_t node = (leaves() + slot) / 2; node > 0; node /= 2)
    sums_[node] = sums_[2 * node] + sums_[2 * node + 1];
}

size_t Weights::draw(Random& random) const {
  double point = random.uniform(0, total());
  size_t node = 1;
  while (node < leaves()) {
    node *= 2;
    if (point >= sums_[node] && sums_[node + 1] > 0) point -= sums_[node++];
  }
  return node - leaves();
}

// Floyd's method.
std::vector<uint64_t> distinct_below(uint64_t size, uint64_t count, Random& random) {
  std::vector<uint64_t> numbers;
  std::unordered_set<uint64_t> chosen;
  for (uint64_t top = size - std::min(size, count); top < size; ++top) {
    const uint64_t drawn = random.below(top + 1);
    numbers.push_back(chosen.contains(drawn) ? top : drawn);
    chosen.insert(numbers.back());
  }
  return numbers;
}

}  // namespace headrace
