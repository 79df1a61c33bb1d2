#include "onnx/reader/file_model.h"

#include "core/budget.h"
#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"
#include "onnx/reader/fields.h"
#include "onnx/reader/message.h"
#include "onnx/reader/node_order.h"
#include "onnx/reader/tensors.h"

namespace lamina::onnx {
namespace {

std::string_view canonical_domain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

/// The last string or message in one field, if the field is there.
template <class Field>
std::optional<std::string_view> find(std::string_view bytes, Field wanted) {
  std::optional<std::string_view> found;
  for (Message message(bytes); message.next();) {
    if (message.field<Field>() == wanted) found = message.bytes();
  }
  return found;
}

template <class Field>
int64_t find_integer(std::string_view bytes, Field wanted, int64_t fallback) {
  for (Message message(bytes); message.next();) {
    if (message.field<Field>() == wanted) fallback = message.integer();
  }
  return fallback;
}

void parse_opset(std::string_view bytes, int64_t& opset) {
  using enum field::OperatorSetIdProto;
  if (canonical_domain(find(bytes, domain).value_or("")).empty()) {
    opset = find_integer(bytes, version, 0);
  }
}

void parse_shape(std::string_view bytes, Declaration& value) {
  using enum field::TensorShapeProto_Dimension;
  value.info.shape = {};
  for (Message message(bytes); message.next();) {
    if (message.field<field::TensorShapeProto>() != field::TensorShapeProto::dim) continue;
    const std::string_view dimension = message.bytes();
    const int64_t extent = find_integer(dimension, dim_value, kUnknown);
    value.info.shape.push_back(extent < 0 ? kUnknown : extent);
    value.axis_names.push_back(extent < 0 ? find(dimension, dim_param).value_or("") : "");
  }
}

Wrapping parse_wrapping(std::string_view type) {
  const std::optional<std::string_view> optional = find(type, field::TypeProto::optional_type);
  if (optional) type = find(*optional, field::TypeProto_Optional::elem_type).value_or("");
  return {find(type, field::TypeProto::sequence_type).has_value(), optional.has_value()};
}

void parse_type(std::string_view bytes, Declaration& value) {
  const std::optional<std::string_view> tensor = find(bytes, field::TypeProto::tensor_type);
  if (!tensor) {
    if (!bytes.empty()) value.foreign = "not a tensor";
    value.wrapping = parse_wrapping(bytes);
    return;
  }
  if (const auto shape = find(*tensor, field::TypeProto_Tensor::shape)) parse_shape(*shape, value);
  const int64_t number = find_integer(*tensor, field::TypeProto_Tensor::elem_type, 0);
  const ElementType element = element_type(number);
  value.is_typed = element.type.has_value();
  value.info.type = element.type.value_or(DataType::Float32);
  if (!element.type && number != 0) value.foreign = element.name;
}

Declaration parse_declaration(std::string_view bytes) {
  Declaration value;
  value.name = find(bytes, field::ValueInfoProto::name).value_or("");
  try {
    parse_type(find(bytes, field::ValueInfoProto::type).value_or(""), value);
  } catch (const Error&) {
    rethrow_with_context("value " + quote(value.name));
  }
  return value;
}

/// Protobuf leaves out a single value that is zero or empty.
void supply_default(Attribute& attribute) {
  if (attribute.kind == Attribute::Kind::Int) attribute.integers.resize(1);
  if (attribute.kind == Attribute::Kind::Float) attribute.reals.resize(1);
  if (attribute.kind == Attribute::Kind::String) attribute.texts.resize(1);
}

class Parser {
 public:
  explicit Parser(const Source& source) : source_(source) {}

  FileGraph parse_graph(std::string_view bytes, size_t depth) {
    using enum field::GraphProto;
    check_depth(depth, source_.limits);
    FileGraph graph;
    for (Message message(bytes); message.next();) {
      const auto found = message.field<field::GraphProto>();
      if (found == node) graph.nodes.push_back(parse_node(message.bytes(), depth));
      if (found == initializer)
        graph.initializers.push_back(parse_tensor(message.bytes(), source_));
      if (found == sparse_initializer)
        graph.initializers.push_back(parse_sparse_tensor(message.bytes(), source_));
      if (found == input) graph.inputs.push_back(parse_declaration(message.bytes()));
      if (found == output) graph.outputs.push_back(parse_declaration(message.bytes()));
      if (found == value_info) graph.intermediates.push_back(parse_declaration(message.bytes()));
    }
    if (depth > 0) graph.free_names = find_free_names(graph);
    return graph;
  }

  FileFunction parse_function(std::string_view bytes) {
    using enum field::FunctionProto;
    check_layer_count(++nodes_, source_.limits);
    FileFunction function;
    for (Message message(bytes); message.next();) {
      const auto found = message.field<field::FunctionProto>();
      if (found == name) function.name = message.bytes();
      if (found == domain) function.domain = canonical_domain(message.bytes());
      if (found == overload) function.overload = message.bytes();
      if (found == input) function.inputs.push_back(message.bytes());
      if (found == output) function.outputs.push_back(message.bytes());
      if (found == node) function.nodes.push_back(parse_node(message.bytes(), 1));
      if (found == attribute_proto)
        function.defaults.push_back(parse_attribute(message.bytes(), 1));
      if (found == opset_import) parse_opset(message.bytes(), function.opset);
    }
    return function;
  }

 private:
  FileNode parse_node(std::string_view bytes, size_t depth) {
    using enum field::NodeProto;
    check_layer_count(++nodes_, source_.limits);
    FileNode node;
    node.encoded = bytes;
    try {
      for (Message message(bytes); message.next();) {
        const auto found = message.field<field::NodeProto>();
        if (found == input) node.inputs.push_back(message.bytes());
        if (found == output) node.outputs.push_back(message.bytes());
        if (found == name) node.name = message.bytes();
        if (found == op_type) node.op_type = message.bytes();
        if (found == domain) node.domain = canonical_domain(message.bytes());
        if (found == overload) node.overload = message.bytes();
        if (found == attribute) node.attributes.push_back(parse_attribute(message.bytes(), depth));
      }
    } catch (const InvalidModel&) {
      rethrow_with_context(describe_layer(node.label(), node.op_type));
    }
    if (node.op_type.empty()) invalid("node {} has no operator", quote(node.label()));
    return node;
  }

  Attribute parse_attribute(std::string_view bytes, size_t depth) {
    using enum field::AttributeProto;
    using Kind = Attribute::Kind;
    Attribute attribute;
    for (Message message(bytes); message.next();) {
      const auto found = message.field<field::AttributeProto>();
      if (found == name) attribute.name = message.bytes();
      if (found == ref_attr_name) attribute.reference = message.bytes();
      if (found == i || found == ints) message.append_integers(attribute.integers);
      if (found == f || found == floats) message.append_floats(attribute.reals);
      if (found == s || found == strings) attribute.texts.emplace_back(message.bytes());
      if (found == t) attribute.tensor = parse_tensor(message.bytes(), source_).tensor;
      if (found == sparse_tensor)
        attribute.tensor = parse_sparse_tensor(message.bytes(), source_).tensor;
      if (found == tp) attribute.wrapping = parse_wrapping(message.bytes());
      if (found == g) {
        attribute.graph = std::make_shared<FileGraph>(parse_graph(message.bytes(), depth + 1));
      }
      if (found == type &&
          static_cast<uint64_t>(message.integer()) <= static_cast<uint64_t>(Kind::Strings)) {
        attribute.kind = static_cast<Kind>(message.integer());
      }
    }
    if (attribute.name.empty()) invalid("an attribute has no name");
    supply_default(attribute);
    return attribute;
  }

  const Source& source_;
  size_t nodes_ = 0;
};

/// ONNX has no magic number, so a model is known by the two fields that it must have.
std::string_view find_main_graph(std::string_view bytes) {
  constexpr std::string_view kForeign = "it is neither a TFLite nor an ONNX model";
  if (bytes.empty()) invalid("{}: it is empty", kForeign);
  std::optional<std::string_view> graph;
  try {
    if (find_integer(bytes, field::ModelProto::ir_version, 0) > 0) {
      graph = find(bytes, field::ModelProto::graph);
    }
  } catch (const InvalidModel&) {
    invalid("{}, or it is cut short", kForeign);
  }
  if (!graph) invalid("{}", kForeign);
  return *graph;
}

Metadata parse_metadata(std::string_view model, std::string_view main_graph) {
  using enum field::ModelProto;
  using Entry = field::StringStringEntryProto;
  const auto text = [](std::string_view bytes, auto wanted) {
    return std::string(find(bytes, wanted).value_or(""));
  };
  Metadata metadata{.format = "onnx",
                    .description = text(model, doc_string),
                    .producer = text(model, producer_name),
                    .producer_version = text(model, producer_version),
                    .domain = text(model, domain),
                    .version = find_integer(model, model_version, 0),
                    .graph_name = text(main_graph, field::GraphProto::name),
                    .graph_description = text(main_graph, field::GraphProto::doc_string)};
  for (Message message(model); message.next();) {
    if (message.field<field::ModelProto>() != metadata_props) continue;
    metadata.properties[text(message.bytes(), Entry::key)] = text(message.bytes(), Entry::value);
  }
  return metadata;
}

}  // namespace

std::string_view FileNode::label() const {
  if (!name.empty()) return name;
  for (const std::string_view output : outputs) {
    if (!output.empty()) return output;
  }
  return op_type;
}

FileModel parse_model(const Source& source) {
  using enum field::ModelProto;
  const std::string_view bytes(reinterpret_cast<const char*>(source.file.bytes.data()),
                               source.file.bytes.size());
  Parser parser(source);
  FileModel model;
  const std::string_view main_graph = find_main_graph(bytes);
  model.graph = parser.parse_graph(main_graph, 0);
  model.metadata = parse_metadata(bytes, main_graph);
  for (Message message(bytes); message.next();) {
    const auto found = message.field<field::ModelProto>();
    if (found == opset_import) parse_opset(message.bytes(), model.opset);
    if (found == functions) model.functions.push_back(parser.parse_function(message.bytes()));
  }
  return model;
}

}  // namespace lamina::onnx
