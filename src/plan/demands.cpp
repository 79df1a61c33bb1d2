#include "plan/demands.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"
#include "graph/nodes.h"
#include "lamina/layers/detection.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/pooling.h"

namespace lamina {
namespace {

class Survey {
 public:
  explicit Survey(const Limits& limits) : limits_(limits) {}

  /// Returns how many levels of graphs lie below this one. A shared graph is counted once.
  size_t visit(const Graph& graph, size_t depth) {
    const auto known = heights_.find(&graph);
    check_depth(depth + (known != heights_.end() ? known->second : 0), limits_);
    if (known != heights_.end()) return known->second;

    layers_ += graph.nodes().size();
    check_layer_count(layers_, limits_);
    for (const StateVariable& state : graph.states()) add(graph, state.current, kCopiesOfState);
    for (const Port& port : graph.outputs()) add_if_constant(graph, port.tensor);
    size_t height = 0;
    for (const Node& node : graph.nodes()) {
      for (const TensorId input : node.inputs) add_if_constant(graph, input);
      for (const Graph* inner : subgraphs(node.layer)) {
        height = std::max(height, visit(*inner, depth + 1) + 1);
      }
    }
    return heights_[&graph] = height;
  }

  size_t held_bytes() const { return bytes_ - bytes_in_files_; }

 private:
  void add_if_constant(const Graph& graph, TensorId tensor) {
    if (tensor == kAbsent || !graph.constant(tensor)) return;
    if (!constants_.insert(graph.constant(tensor).key()).second) return;
    add(graph, tensor, 1);
    if (graph.constant(tensor).is_in_file()) bytes_in_files_ += graph.info(tensor).bytes();
  }

  void add(const Graph& graph, TensorId tensor, size_t copies) {
    try {
      check_tensor_bytes(graph.info(tensor), limits_);
    } catch (const Error&) {
      rethrow_with_context("tensor " + quote(graph.name(tensor)));
    }
    bytes_ = saturating_add(bytes_, copies * graph.info(tensor).bytes());
    if (bytes_ <= limits_.memory_bytes) return;
    exceed(fmt::format("with tensor {}, the model's constants and state take {} bytes",
                       quote(graph.name(tensor)), bytes_),
           "memory_bytes", limits_.memory_bytes);
  }

  const Limits& limits_;
  std::unordered_map<const Graph*, size_t> heights_;
  std::unordered_set<std::string_view> constants_;
  size_t layers_ = 0;
  size_t bytes_ = 0;
  size_t bytes_in_files_ = 0;
};

}  // namespace

size_t check_graphs(const Graph& graph, const Limits& limits) {
  Survey survey(limits);
  survey.visit(graph, 0);
  return survey.held_bytes();
}

size_t output_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Port& port : graph.outputs()) {
    const TensorInfo& info = graph.info(port.tensor);
    if (info.shape.is_static()) bytes = saturating_add(bytes, info.bytes());
  }
  return bytes;
}

}  // namespace lamina
