#include "bindings/convert.h"

#include <nanobind/ndarray.h>

namespace headrace::bindings {
namespace {

namespace nb = nanobind;

nb::object owned(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object convert(std::monostate /*nothing*/) { return nb::none(); }
nb::object convert(const ByteString& value) {
  return nb::bytes(value.bytes.data(), value.bytes.size());
}
nb::object convert(const std::string& text) { return to_text(text); }
nb::object convert(int64_t number) { return nb::int_(number); }
nb::object convert(double number) { return nb::float_(number); }
nb::object convert(const JsonText& json) {
  return nb::module_::import_("json").attr("loads")(to_text(json.text));
}
nb::object convert(float number) { return nb::float_(number); }
nb::object convert(const Value& value) { return to_python(value); }

nb::object convert(const Tensor& tensor) {
  using Code = nb::dlpack::dtype_code;
  const auto [name, kind, size] = info_of(tensor.type);
  const Code code = kind == 'u'   ? Code::UInt
                    : kind == 'i' ? Code::Int
                    : kind == 'f' ? Code::Float
                    : kind == 'b' ? Code::Bool
                                  : Code::Complex;
  const nb::dlpack::dtype type{static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size), 1};
  const nb::capsule owner(new Buffer(tensor.data),
                          [](void* buffer) noexcept { delete static_cast<Buffer*>(buffer); });
  return nb::cast(nb::ndarray<nb::numpy>(tensor.data.get(), tensor.shape.size(),
                                         tensor.shape.data(), owner, nullptr, type),
                  nb::rv_policy::reference);
}

template <typename Item>
nb::list convert(const std::vector<Item>& items) {
  nb::list list;
  for (const Item& item : items) list.append(convert(item));
  return list;
}

nb::object convert(const ValueGroup& group) {
  if (!group.has_names) return convert(group.values);
  nb::dict record;
  for (size_t i = 0; i < group.names.size(); ++i)
    record[to_text(group.names[i])] = to_python(group.values[i]);
  return record;
}

}  // namespace

nb::object to_text(std::string_view bytes) {
  return owned(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape"));
}

nb::list to_texts(const std::vector<std::string>& all) { return convert(all); }

std::string from_text(nb::handle text) {
  const nb::object encoded =
      owned(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  const auto bytes = nb::borrow<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> from_texts(nb::handle texts) {
  std::vector<std::string> all;
  for (const nb::handle text : texts) all.push_back(from_text(text));
  return all;
}

nb::object to_python(const Value& value) {
  return std::visit([](const auto& held) -> nb::object { return convert(held); },
                    static_cast<const Value::variant&>(value));
}

nb::dict to_python(const Batch& batch) {
  nb::dict columns;
  for (const Column& column : batch.columns) {
    columns[to_text(column.name)] =
        std::visit([](const auto& values) -> nb::object { return convert(values); }, column.values);
  }
  return columns;
}

}  // namespace headrace::bindings
