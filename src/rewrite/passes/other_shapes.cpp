#include "rewrite/passes/other_shapes.h"

#include <algorithm>

#include "lamina/layers/conversion.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "layers/extents.h"
#include "layers/index_geometry.h"

namespace lamina {
namespace {

/// Runs of neighbouring axes that become one.
class AxisRuns {
 public:
  /// The kind of an axis of extent 1 to which the layer does nothing. It may join any run.
  static constexpr int64_t kAny = -1;

  /// Neighbours of one kind form a run.
  explicit AxisRuns(const Integers& kinds) : runs_(kinds.size()) {
    for (size_t axis = 0; axis < kinds.size(); ++axis) {
      if (kinds[axis] != kAny && (leaders_.empty() || kinds[leaders_.back()] != kinds[axis]))
        leaders_.push_back(axis);
      runs_[axis] = std::max<int32_t>(static_cast<int32_t>(leaders_.size()) - 1, 0);
    }
    if (leaders_.empty() && !kinds.empty()) leaders_.push_back(0);
  }

  /// The first axis that matters in each run.
  const std::vector<size_t>& leaders() const { return leaders_; }
  int32_t run_of(size_t axis) const { return runs_[axis]; }
  bool merges_any() const { return leaders_.size() < runs_.size(); }

  /// A shape of lower rank lines up with the last axes.
  Integers merged(const Shape& shape) const {
    Integers extents(leaders_.size(), 1);
    const size_t missing = runs_.size() - shape.rank();
    for (size_t axis = 0; axis < shape.rank(); ++axis)
      extents[runs_[missing + axis]] *= shape[axis];
    return extents;
  }

 private:
  std::vector<int32_t> runs_;
  std::vector<size_t> leaders_;
};

/// A layer with merged axes, and the shapes of its first inputs. The others stay as they are.
struct MergedLayer {
  Layer layer;
  std::vector<Integers> shapes;
};

using Merging = std::optional<MergedLayer>;

Merging with_inputs(Layer layer, const AxisRuns& runs, const Operation& operation, size_t inputs) {
  if (!runs.merges_any()) return std::nullopt;
  MergedLayer merged{std::move(layer), {}};
  for (size_t slot = 0; slot < inputs; ++slot)
    merged.shapes.push_back(runs.merged(operation.input(slot).shape));
  return merged;
}

/// Axes are alike if the same inputs are broadcast along them.
Merging merge_elementwise(const Operation& operation) {
  const Shape& output = operation.output().shape;
  Integers kinds(output.rank());
  size_t inputs = 0;
  for (; operation.has_input(inputs); ++inputs) {
    const Shape& input = operation.input(inputs).shape;
    for (size_t back = 1; back <= input.rank(); ++back) {
      if (input[input.rank() - back] != 1) kinds[output.rank() - back] |= int64_t{1} << inputs;
    }
  }
  std::ranges::replace(kinds, 0, AxisRuns::kAny);
  return with_inputs(operation.layer(), AxisRuns(kinds), operation, inputs);
}

/// Axes are alike if they are still neighbours afterwards.
Merging merge_transposition(const Operation& operation) {
  const Shape& shape = operation.input(0).shape;
  Permutation sources = permutation_of(operation.layer());
  std::erase_if(sources, [&](int64_t axis) { return shape[axis] == 1; });
  Integers kinds(shape.rank(), AxisRuns::kAny);
  for (size_t i = 0; i < sources.size(); ++i) {
    const bool follows =
        i > 0 && sources[i - 1] < sources[i] && shape.elements(sources[i - 1] + 1, sources[i]) == 1;
    kinds[sources[i]] = follows ? kinds[sources[i - 1]] : sources[i];
  }
  const AxisRuns runs(kinds);
  Transpose layer;
  for (const int64_t axis : sources) {
    if (kinds[axis] == axis) layer.permutation.push_back(runs.run_of(axis));
  }
  if (sources.empty()) layer.permutation = {0};
  return with_inputs(layer, runs, operation, 1);
}

Merging merge_reduction(const Operation& operation) {
  Reduce layer = operation.as<Reduce>();
  const Shape& shape = operation.input(0).shape;
  const auto reduced = reduced_axes(layer, shape.rank());
  Integers kinds;
  for (size_t axis = 0; axis < shape.rank(); ++axis)
    kinds.push_back(reduced[axis] ? 1 : shape[axis] == 1 ? AxisRuns::kAny : 0);
  const AxisRuns runs(kinds);
  layer.axes.clear();
  for (const size_t axis : runs.leaders()) {
    if (reduced[axis]) layer.axes.push_back(runs.run_of(axis));
  }
  return with_inputs(layer, runs, operation, 1);
}

/// For a layer that treats all axes but its `axis` alike.
template <class T>
Merging merge_around_axis(const Operation& operation) {
  T layer = operation.as<T>();
  const Shape& shape = operation.input(0).shape;
  const size_t own = resolve_axis(layer.axis, shape.rank());
  Integers kinds;
  for (const int64_t extent : shape) kinds.push_back(extent == 1 ? AxisRuns::kAny : 0);
  kinds[own] = 1;
  const AxisRuns runs(kinds);
  layer.axis = runs.run_of(own);
  return with_inputs(layer, runs, operation, operation.inputs().size());
}

/// For a layer that pads or cuts some axes. If `moves_whole_cells`, the unchanged axes after such
/// an axis join it, and only make its cells longer.
AxisRuns runs_of_resizing(const Operation& operation, bool moves_whole_cells) {
  const Shape& input = operation.input(0).shape;
  Integers kinds;
  int64_t kind = 0;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    const bool changes = input[axis] != operation.output().shape[axis];
    if (changes) ++kind;
    kinds.push_back(!changes && input[axis] == 1 ? AxisRuns::kAny : kind);
    if (changes && !moves_whole_cells) ++kind;
  }
  return AxisRuns(kinds);
}

/// Amounts along each axis of `shape`, as amounts along each run.
Integers along_runs(const Integers& amounts, const AxisRuns& runs, const Shape& shape) {
  Integers scaled = runs.merged(shape);
  for (const size_t axis : runs.leaders()) {
    int64_t& amount = scaled[runs.run_of(axis)];
    amount = amount / shape[axis] * amounts[axis];
  }
  return scaled;
}

Merging merge_padding(const Operation& operation) {
  const auto& layer = operation.as<Pad>();
  const Shape& shape = operation.input(0).shape;
  const AxisRuns runs = runs_of_resizing(operation, layer.mode == PadMode::Constant);
  return with_inputs(
      Pad{along_runs(layer.before, runs, shape), along_runs(layer.after, runs, shape), layer.mode},
      runs, operation, 1);
}

Merging merge_slicing(const Operation& operation) {
  const AxisRuns runs = runs_of_resizing(operation, true);
  const Slice layer{along_runs(operation.as<Slice>().begin, runs, operation.input(0).shape),
                    runs.merged(operation.output().shape)};
  return with_inputs(layer, runs, operation, 1);
}

using Merger = Merging (*)(const Operation&);

template <class... Layers>
Merger merger_around_axis(const Layer& layer) {
  Merger found = nullptr;
  ((found = layer.is<Layers>() ? merge_around_axis<Layers> : found), ...);
  return found;
}

/// Null if the layer's axes cannot be merged.
Merger merger_for(const Layer& layer) {
  // A bitcast may add an axis or drop one.
  if (layer.type().is_elementwise) return layer.is<Bitcast>() ? nullptr : merge_elementwise;
  if (layer.is<Transpose>()) return merge_transposition;
  if (layer.is<Reduce>()) return merge_reduction;
  if (layer.is<Pad>()) return merge_padding;
  if (layer.is<Slice>()) return merge_slicing;
  return merger_around_axis<Softmax, LogSoftmax, Concat, Splitter, ChannelShuffle, ArgMinMax, TopK,
                            CumSum>(layer);
}

/// Whether the node's tensors can be reshaped, and their extents divided by.
bool has_plain_tensors(const Rewriter& graph, const Node& node) {
  const auto is_plain = [&](TensorId tensor) {
    if (tensor == kAbsent) return true;
    const TensorInfo info = graph.info(tensor);
    return info.shape.is_static() && info.elements() > 0 && !info.quantization.is_per_axis() &&
           !is_4_bit(info.type);
  };
  return std::ranges::all_of(node.inputs, is_plain) && std::ranges::all_of(node.outputs, is_plain);
}

/// More slices than this along one axis would cost more than the fallback that they avoid.
constexpr size_t kMostSlices = 64;

/// The slices of `x` that its padded form is made of, or none if there would be too many.
Values padded_pieces(Value x, const Pad& layer, int64_t axis, bool may_reverse) {
  const int64_t extent = x.extent(axis);
  const auto source = [&](int64_t position) { return padded_index(layer.mode, position, extent); };
  const int64_t end = extent + layer.after[axis];
  Values pieces;
  for (int64_t position = -layer.before[axis]; position < end;) {
    if (pieces.size() == kMostSlices) return {};
    const int64_t first = source(position);
    const int64_t step = source(position + 1) - first;
    const bool falls = may_reverse && step == -1;
    // The input itself stays one piece.
    const int64_t room = position < 0 ? -position : end - position;
    const int64_t count = std::min(room, step == 1 ? extent - first : falls ? first + 1 : 1);
    const Value piece = slice(x, axis, falls ? first + 1 - count : first, count);
    pieces.push_back(falls ? reverse(piece, axis) : piece);
    position += count;
  }
  return pieces;
}

Replacement pad_in_pieces(Rewriter& graph, const Node& node, bool may_reverse) {
  const auto* layer = node.layer.get_if<Pad>();
  if (layer == nullptr || layer->mode == PadMode::Constant || !has_plain_tensors(graph, node))
    return std::nullopt;
  Value x = graph[node.inputs[0]];
  for (int64_t axis = x.rank(); axis-- > 0;) {
    if (layer->before[axis] == 0 && layer->after[axis] == 0) continue;
    const Values pieces = padded_pieces(x, *layer, axis, may_reverse);
    if (pieces.empty()) return std::nullopt;
    x = concat(pieces, axis);
  }
  return replaced_by(x);
}

}  // namespace

Replacement merge_axes(Rewriter& graph, const Node& node) {
  const Merger merge = merger_for(node.layer);
  if (merge == nullptr || !has_plain_tensors(graph, node)) return std::nullopt;
  const Merging merged = merge(graph.graph().operation(node));
  if (!merged) return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  for (size_t slot = 0; slot < merged->shapes.size(); ++slot)
    inputs[slot] = reshape(graph[inputs[slot]], merged->shapes[slot]).id();
  std::vector<TensorId> outputs = graph.rebuild(node, merged->layer, std::move(inputs));
  for (size_t slot = 0; slot < outputs.size(); ++slot)
    outputs[slot] = reshape(graph[outputs[slot]], graph[node.outputs[slot]].shape()).id();
  return outputs;
}

Replacement add_axes(Rewriter& graph, const Node& node) {
  constexpr size_t kRank = 4;
  const LayerType& type = node.layer.type();
  const auto axis = std::ranges::find(type.fields, "axis", &Field::name);
  if (merger_for(node.layer) == nullptr || (!type.is_elementwise && axis == type.fields.end()) ||
      !has_plain_tensors(graph, node))
    return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  for (TensorId& input : inputs) {
    if (input == kAbsent || graph.rank(input) > kRank) return std::nullopt;
    const Integers ones(kRank - graph.rank(input), 1);
    input = reshape(graph[input], joined(ones, graph[input].shape())).id();
  }
  if (inputs == node.inputs) return std::nullopt;
  Layer layer = node.layer;
  if (!type.is_elementwise) {
    const Value x = graph[node.inputs[0]];
    const int64_t own = x.axis(std::get<int64_t>(axis->get(layer)));
    layer = axis->with(layer, own + int64_t{kRank} - x.rank());
  }
  std::vector<TensorId> outputs = graph.rebuild(node, layer, std::move(inputs));
  for (size_t slot = 0; slot < outputs.size(); ++slot)
    outputs[slot] = reshape(graph[outputs[slot]], graph[node.outputs[slot]].shape()).id();
  return outputs;
}

Replacement pad_with_slices(Rewriter& graph, const Node& node) {
  return pad_in_pieces(graph, node, false);
}

Replacement pad_with_reversed_slices(Rewriter& graph, const Node& node) {
  return pad_in_pieces(graph, node, true);
}

}  // namespace lamina
