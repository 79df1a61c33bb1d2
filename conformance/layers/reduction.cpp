#include "lamina/layers/reduction.h"

#include <algorithm>

#include "conformance/generators.h"

namespace lamina::conformance {
namespace {

using enum ReduceOperation;

void reduce(Draft& draft) {
  const Shape shape = draft.shape();
  Reduce layer{.operation = draft.kind().type == DataType::Bool
                                ? draft.pick({Any, All})
                                : draft.pick({Sum, Sum, Mean, Mean, Mean, Max, Min, Prod}),
               .keep_dims = draft.flip()};
  for (size_t count = draft.below(shape.rank() + 1); count > 0; --count) {
    layer.axes.push_back(draft.spelled(draft.below(shape.rank()), shape.rank()));
  }
  if (shape.rank() == 4 && draft.flip()) layer.axes = {1, 2};
  Values values = draft.kind().is_real() ? Values{} : anything();
  // Near 1, so that no order of multiplying overflows.
  if (layer.operation == Prod && is_float(draft.kind().type)) values = {0.98, 1.02};
  draft.compute(layer, {draft.input(shape, values)});
}

/// Now and then full of ties.
TensorId contenders(Draft& draft, const Shape& shape) {
  const bool can_be_nan = is_float(draft.kind().type);
  return draft.input(shape, draft.one_in(4) ? whole(0, 3) : can_be_nan ? Values{} : anything());
}

void arg_min_max(Draft& draft) {
  const Shape shape = draft.filled_shape(1);
  const ArgMinMax layer{.function = draft.any<Extreme>(),
                        .axis = draft.spelled(draft.below(shape.rank()), shape.rank()),
                        .index_type = draft.any_kind(kIndices).type,
                        .last_index = draft.one_in(4)};
  draft.add(layer, {contenders(draft, shape)});
}

void top_k(Draft& draft) {
  const Shape shape = draft.shape(1);
  const size_t axis = draft.flip() ? shape.rank() - 1 : draft.below(shape.rank());
  const int64_t most = std::min(shape[axis], draft.pick<int64_t>({4, 12, INT64_MAX}));
  const TopK layer{.k = draft.between(0, most),
                   .axis = draft.spelled(axis, shape.rank()),
                   .function = draft.any<Extreme>(),
                   .index_type = draft.any_kind(kIndices).type};
  draft.add(layer, {contenders(draft, shape)});
}

void cum_sum(Draft& draft) {
  const Shape shape = draft.shape(1);
  const CumSum layer{draft.spelled(draft.below(shape.rank()), shape.rank()), draft.flip(),
                     draft.flip()};
  draft.compute(layer, {draft.input(shape)});
}

void cum_prod(Draft& draft) {
  const Shape shape = draft.shape(1);
  const CumProd layer{draft.spelled(draft.below(shape.rank()), shape.rank()), draft.flip(),
                      draft.flip()};
  draft.compute(layer,
                {draft.input(shape, is_float(draft.kind().type) ? Values{0.98, 1.02} : Values{})});
}

/// The boundaries lie on a grid, so that some repeat and some equal a value.
void bucketize(Draft& draft) {
  const int64_t count = draft.flip() ? draft.between(0, 12) : draft.between(0, 300);
  std::vector<double> boundaries;
  for (int64_t i = 0; i < count; ++i)
    boundaries.push_back(static_cast<double>(draft.between(-128, 128)) / 64);
  std::ranges::sort(boundaries);
  const TensorId input = draft.input(draft.shape(), anything(-2, 2));
  draft.add(
      Bucketize{},
      {input, draft.literal(Tensor::of<double>({count}, boundaries).converted(draft.kind().type))});
}

}  // namespace

void add_reduction_generators(GeneratorTable& table) {
  table.add<Reduce>(kAll, reduce, reduce_bound, 8);
  table.add<ArgMinMax>(kNumbers, arg_min_max, moved_bound, 2);
  table.add<TopK>(kNumbers, top_k, moved_bound);
  table.add<CumSum>(kNumbers, cum_sum, sum_bound);
  table.add<CumProd>(kNumbers, cum_prod, sum_bound);
  table.add<Bucketize>(kFloats, bucketize, moved_bound);
}

}  // namespace lamina::conformance
