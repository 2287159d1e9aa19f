#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <numeric>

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
                  bool skips_damaged, uint64_t shrink, uint64_t quality, bool overwrite,
                  bool seek) {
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
                      overwrite,
                      seek};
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

void add_samples(SamplePack& self, const nb::list& samples) {
  std::vector<RawFields> all;
  for (const nb::handle sample : samples) all.push_back(stored_fields(sample));
  without_gil([&] { self.add(all); });
}

// The view has one dataset. `slots` are those to pack; without them, all.
nb::dict pack_view(const DatasetHandle& dataset, const PackOptions& options,
                   std::optional<std::vector<uint64_t>> slots) {
  const View& view = *dataset.view;
  PackReport report;
  without_gil([&] {
    if (view.whole() == nullptr) {
      if (!slots) {
        slots.emplace(view.size());
        std::iota(slots->begin(), slots->end(), 0);
      }
      for (uint64_t& slot : *slots) slot = view.pick(slot, {}).number;
    }
    report = pack(*view.datasets().front(), options, std::move(slots),
                  ProgressBar("Packing").callback());
  });
  return to_dict(report);
}

nb::dict verify_dataset(const DatasetHandle& dataset) {
  const Dataset* whole = dataset.view->whole();
  if (whole == nullptr || whole->options().objects)
    fail(ErrorKind::kUsage, "verify checks stored datasets as they were opened, one at a time");
  std::vector<BadSample> found;
  without_gil([&] {
    verify(
        *whole, [&](const BadSample& bad) { found.push_back(bad); },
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
           "skips_damaged"_a, "shrink"_a, "quality"_a, "overwrite"_a, "seek"_a)
      .def("check_destination", [](const PackOptions& self) {
        without_gil([&] {
          const PackFolder folder = open_pack_destination(self);
          if (!folder.state()) folder.require_only_ours();
        });
      });
  module.def("pack", &pack_view, "dataset"_a, "options"_a, "numbers"_a.none());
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
