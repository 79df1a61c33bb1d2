// Exporters write a rotary embedding as x * cos + swapped(x) * sin, where `swapped` makes (-b, a)
// of each pair (a, b).

#include <algorithm>

#include "lamina/layers/attention.h"
#include "lamina/layers/movement.h"
#include "layers/extents.h"
#include "layers/index_geometry.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

/// Which elements of the last axis of `x` the node that computes `piece` takes, if it cuts only
/// that.
std::optional<AxisSlice> last_axis_cut(const Rewriter& graph, TensorId piece, TensorId x) {
  const Node* node = graph.producer(piece);
  if (node == nullptr || input_of(*node, 0) != x || graph.rank(piece) != graph.rank(x))
    return std::nullopt;
  const Dims whole = graph.dims(x);
  const Dims dims = graph.dims(piece);
  if (!std::equal(dims.begin(), dims.end() - 1, whole.begin())) return std::nullopt;
  if (node->layer.is<Splitter>()) {
    if (node->outputs.size() != 2) return std::nullopt;
    const int64_t count = dims.back().number();
    return AxisSlice{piece == node->outputs[0] ? 0 : whole.back().number() - count, 1, count};
  }
  std::vector<AxisSlice> axes;
  if (const auto* slice = node->layer.get_if<Slice>()) {
    axes = resolve_slicing(*slice, shape_of(whole)).axes;
  } else if (const auto* strided = node->layer.get_if<StridedSlice>()) {
    axes = resolve_slicing(*strided, shape_of(whole)).axes;
  }
  const auto keeps_order = [](const AxisSlice& axis) { return axis.step > 0; };
  if (axes.empty() || !std::ranges::all_of(axes, keeps_order)) return std::nullopt;
  return axes.back();
}

/// The tensor that has been given a last axis of extent 1 to make `tensor`; or `kAbsent`.
TensorId before_unit_axis(const Rewriter& graph, TensorId tensor) {
  const Node* node = graph.reshaped_by(tensor);
  if (node == nullptr) return kAbsent;
  Dims dims = graph.dims(node->inputs[0]);
  dims.emplace_back(1);
  return dims == graph.dims(tensor) ? node->inputs[0] : kAbsent;
}

/// The two inputs of a `T` that joins them along the last axis of `tensor`.
template <class T>
std::optional<Pair> joined_at_end(const Rewriter& graph, TensorId tensor) {
  const Node* node = graph.made_by<T>(tensor);
  const size_t rank = graph.rank(tensor);
  if (node == nullptr || node->inputs.size() != 2 ||
      resolve_axis(node->layer.as<T>().axis, rank) + 1 != rank)
    return std::nullopt;
  return Pair{node->inputs[0], node->inputs[1]};
}

/// The two tensors whose elements take turns along the last axis of `tensor`.
std::optional<Pair> alternating(const Rewriter& graph, TensorId tensor) {
  const Node* merge = graph.reshaped_by(tensor);
  if (merge == nullptr) return std::nullopt;
  const std::optional<Pair> columns = joined_at_end<Concat>(graph, merge->inputs[0]);
  if (!columns) return joined_at_end<Stack>(graph, merge->inputs[0]);
  return Pair{before_unit_axis(graph, columns->first), before_unit_axis(graph, columns->second)};
}

/// The layer whose pairs `swapped` has swapped in `x`, if there is one.
std::optional<RotaryEmbedding> rotation_of(const Rewriter& graph, TensorId x, TensorId swapped) {
  std::optional<Pair> sides = joined_at_end<Concat>(graph, swapped);
  const bool interleaved = !sides;
  if (interleaved) sides = alternating(graph, swapped);
  if (!sides || graph.rank(x) == 0 || graph.dims(x) != graph.dims(swapped)) return std::nullopt;
  const Dim depth = graph.dims(x).back();
  if (!depth.is_number() || depth == 0 || depth.number() % 2 != 0) return std::nullopt;
  const int64_t pairs = depth.number() / 2;
  const auto is_side = [&](TensorId piece, int64_t which) {
    const std::optional<AxisSlice> cut = last_axis_cut(graph, piece, x);
    return cut && cut->count == pairs && cut->start == (interleaved ? which : which * pairs) &&
           (pairs == 1 || cut->step == (interleaved ? 2 : 1));
  };
  if (!is_side(graph.operand(sides->first, UnaryOperation::Neg), 1) || !is_side(sides->second, 0))
    return std::nullopt;
  return RotaryEmbedding{.interleaved = interleaved};
}

/// Turns ahead of the transpose that separates the heads, if the angles need only a reshape for
/// that. The transpose then lies next to the attention, which may take it in.
Value rotated(Rewriter& graph, const RotaryEmbedding& layer, Value x, Value cos, Value sin) {
  const Node* source = graph.made_by<Transpose>(x.id());
  const Permutation order = source != nullptr ? permutation_of(source->layer) : Permutation();
  const Permutation back = inverse(order);
  const auto is_free = [&](Value angles) {
    return angles.rank() == x.rank() && keeps_element_order(angles.info().shape, back);
  };
  if (source == nullptr || order.back() + 1 != x.rank() || !is_free(cos) || !is_free(sin))
    return add_layer(layer, {x, cos, sin});
  return transpose(
      add_layer(layer, {graph[source->inputs[0]], transpose(cos, back), transpose(sin, back)}),
      order);
}

/// The products `straight` and `crossed` may have their factors in either order.
Replacement sum_of_turns(Rewriter& graph, Pair straight, Pair crossed, TensorId sum) {
  for (const auto& [x, cos] : {straight, Pair(straight.second, straight.first)}) {
    for (const auto& [swapped, sin] : {crossed, Pair(crossed.second, crossed.first)}) {
      const std::optional<RotaryEmbedding> layer = rotation_of(graph, x, swapped);
      // As for attention, a shape that proves the rest wrong makes the layer invalid.
      if (layer && graph.may_be_alike(x, sum) && graph.may_be_alike(cos, sin) &&
          graph.rank(cos) > 0 && graph[cos].dim(-1) == graph[x].dim(-1))
        return replaced_by(rotated(graph, *layer, graph[x], graph[cos], graph[sin]));
    }
  }
  return std::nullopt;
}

}  // namespace

Replacement recognize_rotary_embedding(Rewriter& graph, const Node& node) {
  const std::optional<Pair> terms = operands_of(node, BinaryOperation::Add);
  if (!terms || !graph.is_float32(node.outputs[0])) return std::nullopt;
  const std::optional<Pair> first = graph.operands(terms->first, BinaryOperation::Mul);
  const std::optional<Pair> second = graph.operands(terms->second, BinaryOperation::Mul);
  if (!first || !second) return std::nullopt;
  if (Replacement found = sum_of_turns(graph, *first, *second, node.outputs[0])) return found;
  return sum_of_turns(graph, *second, *first, node.outputs[0]);
}

}  // namespace lamina
