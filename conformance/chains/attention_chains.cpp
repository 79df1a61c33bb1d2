// Attention and its neighbours: as exporters spell them out, and as decoders arrange the layers.

#include <cmath>
#include <limits>

#include "conformance/chains/spelling.h"
#include "conformance/generators.h"
#include "conformance/layers/parts.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/reduction.h"

namespace lamina::conformance {
namespace {

/// An input that a transpose brings to `shape`.
TensorId transposed_input(Draft& draft, const Shape& shape, const std::vector<int64_t>& order) {
  Shape source = shape;
  for (size_t axis = 0; axis < shape.rank(); ++axis)
    source[static_cast<size_t>(order[axis])] = shape[axis];
  return draft.add(Transpose{order}, {draft.input(source)});
}

TensorId heads_of_tokens(Draft& draft, const Shape& shape) {
  return transposed_input(draft, shape, {0, 2, 1, 3});
}

/// Each head in turn, or as a near miss all of them at once.
TensorId repeated_heads(Draft& draft, TensorId x, int64_t heads) {
  const Shape shape = draft.shape_of(x);
  if (shape[1] == heads) return x;
  std::vector<int64_t> spread = to_vector(shape);
  const size_t axis = draft.one_in(12) ? 1 : 2;
  spread.insert(spread.begin() + static_cast<ptrdiff_t>(axis), 1);
  x = draft.add(Reshape{spread}, {x});
  std::vector<int64_t> repeats(spread.size(), 1);
  spread[axis] = repeats[axis] = heads / shape[1];
  x = draft.one_in(4) ? draft.add(Tile{repeats}, {x}) : draft.add(BroadcastTo{spread}, {x});
  return apply(draft, Reshape{{shape[0], heads, shape[2], shape[3]}}, {x});
}

void exported_attention(Draft& draft) {
  using enum BinaryOperation;
  const AttentionSizes sizes = any_attention_sizes(draft);
  const Shape cache{sizes.samples, sizes.groups, sizes.keys, sizes.depth};
  const BatchMatMul scoring{.transpose_b = draft.one_in(3)};
  TensorId query = heads_of_tokens(draft, {sizes.samples, sizes.heads, sizes.queries, sizes.depth});
  TensorId key = repeated_heads(draft, heads_of_tokens(draft, cache), sizes.heads);
  const TensorId value = repeated_heads(draft, heads_of_tokens(draft, cache), sizes.heads);
  if (!scoring.transpose_b) key = draft.add(Transpose{{0, 1, 3, 2}}, {key});
  const double root = std::sqrt(static_cast<double>(sizes.depth));
  const size_t scaled = draft.below(4);
  if (scaled == 0) query = divided(draft, query, root);
  if (scaled == 1) {
    query = divided(draft, query, std::sqrt(root));
    key = divided(draft, key, std::sqrt(root));
  }
  TensorId scores = apply(draft, scoring, {query, key});
  if (scaled >= 2) scores = divided(draft, scores, root);
  if (draft.one_in(4)) {
    const double cap = draft.pick({2.0, 30.0, -2.0});
    scores = apply(draft, Activation{ActivationFunction::Tanh}, {divided(draft, scores, cap)});
    scores = with_scalar(draft, Mul, scores, cap);
  }
  if (draft.flip()) {
    const Shape mask = draft.flip() ? Shape{sizes.samples, 1, 1, sizes.keys}
                                    : draft.part_of(draft.shape_of(scores));
    scores = binary(draft, Add, scores, draft.operand(mask, {-1e4, 0, Values::Pattern::Mask}));
  }
  const Softmax softmax{.beta = draft.one_in(8) ? 0.5F : 1};
  TensorId weights = apply(draft, softmax, {scores});
  if (draft.one_in(3)) {
    const TensorId is_nan =
        draft.add(Comparison{ComparisonOperation::NotEqual}, {weights, weights});
    weights = draft.add(Select{}, {is_nan, draft.scalar(0), weights});
  }
  const TensorId mixed = apply(draft, BatchMatMul{}, {weights, value});
  if (draft.flip()) draft.add(Transpose{{0, 2, 1, 3}}, {mixed});
}

/// The first and the second element of each pair.
std::vector<TensorId> sides_of_pairs(Draft& draft, TensorId x, bool interleaved) {
  const std::vector<int64_t> shape = to_vector(draft.shape_of(x));
  const int64_t pairs = shape[3] / 2;
  if (!interleaved && draft.one_in(3)) return draft.add_multi(Splitter{-1, {pairs, pairs}}, {x});
  const auto side = [&](int64_t which) {
    return interleaved
               ? draft.add(StridedSlice{{0, 0, 0, which}, shape, {1, 1, 1, 2}}, {x})
               : draft.add(Slice{{0, 0, 0, which * pairs}, {shape[0], shape[1], shape[2], pairs}},
                           {x});
  };
  return {side(0), side(1)};
}

void exported_rotary(Draft& draft) {
  using enum BinaryOperation;
  const AttentionSizes sizes = any_attention_sizes(draft);
  const Shape shape{sizes.samples, sizes.heads, sizes.queries, 2 * sizes.depth};
  const TensorId x = draft.flip() ? heads_of_tokens(draft, shape) : draft.input(shape);
  const bool interleaved = draft.one_in(3);
  std::vector<TensorId> sides = sides_of_pairs(draft, x, interleaved);
  if (!draft.one_in(12)) std::swap(sides[0], sides[1]);
  const size_t negated = draft.one_in(12) ? 1 : 0;
  sides[negated] = apply(draft, ElementwiseUnary{UnaryOperation::Neg}, {sides[negated]});
  TensorId swapped = kAbsent;
  if (interleaved != draft.one_in(12)) {
    const bool stacks = draft.flip();
    for (TensorId& side : sides) {
      if (!stacks)
        side = draft.add(Reshape{{shape[0], shape[1], shape[2], sizes.depth, 1}}, {side});
    }
    swapped = stacks ? draft.add(Stack{-1}, sides) : draft.add(Concat{-1}, sides);
    swapped = draft.add(Reshape{to_vector(shape)}, {swapped});
  } else {
    swapped = draft.add(Concat{draft.spelled(3, 4)}, sides);
  }
  const Shape table = draft.flip() ? Shape{shape[0], 1, shape[2], shape[3]} : draft.part_of(shape);
  const TensorId straight = binary(draft, Mul, x, draft.operand(table, {-1, 1}));
  const Shape other = draft.one_in(12) ? draft.part_of(shape) : table;
  binary(draft, Add, straight, binary(draft, Mul, swapped, draft.operand(other, {-1, 1})));
}

/// An input of float16, which may be transposed before or after it is widened.
TensorId widened_input(Draft& draft, const Shape& shape) {
  const int64_t order = draft.between(0, 2);
  const Transpose swap{{0, 2, 1, 3}};
  TensorId x = draft.input_of(
      {order == 0 ? shape : Shape{shape[0], shape[2], shape[1], shape[3]}, DataType::Float16});
  if (order == 1) x = draft.add(swap, {x});
  x = draft.add(Cast{DataType::Float32}, {x});
  if (draft.one_in(20)) draft.expose(x);
  return order == 2 ? draft.add(swap, {x}) : x;
}

/// Attention that gives zeros for some queries: usually those from which the mask hides every key.
TensorId guarded(Draft& draft, const Attention& layer, std::vector<TensorId> inputs, Shape scores) {
  constexpr double kHidden = -std::numeric_limits<double>::infinity();
  const int64_t keys = std::exchange(scores[3], 1);
  const TensorId shown = draft.input_of({draft.part_of(scores), DataType::Bool});
  inputs[3] = draft.add(Select{}, {shown, draft.input({keys}), draft.scalar(kHidden)});
  const TensorId y = apply(draft, layer, inputs);
  TensorId sees = shown;
  if (!draft.one_in(3)) {
    const TensorId top = draft.add(Reduce{ReduceOperation::Max, {-1}, true}, {inputs[3]});
    sees = draft.add(Comparison{ComparisonOperation::NotEqual}, {top, draft.scalar(kHidden)});
    if (draft.one_in(4)) draft.expose(sees);
  }
  return draft.add(Select{}, {sees, y, draft.scalar(draft.one_in(10) ? 1 : 0)});
}

/// With the tokens or the samples outermost, which a backend may read where they lie.
void transposed_attention(Draft& draft) {
  const AttentionSizes sizes = any_attention_sizes(draft);
  const bool has_halves = draft.one_in(3);
  const auto operand = [&](int64_t heads, int64_t rows) {
    const Shape shape{sizes.samples, heads, rows, sizes.depth};
    if (has_halves && !draft.one_in(8)) return widened_input(draft, shape);
    if (draft.one_in(4)) return draft.input(shape);
    const TensorId x =
        draft.flip() ? heads_of_tokens(draft, shape) : transposed_input(draft, shape, {1, 2, 0, 3});
    if (draft.one_in(20)) draft.expose(x);
    return x;
  };
  std::vector<TensorId> inputs{operand(sizes.heads, sizes.queries),
                               operand(sizes.groups, sizes.keys), operand(sizes.groups, sizes.keys),
                               kAbsent, kAbsent};
  const Shape scores{sizes.samples, sizes.heads, sizes.queries, sizes.keys};
  if (draft.one_in(3)) inputs[3] = draft.operand(draft.part_of(scores));
  if (draft.one_in(3))
    inputs[4] = draft.input_of({{sizes.samples}, DataType::Int32}, whole(0, sizes.keys));
  const Attention layer = any_attention(draft, sizes);
  const TensorId y =
      draft.one_in(3) ? guarded(draft, layer, inputs, scores) : apply(draft, layer, inputs);
  if (!draft.one_in(4))
    draft.add(draft.pick<Transpose>({{{0, 2, 1, 3}}, {{2, 0, 1, 3}}, {{1, 2, 0, 3}}}), {y});
}

/// One layer of a decoder: turned queries and keys, and a cache that is an output too.
void cached_attention(Draft& draft) {
  AttentionSizes sizes = any_attention_sizes(draft);
  sizes.depth += sizes.depth % 2;
  const int64_t room = sizes.keys + sizes.queries;
  const Shape table{room, sizes.depth / 2};
  const TensorId cos = draft.constant(table, {-1, 1});
  const TensorId sin = draft.constant(table, {-1, 1});
  const TensorId positions =
      draft.operand_of({{sizes.samples, sizes.queries, 1}, DataType::Int64}, whole(0, room - 1));
  const auto projection = [&](int64_t heads, bool turns) {
    TensorId x = draft.add(Reshape{{sizes.samples, sizes.queries, heads, sizes.depth}},
                           {draft.input({sizes.samples, sizes.queries, heads * sizes.depth})});
    if (turns) x = draft.add(RotaryEmbedding{}, {x, cos, sin, positions});
    return draft.add(Transpose{{0, 2, 1, 3}}, {x});
  };
  const bool joins = draft.flip();
  const bool grows = joins || draft.flip();
  const TensorInfo for_each{{sizes.samples}, DataType::Int32};
  const TensorId starts = joins ? kAbsent : draft.input_of(for_each, whole(0, sizes.keys));
  const auto present = [&](TensorId update) {
    const Shape shape{sizes.samples, sizes.groups, grows ? sizes.keys : room, sizes.depth};
    const TensorId past = draft.input(shape);
    const TensorId cache =
        joins
            ? draft.add(Concat{2}, {past, update})
            : draft.add(CacheUpdate{}, {past, update, starts, draft.literal(Tensor({{0, room}}))});
    draft.expose(cache);
    return cache;
  };
  std::vector<TensorId> inputs{projection(sizes.heads, true),
                               present(projection(sizes.groups, true)),
                               present(projection(sizes.groups, false))};
  if (!joins) {
    const TensorId tokens =
        draft.constant_of({{}, DataType::Int32}, whole(sizes.queries, sizes.queries));
    inputs.insert(inputs.end(), {kAbsent, draft.add(ElementwiseBinary{}, {starts, tokens})});
  }
  draft.add(Transpose{{0, 2, 1, 3}}, {draft.add(any_attention(draft, sizes), inputs)});
}

}  // namespace

void add_attention_chains(GeneratorTable& table) {
  table.add_chain("exported-attention", kFloat32, exported_attention, 4);
  table.add_chain("exported-rotary", kFloat32, exported_rotary, 3);
  table.add_chain("transposed-attention", kFloat32, transposed_attention, 4);
  table.add_chain("cached-attention", kFloat32, cached_attention, 3);
}

}  // namespace lamina::conformance
