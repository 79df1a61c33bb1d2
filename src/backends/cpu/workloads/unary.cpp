// The stages of Activation, ElementwiseUnary and Floor.
#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <string>

#include "cpu/simd/functions.h"
#include "cpu/simd/integers.h"
#include "cpu/simd/logic.h"
#include "cpu/workloads/byte_table.h"
#include "cpu/workloads/stages.h"
#include "lamina/backend/quantized.h"
#include "numerics/clamp.h"

namespace lamina::cpu {
namespace {

// Against a copy's one.
constexpr size_t kFunctionWork = 2;
constexpr size_t kLookUpWork = 6;
constexpr size_t kScalarWork = 50;

/// Whether the float32 kernel rounds just once, and so gives the bits of the float64 formula.
bool is_exact_in_float32(const Layer& layer) {
  if (const auto* activation = layer.get_if<Activation>()) {
    using enum ActivationFunction;
    const ActivationFunction function = activation->function;
    return function == Relu || function == Clamp || function == LeakyRelu;
  }
  if (layer.is<Floor>()) return true;
  using enum UnaryOperation;
  const UnaryOperation operation = layer.as<ElementwiseUnary>().operation;
  return operation == Abs || operation == Neg || operation == Sign || operation == Square ||
         operation == Sqrt || operation == Reciprocal || operation == Ceil || operation == Round;
}

/// The result for each bit pattern of a 16-bit input.
Tensor word_table(const Operation& operation) {
  const Quantization& from = operation.input(0).quantization;
  const float output_scale = operation.output().quantization.scale();
  const Store store = Store::of(operation.output());
  Tensor table = Tensor::uninitialized({{1 << 16}, DataType::UInt16});
  auto* entries = static_cast<uint16_t*>(table.data());
  for (int32_t stored = store.min; stored <= store.max; ++stored) {
    const float x = static_cast<float>(stored - from.zero_point()) * from.scale();
    const auto y = static_cast<float>(unary_value(operation.layer(), x));
    entries[static_cast<uint16_t>(stored)] = static_cast<uint16_t>(store(y / output_scale));
  }
  return table;
}

std::string word_table_key(const Operation& operation) {
  const Quantization& from = operation.input(0).quantization;
  const Quantization& to = operation.output().quantization;
  return fmt::format("table {} {} {} {} {} {}", to_string(operation.layer()),
                     to_string(operation.output().type), from.scale(), from.zero_point(),
                     to.scale(), to.zero_point());
}

}  // namespace

Pass::Value LayerStages::unary(Value x) const {
  const TensorInfo& input = operation_.input(0);
  if (input.type == DataType::Float32) return float32_unary(x);
  if (input.type == DataType::Float64) return float64_unary(x);
  if (!input.is_quantized()) return integer_unary(x);
  const std::optional<ByteTable> table = ByteTable::of(operation_, set_);
  return table ? table->add_to(pass_, x) : word_unary(x);
}

Pass::Value LayerStages::float32_unary(Value x) const {
  const Layer& layer = operation_.layer();
  if (const auto* own = layer.get_if<Activation>()) {
    return function(unary_kernel(set_, own->function), x, own->a, own->b);
  }
  if (layer.is<Floor>()) return function(floor_kernel(set_), x);
  const UnaryOperation operation = layer.as<ElementwiseUnary>().operation;
  if (const UnaryKernel kernel = unary_kernel(set_, operation)) return function(kernel, x);
  return map(library_kernel(set_, DataType::Float32, operation), x, DataType::Float32, kLookUpWork);
}

Pass::Value LayerStages::float64_unary(Value x) const {
  constexpr DataType kType = DataType::Float64;
  if (const std::optional<Bounds> bounds = clamp_of(operation_)) {
    return clamp(x, kType, bounds->low, bounds->high);
  }
  const Layer& layer = operation_.layer();
  MapKernel kernel = layer.is<Floor>() ? float64_floor_kernel(set_) : nullptr;
  if (const auto* own = layer.get_if<Activation>()) kernel = float64_kernel(set_, own->function);
  if (const auto* own = layer.get_if<ElementwiseUnary>()) {
    kernel = library_kernel(set_, kType, own->operation);
  }
  if (kernel != nullptr) return map(kernel, x, kType, kLookUpWork);
  const auto one_by_one = [layer](const Pass::Operands& in, void* to, size_t count) {
    const auto* from = static_cast<const double*>(in[0]);
    std::transform(from, from + count, static_cast<double*>(to),
                   [&](double value) { return unary_value(layer, value); });
  };
  return pass_.stage(one_by_one, {x}, kType, kScalarWork);
}

Pass::Value LayerStages::integer_unary(Value x) const {
  const DataType type = operation_.input(0).type;
  if (const std::optional<Bounds> bounds = clamp_of(operation_)) {
    return clamp(x, type, bounds->low, bounds->high);
  }
  const UnaryOperation operation = operation_.as<ElementwiseUnary>().operation;
  return map(
      type == DataType::Bool ? logical_not_kernel(set_) : integer_kernel(set_, type, operation), x,
      type);
}

Pass::Value LayerStages::word_unary(Value x) const {
  const DataType type = operation_.output().type;
  if (const std::optional<Bounds> bounds = clamp_of(operation_)) {
    return clamp(x, type, bounds->low, bounds->high);
  }
  if (is_exact_in_float32(operation_.layer())) {
    return quantize(float32_unary(dequantize(x, operation_.input(0))));
  }
  const auto table =
      context_.pack(word_table_key(operation_), {}, [&] { return word_table(operation_); });
  const auto look_up = [table](const Pass::Operands& in, void* to, size_t count) {
    const auto* from = static_cast<const uint16_t*>(in[0]);
    std::transform(from, from + count, static_cast<uint16_t*>(to),
                   [entries = static_cast<const uint16_t*>(table->data())](uint16_t code) {
                     return entries[code];
                   });
  };
  return pass_.stage(look_up, {x}, type, kLookUpWork);
}

Pass::Value LayerStages::clamp(Value x, DataType type, double low, double high) const {
  constexpr double kOpen = std::numeric_limits<double>::infinity();
  const bool is_short = size_of(type) <= 2;
  const double least = is_short ? static_cast<double>(range_of(type).min) : -kOpen;
  const double most = is_short ? static_cast<double>(range_of(type).max) : kOpen;
  if (low > least) x = plain_binary(BinaryOperation::Maximum, x, scalar(type, low), type);
  return high >= most ? x : plain_binary(BinaryOperation::Minimum, x, scalar(type, high), type);
}

Pass::Value LayerStages::function(UnaryKernel kernel, Value x, float a, float b) const {
  const auto apply = [kernel, a, b](const Pass::Operands& in, void* to, size_t count) {
    kernel(static_cast<const float*>(in[0]), static_cast<float*>(to), count, a, b);
  };
  return pass_.stage(apply, {x}, DataType::Float32, kFunctionWork);
}

}  // namespace lamina::cpu
