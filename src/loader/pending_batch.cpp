#include "loader/pending_batch.h"

#include "loader/memory_plan.h"

namespace headrace {
namespace {

// About a millisecond of decoding, for photographs and for thumbnails.
constexpr uint64_t kSliceBytes = 96 * kKiB;
constexpr size_t kSlicePictures = 16;

constexpr uint64_t kMostReplacementsTried = 64;

}  // namespace

uint64_t Chunk::cost() const {
  return BufferPool::size_class(bytes) + offsets.size() * MemoryPlan::kSampleOverhead;
}

PendingBatch::PendingBatch(const Job& for_job, const Turn& turn, Order its_order,
                           std::span<Sample> samples, uint64_t chunk_bytes)
    : job(for_job), order(std::move(its_order)), delivery{.turn = turn}, undecoded(samples.size()) {
  for (size_t slot = 0; slot < samples.size(); ++slot) {
    const uint64_t window = order.window_of(turn.draws.begin + slot);
    const auto fits = [&](const Chunk& chunk) {
      return chunk.window == window &&
             chunk.bytes + samples[slot].bytes() +
                     (chunk.samples.size() + 1) * MemoryPlan::kSampleOverhead <=
                 chunk_bytes;
    };
    if (chunks.empty() || !fits(chunks.back())) chunks.emplace_back().first_slot = slot;
    Chunk& chunk = chunks.back();
    chunk.window = window;
    chunk.offsets.push_back(chunk.bytes);
    chunk.bytes += samples[slot].bytes();
    chunk.samples.push_back(std::move(samples[slot]));
    ++chunk.undecoded;
  }
  for (const Chunk& chunk : chunks) {
    cost += chunk.cost();
    least_cost = job.layout->keeps_buffers ? cost : std::max(least_cost, chunk.cost());
  }
}

void PendingBatch::add_slices(Chunk& chunk) {
  size_t begin = 0;
  for (size_t end = 1; end <= chunk.samples.size(); ++end) {
    if (end == chunk.samples.size() ||
        (job.layout->is_slow_to_decode &&
         (end - begin == kSlicePictures ||
          chunk.offsets[end] - chunk.offsets[begin] >= kSliceBytes))) {
      slices.push_back({&chunk, std::exchange(begin, end), end});
    }
  }
}

PendingBatch::Findings PendingBatch::decode(const Slice& slice, PictureDecoder& decoder) {
  Findings findings;
  const Chunk& chunk = *slice.chunk;
  for (size_t i = slice.begin; i < slice.end; ++i) {
    const size_t slot = chunk.first_slot + i;
    const uint64_t draw = delivery.turn.draws.begin + slot;
    const Sample& sample = chunk.samples[i];
    try {
      builder.value().fill(slot,
                           {sample, chunk.buffer, chunk.buffer.get() + chunk.offsets[i],
                            order.augmentation_key(draw), !order.is_padding(draw)},
                           decoder);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData) throw sample.failure(error);
      const bool is_replaced = job.options.replace_damaged && replace(slot, decoder);
      (is_replaced ? findings.replaced : findings.damaged).emplace(slot, sample.failure(error));
    }
  }
  return findings;
}

// Rare, so it reads on this thread and outside the window.
bool PendingBatch::replace(size_t slot, PictureDecoder& decoder) {
  const uint64_t draw = delivery.turn.draws.begin + slot;
  for (uint64_t attempt = 0;
       !is_hopeless_ && attempt < std::min(kMostReplacementsTried, job.dataset->size());
       ++attempt) {
    const LoadedSample other =
        job.dataset->read(order.replacement_at(draw, attempt), job.layout->filter);
    try {
      builder.value().fill(
          slot,
          {other.sample, other.buffer, other.buffer.get(), order.augmentation_key(draw), false},
          decoder);
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData) throw other.sample.failure(error);
    }
  }
  is_hopeless_ = true;
  return false;
}

}  // namespace headrace
