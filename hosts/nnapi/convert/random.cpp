// Operations that draw or hash from seeds.

#include "lamina/layers/random.h"

#include <bit>
#include <limits>

#include "convert/fingerprint.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/reduction.h"

namespace lamina::nnapi {
namespace {

Tensors random_multinomial(Site& call) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const int64_t classes = call.shape(0, 2)[1];
  if (call.integer(1) < 0 || classes == 0) {
    invalid("input 1 asks for {} samples from {} classes", call.integer(1), classes);
  }
  call.require_shape(2, {2});
  const Integers shape{call.shape(0, 2)[0], call.integer(1)};

  // A class whose logit is not finite is never drawn.
  const Term logits = Term(call, call[0]).cast(DataType::Float64);
  const Term shares = where(magnitude(logits) < kInfinity, logits, -kInfinity).then(Softmax{});
  const Term starts = shares.then(Pad{{0, 1}, {0, 0}}).then(CumSum{1});
  const Term seeds = Term(call, call[2]).cast(DataType::Int64);
  const Term fractions =
      seeds.columns(0).then(RandomNumbers{.shape = shape, .type = DataType::Float64},
                            {seeds.vector({0}), seeds.columns(1)});
  const Term targets = fractions * starts.columns(classes);

  // A binary search for the last class that starts at or below each target.
  const auto last = static_cast<uint64_t>(classes - 1);
  Term drawn = seeds.constant(Tensor::of<int32_t>({}, {0})).then(Fill{shape});
  for (uint64_t stride = std::bit_floor(last); stride > 0; stride /= 2) {
    const Term further = minimum(drawn + static_cast<double>(stride), static_cast<double>(last));
    const Term start = starts.then(GatherElements{1}, {further});
    drawn = where(compare(ComparisonOperation::LessOrEqual, start, targets), further, drawn);
  }
  return {drawn};
}

/// The stored bytes of each index along the first axis.
Term bytes_by_row(Term tensor) {
  const Shape shape = tensor.shape();
  const auto each = static_cast<int64_t>(size_of(tensor.type()));
  const Term bytes = tensor.type() == DataType::Bool ? tensor.cast(DataType::UInt8)
                                                     : tensor.then(Bitcast{DataType::UInt8});
  return bytes.reshape({shape[0], shape.elements(1, shape.rank()) * each});
}

Tensors lsh_projection(Site& call) {
  enum Kind : uint8_t { kSparseWithoutOffsets = 1, kDense, kSparse };
  const int32_t kind = call.integer(3);
  if (kind < kSparseWithoutOffsets || kind > kSparse) invalid("there is no projection {}", kind);
  const int64_t functions = call.shape(0, 2)[0];
  const int64_t bits = call.shape(0, 2)[1];
  if (bits > 32) invalid("input 0 has {} seeds for each function; the most is 32", bits);

  // Each seed gives one bit: the sign of the weighted sum of its hashes with the input's rows.
  const Term seeds = Term(call, call.widened(0)).reshape({functions * bits});
  Term hashes = fingerprints(bytes_by_row(seeds), bytes_by_row(Term(call, call[1])))
                    .then(Bitcast{DataType::Int64})
                    .cast(DataType::Float64);
  if (call.has(2)) {
    call.require_shape(2, {hashes.shape()[1]});
    hashes = hashes * Term(call, call[2]).cast(DataType::Float64);
  }
  const Term signs = hashes.then(Reduce{ReduceOperation::Sum, {1}}) > 0;
  if (kind == kDense) return {signs.cast(DataType::Int32)};

  const Term places = Term::range(call, bits, DataType::Int64).then(ReverseV2{{0}});
  const Term digits = signs.cast(DataType::Int64).reshape({functions, bits});
  Term buckets =
      binary(BinaryOperation::ShiftLeft, digits, places).then(Reduce{ReduceOperation::Sum, {1}});
  if (kind == kSparse) {
    const auto per_function = static_cast<double>(int64_t{1} << bits);
    buckets = buckets + (Term::range(call, functions, DataType::Int64) * per_function);
  }
  return {buckets.cast(DataType::Int32)};
}

constexpr Translator kRandomTranslators[] = {
    {LAMINA_OPERATION(RANDOM_MULTINOMIAL), "FH", "TiI>I", random_multinomial},
    {LAMINA_OPERATION(LSH_PROJECTION), "FH", "TXT?i>I", lsh_projection},
};

}  // namespace

std::span<const Translator> random_translators() { return kRandomTranslators; }

}  // namespace lamina::nnapi
