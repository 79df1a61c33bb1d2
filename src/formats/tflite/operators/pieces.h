#pragma once

// What several translators need that is particular to TFLite.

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
Value activated(Site& site, Value tensor);

/// `tensor` under the quantisation that the file gives output `slot`: TFLite copies stored values
/// without looking at their scales. Refuses if the file gives it another type.
Value as_output(Site& site, Value tensor, size_t slot = 0);
/// Input `slot` under the output's quantisation, for an operator that puts its stored values among
/// others: a zero that fills the gaps is then the output's, and nothing is rescaled.
Value stored_input(Site& site, size_t slot);

/// The optional input `slot` as a weight of the data in `data_slot`: dequantised if those are
/// floats and it is not.
Value weight(Site& site, size_t slot, size_t data_slot = 0);
/// `weights` with the type that TFLite reads them as when the data are floats.
Value hybrid_weights(Value weights);

/// A hybrid layer asks for its input to be quantised, which pays unless its sums are few or short.
bool gains_from_quantizing(int64_t terms, int64_t outputs);

/// Input `slot` as the file stores it, if it has blocks or is a large matrix of 4 bits.
std::optional<Codes> packed_codes(Site& site, size_t slot);

Padding padding(Site& site);

/// `tensor` as a matrix with rows of `length`.
Value as_rows(Value tensor, int64_t length);

}  // namespace lamina::tflite
