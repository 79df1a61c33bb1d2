#include "graph/sequence.h"

#include <algorithm>

#include "core/budget.h"
#include "graph/empty_parts.h"
#include "layers/define.h"

namespace lamina {
namespace {

using SequenceKind = SequenceOperation::Kind;

/// Each insertion copies the list of inputs, so a longer one is left to the runtime.
constexpr size_t kMostKnownItems = 1024;

Outputs infer(const SequenceOperation& layer, const Operands& /*in*/) {
  if (layer.kind == SequenceKind::Length) return {{{}, DataType::Int64}};
  if (layer.kind == SequenceKind::At || layer.kind == SequenceKind::Concat)
    return {{Shape::unranked(), layer.type}};
  return {sequence_handle_info()};
}

/// Nothing if the run decides it, or it is out of range, which only a run that gets there minds.
std::optional<int64_t> known_position(const Values& inputs, size_t slot, int64_t fallback,
                                      int64_t length, int64_t limit) {
  if (slot >= inputs.size()) return sequence_position(fallback, length, limit);
  const Value position = inputs[slot];
  if (!position.is_constant() || position.elements() != 1 || !is_integer(position.type()))
    return std::nullopt;
  return sequence_position(position.integer(), length, limit);
}

Value resolve_of_items(const SequenceOperation& layer, const Values& inputs, Values items) {
  Graph& graph = inputs[0].graph();
  const int64_t length = std::ssize(items);
  if (layer.kind == SequenceKind::Length)
    return scalar(graph, DataType::Int64, static_cast<double>(length));
  if (layer.kind == SequenceKind::Concat) {
    if (items.empty()) return {};
    return defer(layer.name, items, {}, 1, [layer](const Values& known) -> Values {
      return {layer.items_lack_axis ? stack(known, layer.axis)
                                    : concat_despite_empty(known, layer.axis)};
    })[0];
  }
  const bool inserts = layer.kind == SequenceKind::Insert;
  const std::optional<int64_t> place = inserts
                                           ? known_position(inputs, 2, length, length, length + 1)
                                           : known_position(inputs, 1, -1, length, length);
  if (!place) return {};
  if (layer.kind == SequenceKind::At) return items[*place];
  if (items.size() >= kMostKnownItems) return {};
  inserts ? items.insert(items.begin() + *place, inputs[1]) : items.erase(items.begin() + *place);
  return {graph, graph.add(SequenceOperation{layer.name}, ids_of(items))};
}

/// `inputs` are the tensor and any sizes. Without a position, this gives the number of pieces.
Value piece_of(const SequenceOperation& split, const Values& inputs,
               std::optional<int64_t> position) {
  const Value x = inputs[0];
  const int32_t axis = x.axis(split.axis);
  if (!x.dim(axis).is_number() || (inputs.size() > 1 && !inputs[1].is_constant())) {
    if (!position) throw NeedsNumber({{DataType::Int64, {}}});
    Dims dims = x.dims();
    dims[axis] = unknown_dim(x.graph());
    if (split.items_lack_axis) dims.erase(dims.begin() + axis);
    throw NeedsNumber({{x.type(), dims}});
  }
  const Tensor sizes = inputs.size() > 1 ? inputs[1].tensor() : Tensor();
  Allowance::spend(Allowance::Kind::FoldingWork, sizes ? sizes.info().elements() : 0);
  const SequenceCuts cuts(x.extent(axis), sizes ? &sizes.info() : nullptr,
                          sizes ? sizes.data() : nullptr);
  if (!position) return scalar(x.graph(), DataType::Int64, static_cast<double>(cuts.count()));
  const std::optional<int64_t> piece = sequence_position(*position, cuts.count(), cuts.count());
  if (!piece) invalid("position {} is out of range for {} items", *position, cuts.count());
  int64_t begin = 0;
  if (sizes && sizes.shape().rank() > 0) {
    for (int64_t before = 0; before < *piece; ++before) begin += cuts.size(before);
  } else {
    begin = *piece * cuts.size(0);
  }
  return split.items_lack_axis ? pick(x, axis, begin) : slice(x, axis, begin, cuts.size(*piece));
}

Value resolve_of_pieces(const SequenceOperation& layer, const Values& inputs,
                        const SequenceOperation& split, const Values& split_inputs) {
  std::optional<int64_t> position;
  if (layer.kind == SequenceKind::At && inputs[1].is_constant() && inputs[1].elements() == 1 &&
      is_integer(inputs[1].type())) {
    position = inputs[1].integer();
  } else if (layer.kind != SequenceKind::Length) {
    return {};
  }
  return defer(layer.name, split_inputs, axis_range(1, std::ssize(split_inputs)), 1,
               [split, position](const Values& known) -> Values {
                 return {piece_of(split, known, position)};
               })[0];
}

}  // namespace

LAMINA_DEFINE_UNLISTED_LAYER(SequenceOperation, .inputs = {variadic_slot("inputs")},
                             .takes_unranked = true, .is_pure = false, .is_control_flow = true)

TensorInfo sequence_handle_info() { return {{3}, DataType::Int64}; }

std::optional<int64_t> sequence_position(int64_t position, int64_t length, int64_t limit) {
  if (position < -length || position >= limit) return std::nullopt;
  return position < 0 ? position + length : position;
}

SequenceCuts::SequenceCuts(int64_t extent, const TensorInfo* sizes, const void* data)
    : extent_(extent), count_(extent) {
  if (sizes == nullptr) return;
  if (!is_integer(sizes->type) || sizes->shape.rank() > 1)
    invalid("its sizes are {}; an integer or a vector of them is expected", to_string(*sizes));
  const ElementReader reader(*sizes, data);
  if (sizes->shape.rank() == 0) {
    common_size_ = reader.integer(0);
    if (common_size_ < 1) invalid("its size is {}; at least 1 is expected", common_size_);
    count_ = extent == 0 ? 0 : ((extent - 1) / common_size_) + 1;
    return;
  }
  listed_ = reader;
  count_ = sizes->shape[0];
  int64_t total = 0;
  for (int64_t piece = 0; piece < count_; ++piece) {
    if (size(piece) < 0) invalid("size {} is {}", piece, size(piece));
    total = checked_add(total, size(piece));
  }
  if (total != extent) invalid("its sizes add up to {}, but the extent is {}", total, extent);
}

int64_t SequenceCuts::size(int64_t piece) const {
  return listed_ ? listed_->integer(static_cast<size_t>(piece))
                 : std::min(common_size_, extent_ - (piece * common_size_));
}

Replacement resolve_sequence(GraphEditor& editor, const Node& node) {
  const auto& layer = node.layer.as<SequenceOperation>();
  if (layer.kind == SequenceKind::Construct || layer.kind == SequenceKind::Split)
    return std::nullopt;
  const Node* source = editor.producer(node.inputs[0]);
  const auto* made = source != nullptr ? source->layer.get_if<SequenceOperation>() : nullptr;
  if (made == nullptr) return std::nullopt;
  Allowance::spend(Allowance::Kind::FoldingWork, source->inputs.size());
  const Values inputs = values_of(editor.graph(), node.inputs);
  const Values parts = values_of(editor.graph(), source->inputs);
  Value result;
  if (made->kind == SequenceKind::Construct) result = resolve_of_items(layer, inputs, parts);
  if (made->kind == SequenceKind::Split) result = resolve_of_pieces(layer, inputs, *made, parts);
  return result.is_present() ? Replacement(ids_of({result})) : std::nullopt;
}

}  // namespace lamina
