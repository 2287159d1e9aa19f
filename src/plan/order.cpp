#include "plan/order.h"

#include "base/random.h"

namespace headrace {
namespace {

// Keeps the uses of one epoch's key independent of each other.
enum Purpose : uint8_t { kShuffle = 1, kAugmentation = 2, kReplacement = 3, kBlocks = 4 };

}  // namespace

Order::Order(uint64_t samples, bool shuffle, uint64_t seed, uint64_t epoch)
    : samples_(samples),
      shuffle_(shuffle),
      key_(derive_key({seed, epoch})),
      permutation_(samples, derive_key({key_, kShuffle})) {}

Order::Order(const OrderIdentity& identity, const Position& start)
    : Order(identity.samples, identity.shuffle, identity.seed, start.epoch) {
  if (identity.blocks)
    blocks_.emplace(*identity.blocks, start.dealings, derive_key({key_, kBlocks}));
}

uint64_t Order::sample_at(uint64_t draw) const {
  if (blocks_) return blocks_->sample_at(draw);
  return shuffle_ ? permutation_(draw % samples_) : draw % samples_;
}

// A permutation, so that no candidate comes twice and a lone good sample is found.
uint64_t Order::replacement_at(uint64_t draw, uint64_t attempt) const {
  return Permutation(samples_, derive_key({key_, kReplacement, draw}))(attempt % samples_);
}

uint64_t Order::augmentation_key(uint64_t draw) const {
  return derive_key({key_, kAugmentation, draw});
}

}  // namespace headrace
