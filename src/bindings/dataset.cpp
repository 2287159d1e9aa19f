#include "dataset/dataset.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "bindings/bindings.h"
#include "bindings/convert.h"
#include "bindings/gil.h"
#include "bindings/handles.h"
#include "loader/values.h"

namespace headrace::bindings {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

void open(DatasetHandle* self, const nb::list& sources, std::string format, std::string labels,
          const nb::str& index, const nb::str& root,
          const std::optional<std::tuple<uint64_t, uint64_t, std::string>>& tokens,
          OptionValues storage_options, const BridgeHandle* bridge,
          const nb::callable& start_pyarrow) {
  DatasetOptions options{
      from_texts(sources), std::move(format),          std::move(labels),
      from_text(index),    std::move(storage_options), bridge != nullptr ? bridge->bridge : nullptr,
      from_text(root)};
  if (tokens) options.tokens = {std::get<0>(*tokens), std::get<1>(*tokens), std::get<2>(*tokens)};
  const auto start = [&] {
    const nb::gil_scoped_acquire gil;
    return nb::cast<const BridgeHandle&>(start_pyarrow()).bridge;
  };
  std::shared_ptr<const Dataset> dataset;
  without_gil([&] {
    dataset = std::make_shared<const Dataset>(std::move(options),
                                              ProgressBar("Indexing").callback(), start);
  });
  new (self) DatasetHandle{std::move(dataset)};
}

nb::dict read(const DatasetHandle& self, uint64_t number) {
  NamedValues values;
  without_gil([&] {
    try {
      values = read_raw_values(*self.dataset, number);
    } catch (const Error& error) {
      throw self.dataset->options().with_remedy(error);
    }
  });
  nb::dict sample;
  for (const auto& [name, value] : values) {
    const auto* tensor = std::get_if<Tensor>(&value);
    sample[to_text(name)] = tensor != nullptr && tensor->shape.empty()
                                ? to_python(value).attr("item")()
                                : to_python(value);
  }
  return sample;
}

}  // namespace

void bind_dataset(nb::module_& module) {
  nb::class_<DatasetHandle>(module, "Dataset")
      .def("__init__", &open, "sources"_a, "format"_a, "labels"_a, "index"_a, "root"_a,
           "tokens"_a.none(), "storage_options"_a, "bridge"_a.none(), "start_pyarrow"_a)
      .def("read", &read, "number"_a)
      .def_prop_ro("size", [](const DatasetHandle& self) { return self.dataset->size(); })
      .def_prop_ro("fingerprint",
                   [](const DatasetHandle& self) { return self.dataset->fingerprint(); })
      .def_prop_ro("fields",
                   [](const DatasetHandle& self) { return to_texts(self.dataset->fields()); })
      .def_prop_ro("classes",
                   [](const DatasetHandle& self) { return to_texts(self.dataset->classes()); })
      .def_prop_ro("warnings",
                   [](const DatasetHandle& self) { return to_texts(self.dataset->warnings()); });
  module.def(
      "absolute",
      [](const nb::str& source) {
        const std::string text = from_text(source);
        const Url url = Url::parse(text);
        return to_text(url.scheme == "file" ? url.path + (text.ends_with('/') ? "/" : "") : text);
      },
      "source"_a);
}

}  // namespace headrace::bindings
