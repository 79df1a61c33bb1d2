#pragma once

// Spells elementwise layers as the stages of a Pass.

#include <array>
#include <cstddef>

#include "cpu/simd/element_kernels.h"
#include "cpu/simd/unary.h"
#include "cpu/workloads/pass.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// No layer has more sources than it has operands, or more stages than this.
inline constexpr size_t kMostStagesOfLayer = 8;

/// Whether `LayerStages` covers the layer, given that CpuAcc accepts it.
bool has_stages(const Operation& operation);

/// Adds one layer to a pass.
class LayerStages {
 public:
  using Value = Pass::Value;
  using Inputs = std::array<Value, Pass::kMostOperands>;

  LayerStages(Pass& pass, KernelContext& context)
      : pass_(pass), context_(context), operation_(context.operation()), set_(pass.set()) {}

  /// Returns the layer's result.
  Value add(const Inputs& inputs) const;

 private:
  // In elementwise.cpp.
  Value map(MapKernel kernel, Value x, DataType result, size_t work = 1) const;
  Value pair(PairKernel kernel, Value a, Value b, DataType result, size_t work = 1) const;
  /// Truncated and saturated for an integer type.
  Value scalar(DataType type, double value) const;

  // In unary.cpp.
  Value unary(Value x) const;
  Value float32_unary(Value x) const;
  Value float64_unary(Value x) const;
  Value integer_unary(Value x) const;
  Value word_unary(Value x) const;
  Value clamp(Value x, DataType type, double low, double high) const;
  Value function(UnaryKernel kernel, Value x, float a = 0, float b = 0) const;

  // In arithmetic.cpp.
  Value binary(Value a, Value b) const;
  Value plain_binary(BinaryOperation operation, Value a, Value b, DataType type) const;
  Value quantized_binary(BinaryOperation operation, Value a, Value b) const;
  Value quantized_sum(float sign, Value a, Value b) const;
  Value quantized_product(Value a, Value b) const;
  Value prelu(Value x, Value slope) const;
  Value comparison(Value a, Value b) const;
  Value select(Value condition, Value if_true, Value if_false, DataType type) const;

  // In conversion.cpp.
  Value cast(Value x, DataType from, DataType to) const;
  /// To float32: the distance from the zero point, times `factor`.
  Value decode(Value x, const TensorInfo& from, float factor) const;
  Value dequantize(Value x, const TensorInfo& from) const;
  /// From float32 to the output's codes: `store(x * factor)`.
  Value store(Value x, float factor) const;
  Value quantize(Value x) const;
  Value requantize(Value x, const TensorInfo& from) const;
  Value fake_quantize(Value x) const;

  Pass& pass_;
  KernelContext& context_;
  const Operation& operation_;
  InstructionSet set_;
};

}  // namespace lamina::cpu
