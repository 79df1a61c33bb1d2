#include "host_graph.h"

#include <algorithm>
#include <unordered_map>

namespace lamina::ort {
namespace {

/// The host numbers types as ONNX does up to float4e2m1. Next come its two 2-bit integers, where
/// ONNX has another type first.
Element element_of(int32_t number) {
  constexpr int32_t kFloat4 = 23;
  if (number <= kFloat4) return Element{number};
  return number <= kFloat4 + 2 ? Element{number + 1} : Element::Unknown;
}

template <class T>
std::vector<T> attribute_contents(const Host& host, const abi::Attribute* attribute,
                                  abi::AttributeKind kind) {
  size_t bytes = 0;
  host.call(abi::kReleaseStatus,
            host.function(abi::kReadAttribute)(attribute, kind, nullptr, 0, &bytes));
  std::vector<T> items(bytes / sizeof(T));
  if (bytes > 0) host.call(abi::kReadAttribute, attribute, kind, items.data(), bytes, &bytes);
  return items;
}

/// Each string of a list ends in a zero byte.
std::vector<std::string> split_strings(const std::vector<char>& joined) {
  std::vector<std::string> texts;
  for (auto start = joined.begin(); start != joined.end();) {
    const auto end = std::find(start, joined.end(), '\0');
    texts.emplace_back(start, end);
    start = end == joined.end() ? end : end + 1;
  }
  return texts;
}

class GraphReader {
 public:
  /// A graph that `is_nested` is read with its node, whose graph has the outer values.
  explicit GraphReader(const Host& host, bool is_nested = false)
      : host_(host), is_nested_(is_nested) {}

  std::shared_ptr<const HostGraph> read(const abi::Graph* source) && {
    read_opset(source);
    graph_->inputs = values(host_.list(abi::kGraphInputs, source));
    for (const abi::Node* node : host_.list(abi::kGraphNodes, source)) add_node(node);
    for (const abi::ValueInfo* info : host_.list(abi::kGraphOutputs, source)) {
      HostValue* output = value(info);
      if (output == nullptr) throw Error("an output of the graph has no name");
      output->is_graph_output = true;
      graph_->outputs.push_back(output);
    }
    return std::move(graph_);
  }

  std::shared_ptr<const HostGraph> read_parent(const abi::Graph* source) && {
    read_opset(source);
    add_node(host_.get(abi::kGraphParent, source));
    for (HostValue& each : graph_->values) each.is_graph_output = each.producer.has_value();
    return std::move(graph_);
  }

 private:
  void read_opset(const abi::Graph* source) {
    const size_t count = host_.get(abi::kOpsetCount, source);
    std::vector<const char*> domains(count);
    std::vector<int64_t> versions(count);
    host_.call(abi::kOpsets, source, domains.data(), versions.data(), count);
    for (size_t index = 0; index < count; ++index) {
      if (std::string_view(domains[index]).empty()) graph_->opset = versions[index];
    }
  }

  void read_type(const abi::Type* type, HostValue& value) const {
    if (type != nullptr) value.kind = host_.get(abi::kValueKind, type);
    if (value.kind != abi::ValueKind::Tensor) return;
    const abi::TensorType* tensor = host_.get(abi::kTensorType, type);
    value.type = element_of(host_.get(abi::kElementType, tensor));
    if (!host_.call(abi::kHasShape, tensor)) return;
    value.extents = host_.list(abi::kExtents, tensor);
    for (const char* name : host_.list(abi::kAxisNames, tensor))
      value.axis_names.emplace_back(name != nullptr ? name : "");
  }

  HostValue* value(const abi::ValueInfo* info) {
    if (info == nullptr) return nullptr;
    const std::string_view name = host_.get(abi::kValueName, info);
    if (name.empty()) return nullptr;
    HostValue*& known = by_name_[name];
    if (known != nullptr) return known;
    known = &graph_->values.emplace_back(HostValue{std::string(name)});
    read_type(host_.get(abi::kValueType, info), *known);
    if (!is_nested_ || !host_.get(abi::kIsOuter, info)) read_initializer(info, *known);
    return known;
  }

  /// The host fails to find an outer graph's external data.
  void read_initializer(const abi::ValueInfo* info, HostValue& value) const {
    try {
      const abi::Value* stored = host_.get(abi::kInitializer, info);
      if (stored == nullptr) return;
      value.initializer = view_tensor(host_, stored);
      value.is_constant = host_.get(abi::kIsConstant, info);
    } catch (const Error&) {
      value.is_hidden = true;
    }
  }

  std::vector<const HostValue*> values(const std::vector<const abi::ValueInfo*>& infos) {
    std::vector<const HostValue*> found;
    for (const abi::ValueInfo* info : infos) found.push_back(value(info));
    return found;
  }

  void add_node(const abi::Node* source) {
    const size_t index = graph_->nodes.size();
    HostNode node{source, host_.get(abi::kNodeName, source), host_.get(abi::kNodeDomain, source),
                  host_.get(abi::kNodeOperator, source)};
    node.inputs = values(host_.list(abi::kNodeInputs, source));
    for (const auto list : {abi::kNodeInputs, abi::kNodeCaptures}) {
      for (const abi::ValueInfo* info : host_.list(list, source)) {
        HostValue* read = value(info);
        if (read == nullptr) continue;
        read->readers.push_back(index);
        node.reads.push_back(read);
      }
    }
    for (const abi::ValueInfo* info : host_.list(abi::kNodeOutputs, source)) {
      HostValue* output = value(info);
      node.outputs.push_back(output);
      if (output == nullptr) continue;
      output->producer = index;
      if (node.name.empty()) node.name = output->name;
    }
    if (const char* provider = host_.get(abi::kNodeProvider, source)) node.provider = provider;
    try {
      if (node.provider.empty()) read_attributes(source, node);
    } catch (const Error& error) {
      node.obstacle = std::string("the host does not show one of its attributes: ") + error.what();
    }
    graph_->nodes.push_back(std::move(node));
  }

  void read_attributes(const abi::Node* source, HostNode& node) const {
    using enum abi::AttributeKind;
    for (const abi::Attribute* handle : host_.list(abi::kNodeAttributes, source)) {
      const abi::AttributeKind kind = host_.get(abi::kAttributeKind, handle);
      if (kind == Graph) continue;
      HostAttribute& attribute =
          node.attributes.emplace_back(HostAttribute{host_.get(abi::kAttributeName, handle), kind});
      if (kind == Int || kind == Ints) {
        attribute.integers = attribute_contents<int64_t>(host_, handle, kind);
      } else if (kind == Float || kind == Floats) {
        attribute.reals = attribute_contents<float>(host_, handle, kind);
      } else if (kind == String || kind == Strings) {
        attribute.texts = split_strings(attribute_contents<char>(host_, handle, kind));
      } else if (kind == Tensor) {
        const auto tensor = host_.own(host_.get(abi::kAttributeTensor, handle), abi::kReleaseValue);
        attribute.tensor = view_tensor(host_, tensor.get());
        attribute.tensor.owner = tensor;
      } else {
        throw Error(attribute.name);
      }
    }
    const size_t count = host_.get(abi::kSubgraphCount, source);
    std::vector<const abi::Graph*> subgraphs(count);
    std::vector<const char*> names(count);
    if (count > 0) host_.call(abi::kSubgraphs, source, subgraphs.data(), count, names.data());
    for (size_t index = 0; index < count; ++index) {
      node.attributes.push_back({.name = names[index],
                                 .kind = Graph,
                                 .graph = GraphReader(host_, true).read(subgraphs[index])});
    }
  }

  const Host& host_;
  bool is_nested_;
  std::shared_ptr<HostGraph> graph_ = std::make_shared<HostGraph>();
  std::unordered_map<std::string_view, HostValue*> by_name_;
};

}  // namespace

HostTensor view_tensor(const Host& host, const abi::Value* value) {
  int32_t type = 0;
  const int64_t* extents = nullptr;
  size_t rank = 0;
  host.call(abi::kTypeAndShape, value, &type, &extents, &rank);
  HostTensor tensor{element_of(type), {extents, rank}, {}, {}};
  if (tensor.type == Element::String) return tensor;
  tensor.bytes = {static_cast<const std::byte*>(host.get(abi::kData, value)),
                  host.get(abi::kByteCount, value)};
  return tensor;
}

const HostAttribute* HostNode::attribute(std::string_view wanted) const {
  const auto found = std::ranges::find(attributes, wanted, &HostAttribute::name);
  return found != attributes.end() ? &*found : nullptr;
}

int64_t HostNode::integer(std::string_view wanted, int64_t fallback) const {
  const HostAttribute* found = attribute(wanted);
  return found != nullptr && !found->integers.empty() ? found->integers[0] : fallback;
}

std::string_view HostNode::text(std::string_view wanted) const {
  const HostAttribute* found = attribute(wanted);
  return found != nullptr && !found->texts.empty() ? found->texts[0] : std::string_view();
}

std::shared_ptr<const HostGraph> read_host_graph(const Host& host, const abi::Graph* graph) {
  return GraphReader(host).read(graph);
}

std::shared_ptr<const HostGraph> read_parent_node(const Host& host, const abi::Graph* subgraph) {
  return GraphReader(host).read_parent(subgraph);
}

}  // namespace lamina::ort
