#include "lamina/layers/attention.h"
#include "lamina/backend/elements.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"

namespace lamina::conformance {
namespace {

Shape with_rows(Shape leading, int64_t rows, int64_t columns) {
  leading.push_back(rows);
  leading.push_back(columns);
  return leading;
}

/// A scalar, or a vector with one number for all samples or one for each.
TensorId one_for_each(Draft& draft, int64_t samples, const Values& values) {
  const Shape shape = draft.pick({Shape{}, Shape{1}, Shape{samples}, Shape{samples}});
  return draft.operand_of({shape, DataType::Int32}, values);
}

/// Keys or values that hold only NaN or infinity from `used` on, as a cache's spare room may.
TensorId with_spoilt_rows(Draft& draft, const Shape& shape, int64_t used) {
  Tensor rows = draw_tensor({shape, draft.kind().type}, {}, Style::Ordinary, Random(draft.bits()));
  const ElementWriter writer(rows.info(), rows.data());
  const double spoilt = draft.one_in(4) ? std::numeric_limits<double>::infinity() : std::nan("");
  for (int64_t i = 0; i < shape.elements(); ++i) {
    if (i / shape.back() % shape[shape.rank() - 2] >= used)
      writer.set_real(static_cast<size_t>(i), spoilt);
  }
  return draft.literal(rows);
}

void attention(Draft& draft) {
  const AttentionSizes sizes = any_attention_sizes(draft);
  Shape heads = draft.pick<Shape>({{},
                                   {sizes.heads},
                                   {sizes.samples, sizes.heads},
                                   {sizes.samples, sizes.heads},
                                   {sizes.samples, sizes.heads},
                                   {sizes.samples, 1, 1, sizes.heads}});
  Shape groups = heads;
  if (groups.rank() > 0) groups[groups.rank() - 1] = sizes.groups;
  const int64_t queries = !draft.is_large() && draft.one_in(40) ? 0 : sizes.queries;
  const int64_t keys = !draft.is_large() && draft.one_in(40) ? 0 : sizes.keys;
  const int64_t width = draft.flip() ? sizes.depth : draft.extent(33);

  const bool has_lengths = draft.one_in(3);
  const int64_t used = has_lengths ? draft.between(keys / 2, keys) : keys;
  const bool is_spoilt = has_lengths && draft.one_in(3);
  const auto cached = [&](int64_t columns) {
    const Shape shape = with_rows(groups, keys, columns);
    return is_spoilt ? with_spoilt_rows(draft, shape, used) : draft.input(shape);
  };
  std::vector<TensorId> inputs{draft.input(with_rows(heads, queries, sizes.depth)),
                               cached(sizes.depth), cached(width), kAbsent, kAbsent};
  if (draft.one_in(3)) {
    const double hidden = draft.pick({-1e4, -std::numeric_limits<double>::infinity()});
    const Values values = draft.flip() ? Values{} : Values{hidden, 0, Values::Pattern::Mask};
    inputs[3] = draft.operand(draft.part_of(with_rows(heads, queries, keys)), values);
  }
  if (has_lengths) {
    const Values lengths = whole(draft.one_in(4) ? 0 : used / 2, used);
    inputs[4] = one_for_each(draft, heads.rank() > 0 ? heads[0] : 1, lengths);
  }
  draft.add(any_attention(draft, sizes), inputs);
}

void rotary_embedding(Draft& draft) {
  const Shape rows =
      draft.is_large()
          ? Shape{1, draft.between(20, 90), draft.between(3, 9)}
          : draft.pick<Shape>({{},
                               {draft.extent(9)},
                               {draft.between(1, 2), draft.between(1, 4), draft.between(0, 7)}});
  const int64_t pairs = draft.extent(65);
  const int64_t rest = draft.one_in(3) ? draft.extent(33) : 0;
  const RotaryEmbedding layer{rest > 0 || draft.flip() ? static_cast<int32_t>(2 * pairs) : 0,
                              draft.one_in(3)};
  const int64_t angles = draft.flip() ? pairs : 2 * pairs;
  const auto with_last = [](Shape shape, int64_t extent) {
    shape.push_back(extent);
    return shape;
  };
  // Without rows, nothing would look at a position that is out of range.
  const bool has_positions = draft.flip() && rows.elements() > 0;
  const Shape table =
      with_last(has_positions ? Shape{draft.extent()} : draft.part_of(rows), angles);
  std::vector<TensorId> inputs{draft.input(with_last(rows, (2 * pairs) + rest)),
                               draft.operand(table, {-1, 1}), draft.operand(table, {-1, 1})};
  if (has_positions) {
    const TensorInfo info{draft.part_of(rows), draft.any_kind(kIndices).type};
    inputs.push_back(
        draft.operand_of(info, {.pattern = Values::Pattern::Indices, .extents = {table[0]}}));
  }
  draft.add(layer, inputs);
}

void cache_update(Draft& draft) {
  Shape cache = draft.shape(2, 5);
  const std::vector<int64_t> order = draft.permutation(cache.rank());
  const bool is_usual = cache.rank() > 2 && draft.flip();
  const size_t axis = is_usual ? cache.rank() - 2 : static_cast<size_t>(order[0]);
  const size_t batch_axis = is_usual ? 0 : static_cast<size_t>(order[1]);
  const int64_t length = cache[axis];
  Shape update = cache;
  update[axis] = draft.flip() ? std::min<int64_t>(length, 1) : draft.between(0, length);
  const bool grows = draft.flip();
  if (grows) cache[axis] = draft.flip() ? length - update[axis] : draft.between(0, length);
  const CacheUpdate layer{draft.spelled(axis, cache.rank()),
                          draft.spelled(batch_axis, cache.rank())};
  // Checking may lengthen an update that is an input, and then only the start is sure to fit.
  const bool is_update_fixed = draft.flip();
  const TensorId held = draft.input(cache, anything());
  const TensorId added =
      is_update_fixed ? draft.constant(update, anything()) : draft.input(update, anything());
  const int64_t last = is_update_fixed ? length - update[axis] : 0;
  const TensorId span =
      grows || draft.flip()
          ? draft.literal(Tensor({{0, grows ? length : draft.between(0, length)}}))
          : kAbsent;
  draft.add(layer, {held, added, one_for_each(draft, cache[batch_axis], whole(0, last)), span});
}

void linear_attention(Draft& draft) {
  const int64_t samples = draft.between(1, 2);
  const int64_t tokens = draft.one_in(20) ? 0 : draft.between(1, draft.by_size(2, 4, 9));
  const int64_t heads = draft.between(1, 3);
  const int64_t depth = draft.extent(draft.by_size(4, 17, 65));
  const int64_t width = draft.by_size(0, 0, 60) + draft.extent(70);
  // Longer keys would make the corrections overshoot, and the state grow without bound.
  const double limit = 1 / std::sqrt(static_cast<double>(depth));
  const LinearAttention layer{draft.real(0.1, 1), draft.one_in(4)};
  draft.add(
      layer,
      {draft.input({samples, tokens, heads * draft.pick({1, 1, 2, 3}), depth}),
       draft.input({samples, tokens, heads, depth}, {-limit, limit}),
       draft.input({samples, tokens, heads, width}), draft.operand({samples, heads, depth, width}),
       draft.flip() ? kAbsent
                    : draft.input({samples, tokens, heads, draft.flip() ? 1 : depth}, {0, 1}),
       draft.flip() ? kAbsent : draft.input({samples, tokens, draft.flip() ? 1 : heads}, {0, 1})});
}

}  // namespace

AttentionSizes any_attention_sizes(Draft& draft) {
  AttentionSizes sizes{.samples = draft.between(1, 2),
                       .groups = draft.between(1, draft.is_large() ? 2 : 3),
                       .depth = draft.extent(draft.by_size(4, 33, 65))};
  sizes.heads = sizes.groups * draft.pick({1, 1, 2, 3, draft.is_large() ? 4 : 5});
  if (draft.one_in(3)) {
    // A step of decoding.
    sizes.queries = draft.pick({1, 1, 2, 3});
    sizes.keys = draft.between(draft.by_size(1, 8, 200), draft.by_size(6, 140, 700));
    return sizes;
  }
  sizes.queries = draft.is_large() ? draft.between(20, 70) : draft.extent(17);
  sizes.keys = draft.is_large() ? draft.between(30, 150) : draft.extent(65);
  if (draft.one_in(3)) sizes.keys = sizes.queries;
  return sizes;
}

Attention any_attention(Draft& draft, const AttentionSizes& sizes) {
  return {.scale = draft.one_in(4) ? 1 : 1 / std::sqrt(static_cast<float>(sizes.depth)),
          .causal = draft.flip(),
          .window = draft.one_in(4) ? draft.small(1, sizes.keys + 1) : 0,
          .softcap = draft.one_in(5) ? draft.pick({0.5F, 2.0F, 50.0F}) : 0,
          .zeroes_nan = draft.one_in(3)};
}

void add_attention_generators(GeneratorTable& table) {
  table.add<LinearAttention>(kFloats, linear_attention, sensitivity_bound, 2);
  table.add<Attention>(kFloats, attention, attention_bound, 8);
  table.add<RotaryEmbedding>(kFloats, rotary_embedding, rotary_bound, 3);
  table.add<CacheUpdate>(kFloats | kIntegers | kBool, cache_update, moved_bound, 2);
}

}  // namespace lamina::conformance
