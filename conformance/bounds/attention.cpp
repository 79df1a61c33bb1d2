#include "lamina/layers/attention.h"

#include <algorithm>
#include <cmath>

#include "conformance/bounds/analysis.h"
#include "conformance/cases/evaluate.h"
#include "lamina/layers/matrix.h"

namespace lamina::conformance {
namespace {

/// Sets the keys and values past the longest length to zero, since they must have no effect.
void forget_unused_keys(Analysis& analysis) {
  if (!analysis.operation.has_input(4)) return;
  const int64_t used = std::ranges::max(analysis.inputs[4].to_integers());
  for (const size_t slot : {1, 2}) {
    const Shape& shape = analysis.inputs[slot].shape();
    for (int64_t i = 0; i < shape.elements(); ++i) {
      if (i / shape.back() % shape[shape.rank() - 2] >= used)
        analysis.x[slot][static_cast<size_t>(i)] = 0;
    }
  }
}

/// The largest error in any of an attention layer's scores, before its mask.
double score_error(Analysis& analysis) {
  const Shape& keys = analysis.inputs[1].shape();
  const int64_t groups = keys.elements(0, keys.rank() - 2);
  const int64_t depth = keys.back();
  // The heads that share a key count as further queries.
  const int64_t queries = analysis.inputs[0].shape().elements(0, keys.rank() - 1) / groups;
  const auto largest_product = [&](const Reals& query, const Reals& key) {
    const std::vector<Tensor> operands{as_tensor({groups, queries, depth}, query),
                                       as_tensor({groups, keys[keys.rank() - 2], depth}, key)};
    return largest_magnitude(evaluate(BatchMatMul{.transpose_b = true}, operands)[0].to_reals());
  };
  const Reals query = abs(analysis.x[0]);
  const Reals key = abs(analysis.x[1]);
  const double largest_score = largest_product(query, key);
  const double largest =
      std::max({largest_score, largest_magnitude(query), largest_magnitude(analysis.x[2])});
  analysis.intermediates.assign(analysis.y.size(), kFewUlps * largest);
  double error = sum_factor(static_cast<double>(depth)) * analysis.epsilon * largest_score;
  if (analysis.has_errors) {
    error += largest_product(analysis.errors[0], key + analysis.errors[1]) +
             largest_product(query, analysis.errors[1]);
  }
  // Capping magnifies no error, and adds that of a quotient, a tanh and a product.
  const auto& layer = analysis.operation.as<Attention>();
  const double capped = std::min<double>(layer.softcap, std::abs(layer.scale) * largest_score);
  return (std::abs(layer.scale) * error) + (2 * kFewUlps * analysis.epsilon * capped);
}

/// For each output, the sum of its two products of `magnitudes`. One sign of the sine adds them.
Reals turned_terms(const Analysis& analysis, std::vector<Reals> magnitudes) {
  Reals terms = analysis.apply(analysis.layer(), magnitudes);
  magnitudes[2] = -1 * magnitudes[2];
  const Reals others = analysis.apply(analysis.layer(), magnitudes);
  for (size_t i = 0; i < terms.size(); ++i) terms[i] = std::fmax(terms[i], others[i]);
  return terms;
}

}  // namespace

Reals attention_bound(Analysis& analysis) {
  forget_unused_keys(analysis);
  const Shape& keys = analysis.inputs[1].shape();
  const double rounding = sum_factor(static_cast<double>(keys[keys.rank() - 2])) * analysis.epsilon;
  // Each weight is off by its own score's error, and by the normaliser's.
  const double weight_error = 2 * (score_error(analysis) + rounding);
  // A mask is only added, so its minus infinity has just one meaning.
  const bool multiplies_infinity =
      std::any_of(analysis.x.begin(), analysis.x.begin() + 3, has_infinity);
  const bool adds_infinity =
      analysis.operation.has_input(3) && std::ranges::count(analysis.x[3], INFINITY) > 0;
  if (weight_error > 0.5 || multiplies_infinity || adds_infinity)
    return Reals(analysis.y.size(), kUnspecified);
  std::vector<Reals> values = analysis.x;
  values[2] = weight_error * abs(values[2]) + analysis.errors[2];
  // A weight may underflow.
  const double lost = kFlushed * largest_magnitude(analysis.x[2]);
  return analysis.apply(analysis.layer(), values) + Reals(analysis.y.size(), lost);
}

Reals rotary_bound(Analysis& analysis) {
  std::vector<Reals> magnitudes = analysis.magnitudes();
  const Reals terms = turned_terms(analysis, magnitudes);
  analysis.intermediates = terms;
  for (size_t slot = 0; slot < 3; ++slot)
    magnitudes[slot] = magnitudes[slot] + analysis.errors[slot];
  const Reals inherited = turned_terms(analysis, magnitudes) + -1 * terms;
  return kFewUlps * analysis.epsilon * terms + inherited;
}

}  // namespace lamina::conformance
