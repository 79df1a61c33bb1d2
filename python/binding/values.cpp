#include "values.h"

#include <algorithm>

#include "lamina/error.h"
#include "lamina/limit_names.h"
#include "lamina/support.h"

namespace lamina::python {
namespace {

SettingValue to_setting_value(nb::handle value, const std::string& name, const SettingValue& like) {
  if (nb::isinstance<nb::bool_>(value)) return value.is(Py_True);
  if (nb::isinstance<nb::str>(value)) return to_text(value, name);
  if (nb::isinstance<nb::float_>(value) || std::holds_alternative<float>(like)) {
    return to_number<float>(value, name);
  }
  if (std::holds_alternative<uint32_t>(like)) return to_number<uint32_t>(value, name);
  return to_number<int32_t>(value, name);
}

Limits to_limits(nb::handle given) {
  Limits limits;
  for (const auto& [name, member] : kLimitNames)
    limits.*member = to_number<size_t>(given.attr(name), name);
  return limits;
}

}  // namespace

nb::object python_class(const char* name) { return nb::module_::import_("lamina").attr(name); }

nb::object to_python(std::string_view text) {
  const auto size = static_cast<Py_ssize_t>(text.size());
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), size, "backslashreplace"));
}

nb::object to_python(const std::string& text) { return to_python(std::string_view(text)); }

nb::object to_python(DataType type) { return python_class("DataType")(to_python(to_string(type))); }

nb::object to_python(const Shape& shape) {
  if (!shape.is_ranked()) return nb::none();
  nb::object extents = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(shape.rank())));
  for (Py_ssize_t axis = 0; const int64_t extent : shape) {
    nb::object item = extent == kUnknown ? nb::none() : to_python(extent);
    NB_TUPLE_SET_ITEM(extents.ptr(), axis++, item.release().ptr());
  }
  return extents;
}

nb::object to_python(const Quantization& quantization) {
  if (!quantization) return nb::none();
  return python_class("Quantization")(to_tuple(quantization.scales()),
                                      to_tuple(quantization.zero_points()), quantization.axis());
}

nb::object to_python(const TensorInfo& info) {
  return python_class("TensorInfo")(to_python(info.shape), to_python(info.type),
                                    to_python(info.quantization), info.constant);
}

nb::object to_python(const PortInfo& port) {
  return python_class("PortInfo")(to_python(port.name), to_python(port.info),
                                  to_python(port.usual_shape), to_tuple(port.axis_names));
}

nb::object to_python(const Refusal& refusal) {
  return python_class("Refusal")(to_python(refusal.rule), to_python(refusal.slot),
                                 to_python(refusal.found), to_tuple(refusal.accepted),
                                 to_python(refusal.text));
}

nb::object to_python(const Support& support) {
  return python_class("Support")(to_python(support.backend), to_tuple(support.refusals),
                                 to_python(support.adaptation));
}

nb::object to_python(const LayerReport& layer) {
  return python_class("LayerReport")(to_python(layer.name), to_python(layer.type),
                                     to_python(layer.backend), layer.macs, to_tuple(layer.refusals),
                                     to_tuple(layer.absorbed), to_python(layer.note));
}

nb::object to_python(const WorkloadReport& workload) {
  return python_class("WorkloadReport")(to_python(workload.backend), to_python(workload.kernel),
                                        to_python(workload.type), to_tuple(workload.layers),
                                        workload.macs);
}

nb::object to_python(const Report& report) {
  return python_class("Report")(to_tuple(report.layers), to_tuple(report.workloads),
                                report.partitions, report.arena_bytes, to_tuple(report.violations),
                                to_python(report.simplified_for_each_shape),
                                nb::cast(report, nb::rv_policy::copy));
}

nb::dict to_dict(const std::vector<Setting>& settings) {
  nb::dict values;
  for (const auto& [name, value] : settings) {
    values[to_python(name)] = std::visit([](const auto& held) { return to_python(held); }, value);
  }
  return values;
}

void reject(std::string_view what, std::string_view expected, nb::handle found) {
  const nb::str brief(nb::module_::import_("reprlib").attr("repr")(found));
  throw InvalidArgument(std::string(what) + " must be " + std::string(expected) + ", not " +
                        brief.c_str());
}

std::string to_text(nb::handle value, std::string_view what) {
  if (!nb::isinstance<nb::str>(value)) reject(what, "a string", value);
  const nb::bytes encoded(value.attr("encode")("utf-8", "backslashreplace"));
  return {encoded.c_str(), encoded.size()};
}

DataType to_data_type(nb::handle type) {
  const std::string name = to_text(python_class("DataType")(type), "a type");
  for (const DataType known : {DataType::Int4, DataType::UInt4}) {
    if (name == to_string(known)) return known;
  }
  return *std::ranges::find(kDataTypes, name, [](DataType known) { return to_string(known); });
}

Shape to_shape(nb::handle shape) {
  if (shape.is_none()) return Shape::unranked();
  return Shape(to_vector(shape, [](nb::handle extent) {
    return extent.is_none() ? kUnknown : to_number<int64_t>(extent, "an extent");
  }));
}

Quantization to_quantization(nb::handle quantization) {
  if (quantization.is_none()) return {};
  if (!nb::isinstance(quantization, python_class("Quantization"))) {
    reject("a quantisation", "a lamina.Quantization or None", quantization);
  }
  return {to_vector(quantization.attr("scales"),
                    [](nb::handle scale) { return to_number<float>(scale, "a scale"); }),
          to_vector(quantization.attr("zero_points"),
                    [](nb::handle zero) { return to_number<int32_t>(zero, "a zero point"); }),
          to_number<size_t>(quantization.attr("axis"), "the axis")};
}

TensorInfo to_info(nb::handle info) {
  if (!nb::isinstance(info, python_class("TensorInfo"))) {
    reject("a tensor's description", "a lamina.TensorInfo", info);
  }
  return {to_shape(info.attr("shape")), to_data_type(info.attr("type")),
          to_quantization(info.attr("quantization")),
          to_number<bool>(info.attr("constant"), "constant")};
}

std::vector<Setting> to_settings(const std::string& backend, nb::handle options) {
  return to_vector(options.attr("items")(), [&](nb::handle item) {
    const std::string name = to_text(item[0], "an option's name");
    const auto like = get_capability(default_options(backend), name);
    return Setting{name, to_setting_value(item[1], name, like.value_or(0))};
  });
}

std::string to_file_name(nb::handle given) {
  const auto name = nb::cast<nb::bytes>(given);
  return {name.c_str(), name.size()};
}

Options to_options(nb::handle given) {
  Options options;
  if (const nb::object backends = given.attr("backends"); !backends.is_none()) {
    options.backends = to_vector(backends, [](nb::handle id) { return to_text(id, "a backend"); });
  }
  options.threads = to_number<int>(given.attr("threads"), "threads");
  options.shapes = to_vector(given.attr("shapes").attr("items")(), [](nb::handle item) {
    return InputShape{to_text(item[0], "an input's name"), to_shape(item[1])};
  });
  options.signature = to_text(given.attr("signature"), "signature");
  options.backend_options =
      to_vector(given.attr("backend_options").attr("items")(), [](nb::handle item) {
        const std::string backend = to_text(item[0], "a backend");
        return BackendOptions{backend, to_settings(backend, item[1])};
      });
  options.simplify = to_number<bool>(given.attr("simplify"), "simplify");
  options.adapt = to_number<bool>(given.attr("adapt"), "adapt");
  options.pins = to_vector(given.attr("pins").attr("items")(), [](nb::handle item) {
    return Pin{to_text(item[0], "a pinned layer"), to_text(item[1], "a backend")};
  });
  if (const nb::object backend = given.attr("require"); !backend.is_none()) {
    options.require = to_text(backend, "require");
    if (options.require.empty()) reject("require", "a backend or None", backend);
  }
  if (const nb::object most = given.attr("max_partitions"); !most.is_none()) {
    options.max_partitions = to_number<size_t>(most, "max_partitions");
    if (options.max_partitions == 0) reject("max_partitions", "at least 1, or None", most);
  }
  options.limits = to_limits(given.attr("limits"));
  options.kv_cache = to_number<size_t>(given.attr("kv_cache"), "kv_cache");
  options.weight_cache = to_file_name(given.attr("weight_cache"));
  return options;
}

}  // namespace lamina::python
