#pragma once

#include <cstdint>
#include <vector>

#include "conformance/cases/random.h"
#include "lamina/tensor.h"

namespace lamina::conformance {

/// The flavour of all of one case's data.
enum class Style : uint8_t {
  Ordinary,
  Coarse,   ///< Few distinct values and power-of-two scales, which make ties.
  Extreme,  ///< The ends of integer ranges, and floats of very different sizes.
  Special,  ///< Ordinary floats with a few NaNs, infinities, denormals or huge values among them.
};

/// What a tensor may hold. A case keeps this instead of data, so it can be run on fresh values and
/// other shapes.
struct Values {
  enum class Pattern : uint8_t {
    Range,     ///< Floats from `low` to `high`. Quantised data span about as much; integers more.
    Anything,  ///< The same, but an extreme case holds infinities, NaN and an integer type's ends.
    Whole,     ///< Whole numbers from `low` to `high`.
    Mask,      ///< 0 or `low`; each row starts with 0.
    Boxes,     ///< Rows of two corners. The first is below the middle, and the second above.
    Indices,   ///< Element `i` indexes an axis of extent `extents[i % extents.size()]`.
  };

  double low = -2;
  double high = 2;
  Pattern pattern = Pattern::Range;
  std::vector<int64_t> extents{};
};

inline Values anything(double low = -2, double high = 2) {
  return {low, high, Values::Pattern::Anything};
}
inline Values whole(int64_t low, int64_t high) {
  return {static_cast<double>(low), static_cast<double>(high), Values::Pattern::Whole};
}
inline Values positive() { return {0.25, 2}; }

Tensor draw_tensor(const TensorInfo& info, const Values& values, Style style, Random random);

/// A scale and any zero point for an input whose stored range is to span about `values`.
Quantization input_quantization(DataType type, const Values& values, Style style, Random& random);
/// A scale and zero point under which most of `sample` neither saturates nor collapses to one step.
Quantization fitted_quantization(DataType type, const Tensor& sample, Style style, Random& random);

}  // namespace lamina::conformance
