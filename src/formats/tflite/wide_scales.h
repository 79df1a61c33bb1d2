#pragma once

// Converters leave scales on tensors of 32-bit and 64-bit integers. Only a bias's and those of
// QUANTIZE and DEQUANTIZE mean anything; LiteRT's other kernels compute on the stored integers.

#include <functional>
#include <span>

#include "tflite/site.h"

namespace lamina::tflite {

bool has_idle_scales(const Operator& op, const Graph& graph, std::span<const TensorId> inputs);

/// Calls `convert` on the operator and its inputs without such scales, and puts them back on the
/// outputs.
Tensors without_idle_scales(const Operator& op, Graph& graph, std::span<const TensorId> inputs,
                            const std::function<Tensors(const Operator&, const Tensors&)>& convert);

}  // namespace lamina::tflite
