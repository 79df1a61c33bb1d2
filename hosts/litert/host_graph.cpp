#include "host_graph.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>

#include "lamina/error.h"

namespace lamina::litert {
namespace {

template <class Function>
const void* library_of(Function* function) {
  Dl_info found{};
  return dladdr(reinterpret_cast<void*>(function), &found) != 0 ? found.dli_fbase : nullptr;
}

/// Follows no pointer, since in a struct of another size none would be one.
bool is_plausible(const abi::Tensor& tensor) {
  constexpr uint32_t kMostKinds = 64;
  return static_cast<uint32_t>(tensor.type) < kMostKinds &&
         static_cast<uint32_t>(tensor.storage) < kMostKinds &&
         static_cast<uint32_t>(tensor.quantization_kind) < kMostKinds && tensor.is_variable <= 1 &&
         (tensor.type == 0 || tensor.shape != nullptr);
}

/// The host does not tell its version, so its structs have to.
void require_known_layout(const abi::Context& context) {
  // An older context ends before these two, and the bytes after it are no function's address.
  const void* host = library_of(context.list_nodes);
  if (library_of(context.open_subgraph) != host || library_of(context.close_subgraph) != host)
    throw UnsupportedModel("the host is too old; LiteRT, or TensorFlow Lite 2.14, is needed");
  if (!std::ranges::all_of(std::span(context.tensors, context.tensor_count), is_plausible))
    throw UnsupportedModel("the host's tensors have an unknown layout; it may need a newer Lamina");
}

std::string operator_name(const abi::Kernel& kernel) {
  const auto code = static_cast<schema::BuiltinOperator>(kernel.code);
  if (code == schema::BuiltinOperator::CUSTOM && kernel.custom_name != nullptr)
    return kernel.custom_name;
  const std::string name = schema::EnumNameBuiltinOperator(code);
  return name.empty() ? fmt::format("builtin {}", kernel.code) : name;
}

}  // namespace

void require_ok(abi::Status status, const char* action) {
  if (status != abi::Status::Ok) throw BackendError(fmt::format("the host failed to {}", action));
}

HostGraph::HostGraph(abi::Context& context) : HostGraph(context, 0) {
  const abi::Ints* order = nullptr;
  require_ok(context.list_nodes(&context, &order), "list its nodes");
  for (const int32_t index : values(order)) add_node(index);
}

HostGraph::HostGraph(abi::Context& context, size_t count) : context_(context) {
  require_known_layout(context);
  readers_.resize(context.tensor_count);
  for (size_t index = 0; index < count; ++index) add_node(static_cast<int32_t>(index));
}

void HostGraph::add_node(int32_t index) {
  const abi::Node* node = nullptr;
  const abi::Kernel* kernel = nullptr;
  require_ok(context_.find_node(&context_, index, &node, &kernel), "describe a node");
  positions_[index] = nodes_.size();
  for (const int32_t input : values(node->inputs)) {
    if (input != abi::kNoTensor) readers_[input].push_back(nodes_.size());
  }
  nodes_.push_back({index,
                    static_cast<schema::BuiltinOperator>(kernel->code),
                    kernel->version,
                    operator_name(*kernel),
                    values(node->inputs),
                    values(node->outputs),
                    values(node->intermediates),
                    node->options,
                    {static_cast<const uint8_t*>(node->custom_options),
                     static_cast<size_t>(node->custom_options_size)}});
}

std::string HostGraph::name_of(const HostNode& node) const {
  if (node.outputs.empty() || node.outputs[0] == abi::kNoTensor) return node.type;
  return litert::name_of(context_, node.outputs[0]);
}

bool HostGraph::is_main() const {
  abi::Context* first = nullptr;
  require_ok(context_.open_subgraph(&context_, 0, &first), "open its first subgraph");
  require_ok(context_.close_subgraph(&context_, 0), "close its first subgraph");
  return first == &context_;
}

std::vector<HostGroup> HostGraph::groups(std::span<const size_t> positions) const {
  std::vector<int32_t> indices;
  for (const size_t position : positions) indices.push_back(nodes_[position].index);
  const abi::NodeGroup* found = nullptr;
  int32_t count = 0;
  require_ok(context_.preview_groups(&context_, to_host(indices).get(), &found, &count),
             "divide its graph");
  std::vector<HostGroup> groups;
  for (const abi::NodeGroup& each : std::span(found, count)) {
    HostGroup& group = groups.emplace_back();
    for (const int32_t index : values(each.nodes)) group.nodes.push_back(positions_.at(index));
    group.outputs.assign(values(each.outputs).begin(), values(each.outputs).end());
  }
  return groups;
}

}  // namespace lamina::litert
