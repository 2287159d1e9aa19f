#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "store/store.h"

// Who holds which bytes: the nodes of a cluster, or the disks of a host.
namespace headrace {

inline constexpr uint64_t kLargestStripe = 4 * kMiB;

// On a daemon, what clients have made and left in its cache lies here. It is never cut.
inline constexpr std::string_view kKeptFolder = "_hr/kept";

// How an object is cut into stripes, each of which finds a holder of its own.
struct Striping {
  uint64_t seed = 0;
  uint64_t bytes = 0;  // 0: it stays whole

  static Striping of(const Object& object);

  uint64_t stripe_at(uint64_t offset) const;

  // Calls take(offset, size) for each part of a range that lies in one stripe.
  template <typename Take>
  void cut(uint64_t offset, uint64_t size, const Take& take) const {
    for (const uint64_t end = offset + size; offset < end;) {
      const uint64_t stop = bytes == 0 ? end : std::min(end, (offset / bytes + 1) * bytes);
      take(offset, stop - offset);
      offset = stop;
    }
  }
};

// Weighted rendezvous hashing: every stripe ranks the holders in an order of its own, in which each
// comes first with a chance in proportion to its weight. One that joins or leaves moves no other.
class Placement {
 public:
  void add(std::string_view name, uint64_t weight);
  size_t size() const { return holders_.size(); }

  // The numbers of the first `count` holders that `may_hold`, the best first.
  std::vector<size_t> rank(uint64_t stripe, size_t count,
                           const std::function<bool(size_t)>& may_hold = nullptr) const;

 private:
  struct Holder {
    uint64_t id;
    double weight;
  };

  std::vector<Holder> holders_;
};

}  // namespace headrace
