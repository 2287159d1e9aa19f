#include "dataset/formats/tf_example.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace headrace {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// Field numbers from TensorFlow's example.proto and feature.proto.
constexpr uint32_t kFirst = 1;  // Example.features, Features.feature, a map's key, a list's value
constexpr uint32_t kMapValue = 2;
constexpr uint32_t kFeatureLists = 2;
constexpr uint32_t kBytesList = 1;
constexpr uint32_t kFloatList = 2;
constexpr uint32_t kInt64List = 3;

std::string_view text_of(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

RawField::Value read_bytes(pbf_reader list) {
  const auto has_more = [&] { return list.next(kFirst, pbf_wire_type::length_delimited); };
  if (!has_more()) return RawField::ByteStrings();
  const std::string_view first = text_of(list);
  if (!has_more()) return first;
  RawField::ByteStrings values = {first, text_of(list)};
  while (has_more()) values.push_back(text_of(list));
  return values;
}

// Writers may pack a list of numbers or not.
RawField::Value read_floats(pbf_reader list) {
  RawField::Floats values;
  while (list.next(kFirst)) {
    if (list.wire_type() == pbf_wire_type::length_delimited) {
      for (const float value : list.get_packed_float()) values.push_back(value);
    } else if (list.wire_type() == pbf_wire_type::fixed32) {
      values.push_back(list.get_float());
    } else {
      throw protozero::unknown_pbf_wire_type_exception();
    }
  }
  return values;
}

RawField::Value read_integers(pbf_reader list) {
  RawField::Integers values;
  while (list.next(kFirst)) {
    if (list.wire_type() == pbf_wire_type::length_delimited) {
      for (const int64_t value : list.get_packed_int64()) values.push_back(value);
    } else if (list.wire_type() == pbf_wire_type::varint) {
      values.push_back(list.get_int64());
    } else {
      throw protozero::unknown_pbf_wire_type_exception();
    }
  }
  return values;
}

// Other messages can be read as an Example with unknown fields, so none of those is let pass.
pbf_reader next_message(pbf_reader& parent, uint32_t last_tag) {
  if (parent.tag() > last_tag || parent.wire_type() != pbf_wire_type::length_delimited)
    throw protozero::invalid_tag_exception();
  return parent.get_message();
}

RawField::Value read_feature(pbf_reader feature) {
  RawField::Value value = RawField::ByteStrings();  // a feature without a kind is an empty list
  while (feature.next()) {
    const uint32_t kind = feature.tag();
    const pbf_reader list = next_message(feature, kInt64List);
    value = kind == kBytesList   ? read_bytes(list)
            : kind == kFloatList ? read_floats(list)
                                 : read_integers(list);
  }
  return value;
}

template <typename List>
std::optional<RawField::Array> stacked(const RawField::Group& steps, DType type,
                                       RawFields& storage) {
  const auto* first = steps.parts.empty() ? nullptr : std::get_if<List>(&steps.parts.front().value);
  if (first == nullptr) return std::nullopt;
  std::string bytes;
  for (const RawField& step : steps.parts) {
    const auto* list = std::get_if<List>(&step.value);
    if (list == nullptr || list->size() != first->size()) return std::nullopt;
    bytes += bytes_in(*list);
  }
  return RawField::Array{type, {steps.parts.size(), first->size()}, storage.keep(std::move(bytes))};
}

RawField::Value read_feature_list(pbf_reader list, RawFields& storage) {
  RawField::Group steps;
  while (list.next()) steps.parts.push_back({{}, read_feature(next_message(list, kFirst))});
  if (auto array = stacked<RawField::Integers>(steps, DType::kInt64, storage)) return *array;
  if (auto array = stacked<RawField::Floats>(steps, DType::kFloat32, storage)) return *array;
  // A step of one number is a list like the others.
  for (RawField& step : steps.parts) {
    const RawField::Group alone{{step}};
    auto array = stacked<RawField::Integers>(alone, DType::kInt64, storage);
    if (!array) array = stacked<RawField::Floats>(alone, DType::kFloat32, storage);
    if (array) step.value = RawField::Array{array->type, {array->shape[1]}, array->bytes};
  }
  return steps;
}

// Of two entries with one key, protobuf keeps the later.
void read_map(pbf_reader map, bool holds_lists, RawFields& fields) {
  while (map.next()) {
    RawField field{.name = "", .value = RawField::ByteStrings()};
    for (pbf_reader entry = next_message(map, kFirst); entry.next();) {
      const bool is_key = entry.tag() == kFirst;
      const pbf_reader content = next_message(entry, kMapValue);
      if (is_key) {
        field.name = {content.data().data(), content.data().size()};
      } else {
        field.value = holds_lists ? read_feature_list(content, fields) : read_feature(content);
      }
    }
    if (holds_lists && fields.find(field.name) != nullptr)
      field.name = fields.keep("feature_lists/" + std::string(field.name));
    fields.set(std::move(field));
  }
}

}  // namespace

void append_example_features(std::string_view payload, RawFields& fields) {
  const size_t before = fields.size();
  try {
    for (pbf_reader example(payload.data(), payload.size()); example.next();) {
      const bool holds_lists = example.tag() == kFeatureLists;
      read_map(next_message(example, kFeatureLists), holds_lists, fields);
    }
  } catch (const protozero::exception&) {
    fields.resize(before);
  }
}

std::string make_example(std::span<const RawField> features) {
  using protozero::pbf_writer;
  std::string map;
  for (const RawField& feature : features) {
    // Nested writers drop an empty message, and an empty list would lose its kind.
    std::string list;
    uint32_t kind = kBytesList;
    if (const auto* integers = std::get_if<RawField::Integers>(&feature.value)) {
      kind = kInt64List;
      pbf_writer(list).add_packed_int64(kFirst, integers->begin(), integers->end());
    } else if (const auto* floats = std::get_if<RawField::Floats>(&feature.value)) {
      kind = kFloatList;
      pbf_writer(list).add_packed_float(kFirst, floats->begin(), floats->end());
    } else {
      const auto* one = std::get_if<std::string_view>(&feature.value);
      for (const std::string_view bytes : one != nullptr
                                              ? RawField::ByteStrings{*one}
                                              : std::get<RawField::ByteStrings>(feature.value))
        pbf_writer(list).add_bytes(kFirst, bytes.data(), bytes.size());
    }
    pbf_writer entries(map);
    pbf_writer entry(entries, kFirst);
    entry.add_bytes(kFirst, feature.name.data(), feature.name.size());
    // Without a kind, an empty list suits a reader that expects any.
    if (kind == kBytesList && list.empty()) {
      entry.add_message(kMapValue, "", 0);
    } else {
      pbf_writer(entry, kMapValue).add_message(kind, list);
    }
  }
  std::string example;
  pbf_writer(example).add_message(kFirst, map);
  return example;
}

}  // namespace headrace
