#include "lamina/support.h"

#include "bindings.h"
#include "lamina/backend/plugin.h"
#include "lamina/ceiling.h"
#include "values.h"

namespace lamina::python {
namespace {

std::string backend_id(nb::handle backend) { return to_text(backend, "a backend"); }

InputInfos to_inputs(nb::handle inputs) {
  return to_vector(inputs, [](nb::handle info) {
    return info.is_none() ? std::nullopt : std::optional(to_info(info));
  });
}

void bind_plugins(nb::module_& module) {
  module.def("load_plugin", [](const nb::bytes& path) {
    return to_python(load_plugin({path.c_str(), path.size()}));
  });
  module.def("plugin_file", [](nb::handle backend) {
    const std::string file = plugin_file(backend_id(backend));
    return nb::bytes(file.data(), file.size());
  });
  module.def("plugin_failures", [] {
    nb::list messages;
    for (const PluginFailure& failure : plugin_failures())
      messages.append(to_python(failure.message));
    return messages;
  });
}

}  // namespace

void bind_support(nb::module_& module) {
  bind_plugins(module);
  using Object = nb::handle;
  nb::class_<LayerSupport>(module, "LayerSupport")
      .def("__init__",
           [](LayerSupport* self, Object backend, Object options) {
             const std::string id = backend_id(backend);
             new (self) LayerSupport(id, to_settings(id, options));
           })
      .def("is_available", &LayerSupport::is_available)
      .def("reason", [](const LayerSupport& self) { return to_python(self.reason()); })
      .def("capabilities", [](const LayerSupport& self) { return to_dict(self.capabilities()); })
      .def("cache_files", &LayerSupport::cache_files)
      .def("check",
           [](const LayerSupport& self, const Layer& layer, Object inputs, Object outputs) {
             return to_python(self.check(layer, to_inputs(inputs), to_vector(outputs, to_info)));
           });

  module.def(
      "first_supporting", [](Object backends, const Layer& layer, Object inputs, Object outputs) {
        const Choice choice = first_supporting(to_vector(backends, backend_id), layer,
                                               to_inputs(inputs), to_vector(outputs, to_info));
        return python_class("Choice")(to_python(choice.backend), to_tuple(choice.refusals));
      });
  module.def("measure_ceiling", [] {
    const auto [float32, int8] = measure_ceiling();
    return nb::make_tuple(float32, int8);
  });
  module.def("backend_ids", [] { return to_tuple(backend_ids()); });
  module.def("default_options",
             [](Object backend) { return to_dict(default_options(backend_id(backend))); });
}

}  // namespace lamina::python
