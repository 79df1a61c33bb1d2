#include "cpu/chain/fused_epilogue.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "cpu/chain/filter.h"
#include "lamina/backend/quantized.h"
#include "lamina/layers/elementwise.h"

namespace lamina::cpu {
namespace {

/// A finite float constant that varies only along the channels of `result`, as one value for each.
/// Empty if it is anything else.
std::vector<float> per_channel(const Graph& graph, TensorId tensor, const TensorInfo& result) {
  const TensorInfo& info = graph.info(tensor);
  const auto channels = static_cast<size_t>(result.shape.back());
  const bool fits = info.elements() == 1 ||
                    (info.elements() == channels && info.shape.back() == result.shape.back());
  if (!graph.constant(tensor) || info.type != DataType::Float32 || !fits) return {};
  const Tensor constant = graph.constant(tensor).value();
  const std::span<const float> values = constant.values<float>();
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return {};
  return values.size() == 1 ? std::vector(channels, values[0])
                            : std::vector(values.begin(), values.end());
}

}  // namespace

FusedEpilogue::FusedEpilogue(const Operation& operation)
    : channels_(static_cast<size_t>(operation.output().shape.back())) {
  const TensorInfo& output = operation.output();
  if (!output.is_quantized()) return;
  const IntegerRange range = range_of(output.type);
  clamp(Bounds{static_cast<float>(range.min), static_cast<float>(range.max)}.minus(
      static_cast<float>(output.quantization.zero_point())));
  coding_ = coding_of(output);
  if (operation.layer().is<ElementwiseBinary>()) return;
  scales_.resize(channels_);
  for (size_t channel = 0; channel < channels_; ++channel) {
    // An infinite scale would turn a sum of zero into NaN, which is stored as zero is.
    scales_[channel] = std::min(
        product_scale(operation.input(0).quantization.scale(),
                      operation.input(1).quantization.scale(channel), output.quantization.scale()),
        std::numeric_limits<float>::max());
  }
}

FusedEpilogue FusedEpilogue::repeated_to(size_t count) const {
  FusedEpilogue repeated = *this;
  for (std::vector<float>* values : {&repeated.scales_, &repeated.shifts_, &repeated.slopes_}) {
    while (!values->empty() && values->size() < count)
      values->push_back((*values)[values->size() - channels_]);
  }
  return repeated;
}

Epilogue FusedEpilogue::epilogue(Format format) const {
  Epilogue epilogue = epilogue_;
  epilogue.format = format;
  if (size_of(format) == 1)
    epilogue.bytes =
        (format == Format::ProductByte ? coding_.for_products() : coding_).rounding(bounds());
  epilogue.scales = scales_.empty() ? nullptr : scales_.data();
  epilogue.shifts = shifts_.data();
  epilogue.slopes = slopes_.data();
  return epilogue;
}

bool FusedEpilogue::absorb(const Graph& graph, const Node& node, TensorId result) {
  const TensorInfo& info = graph.info(result);
  if (node.outputs.size() != 1 || graph.info(node.outputs[0]) != info ||
      info.type == DataType::Int32)
    return false;
  if (node.layer.is<Activation>()) {
    const std::optional<Bounds> bounds = clamp_of(graph.operation(node));
    if (!bounds) return !info.is_quantized() && absorb_activation(node.layer);
    if (epilogue_.curve != Curve::None) return false;
    clamp(bounds->minus(static_cast<float>(info.quantization.zero_point())));
    return true;
  }
  if (info.is_quantized()) return false;
  if (node.layer.is<Prelu>() && node.inputs[0] == result) {
    std::vector<float> slopes = per_channel(graph, node.inputs[1], info);
    return !slopes.empty() && absorb_curve(Curve::Prelu, std::move(slopes));
  }
  return node.layer.is<ElementwiseBinary>() && absorb_binary(graph, node, result);
}

bool FusedEpilogue::absorb_activation(const Layer& layer) {
  const auto& [function, a, b] = layer.as<Activation>();
  if (function == ActivationFunction::LeakyRelu && std::isfinite(a)) {
    return absorb_curve(Curve::Prelu, std::vector(channels_, a));
  }
  return function == ActivationFunction::HardSwish && absorb_curve(Curve::HardSwish, {});
}

bool FusedEpilogue::absorb_binary(const Graph& graph, const Node& node, TensorId result) {
  BinaryOperation operation = node.layer.as<ElementwiseBinary>().operation;
  const bool divides = operation == BinaryOperation::Div && node.inputs[0] == result;
  if (divides) operation = BinaryOperation::Mul;
  if (operation != BinaryOperation::Add && operation != BinaryOperation::Mul) return false;
  if (residual_ != kAbsent || epilogue_.curve != Curve::None) return false;
  const TensorId other = node.inputs[node.inputs[0] == result ? 1 : 0];
  std::vector<float> values = per_channel(graph, other, graph.info(result));
  for (float& value : divides ? std::span(values) : std::span<float>()) {
    value = 1 / value;
    if (!std::isnormal(value)) return false;
  }
  if (!values.empty() && !clamps_) {
    const auto is_zero = [](float shift) { return shift == 0; };
    if (operation == BinaryOperation::Mul) {
      if (!scales_.empty()) return false;
      scales_ = std::move(values);
      shifts_.assign(channels_, 0);
    } else {
      if (!std::ranges::all_of(shifts_, is_zero)) return false;
      scales_.resize(channels_, 1);
      shifts_ = std::move(values);
    }
    return true;
  }
  if (operation != BinaryOperation::Add || graph.info(other).shape != graph.info(result).shape) {
    return false;
  }
  residual_ = other;
  epilogue_.clamps_before_residual = std::exchange(clamps_, false);
  epilogue_.bounds_before_residual = std::exchange(epilogue_.bounds, {});
  return true;
}

bool FusedEpilogue::absorb_curve(Curve curve, std::vector<float> slopes) {
  if (epilogue_.curve != Curve::None || clamps_) return false;
  epilogue_.curve = curve;
  slopes_ = std::move(slopes);
  return true;
}

void FusedEpilogue::clamp(Bounds bounds) {
  clamps_ = true;
  epilogue_.bounds = epilogue_.bounds.then(bounds);
}

}  // namespace lamina::cpu
