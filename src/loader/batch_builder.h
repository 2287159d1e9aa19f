#pragma once

#include <atomic>
#include <map>

#include "loader/array_stack.h"
#include "loader/prepared.h"
#include "loader/values.h"

namespace headrace {

// Makes one batch. Different threads may fill different slots at once.
class BatchBuilder {
 public:
  // What goes into a slot.
  struct Input {
    const Pick& pick;
    const Sample& sample;
    const Buffer& buffer;
    const char* bytes;  // the sample's, within `buffer`
    uint64_t augmentation_key;
    bool is_valid;
    const PreparedSample* prepared = nullptr;  // needed where the layout has early steps

    SampleBytes read() const { return {buffer, {bytes, sample.bytes()}}; }
  };

  // `capacity` is the size of a full batch: a smaller one takes the same buffers, for reuse.
  // Values of varying size get `varying_limit` bytes; beyond that they are only measured.
  BatchBuilder(std::shared_ptr<const BatchLayout> layout, size_t size, size_t capacity,
               uint64_t varying_limit, BufferPool& pool);

  // An error names the field. A slot that failed can be filled again.
  void fill(size_t slot, const Input& input, PictureDecoder& decoder);

  uint64_t varying_bytes() const { return varying_bytes_; }
  uint64_t kept_varying_bytes() const { return std::min(varying_bytes(), varying_limit_); }
  bool is_over_limit() const { return varying_bytes_ > varying_limit_; }

  uint64_t seek_tables_used() const { return seek_tables_used_; }

  // Once every slot is filled.
  Batch finish();

 private:
  // Calls make(source, storage), unless the field's default of None serves.
  template <typename Make>
  void fill_from_source(size_t number, size_t slot, const Input& input, const RawFields& stored,
                        const Make& make);
  void fill_followers(size_t slot, const Input& input, const RawFields& stored,
                      std::span<const PicturePlan> plans, PictureDecoder& decoder);
  PicturePlan fill_picture(size_t number, size_t slot, const StoredPicture& picture, Random random,
                           PictureDecoder& decoder);
  void fill_sound(Value& into, Sound& sound);
  void fill_value(size_t number, size_t slot, const SampleBytes& read, const RawField::Value& value,
                  RawFields& storage);
  bool has_room_for(uint64_t bytes) { return (varying_bytes_ += bytes) <= varying_limit_; }
  Batch finish_raw();

  std::shared_ptr<const BatchLayout> layout_;
  size_t size_;
  uint64_t varying_limit_;
  BufferPool& pool_;
  std::atomic<uint64_t> varying_bytes_{0};
  std::atomic<uint64_t> seek_tables_used_{0};
  std::vector<Column> columns_;
  std::map<size_t, ArrayStack> stacks_;  // by the number of an Array field
  std::vector<NamedValues> raw_samples_;
};

}  // namespace headrace
