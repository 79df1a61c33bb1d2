#include "lamina/layers/attention.h"

#include <algorithm>

#include "layers/arithmetic.h"
#include "layers/define.h"
#include "layers/type_checks.h"

namespace lamina {
namespace {

Shape without_last_axis(const Shape& shape) {
  return Shape(shape.extents().first(shape.rank() - 1));
}

/// `shape`, which belongs to the input in `slot`, broadcasts to `whole` without enlarging it.
void require_part_of(const Operands& in, size_t slot, const Shape& shape, const Shape& whole) {
  bool fits = shape.rank() <= whole.rank();
  for (size_t axis = 0; fits && axis < shape.rank(); ++axis) {
    const int64_t wanted = whole[whole.rank() - shape.rank() + axis];
    fits =
        shape[axis] == 1 || shape[axis] == wanted || shape[axis] == kUnknown || wanted == kUnknown;
  }
  if (!fits) in.require(false, slot, "a shape that broadcasts to " + to_string(whole));
}

/// A scalar, or a vector with one int32 for all samples or one for each.
void require_one_for_each(const Operands& in, size_t slot, int64_t samples) {
  if (!in.has(slot)) return;
  in.require_type(slot, {DataType::Int32});
  require_plain_integer(in, slot);
  require_part_of(in, slot, in[slot].shape, {samples});
}

/// The shape of a key that suits the query.
Shape key_shape(const Operands& in) {
  Shape shape = in[0].shape;
  const size_t rank = shape.rank();
  in.require_rank(1, rank);
  shape[rank - 2] = in[1].shape[rank - 2];
  if (rank == 2) return shape;
  const int64_t heads = shape[rank - 3];
  const int64_t groups = in[1].shape[rank - 3];
  if (heads == kUnknown || groups == kUnknown || (groups > 0 && heads % groups == 0))
    shape[rank - 3] = groups;
  return shape;
}

Outputs infer(const Attention& layer, const Operands& in) {
  require_finite(layer.scale, "scale");
  require_at_least(layer.window, 0, "window");
  require_not_negative(layer.softcap, "softcap");
  in.require_float(0);
  for (size_t slot = 1; slot <= 3; ++slot) in.require_same_type(slot);
  in.require_rank_at_least(0, 2);
  const size_t last = in[0].shape.rank() - 1;
  Shape key = key_shape(in);
  in.require_shape(1, key);
  key[last] = kUnknown;
  in.require_shape(2, key);
  Shape shape = in[0].shape;
  shape[last] = key[last - 1];
  if (in.has(3)) require_part_of(in, 3, in[3].shape, shape);
  require_one_for_each(in, 4, last > 1 ? shape[0] : 1);
  shape[last] = in[2].shape[last];
  return {in.computed(shape)};
}

Outputs infer(const LinearAttention& layer, const Operands& in) {
  require_finite(layer.scale, "scale");
  in.require_float(0);
  for (size_t slot = 1; slot < 6; ++slot) in.require_same_type(slot);
  for (size_t slot = 0; slot < 5; ++slot) in.require_rank(slot, 4);
  const Shape& query = in[0].shape;
  const int64_t heads = in[2].shape[2];
  const int64_t width = in[2].shape[3];
  in.require(heads != 0, 2, "one head or more");
  if (heads != kUnknown) divide_extent(query[2], heads, "the number of query heads");
  in.require_shape(1, {query[0], query[1], heads, query[3]});
  in.require_shape(2, {query[0], query[1], heads, width});
  const Shape state{query[0], heads, query[3], width};
  in.require_shape(3, state);
  if (in.has(4))
    in.require_shape(4, {query[0], query[1], heads, in[4].shape[3] == 1 ? 1 : query[3]});
  in.require_rank(5, 3);
  if (in.has(5)) in.require_shape(5, {query[0], query[1], in[5].shape[2] == 1 ? 1 : heads});
  return {in.computed({query[0], query[1], query[2], width}), in.computed(state),
          in.computed({query[0], layer.keeps_states ? query[1] : 0, heads, query[3], width})};
}

Outputs infer(const RotaryEmbedding& layer, const Operands& in) {
  in.require_float(0);
  for (size_t slot = 0; slot < 3; ++slot) {
    in.require_same_type(slot);
    in.require_rank_at_least(slot, 1);
  }
  require_at_least(layer.depth, 0, "depth");
  const int64_t width = in[0].shape.back();
  if (width != kUnknown && layer.depth > width)
    invalid("depth {} is more than the input's {}", layer.depth, width);
  const int64_t depth = layer.depth > 0 ? layer.depth : width;
  const int64_t pairs = divide_extent(depth, 2, "the turned depth");
  const int64_t given = in[1].shape.back();
  if (depth != kUnknown && given != kUnknown && given != pairs && given != depth)
    in.require(false, 1, fmt::format("a last extent of {} or {}", pairs, depth));
  in.require_shape(2, in[1].shape);
  const Shape rows = without_last_axis(in[0].shape);
  if (in.has(3)) {
    in.require_rank(1, 2);
    in.require_type(3, {DataType::Int32, DataType::Int64});
    require_part_of(in, 3, in[3].shape, rows);
  } else {
    require_part_of(in, 1, without_last_axis(in[1].shape), rows);
  }
  return {in.computed(in[0].shape)};
}

Outputs infer(const CacheUpdate& layer, const Operands& in) {
  in.require_shape(3, {0, kUnknown});
  const int64_t least = in.has(3) ? in[3].shape[1] : 0;
  Shape shape = in[0].shape;
  const size_t axis = resolve_axis(layer.axis, shape.rank());
  const size_t batch_axis = resolve_axis(layer.batch_axis, shape.rank());
  if (axis == batch_axis) invalid("axis and batch_axis are both {}", axis);
  in.require_same_type(1);
  in.require(!in[0].is_quantized(), 0, "no quantisation");
  const int64_t held = std::exchange(shape[axis], kUnknown);
  in.require_shape(1, shape);
  require_one_for_each(in, 2, shape[batch_axis]);
  if (held != kUnknown && least != kUnknown) shape[axis] = std::max(held, least);
  if (shape[axis] != kUnknown && in[1].shape[axis] > shape[axis])
    invalid("an update of {} rows does not fit a cache of {}", in[1].shape[axis], shape[axis]);
  return {in.moved(shape)};
}

int64_t attention_macs(const Operation& operation) {
  const Shape& key = operation.input(1).shape;
  return checked_mul(operation.input(0).shape.elements() + operation.output().shape.elements(),
                     key[key.rank() - 2]);
}

int64_t linear_attention_macs(const Operation& operation) {
  const int64_t keys = operation.input(1).shape.elements();
  return checked_mul(operation.input(0).shape.elements() + (operation.has_input(5) ? 2 : 1) * keys,
                     operation.output().shape.back());
}

AxisSources linear_attention_sources(const Operation& operation, size_t output, size_t axis) {
  const bool has_tokens =
      output == 0 || (output == 2 && operation.as<LinearAttention>().keeps_states);
  return kept_if(axis == 0 || (axis == 1 && has_tokens), axis);
}

}  // namespace

LAMINA_DEFINE_LAYER(LinearAttention,
                    .inputs = {"query", "key", "value", "state", optional_slot("decay"),
                               optional_slot("rate")},
                    .outputs = {"output", "state", "states"}, .macs = linear_attention_macs,
                    .axis_sources = linear_attention_sources);
LAMINA_DEFINE_LAYER(Attention,
                    .inputs = {"query", "key", "value", optional_slot("mask"),
                               optional_slot("lengths")},
                    .macs = attention_macs, .axis_sources = keeps_rows);
LAMINA_DEFINE_LAYER(RotaryEmbedding, .inputs = {"input", "cos", "sin", optional_slot("positions")},
                    .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(CacheUpdate, .inputs = {"cache", "update", "starts", optional_slot("span")},
                    .axis_sources = keeps_other_axes<CacheUpdate>);

}  // namespace lamina
