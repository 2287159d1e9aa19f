#pragma once

#include <optional>

#include "dataset/dataset.h"
#include "decode/audio.h"
#include "decode/picture_decoder.h"

namespace headrace {

// One entry of a batch, and what it is made from.
struct Field {
  enum class Type : uint8_t {
    kBytes,
    kText,
    kInt,
    kFloat,
    kImage,
    kKey,
    kIndex,
    kValid,
    kJson,
    kArray,
    kAudio,
    kAudioRate
  };
  using Default = std::variant<std::monostate, std::string, int64_t, double>;

  Type type = Type::kBytes;
  std::string name;
  // The first that a sample has. A picture, sound or array is found without one too.
  std::vector<std::string> sources;
  std::optional<Default> fallback;  // for samples that have none of them
  PictureRecipe picture;
  AudioRecipe audio;
  std::optional<DType> dtype;                 // of an array
  std::optional<std::vector<int64_t>> shape;  // to give it; one length may be -1

  // Throws kUsage.
  void validate() const;
};

// The fields of a loader, with what follows from them.
struct BatchLayout {
  // Without fields, a batch holds every raw field of the dataset, even if none of its samples has
  // it.
  BatchLayout(std::optional<std::vector<Field>> chosen, const Dataset& dataset);

  bool is_raw;
  std::vector<Field> fields;
  std::vector<std::string> raw_names;
  std::vector<std::optional<Size>> picture_sizes;  // for each field, where it is fixed

  FieldFilter filter;
  bool is_slow_to_decode = false;
  bool has_varying_size = false;  // some values' sizes are known only once they are decoded
  bool keeps_buffers = false;     // a batch points into the buffers that were read
  uint64_t fixed_sample_bytes = 0;
};

}  // namespace headrace
