#include "graph/random.h"

#include <bit>

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/normalization.h"

namespace lamina {
namespace {

/// For each of `targets` [rows, count], how many of its row's sorted `steps` it has reached.
Value count_reached(Value steps, Value targets) {
  // Up to here, comparing with every step is quicker than the layers of a search.
  constexpr int64_t kMostComparisons = 8192;
  const int64_t length = steps.extent(1);
  if (checked_mul(targets.elements(), length) <= kMostComparisons) {
    const Value reached = unsqueeze(steps, 1) <= unsqueeze(targets, 2);
    return reduce(ReduceOperation::Sum, cast(reached, DataType::Int32), {2});
  }
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length) + 1));
  // Entry `n` is what a count of `n` must have reached.
  const Value table = pad(steps, 1, 1, padded - length - 1, kInfinity);
  Value count = filled(steps.graph(), DataType::Int32, targets.shape(), 0);
  for (int64_t stride = padded / 2; stride > 0; stride /= 2) {
    const Value more = count + static_cast<double>(stride);
    count = where(add_layer(GatherElements{1}, {table, more}) <= targets, more, count);
  }
  return count;
}

}  // namespace

Value exact_word(Graph& graph, uint64_t value) {
  return constant(graph, Tensor::of<int64_t>({}, {static_cast<int64_t>(value)}));
}

Value signed_word(Value x) {
  return x.type() == DataType::Int64 ? x : add_layer(Bitcast{DataType::Int64}, {x});
}

Value RandomSource::draw(RandomNumbers layer) const {
  return add_layer(std::move(layer),
                   {signed_word(key), signed_word(position), signed_word(stream)});
}

Value RandomSource::draw_classes(Value logits, int64_t count, DataType type) const {
  logits.require_rank("the input", 2, 2);
  const int64_t classes = checked_cast<int32_t>(logits.extent(1), "the number of classes");
  if (classes == 0 || count < 0)
    invalid("it cannot draw {} samples from {}", count, to_string(logits.info()));
  const Integers shape{logits.extent(0), count};
  if (classes == 1 || product(shape) == 0) return filled(logits.graph(), type, shape, 0);

  const Value shares = add_layer(Softmax{.axis = 1}, {cast(logits, DataType::Float32)});
  const Value totals = add_layer(CumSum{.axis = 1}, {shares});
  // Each target must stay below the last total, so that no count reaches the number of classes.
  const Value fractions = minimum(
      cast(draw({.shape = shape, .type = DataType::Float64}), DataType::Float32), 1 - 0x1p-24);
  const Value targets = fractions * slice(totals, 1, classes - 1, 1);
  return cast(count_reached(totals, targets), type);
}

}  // namespace lamina
