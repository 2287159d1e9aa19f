#include "cli/snippet.h"

#include <algorithm>

#include "base/text.h"
#include "base/unicode.h"

namespace headrace::cli {
namespace {

using Kind = FieldSurvey::Kind;

constexpr size_t kMostFieldsShown = 24;

// As Python reads it. Bytes that are not UTF-8 get the surrogates that stand for them there.
std::string literal(std::string_view text) {
  std::string result = "\"";
  const bool is_valid = is_utf8(text);
  for (const char c : text) {
    const auto code = static_cast<uint8_t>(c);
    if (code < ' ' || code == 0x7f) {
      result += fmt::format("\\x{:02x}", code);
    } else if (code >= 0x80 && !is_valid) {
      result += fmt::format("\\udc{:02x}", code);
    } else {
      result.append(c == '"' || c == '\\' ? "\\" : "") += c;
    }
  }
  return result + '"';
}

std::string dataset_call(const DatasetOptions& options) {
  std::vector<std::string> sources;
  sources.reserve(options.sources.size());
  for (const std::string& source : options.sources) sources.push_back(literal(redacted(source)));
  std::string call = sources.size() == 1 ? sources[0] : "[" + join(sources) + "]";
  for (const auto& [name, value] : {std::pair{"format", options.format},
                                    {"labels", options.labels},
                                    {"root", options.root},
                                    {"index", options.index}}) {
    if (!value.empty()) call += fmt::format(", {}={}", name, literal(redacted(value)));
  }
  return fmt::format("hr.Dataset({}){}", call,
                     options.storage_options.empty() ? "" : "  # and your storage_options");
}

// Pictures that most samples lack are one picture under several extensions.
std::vector<std::string> picture_lines(const Survey& survey) {
  std::vector<std::string> common;
  std::vector<std::string> alternatives;
  uint64_t covered = 0;
  for (const auto& [name, field] : survey.fields) {
    if (field.kind != Kind::kPicture) continue;
    (field.samples == survey.samples ? common : alternatives).push_back(literal(name));
    if (field.samples < survey.samples) covered += field.samples;
  }
  constexpr std::string_view kCrop = "[hr.RandomResizedCrop(224), hr.RandomHorizontalFlip()]";
  if (common.size() + (alternatives.empty() ? 0 : 1) == 1 &&
      (alternatives.empty() || covered == survey.samples))
    return {fmt::format("\"image\": hr.Image(transforms={})", kCrop)};
  // Several pictures may be a picture and its mask, which separate crops would part.
  for (std::string& name : common) name = fmt::format("{0}: hr.Image({0})", name);
  for (const std::string& name : alternatives)
    common.push_back(fmt::format("{0}: hr.Bytes({0}, default=None)", name));
  return common;
}

}  // namespace

std::string loader_snippet(const Dataset& dataset, const Survey& survey) {
  constexpr std::array<std::string_view, 8> kClasses = {"Image", "Audio", "Array", "Int",
                                                        "Float", "Json",  "Text",  "Bytes"};
  std::vector<std::string> lines = picture_lines(survey);
  const bool has_picture = !lines.empty();
  for (const auto& [name, field] : survey.fields) {
    if (field.kind == Kind::kPicture || field.kind >= Kind::kList) continue;
    const std::string_view fallback = field.kind == Kind::kInteger ? "-1"
                                      : field.kind == Kind::kFloat ? "float(\"nan\")"
                                                                   : "None";
    const bool is_label = name == kLabelField && !survey.fields.contains("label");
    lines.push_back(
        fmt::format("{}: hr.{}({}{})",
                    literal(is_label                         ? "label"
                            : name == "image" && has_picture ? "image_field"
                                                             : name),
                    kClasses[static_cast<size_t>(field.kind)], literal(name),
                    field.samples < survey.samples ? fmt::format(", default={}", fallback) : ""));
  }
  lines.resize(std::min(lines.size(), kMostFieldsShown));
  const std::string note =
      survey.samples < dataset.size()
          ? fmt::format("# From {} samples. A field that others lack needs default=.\n",
                        survey.samples)
          : "";
  return note +
         fmt::format(
             "import headrace as hr\n\ndataset = {}\nloader = hr.Loader(dataset, batch_size=64, "
             "shuffle=True{})\n",
             dataset_call(dataset.options()),
             lines.empty() ? "" : ", fields={\n    " + join(lines, ",\n    ") + ",\n}");
}

}  // namespace headrace::cli
