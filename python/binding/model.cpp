#include "arrays.h"
#include "bindings.h"
#include "lamina/stored_model.h"
#include "native_call.h"

namespace lamina::python {
namespace {

ExternalPart to_external_part(nb::handle part) {
  return {to_file_name(part[0]), to_number<uint64_t>(part[1], "an offset"),
          nb::cast<Tensor>(part[2])};
}

nb::list external_data_of(const StoredModel& stored) {
  nb::list parts;
  for (const ExternalPart& part : without_gil([&] { return stored.external_data(); })) {
    parts.append(nb::make_tuple(nb::bytes(part.location.data(), part.location.size()), part.offset,
                                nb::cast(part.bytes, nb::rv_policy::copy)));
  }
  return parts;
}

nb::object metadata_of(const Model& model) {
  const Metadata& metadata = model.metadata();
  nb::dict properties;
  for (const auto& [name, text] : metadata.properties)
    properties[to_python(name)] = to_python(text);
  nb::dict buffers;
  for (const auto& [name, bytes] : metadata.buffers)
    buffers[to_python(name)] = nb::bytes(bytes.data(), bytes.size());
  return python_class("Metadata")(
      to_python(metadata.format), to_python(metadata.description), to_python(metadata.producer),
      to_python(metadata.producer_version), to_python(metadata.domain), metadata.version,
      to_python(metadata.graph_name), to_python(metadata.graph_description), properties, buffers);
}

void bind_stored_model(nb::module_& module) {
  nb::class_<StoredModel>(module, "StoredModel")
      .def("__init__",
           [](StoredModel* self, const Tensor& memory, nb::handle parts) {
             new (self) StoredModel(memory, to_vector(parts, to_external_part));
           })
      .def("memory",
           [](const StoredModel& stored) { return without_gil([&] { return stored.bytes(); }); })
      .def("external_data", external_data_of)
      .def("signatures",
           [](const StoredModel& stored, nb::handle given) {
             const Limits limits = to_options(given).limits;
             return to_tuple(without_gil([&] { return stored.signatures(limits); }));
           })
      .def("complete_state",
           [](const StoredModel& stored, nb::handle arrays, nb::handle given) {
             const std::vector<Tensor> own = copy_arrays(arrays);
             const Options options = to_options(given);
             return to_arrays(without_gil([&] { return stored.complete_state(own, options); }));
           })
      .def("read_graph",
           [](const StoredModel& stored, nb::handle given) {
             const Options options = to_options(given);
             return without_gil([&] { return stored.read_graph(options); });
           })
      .def("load", [](const StoredModel& stored, nb::handle given) {
        const Options options = to_options(given);
        return without_gil([&] { return stored.load(options); });
      });

  module.def("read_file", [](nb::handle path, nb::handle given) {
    const Limits limits = to_options(given).limits;
    const std::string name = to_file_name(path);
    return without_gil([&] { return StoredModel(name, limits); });
  });
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return to_tuple(model.inputs()); })
      .def("outputs", [](const Model& model) { return to_tuple(model.outputs()); })
      .def("metadata", metadata_of)
      .def("threads", &Model::threads)
      .def("explain", [](const Model& model, nb::handle given) {
        const std::vector<Shape> shapes = to_vector(given, to_shape);
        return to_python(without_gil([&] { return model.explain(shapes); }));
      });

  module.def("load_graph", [](const Graph& graph, nb::handle given) {
    const Options options = to_options(given);
    return without_gil([&] { return Model(graph, options); });
  });
  bind_stored_model(module);
}

}  // namespace lamina::python
