// Every layer's own cases, set among the layers that simplification moves through it or merges with
// it. A new layer is covered here as soon as it has a generator.

#include <map>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/movement.h"

namespace lamina::conformance {
namespace {

/// Adds one of the layers that have a reference kernel, and returns its first output.
TensorId add_any_layer(Draft& draft) {
  std::vector<const Generator*> choices;
  for (const Generator& generator : generators()) {
    // A Constant layer cannot read what a disguise computes.
    if (generator.layer != nullptr && generator.layer->is_pure && generator.name != "Constant" &&
        contains(generator.kinds, draft.kind())) {
      choices.insert(choices.end(), generator.weight, &generator);
    }
  }
  choices[draft.below(choices.size())]->write(draft);
  draft.disguise({});
  return draft.last_result();
}

/// Whether the values may be moved about or quantised, and still be what the layer needs.
bool is_plain(const TensorInfo& info, const Values& values) {
  return !info.quantization.is_per_axis() &&
         (values.pattern == Values::Pattern::Range || values.pattern == Values::Pattern::Anything);
}

/// Half the time, the one from channels last to channels first.
std::vector<int64_t> any_order(Draft& draft, size_t rank) {
  if (rank < 3 || draft.flip()) return draft.permutation(rank);
  std::vector<int64_t> order{0, static_cast<int64_t>(rank) - 1};
  for (int64_t axis = 1; order.size() < rank; ++axis) order.push_back(axis);
  return order;
}

/// The same elements, with axes of extent 1 dropped and added.
Reshape with_other_unit_axes(Draft& draft, const Shape& shape) {
  Reshape layer;
  for (const int64_t extent : shape) {
    if (extent != 1 || draft.flip()) layer.shape.push_back(extent);
  }
  if (layer.shape.size() < Shape::kMaxRank && draft.flip()) {
    layer.shape.insert(layer.shape.begin() + draft.between(0, std::ssize(layer.shape)), 1);
  }
  return layer;
}

void transposed_layer(Draft& draft) {
  std::map<size_t, std::vector<int64_t>> orders;
  draft.disguise([&](const TensorInfo& info, const Values& values) {
    if (!is_plain(info, values) || draft.one_in(6)) return kAbsent;
    const size_t rank = info.shape.rank();
    if (!orders.contains(rank) || draft.one_in(6)) orders[rank] = any_order(draft, rank);
    TensorInfo source = info;
    for (size_t axis = 0; axis < rank; ++axis) {
      source.shape[static_cast<size_t>(orders[rank][axis])] = info.shape[axis];
    }
    const TensorId moved = draft.add(Transpose{orders[rank]}, {draft.tensor_of(source, values)});
    if (draft.one_in(12)) draft.expose(moved);
    return moved;
  });
  TensorId y = add_any_layer(draft);
  if (draft.info(y).quantization.is_per_axis()) return;
  if (draft.one_in(4)) y = draft.add(with_other_unit_axes(draft, draft.shape_of(y)), {y});
  const size_t rank = draft.shape_of(y).rank();
  if (draft.flip())
    draft.add(Permute{orders.contains(rank) ? orders[rank] : any_order(draft, rank)}, {y});
}

void dequantized_layer(Draft& draft) {
  draft.allow_qdq_groups();
  const Kind stored = draft.any_kind(kQuantized8);
  draft.disguise([&](const TensorInfo& info, const Values& values) {
    const bool is_float_bias = info.constant && info.shape.rank() == 1 && draft.flip();
    if (!is_plain(info, values) || Kind::of(info) != draft.kind() || is_float_bias) return kAbsent;
    TensorInfo source = draft.describe(stored, info.shape, values);
    source.constant = info.constant;
    return draft.add(Dequantize{}, {draft.tensor_of(source, values)});
  });
  TensorId y = add_any_layer(draft);
  if (Kind::of(draft.info(y)) != draft.kind()) return;
  if (draft.one_in(4)) y = draft.add(any_activation(draft, ActivationFunction::Clamp), {y});
  if (draft.one_in(4)) y = draft.add(Transpose{draft.permutation(draft.shape_of(y).rank())}, {y});
  draft.add(Quantize{stored.type, draft.fit(y, stored.type)}, {y});
}

}  // namespace

void add_any_layer_chains(GeneratorTable& table) {
  table.add_chain("transposed-layer", kCommon | kFloat16 | only(DataType::Int32), transposed_layer,
                  16);
  table.add_chain("qdq-layer", kFloat32, dequantized_layer, 24);
}

}  // namespace lamina::conformance
