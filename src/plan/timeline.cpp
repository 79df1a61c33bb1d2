#include "plan/timeline.h"

#include <algorithm>

#include "graph/nodes.h"
#include "graph/open_layers.h"
#include "graph/sequence.h"
#include "lamina/layer_type.h"

namespace lamina {

Timeline::Timeline(const Graph& graph, std::span<const size_t> deciding_inputs, bool folds)
    : graph_(graph), folds_(folds), tensors_(graph.tensor_count()) {
  for (const Port& port : graph.inputs()) {
    if (!graph.constant(port.tensor)) facts(port.tensor) = {.origin = Origin::Data, .finished = 1};
  }
  for (const size_t input : deciding_inputs) facts(graph.inputs()[input].tensor).finished = 0;
  for (const Node& node : graph.nodes()) {
    for (const TensorId tensor : awaited_values(graph, node)) facts(tensor).is_awaited = true;
  }
  nodes_.reserve(graph.nodes().size());
  for (const Node& node : graph.nodes()) add(node);
}

std::optional<size_t> Timeline::copyable_source(TensorId tensor) const {
  const size_t source = tensor != kAbsent ? tensors_[index_of(tensor)].source : SIZE_MAX;
  return source != SIZE_MAX && is_copyable(source) ? std::optional(source) : std::nullopt;
}

bool Timeline::is_foreseen(TensorId tensor) const {
  return graph_.info(tensor).shape.is_ranked() && !tensors_[index_of(tensor)].follows_call;
}

void Timeline::add(const Node& node) {
  using Kind = Instruction::Kind;
  const Kind kind = kind_of(node);
  const uint32_t guard = guard_of(node);
  TensorFacts output{.origin = kind == Kind::Call ? origin_of(node) : Origin::Data,
                     .guard = guard,
                     .follows_call = kind == Kind::If || kind == Kind::While,
                     .source = nodes_.size()};
  uint32_t level = 0;
  for (const TensorId input : node.inputs) {
    if (input == kAbsent || facts(input).origin == Origin::Constants) continue;
    const TensorFacts& read = facts(input);
    level = std::max(level, kind == Kind::Call && read.guard != guard ? read.finished : read.level);
    output.follows_call |= read.follows_call;
  }
  for (const TensorId tensor : awaited_values(graph_, node)) {
    if (kind == Kind::Call && facts(tensor).origin == Origin::Data)
      level = std::max(level, facts(tensor).finished);
  }
  output.finished = level + 1;
  output.level = kind == Kind::Call ? level : level + 1;
  for (const TensorId tensor : node.outputs) {
    if (kind == Kind::Switch || kind == Kind::Merge) output.guard = ++guards_;
    facts(tensor) = output;
  }
  has_stops_ |= output.level > 0;
  nodes_.push_back({{level, kind != Kind::Call, kind == Kind::Call ? guard : 0},
                    kind,
                    output.origin <= Origin::Shapes});
}

Instruction::Kind Timeline::kind_of(const Node& node) {
  using enum Instruction::Kind;
  const Layer& layer = node.layer;
  if (is_opaque(layer)) return are_static(graph_, node.outputs) ? Call : Unknown;
  if (!layer.type().is_control_flow) return Call;
  if (layer.is<lamina::If>()) return If;
  if (layer.is<lamina::While>()) return While;
  if (layer.is<lamina::Switch>()) return Switch;
  if (layer.is<lamina::Merge>()) return Merge;
  if (layer.is<SequenceOperation>()) return Sequence;
  const auto is_data = [&](TensorId bound) { return facts(bound).origin == Origin::Data; };
  return layer.is<OpenSlice>() && std::ranges::any_of(awaited_values(graph_, node), is_data) ? Slice
                                                                                             : Call;
}

Timeline::Origin Timeline::origin_of(const Node& node) {
  const Layer& layer = node.layer;
  if (!layer.type().is_pure && !is_expandable(layer)) return Origin::Data;
  if (layer.is<OpenList>() || layer.is<ShapeOf>() || layer.is<Rank>())
    return folds_ ? Origin::Shapes : Origin::Data;
  if (folds_ && layer.is<Deferred>() && !are_ranked(graph_, node.outputs)) return Origin::Unknown;
  Origin origin = layer.is<OpenReshape>() ? Origin::Shapes : Origin::Constants;
  for (const TensorId input :
       std::span(node.inputs).first(layer.is<OpenReshape>() ? 1 : node.inputs.size())) {
    if (input != kAbsent) origin = std::max(origin, facts(input).origin);
  }
  // Binding has folded all that it could of constants alone.
  const auto is_awaited = [&](TensorId output) { return facts(output).is_awaited; };
  return origin == Origin::Constants && std::ranges::any_of(node.outputs, is_awaited) ? Origin::Data
                                                                                      : origin;
}

uint32_t Timeline::guard_of(const Node& node) {
  uint32_t guard = 0;
  for (const TensorId input : node.inputs) {
    const uint32_t other = input != kAbsent ? facts(input).guard : 0;
    if (guard == 0 || other == 0 || other == guard) {
      guard = std::max(guard, other);
      continue;
    }
    const auto [entry, is_new] = joint_guards_.emplace(std::minmax(guard, other), guards_ + 1);
    guards_ += is_new ? 1 : 0;
    guard = entry->second;
  }
  return guard;
}

}  // namespace lamina
