#pragma once

// Lamina's value types are dataclasses of the `lamina` package. These functions translate them.

#include <nanobind/nanobind.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/model.h"
#include "lamina/settings.h"

namespace lamina::python {

namespace nb = nanobind;

/// The class that the package exports as `name`.
nb::object python_class(const char* name);

/// Bytes that are not UTF-8, which a model's names may hold, become `\xNN`.
nb::object to_python(std::string_view text);
nb::object to_python(const std::string& text);
nb::object to_python(DataType type);
nb::object to_python(const Shape& shape);
nb::object to_python(const Quantization& quantization);
nb::object to_python(const TensorInfo& info);
nb::object to_python(const PortInfo& port);
nb::object to_python(const Refusal& refusal);
nb::object to_python(const Support& support);
nb::object to_python(const LayerReport& layer);
nb::object to_python(const WorkloadReport& workload);
nb::object to_python(const Report& report);
nb::dict to_dict(const std::vector<Setting>& settings);

template <class T>
  requires std::is_arithmetic_v<T>
nb::object to_python(T number) {
  return nb::cast(number);
}

template <class T>
nb::object to_python(const std::optional<T>& value) {
  return value ? to_python(*value) : nb::none();
}

template <class Range>
nb::tuple to_tuple(const Range& values) {
  nb::list items;
  for (const auto& value : values) items.append(to_python(value));
  return nb::tuple(items);
}

/// Throws InvalidArgument: "`what` must be `expected`, not `found`".
[[noreturn]] void reject(std::string_view what, std::string_view expected, nb::handle found);

/// A number, with a message that names `what` if it is of another type or out of range.
template <class T>
T to_number(nb::handle value, std::string_view what) {
  T number{};
  if (nb::try_cast(value, number)) return number;
  if (std::is_same_v<T, bool>) reject(what, "True or False", value);
  if (std::is_floating_point_v<T>) reject(what, "a number", value);
  reject(what, "an integer that fits " + std::string(to_string(data_type_of<T>())), value);
}

std::string to_text(nb::handle value, std::string_view what);
/// From `bytes`, since file names need not be UTF-8.
std::string to_file_name(nb::handle given);
DataType to_data_type(nb::handle type);
Shape to_shape(nb::handle shape);
Quantization to_quantization(nb::handle quantization);
TensorInfo to_info(nb::handle info);
/// A dict of `backend`'s options. Python has one kind of integer, so each takes its default's type.
std::vector<Setting> to_settings(const std::string& backend, nb::handle options);
Options to_options(nb::handle options);

template <class Convert>
auto to_vector(nb::handle items, Convert convert) {
  std::vector<decltype(convert(items))> values;
  for (const nb::handle item : items) values.push_back(convert(item));
  return values;
}

}  // namespace lamina::python
