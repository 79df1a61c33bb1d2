// Operations that move elements without changing them.

#include "lamina/layers/movement.h"

#include <numeric>

#include "convert/call.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/reduction.h"

namespace lamina::nnapi {
namespace {

/// A layer of input 0 whose one field is input 1.
template <class Descriptor>
Tensors with_list(Site& call) {
  return {call.add(Descriptor{call.integers(1)}, {call[0]})};
}

Tensors concatenation(Site& call) {
  const size_t count = call.inputs().size() - 1;
  const std::span<const TensorId> parts = call.inputs().first(count);
  return {call.compute(Concat{call.integer(count)}, {parts.begin(), parts.end()})};
}

Tensors split(Site& call) {
  const Shape shape = call.shape(call[0]);
  const int64_t extent = shape[call.axis(1, shape.rank())];
  const auto count = static_cast<int64_t>(call.outputs().size());
  if (call.integer(2) != count || extent % count != 0) {
    invalid("{} cells in {} equal parts do not make {} outputs", extent, call.integer(2), count);
  }
  return call.add_multi(Splitter{call.integer(1), Integers(call.outputs().size(), extent / count)},
                        {call[0]});
}

bool has_bit(uint32_t mask, size_t axis) {
  return axis < Shape::kMaxRank && ((mask >> axis) & 1U) != 0;
}

/// Drops the axes whose bits are set.
TensorId squeezed(Site& call, TensorId tensor, uint32_t axes) {
  const Shape shape = call.shape(tensor);
  Shape kept;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (!has_bit(axes, axis)) {
      kept.push_back(shape[axis]);
    } else if (shape[axis] != 1) {
      invalid("axis {} of {} cannot be dropped", axis, to_string(shape));
    }
  }
  return call.reshape(tensor, kept);
}

Tensors squeeze(Site& call) {
  const Shape shape = call.shape(call[0]);
  const auto rank = static_cast<int64_t>(shape.rank());
  uint32_t axes = 0;
  if (call.has(1)) {
    for (const int64_t axis : call.integers(1)) {
      axes |= 1U << checked_index(axis < 0 ? axis + rank : axis, shape.rank(), "axis");
    }
  } else {
    for (size_t axis = 0; axis < shape.rank(); ++axis) axes |= shape[axis] == 1 ? 1U << axis : 0;
  }
  return {squeezed(call, call[0], axes)};
}

Tensors expand_dims(Site& call) {
  const Shape shape = call.shape(call[0]);
  Integers extents(shape.begin(), shape.end());
  extents.insert(extents.begin() + static_cast<ptrdiff_t>(call.axis(1, shape.rank() + 1)), 1);
  return {call.reshape(call[0], extents)};
}

Tensors transpose(Site& call) {
  if (call.has(1)) return with_list<Transpose>(call);
  Integers reversed(call.shape(call[0]).rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return {call.add(Transpose{reversed}, {call[0]})};
}

Tensors slice(Site& call) {
  return {call.add(Slice{call.integers(1), call.integers(2)}, {call[0]})};
}

Tensors strided_slice(Site& call) {
  // Unlike TensorFlow, Android shrinks only an axis that the bounds have cut to one cell.
  const StridedSlice layer{call.integers(1), call.integers(2), call.integers(3), call.integer(4),
                           call.integer(5)};
  const TensorId cut = call.add(layer, {call[0]});
  const auto shrunk = static_cast<uint32_t>(call.integer(6));
  for (size_t axis = 0; axis < layer.strides.size(); ++axis) {
    if (has_bit(shrunk, axis) && layer.strides[axis] < 0)
      invalid("axis {} is shrunk, but has stride {}", axis, layer.strides[axis]);
  }
  return {shrunk != 0 ? squeezed(call, cut, shrunk) : cut};
}

Tensors pad(Site& call) {
  const Integers amounts = call.integers(1);
  require_data(call.shape(1, 2)[1] == 2, "the paddings are not [rank, 2]");
  Pad layer;
  for (size_t i = 0; i < amounts.size(); ++i) {
    (i % 2 == 0 ? layer.before : layer.after).push_back(amounts[i]);
  }
  const TensorInfo input = call.info(call[0]);
  TensorId value = call[2];
  if (call.has(2) && input.is_quantized()) {
    const Tensor stored = Tensor::of<int32_t>({}, {call.integer(2)}).converted(input.type);
    value = call.constant(stored.viewed_as(input.with_shape({})));
  }
  return {call.add(layer, {call[0], value})};
}

Tensors channel_shuffle(Site& call) {
  return {call.add(ChannelShuffle{call.integer(1), call.integer(2)}, {call[0]})};
}

Tensors fill(Site& call) { return {call.add(Fill{call.integers(0)}, {call[1]})}; }

Tensors rank(Site& call) { return {call.add(Rank{}, {call[0]})}; }

Tensors gather(Site& call) { return {call.add(Gather{call.integer(1)}, {call[0], call[2]})}; }

Tensors embedding_lookup(Site& call) { return {call.add(Gather{}, {call[1], call[0]})}; }

Tensors hashtable_lookup(Site& call) {
  const TensorId lookups = call.reshape(call[0], Shape{call.shape(0, 1)[0], 1});
  const TensorId matches = call.add(Comparison{}, {lookups, call[1]});
  const TensorId hits = call.add(Reduce{ReduceOperation::Any, {1}}, {matches});
  const TensorId rows = call.add(ArgMinMax{}, {call.add(Cast{DataType::UInt8}, {matches})});
  const TensorInfo table = call.info(call[2]);
  Integers column(table.shape.rank(), 1);
  column.at(0) = -1;
  const TensorId found =
      call.compute(Select{}, {call.reshape(hits, column), call.add(Gather{}, {call[2], rows}),
                              call.constant(Tensor(table.with_shape({})))});
  const Bitcast as_declared{DataType::UInt8, call.outputs()[1].quantization};
  return {found, call.add(as_declared, {call.add(Cast{DataType::UInt8}, {hits})})};
}

constexpr Translator kMovementTranslators[] = {
    {LAMINA_OPERATION(CONCATENATION), "FHUZ", "T*i>T", concatenation, 4},
    {LAMINA_OPERATION(SPLIT), "FHUZI", "Tii>T*", split},
    {LAMINA_OPERATION(RESHAPE), "FHUZI", "Tv>T", with_list<Reshape>, 4},
    {LAMINA_OPERATION(SQUEEZE), "FHUZ", "Tv?>T", squeeze, 4},
    {LAMINA_OPERATION(EXPAND_DIMS), "FHUZI", "Ti>T", expand_dims},
    {LAMINA_OPERATION(TRANSPOSE), "FHUZ", "Tv?>T", transpose, 4},
    {LAMINA_OPERATION(TILE), "FHUZI", "Tv>T", with_list<Tile>},
    {LAMINA_OPERATION(SLICE), "FHUZI", "Tvv>T", slice},
    {LAMINA_OPERATION(STRIDED_SLICE), "FHUZ", "Tvvviii>T", strided_slice, 4},
    {LAMINA_OPERATION(PAD), "FHUZ", "Tv>T", pad, 4},
    {LAMINA_OPERATION(PAD_V2), "FHUZ", "Tve>T", pad, 4},
    {LAMINA_OPERATION(CHANNEL_SHUFFLE), "FHUZ", "Tii>T", channel_shuffle, 4},
    {LAMINA_OPERATION(FILL), "FHI", "ve>T", fill},
    {LAMINA_OPERATION(RANK), "", "X>i", rank},
    {LAMINA_OPERATION(GATHER), "FHUZI", "TiI>T", gather},
    {LAMINA_OPERATION(EMBEDDING_LOOKUP), "FHUZI", "IT>T", embedding_lookup},
    {LAMINA_OPERATION(HASHTABLE_LOOKUP), "FUI", "IIT>TU", hashtable_lookup},
};

}  // namespace

std::span<const Translator> movement_translators() { return kMovementTranslators; }

}  // namespace lamina::nnapi
