#include "plan/ordering.h"

#include <algorithm>
#include <numeric>

#include "graph/editor.h"

namespace lamina {
namespace {

constexpr size_t kNoNode = SIZE_MAX;
/// A smaller saving is not worth departing from the order that the model's author sees.
constexpr double kLeastSaving = 4 << 20;

/// The most that computed tensors take at any one time.
double peak_bytes(const Graph& graph, std::span<const size_t> order) {
  std::vector<uint32_t> readers = count_readers(graph);
  std::vector<double> bytes(graph.tensor_count());
  double live = 0;
  double peak = 0;
  for (const size_t index : order) {
    const Node& node = graph.nodes()[index];
    for (const TensorId output : node.outputs) {
      const TensorInfo& info = graph.info(output);
      live += bytes[index_of(output)] =
          info.shape.is_static() ? static_cast<double>(info.bytes()) : 0;
    }
    peak = std::max(peak, live);
    for (const TensorId input : node.inputs) {
      if (input != kAbsent && --readers[index_of(input)] == 0) live -= bytes[index_of(input)];
    }
  }
  return peak;
}

/// Each layer comes as late as it can: just before the first that needs it.
std::vector<size_t> depth_first_order(const Graph& graph) {
  const std::span<const Node> nodes = graph.nodes();
  std::vector<size_t> producers(graph.tensor_count(), kNoNode);
  const auto producer_of = [&](TensorId tensor) {
    return tensor == kAbsent ? kNoNode : producers[index_of(tensor)];
  };
  std::vector<bool> feeds_another(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const TensorId input : nodes[index].inputs) {
      if (producer_of(input) != kNoNode) feeds_another[producer_of(input)] = true;
    }
    for (const TensorId output : nodes[index].outputs) producers[index_of(output)] = index;
  }
  std::vector<size_t> order;
  std::vector<bool> is_met(nodes.size());
  // A layer, and its next input to look at.
  std::vector<std::pair<size_t, size_t>> path;
  for (size_t last = 0; last < nodes.size(); ++last) {
    if (!feeds_another[last]) path.emplace_back(last, 0);
    while (!path.empty()) {
      const size_t index = path.back().first;
      const size_t slot = path.back().second++;
      if (slot == nodes[index].inputs.size()) {
        order.push_back(index);
        path.pop_back();
      } else if (const size_t source = producer_of(nodes[index].inputs[slot]);
                 source != kNoNode && !is_met[source]) {
        is_met[source] = true;
        path.emplace_back(source, 0);
      }
    }
  }
  return order;
}

}  // namespace

void order_for_memory(Graph& graph) {
  std::vector<size_t> written(graph.nodes().size());
  std::iota(written.begin(), written.end(), 0);
  const double peak = peak_bytes(graph, written);
  if (peak < kLeastSaving) return;
  const std::vector<size_t> order = depth_first_order(graph);
  if (peak - peak_bytes(graph, order) >= std::max(kLeastSaving, peak / 10))
    GraphEditor(graph).select_nodes(order);
}

}  // namespace lamina
