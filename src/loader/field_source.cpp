#include "loader/field_source.h"

#include <algorithm>

#include "base/text.h"
#include "dataset/values/convert.h"
#include "dataset/values/npy.h"

namespace headrace {
namespace {

// How to tell the field of a sample that a Field without a source means.
struct Kind {
  std::string_view noun;
  std::string_view field_class;
  bool (*is_named)(std::string_view name);
  bool (*is_held)(const RawField::Value& value);
};

template <bool (*kLooksLike)(std::string_view)>
bool holds_bytes_like(const RawField::Value& value) {
  const auto* bytes = std::get_if<std::string_view>(&value);
  return bytes != nullptr && kLooksLike(*bytes);
}

Kind kind_of(const Field& field) {
  if (field.type == Field::Type::kImage)
    return {"picture", "Image", is_picture_name, holds_bytes_like<looks_like_picture>};
  if (field.type != Field::Type::kArray)
    return {"sound", "Audio", is_audio_name, holds_bytes_like<looks_like_sound>};
  return {"array", "Array",
          [](std::string_view name) { return name.ends_with("npy") || name.ends_with("npz"); },
          [](const RawField::Value& value) {
            return std::holds_alternative<RawField::Array>(value) &&
                   !std::get<RawField::Array>(value).shape.empty();
          }};
}

// By name where names tell, so that a damaged one is reported as such; else by content.
const RawField* only_one(const Kind& kind, const RawFields& stored) {
  const bool names_tell = std::ranges::any_of(stored, kind.is_named, &RawField::name);
  const RawField* found = nullptr;
  for (const RawField& field : stored) {
    if (names_tell ? !kind.is_named(field.name) : !kind.is_held(field.value)) continue;
    if (found != nullptr) {
      fail(ErrorKind::kUsage, "it has several {}s, '{}' and '{}'; tell hr.{} which", kind.noun,
           printable(found->name), printable(field.name), kind.field_class);
    }
    found = &field;
  }
  return found;
}

const RawField* only_pixels(const RawFields& stored) {
  return only_one({"picture", "Image", [](std::string_view name) { return name == "npy"; },
                   [](const RawField::Value& value) {
                     const auto* array = std::get_if<RawField::Array>(&value);
                     return array != nullptr && array->type == DType::kUint8 &&
                            array->shape.size() >= 2;
                   }},
                  stored);
}

std::vector<std::string> names_of(const SampleFields& fields) {
  if (fields.sample != nullptr) return fields.sample->field_names(fields.stored);
  std::vector<std::string> names;
  for (const RawField& field : fields.stored) {
    if (!field.is_hidden) names.emplace_back(field.name);
  }
  return names;
}

std::optional<FieldSource> default_of(const Field& field, const SampleFields& fields) {
  if (!field.fallback) {
    fail(ErrorKind::kData, "it has no {}; its fields are {}",
         field.sources.empty() ? std::string(kind_of(field).noun)
                               : "field '" + join(field.sources, "' or '") + "'",
         printable(join(names_of(fields)), 2000));
  }
  constexpr std::string_view kName = "default";
  if (const auto* bytes = std::get_if<std::string>(&*field.fallback))
    return FieldSource{kName, std::string_view(*bytes)};
  if (const auto* integer = std::get_if<int64_t>(&*field.fallback))
    return FieldSource{kName, RawField::Integers{*integer}};
  if (const auto* number = std::get_if<double>(&*field.fallback))
    return FieldSource{kName, *number};
  return std::nullopt;
}

}  // namespace

std::optional<FieldSource> find_source(const Field& field, const SampleFields& fields,
                                       RawFields& storage) {
  const RawFields& stored = fields.stored;
  const RawField* found = field.sources.empty() ? only_one(kind_of(field), stored) : nullptr;
  if (found == nullptr && field.sources.empty() && field.type == Field::Type::kImage)
    found = only_pixels(stored);
  std::string_view name;
  try {
    for (size_t i = 0; found == nullptr && i < field.sources.size(); ++i) {
      name = field.sources[i];
      if (name == kKeyField) return FieldSource{name, fields.key};
      found = stored.find(name);
      if (found != nullptr) break;
      if (std::optional<RawField::Value> value = look_up(stored, name, storage))
        return FieldSource{name, std::move(*value)};
    }
    if (found != nullptr) {
      name = found->name;
      return FieldSource{
          name, field.type == Field::Type::kBytes ? found->value : inflated(*found, storage)};
    }
  } catch (const Error& error) {
    throw error.within(fmt::format("field '{}'", printable(name)));
  }
  return default_of(field, fields);
}

StoredPicture picture_in(const RawField::Value& value, RawFields& storage) {
  const auto* bytes = std::get_if<std::string_view>(&value);
  if (!std::holds_alternative<RawField::Array>(value) && (bytes == nullptr || !is_npy(*bytes)))
    return {as_bytes(value)};
  const RawField::Value arrays = as_arrays(value, std::nullopt, storage);
  const auto* array = std::get_if<RawField::Array>(&arrays);
  if (array == nullptr || array->type != DType::kUint8 || array->shape.empty())
    fail(ErrorKind::kData, "its array holds no 8-bit pixels; hr.Array reads it");
  return {array->bytes, array->shape};
}

}  // namespace headrace
