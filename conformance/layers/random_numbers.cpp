#include "conformance/bounds/analysis.h"
#include "conformance/generators.h"
#include "lamina/layers/random.h"

namespace lamina::conformance {
namespace {

void random_numbers(Draft& draft) {
  using enum RandomDistribution;
  const Shape shape = draft.shape();
  RandomNumbers layer{Bits,
                      {shape.begin(), shape.end()},
                      draft.kind().type,
                      draft.pick({RandomGenerator::Philox, RandomGenerator::Threefry})};
  if (is_float(layer.type))
    layer.distribution = layer.type == DataType::Float32 && draft.flip() ? Normal : Uniform;
  const TensorInfo word{{}, DataType::Int64};
  // Just below zero, both words of the position carry.
  draft.add(layer, {draft.input_of(word, anything()),
                    draft.operand_of(word, draft.flip() ? whole(-9, 9) : anything()),
                    draft.operand_of(word, anything())});
}

/// Normal numbers are a product of two functions, of which one may be zero but for rounding.
Reals random_numbers_bound(Analysis& analysis) {
  const bool is_exact =
      analysis.operation.as<RandomNumbers>().distribution != RandomDistribution::Normal;
  return (is_exact ? 0 : 2 * kFewUlps * analysis.epsilon) *
         (abs(analysis.y) + Reals(analysis.y.size(), analysis.epsilon));
}

}  // namespace

void add_random_generators(GeneratorTable& table) {
  table.add<RandomNumbers>(kFloat32 | only(DataType::Float64) | only(DataType::UInt32),
                           random_numbers, random_numbers_bound);
}

}  // namespace lamina::conformance
