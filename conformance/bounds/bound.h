#pragma once

// How far each layer's float results may lie from CpuRef's. docs/conformance.md has the formulas.

#include <vector>

namespace lamina::conformance {

struct Analysis;
using Reals = std::vector<double>;

/// For each element of one output: the error that the layer's own arithmetic may add, plus what the
/// errors in its inputs may grow to. Rounding to the output's type is allowed on top.
using Bound = Reals (*)(Analysis&);

/// In place of a bound: any value will do.
inline constexpr double kUnspecified = -1;
/// In place of a bound: NaN or either infinity will do.
inline constexpr double kNotFinite = -2;

/// Elements are copied or chosen, never changed, so errors travel with them.
Reals moved_bound(Analysis& analysis);
/// Only the output's rounding.
Reals conversion_bound(Analysis& analysis);
Reals activation_bound(Analysis& analysis);
/// A few units in the last place of a function of corresponding elements.
Reals function_bound(Analysis& analysis);
Reals binary_bound(Analysis& analysis);
/// A step function, whose argument may be rounded differently.
Reals staircase_bound(Analysis& analysis);

/// For a layer that is a sum of products of its inputs' elements, with no negative coefficient.
Reals sum_bound(Analysis& analysis);
Reals convolution_bound(Analysis& analysis);
Reals matmul_bound(Analysis& analysis);
/// Widens the bound of a product that may be computed in half precision.
void allow_half_precision(const Analysis& analysis, Reals& bound);
Reals pooling_bound(Analysis& analysis);
Reals reduce_bound(Analysis& analysis);
Reals scatter_bound(Analysis& analysis);
Reals resize_bound(Analysis& analysis);

Reals resample_bound(Analysis& analysis);
Reals grid_sample_bound(Analysis& analysis);
Reals roi_pooling_bound(Analysis& analysis);
Reals col2im_bound(Analysis& analysis);
Reals fourier_bound(Analysis& analysis);
Reals complex_abs_bound(Analysis& analysis);

/// Exact, but for errors in the scales.
Reals decompression_bound(Analysis& analysis);
/// That of the float product on the values that the codes stand for.
Reals compressed_product_bound(Analysis& analysis);
Reals compressed_lstm_bound(Analysis& analysis);
Reals recurrent_bound(Analysis& analysis);

Reals softmax_bound(Analysis& analysis);
Reals attention_bound(Analysis& analysis);
Reals rotary_bound(Analysis& analysis);
Reals batch_normalization_bound(Analysis& analysis);
Reals standardization_bound(Analysis& analysis);
Reals rms_bound(Analysis& analysis);
Reals detection_bound(Analysis& analysis);
/// For any smooth layer: a multiple of what moving each input by its last place does to the result.
Reals sensitivity_bound(Analysis& analysis);

}  // namespace lamina::conformance
