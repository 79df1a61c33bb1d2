#include "plan/demands.h"

#include <algorithm>
#include <cmath>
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
#include "layers/index_geometry.h"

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

  size_t bytes() const { return bytes_; }

 private:
  void add_if_constant(const Graph& graph, TensorId tensor) {
    if (tensor == kAbsent || !graph.constant(tensor)) return;
    if (constants_.insert(graph.constant(tensor).key()).second) add(graph, tensor, 1);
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
};

double elements(const TensorInfo& info) { return static_cast<double>(info.elements()); }

/// Only the part of a window that lies on the image is visited.
template <class Pooling>
double window_cells(const Pooling& layer, const Shape& image) {
  double cells = 1;
  for (size_t axis = 0; axis < layer.window.size(); ++axis) {
    const int64_t extent = image[first_spatial_axis(layer.layout) + axis];
    cells *= static_cast<double>(std::min<int64_t>(layer.window[axis], extent));
  }
  return cells;
}

/// Each element is a determinant.
double adjugate_work(const TensorInfo& matrices) {
  return elements(matrices) * std::pow(matrices.shape[matrices.shape.rank() - 1], 3);
}

/// Work that neither the tensors' sizes nor the multiply-adds show.
double hidden_work(const Operation& operation) {
  const Layer& layer = operation.layer();
  if (!operation.has_input(0)) return 0;
  const TensorInfo& input = operation.input(0);
  const double outputs = operation.outputs().empty() ? 0 : elements(operation.output());
  if (const auto* pool = layer.get_if<Pooling2d>())
    return outputs * window_cells(*pool, input.shape);
  if (const auto* pool = layer.get_if<Pooling3d>())
    return outputs * window_cells(*pool, input.shape);
  if (const auto* local = layer.get_if<Normalization>()) {
    const int axes = local->region == NormalizationRegion::Within ? 2 : 1;
    return outputs * std::min(std::pow(local->size, axes), outputs);
  }
  if (const auto* product = layer.get_if<BatchMatMul>()) {
    return (product->adjoint_a ? adjugate_work(input) : 0) +
           (product->adjoint_b ? adjugate_work(operation.input(1)) : 0);
  }
  // Each score may be compared with each box that is kept.
  if (const auto* suppress = layer.get_if<NonMaxSuppression>()) {
    return elements(operation.input(1)) *
           static_cast<double>(std::min(suppress->max_per_class, input.shape[1]));
  }
  if (const auto* detect = layer.get_if<DetectionPostProcess>()) {
    const int64_t kept = std::max(detect->max_detections, detect->detections_per_class);
    return elements(operation.input(1)) * static_cast<double>(std::min(kept, input.shape[1]));
  }
  return 0;
}

/// These read no more of their first input than they write.
bool picks(const Layer& layer) {
  return layer.is<Slice>() || layer.is<StridedSlice>() || layer.is<Gather>() ||
         layer.is<GatherNd>() || layer.is<GatherElements>();
}

}  // namespace

size_t check_graphs(const Graph& graph, const Limits& limits) {
  Survey survey(limits);
  survey.visit(graph, 0);
  return survey.bytes();
}

size_t rewriting_room(const Graph& graph, const Limits& limits) {
  // Rewrites leave a graph about its size, but add several nodes for each that they keep.
  constexpr size_t kChurn = 64;
  return std::max(limits.layers, kChurn * graph.nodes().size());
}

size_t output_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Port& port : graph.outputs()) {
    const TensorInfo& info = graph.info(port.tensor);
    if (info.shape.is_static()) bytes = saturating_add(bytes, info.bytes());
  }
  return bytes;
}

size_t work_of(const Operation& operation) {
  double work = static_cast<double>(operation.macs()) + hidden_work(operation);
  for (size_t slot = picks(operation.layer()) ? 1 : 0; slot < operation.inputs().size(); ++slot) {
    if (operation.has_input(slot)) work += elements(operation.input(slot));
  }
  for (const TensorInfo& output : operation.outputs()) work += elements(output);
  return work < 0x1p63 ? static_cast<size_t>(work) : SIZE_MAX;
}

}  // namespace lamina
