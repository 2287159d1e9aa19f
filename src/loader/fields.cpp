#include "loader/fields.h"

#include <algorithm>

#include "dataset/values/convert.h"
#include "loader/batch.h"

namespace headrace {

void Field::validate() const {
  const bool needs_source = type == Type::kBytes || type == Type::kText || type == Type::kInt ||
                            type == Type::kFloat || type == Type::kJson;
  if (needs_source && sources.empty())
    fail(ErrorKind::kUsage, "a field needs the name of its source");
  if (type == Type::kImage) picture.validate();
  if (shape && (shape->size() > kMostDimensions || std::ranges::count(*shape, -1) > 1 ||
                std::ranges::any_of(*shape, [](int64_t length) { return length < -1; })))
    fail(ErrorKind::kUsage, "a shape has lengths from 0 up, and at most one -1");
  if (audio.frames > kMostAudioValues / 8)
    fail(ErrorKind::kUsage, "frames must be at most {}", kMostAudioValues / 8);
  if (!fallback) return;

  const bool is_integer = std::holds_alternative<int64_t>(*fallback);
  const bool is_number = is_integer || std::holds_alternative<double>(*fallback);
  if ((type == Type::kInt || type == Type::kAudioRate) && !is_integer)
    fail(ErrorKind::kUsage, "the default of an Int must be an integer");
  if (type == Type::kFloat && !is_number)
    fail(ErrorKind::kUsage, "the default of a Float must be a number");
  if ((type == Type::kBytes || type == Type::kText) && is_number) {
    fail(ErrorKind::kUsage, "the default of Bytes or Text must be bytes, text or None");
  }
  const auto* bytes = std::get_if<std::string>(&*fallback);
  if (type == Type::kImage && (bytes == nullptr || !looks_like_picture(*bytes))) {
    fail(ErrorKind::kUsage, "the default of an Image must be the bytes of an encoded picture");
  }
  if (type == Type::kAudio && (is_number || (bytes != nullptr && !looks_like_sound(*bytes))))
    fail(ErrorKind::kUsage, "the default of Audio must be the bytes of a sound file, or None");
}

BatchLayout::BatchLayout(std::optional<std::vector<Field>> chosen, const Dataset& dataset)
    : is_raw(!chosen),
      fields(std::move(chosen).value_or(std::vector<Field>())),
      raw_names(dataset.fields()) {
  // Elsewhere a raw field is bytes of the buffer that was read.
  const bool makes_values = std::ranges::any_of(dataset.shards(), [](const Shard& shard) {
    return shard.info->format != FormatId::kTar && shard.info->format != FormatId::kFolder;
  });
  if (is_raw) {
    filter = FieldFilter::everything();
    keeps_buffers = true;
    has_varying_size = makes_values;
    fixed_sample_bytes = (raw_names.size() + 1) * 2 * sizeof(Value);
    return;
  }
  if (fields.empty())
    fail(ErrorKind::kUsage, "fields is empty; leave it out to get every raw field");
  for (const Field& field : fields) {
    field.validate();
    bool may_inflate = std::ranges::any_of(dataset.shards(), [](const Shard& shard) {
      return shard.info->format == FormatId::kZip || shard.info->format == FormatId::kJsonLines ||
             shard.info->format == FormatId::kNpy;
    });
    for (const std::string& source : field.sources) {
      for (std::string& name : names_behind(source)) filter.names.insert(std::move(name));
      may_inflate = may_inflate || !std::ranges::binary_search(raw_names, source);
    }
    const bool is_image = field.type == Field::Type::kImage;
    const std::optional<Size> size =
        is_image ? fixed_output_size(field.picture.transforms) : std::nullopt;
    picture_sizes.push_back(size);
    filter.pictures = filter.pictures || (is_image && field.sources.empty());
    const bool is_sound =
        field.type == Field::Type::kAudio || field.type == Field::Type::kAudioRate;
    filter.all =
        filter.all || (field.sources.empty() && (is_sound || field.type == Field::Type::kArray));
    is_slow_to_decode = is_slow_to_decode || is_image || is_sound;
    has_varying_size = has_varying_size || (is_image && !size) ||
                       field.type == Field::Type::kText || field.type == Field::Type::kJson ||
                       field.type == Field::Type::kArray || field.type == Field::Type::kAudio ||
                       (field.type == Field::Type::kBytes && may_inflate);
    keeps_buffers = keeps_buffers || field.type == Field::Type::kBytes;
    filter.key = filter.key || field.type == Field::Type::kKey || filter.names.contains(kKeyField);
    fixed_sample_bytes += size ? field.picture.bytes_for(*size) : sizeof(Value);
  }
}

}  // namespace headrace
