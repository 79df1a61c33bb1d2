#include "translation.h"

#include <limits>
#include <protozero/pbf_builder.hpp>

#include "lamina/read_graph.h"
#include "onnx/reader/fields.h"

namespace lamina::ort {
namespace {

namespace field = onnx::field;

template <class Field>
using Writer = protozero::pbf_builder<Field>;

/// Weights above this size stay out of the model's bytes.
constexpr size_t kLargestWritten = size_t{16} << 10U;

/// The bytes of a message. Protozero's own nesting would leave out one that is empty.
template <class Field, class Fill>
std::string message(const Fill& fill) {
  std::string bytes;
  Writer<Field> writer(bytes);
  fill(writer);
  return bytes;
}

std::string shape_message(const HostValue& value) {
  using enum field::TensorShapeProto_Dimension;
  return message<field::TensorShapeProto>([&](auto& shape) {
    for (size_t axis = 0; axis < value.extents->size(); ++axis) {
      const int64_t extent = (*value.extents)[axis];
      shape.add_message(field::TensorShapeProto::dim,
                        message<field::TensorShapeProto_Dimension>([&](auto& dimension) {
                          extent >= 0 ? dimension.add_int64(dim_value, extent)
                                      : dimension.add_string(dim_param, value.axis_names[axis]);
                        }));
    }
  });
}

/// The importer finds out for itself what a sequence holds.
std::string type_message(const HostValue& value) {
  using enum field::TypeProto;
  return message<field::TypeProto>([&](auto& type) {
    if (value.kind == abi::ValueKind::Sequence) type.add_message(sequence_type, std::string());
    if (value.kind == abi::ValueKind::Optional) type.add_message(optional_type, std::string());
    if (value.kind != abi::ValueKind::Tensor) return;
    type.add_message(tensor_type, message<field::TypeProto_Tensor>([&](auto& tensor) {
                       tensor.add_int32(field::TypeProto_Tensor::elem_type,
                                        static_cast<int32_t>(value.type));
                       if (value.extents)
                         tensor.add_message(field::TypeProto_Tensor::shape, shape_message(value));
                     }));
  });
}

std::string declaration_message(const HostValue& value) {
  return message<field::ValueInfoProto>([&](auto& info) {
    info.add_string(field::ValueInfoProto::name, value.name);
    info.add_message(field::ValueInfoProto::type, type_message(value));
  });
}

/// With a `location`, the values are external data.
std::string tensor_message(const std::string& label, const HostTensor& source,
                           const std::string& location = {}) {
  using enum field::TensorProto;
  using Entry = field::StringStringEntryProto;
  return message<field::TensorProto>([&](auto& tensor) {
    tensor.add_string(name, label);
    tensor.add_int32(data_type, static_cast<int32_t>(source.type));
    for (const int64_t extent : source.extents) tensor.add_int64(dims, extent);
    if (location.empty()) {
      const auto* const bytes = reinterpret_cast<const char*>(source.bytes.data());
      return tensor.add_bytes(raw_data, source.bytes.empty() ? "" : bytes, source.bytes.size());
    }
    tensor.add_int32(data_location, 1);
    tensor.add_message(external_data, message<Entry>([&](auto& entry) {
                         entry.add_string(Entry::key, "location");
                         entry.add_string(Entry::value, location);
                       }));
  });
}

/// The lowest or the highest finite number of a float type that the host clips.
std::string extreme_message(const std::string& name, Element type, bool is_lowest) {
  const auto scalar = [&](auto value) {
    return tensor_message(name, {type, {}, std::as_bytes(std::span(&value, 1)), {}});
  };
  const float sign = is_lowest ? -1 : 1;
  if (type == Element::Float16) return scalar(Half(sign * 65504));
  return type == Element::Float32 ? scalar(sign * std::numeric_limits<float>::max())
                                  : scalar(sign * std::numeric_limits<double>::max());
}

/// The attribute's number in a file.
int32_t file_kind(abi::AttributeKind kind) {
  // In the order Int, Ints, Float, Floats, String, Strings, Graph, Tensor.
  constexpr int32_t kNumbers[] = {2, 7, 1, 6, 3, 8, 5, 4};
  return kNumbers[static_cast<size_t>(kind) - 1];
}

class ModelWriter {
 public:
  explicit ModelWriter(LentWeights& weights) : weights_(weights) {}

  ExternalConstants external;

  std::string model_message(const HostGraph& source, const Partition& partition) {
    using enum field::ModelProto;
    return message<field::ModelProto>([&](auto& model) {
      model.add_int64(ir_version, 10);
      model.add_message(opset_import, message<field::OperatorSetIdProto>([&](auto& opset) {
                          opset.add_int64(field::OperatorSetIdProto::version, source.opset);
                        }));
      model.add_message(graph, graph_message(source, partition));
    });
  }

 private:
  using GraphWriter = Writer<field::GraphProto>;

  std::string graph_message(const HostGraph& source, const Partition& part) {
    using enum field::GraphProto;
    return message<field::GraphProto>([&](GraphWriter& graph) {
      for (const HostValue* each : part.inputs)
        graph.add_message(input, declaration_message(*each));
      for (const HostValue* each : part.constants)
        graph.add_message(initializer, constant_message(*each));
      for (const size_t index : part.nodes) add_node(graph, source, source.nodes[index]);
      for (const HostValue* each : part.outputs)
        graph.add_message(output, declaration_message(*each));
    });
  }

  std::string subgraph_message(const HostGraph& source) {
    Partition whole{{}, source.inputs, {}, source.outputs};
    for (size_t index = 0; index < source.nodes.size(); ++index) whole.nodes.push_back(index);
    for (const HostValue& value : source.values) {
      if (value.is_constant) whole.constants.push_back(&value);
    }
    return graph_message(source, whole);
  }

  std::string constant_message(const HostValue& value) {
    if (value.initializer->bytes.size() <= kLargestWritten)
      return tensor_message(value.name, *value.initializer);
    const std::string location = std::to_string(external.size());
    external[location] = weights_.lend(value);
    return tensor_message(value.name, *value.initializer, location);
  }

  /// Where Clip lacks a bound, the host takes the type's largest number, which clips infinity.
  static void close_bounds(GraphWriter& graph, const HostNode& clip,
                           std::vector<std::string>& inputs) {
    const Element type = clip.inputs[0]->type;
    if (type != Element::Float16 && type != Element::Float32 && type != Element::Float64) return;
    inputs.resize(3);
    for (const size_t slot : {1, 2}) {
      if (!inputs[slot].empty()) continue;
      inputs[slot] = clip.outputs[0]->name + (slot == 1 ? " (lowest)" : " (highest)");
      graph.add_message(field::GraphProto::initializer,
                        extreme_message(inputs[slot], type, slot == 1));
    }
  }

  void add_node(GraphWriter& graph, const HostGraph& source, const HostNode& from) {
    using enum field::NodeProto;
    const auto name_of = [](const HostValue* value) { return value != nullptr ? value->name : ""; };
    std::vector<std::string> inputs;
    for (const HostValue* each : from.inputs) inputs.push_back(name_of(each));
    if (from.qualified() == "Clip" && source.opset >= 11) close_bounds(graph, from, inputs);
    graph.add_message(
        field::GraphProto::node, message<field::NodeProto>([&](auto& node) {
          node.add_string(name, from.name);
          node.add_string(domain, from.domain);
          node.add_string(op_type, from.op_type);
          for (const std::string& each : inputs) node.add_string(input, each);
          for (const HostValue* each : from.outputs) node.add_string(output, name_of(each));
          for (const HostAttribute& each : from.attributes)
            node.add_message(attribute, attribute_message(each));
          if (from.qualified() == "Resize" || from.qualified() == "Upsample") {
            node.add_message(
                attribute,
                attribute_message({"lamina_copy_same_shape", abi::AttributeKind::Int, {1}}));
          }
        }));
    for (const HostValue* each : from.outputs) {
      if (each != nullptr)
        graph.add_message(field::GraphProto::value_info, declaration_message(*each));
    }
  }

  std::string attribute_message(const HostAttribute& from) {
    using enum field::AttributeProto;
    using Kind = abi::AttributeKind;
    return message<field::AttributeProto>([&](auto& attribute) {
      attribute.add_string(name, from.name);
      attribute.add_int32(type, file_kind(from.kind));
      for (const int64_t each : from.integers)
        attribute.add_int64(from.kind == Kind::Int ? i : ints, each);
      for (const float each : from.reals)
        attribute.add_float(from.kind == Kind::Float ? f : floats, each);
      for (const std::string& each : from.texts)
        attribute.add_string(from.kind == Kind::String ? s : strings, each);
      if (from.kind == Kind::Tensor) attribute.add_message(t, tensor_message("", from.tensor));
      if (from.kind == Kind::Graph) attribute.add_message(g, subgraph_message(*from.graph));
    });
  }

  LentWeights& weights_;
};

}  // namespace

Graph translate(const HostGraph& graph, const Partition& partition, LentWeights& weights,
                const Options& options) {
  ModelWriter writer(weights);
  const std::string bytes = writer.model_message(graph, partition);
  return read_onnx_graph(std::as_bytes(std::span(bytes)), writer.external, options);
}

}  // namespace lamina::ort
