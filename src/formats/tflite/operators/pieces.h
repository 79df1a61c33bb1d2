#pragma once

// Small groups of layers that several rows use.

#include <cstddef>
#include <cstdint>

#include "lamina/layers/elementwise.h"
#include "lamina/layers/window.h"
#include "tflite/site.h"

namespace lamina::tflite {

/// The values of the option `fused_activation_function`.
enum class FusedActivation : int32_t { None, Relu, ReluN1To1, Relu6, Tanh };

/// Refuses one that is not listed above.
FusedActivation fused_activation(Site& site);
/// The layer for any but `None`.
Activation activation_layer(FusedActivation activation);
/// `tensor` after the operator's fused activation, which must be a clamp.
TensorId activated(Site& site, TensorId tensor);

/// `tensor` under the quantisation that the file gives output `slot`: TFLite copies stored values
/// without looking at their scales. Refuses if the file gives it another type.
TensorId as_output(Site& site, TensorId tensor, size_t slot = 0);
/// Input `slot` under the output's quantisation, for an operator that puts its stored values among
/// others: a zero that fills the gaps is then the output's, and nothing is rescaled.
TensorId stored_input(Site& site, size_t slot);

/// The optional input `slot` as a weight of the data in `data_slot`: dequantised if those are
/// floats and it is not.
TensorId weight(Site& site, size_t slot, size_t data_slot = 0);
/// `weights` with the type that TFLite reads them as when the data are floats.
TensorId hybrid_weights(Site& site, TensorId weights);

Padding padding(Site& site);

/// `tensor` itself if it has that shape already.
TensorId reshaped(Site& site, TensorId tensor, const Integers& shape);
/// `tensor` as a matrix with rows of `length`.
TensorId as_rows(Site& site, TensorId tensor, int64_t length);
/// `tensor` itself if it has that type already.
TensorId cast(Site& site, TensorId tensor, DataType type);
/// Negative axes count from the end.
TensorId swap_axes(Site& site, TensorId tensor, int64_t a, int64_t b);
/// `count` positions along `axis`, from `first`.
TensorId slice_along(Site& site, TensorId tensor, size_t axis, int64_t first, int64_t count);
/// The first `count` rows, where `count` is a scalar that a run computes.
TensorId first_rows(Site& site, TensorId tensor, TensorId count);

/// A constant real `value` with the type and quantisation of `like`.
TensorId scalar(Site& site, double value, const TensorInfo& like);
TensorId zeros(Site& site, const Integers& shape, const TensorInfo& like);
/// The vector 0, 1, ..., `count` - 1.
TensorId counting(Site& site, int64_t count, DataType type = DataType::Int64);
TensorId arithmetic(Site& site, BinaryOperation operation, TensorId a, TensorId b);
/// The same with a constant for `b`.
TensorId arithmetic(Site& site, BinaryOperation operation, TensorId a, int64_t b);
TensorId compare(Site& site, ComparisonOperation operation, TensorId a, TensorId b);

inline Integers extents(const Shape& shape) { return {shape.begin(), shape.end()}; }

}  // namespace lamina::tflite
