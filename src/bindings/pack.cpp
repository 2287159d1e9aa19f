#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/host.h"
#include "bindings/bindings.h"
#include "bindings/convert.h"
#include "bindings/gil.h"
#include "bindings/handles.h"
#include "jobs/pack/pack_job.h"
#include "jobs/verify_job.h"

namespace headrace::bindings {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

void make_options(PackOptions* self, const nb::str& destination, OptionValues storage_options,
                  const std::string& format, const std::string& shard_size, bool shuffle,
                  uint64_t seed, bool sort, const nb::list& fields, const nb::list& where,
                  bool skips_damaged, uint64_t shrink, uint64_t quality, bool overwrite) {
  PackOptions options{from_text(destination),
                      std::move(storage_options),
                      parse_format(format),
                      parse_size(shard_size),
                      shuffle,
                      seed,
                      sort,
                      from_texts(fields),
                      from_texts(where),
                      skips_damaged,
                      shrink,
                      quality,
                      overwrite};
  options.validate();
  new (self) PackOptions(std::move(options));
}

nb::dict to_dict(const PackReport& report) {
  nb::dict result;
  result["shards"] = report.shards;
  result["samples"] = report.samples;
  result["bytes"] = report.bytes;
  result["left_out"] = report.left_out;
  result["resumed_shards"] = report.resumed_shards;
  result["warnings"] = to_texts(report.warnings);
  return result;
}

std::string_view view_of(nb::handle bytes) {
  const auto held = nb::cast<nb::bytes>(bytes);
  return {held.c_str(), held.size()};
}

// Bytes, an integer, a float, a list of bytes, or (the name of a type, a shape, the items).
RawField::Value stored_value(nb::handle value) {
  if (nb::isinstance<nb::bytes>(value)) return view_of(value);
  if (nb::isinstance<nb::int_>(value)) return RawField::Integers{nb::cast<int64_t>(value)};
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::list>(value)) {
    RawField::ByteStrings items;
    for (const nb::handle item : value) items.push_back(view_of(item));
    return items;
  }
  const std::optional<DType> type = dtype_named(from_text(value[0]));
  if (!type) fail(ErrorKind::kUsage, "an array of {} cannot be packed", from_text(value[0]));
  return RawField::Array{*type, nb::cast<Shape>(value[1]), view_of(nb::object(value[2]))};
}

void add_samples(SamplePack& self, const nb::list& samples) {
  std::vector<RawFields> all(samples.size());
  for (size_t i = 0; i < all.size(); ++i) {
    for (const auto [name, value] : nb::cast<nb::dict>(samples[i]))
      all[i].push_back({all[i].keep(from_text(name)), stored_value(value)});
  }
  without_gil([&] { self.add(all); });
}

nb::dict verify_dataset(const DatasetHandle& dataset) {
  std::vector<BadSample> found;
  without_gil([&] {
    verify(
        *dataset.dataset, [&](const BadSample& bad) { found.push_back(bad); },
        ProgressBar("Verifying").callback());
  });
  nb::dict result;
  for (const BadSample& bad : found) result[nb::int_(bad.number.value())] = to_text(bad.message);
  return result;
}

}  // namespace

void bind_jobs(nb::module_& module) {
  nb::class_<PackOptions>(module, "PackOptions")
      .def("__init__", &make_options, "destination"_a, "storage_options"_a, "format"_a,
           "shard_size"_a, "shuffle"_a, "seed"_a, "sort"_a, "fields"_a, "where"_a,
           "skips_damaged"_a, "shrink"_a, "quality"_a, "overwrite"_a)
      .def("check_destination", [](const PackOptions& self) {
        without_gil([&] {
          const PackFolder folder = open_pack_destination(self);
          if (!folder.state()) folder.require_only_ours();
        });
      });
  module.def(
      "pack",
      [](const DatasetHandle& dataset, const PackOptions& options,
         std::optional<std::vector<uint64_t>> numbers) {
        PackReport report;
        without_gil([&] {
          report = pack(*dataset.dataset, options, std::move(numbers),
                        ProgressBar("Packing").callback());
        });
        return to_dict(report);
      },
      "dataset"_a, "options"_a, "numbers"_a.none());
  nb::class_<SamplePack>(module, "SamplePack")
      .def(
          "__init__",
          [](SamplePack* self, const PackOptions& options) {
            without_gil([&] { new (self) SamplePack(options); });
          },
          "options"_a)
      .def("add", &add_samples, "samples"_a)
      .def(
          "finish",
          [](SamplePack& self, const nb::list& classes) {
            PackReport report;
            without_gil([&, names = from_texts(classes)] { report = self.finish(names); });
            return to_dict(report);
          },
          "classes"_a);
  module.def("verify", &verify_dataset, "dataset"_a);
  module.def("cache_folder", [] { return to_text(cache_folder()); });
}

}  // namespace headrace::bindings
