#include "numerics/integer_lstm.h"

#include <algorithm>
#include <cmath>

namespace lamina {
namespace {

using namespace lstm_slot;
using fixed_point::Multiplier;
using fixed_point::saturate;
using fixed_point::shift_right;

float scale_of(const Operation& operation, size_t slot) {
  return operation.input(slot).quantization.scale();
}

int32_t truncated(float value, float limit) {
  return static_cast<int32_t>(std::fmin(value, limit));
}

int32_t clipped(int32_t value, int32_t clip) {
  return clip > 0 ? std::clamp(value, -clip, clip) : value;
}

/// Each factor is rounded to float32 as TFLite rounds it, since that decides the mantissa.
IntegerGate make_gate(const Operation& operation, const LstmProblem& problem, size_t index,
                      int cell_exponent) {
  const UnidirectionalSequenceLstm& layer = problem.layer;
  const std::array sum_scales{layer.input_gate_scale, layer.forget_gate_scale,
                              layer.cell_gate_scale, layer.output_gate_scale};
  const float sum_scale = problem.has_norm ? sum_scales[index] : 0x1p-12F;
  const auto product = [&](size_t weights, size_t data) {
    return Multiplier::of(scale_of(operation, weights) * scale_of(operation, data) / sum_scale);
  };
  IntegerGate gate;
  gate.input = product(kInputWeights + index, kInput);
  gate.recurrent = product(kRecurrentWeights + index, kOutputState);
  if (problem.has_peepholes && index != kCellGate) {
    const double scale =
        std::ldexp(double{scale_of(operation, peephole_slot(index))}, cell_exponent);
    gate.peephole = Multiplier::of(static_cast<float>(scale / sum_scale));
  }
  if (problem.has_norm) {
    const float scale = scale_of(operation, kNormWeights + index);
    gate.norm = Multiplier::of(scale);
    gate.least_variance = std::max(1, truncated(10000 * scale, 0x1p30F));
  }
  return gate;
}

}  // namespace

int16_t IntegerGate::sum(int32_t input_sum, int32_t recurrent_sum, int32_t peephole_product) const {
  int64_t total = saturate<int16_t>(input(input_sum));
  total = saturate<int16_t>(total + recurrent(recurrent_sum));
  return saturate<int16_t>(total + peephole(peephole_product));
}

IntegerNorm::IntegerNorm(const IntegerGate& gate, std::span<const int16_t> values)
    : to_output_{gate.norm.mantissa, gate.norm.exponent + 12} {
  constexpr int64_t kUnit = 1 << 10;
  int64_t sum = 0;
  int64_t squares = 0;
  for (const int64_t value : values) {
    sum += value;
    squares += value * value;
  }
  const int64_t count = std::max<int64_t>(std::ssize(values), 1);
  mean_ = static_cast<int32_t>(sum * kUnit / count);
  // TFLite truncates the inverse of the count before it multiplies.
  const int64_t mean_square = squares * (kUnit * kUnit / count);
  const auto variance =
      static_cast<int32_t>((mean_square - (int64_t{mean_} * mean_)) / (kUnit * kUnit));
  inverse_deviation_ = Multiplier::inverse_root(variance < 1 ? gate.least_variance : variance);
}

int16_t IntegerNorm::operator()(int16_t value, int16_t weight, int32_t bias) const {
  const int64_t standardized = inverse_deviation_((value * 1024) - mean_);
  const int64_t weighted = shift_right((standardized * weight) + bias, 10);
  return saturate<int16_t>(to_output_(saturate<int32_t>(weighted)));
}

IntegerLstm::IntegerLstm(const Operation& operation, const LstmProblem& problem) {
  const UnidirectionalSequenceLstm& layer = problem.layer;
  const float cell_scale = scale_of(operation, kCellState);
  const float output_scale = scale_of(operation, kOutputState);
  const auto cell_exponent = static_cast<int>(std::lround(std::log2(cell_scale)));
  for (size_t gate = problem.is_coupled ? kForgetGate : kInputGate; gate < kLstmGates; ++gate) {
    gates[gate] = make_gate(operation, problem, gate, cell_exponent);
  }
  cell_integer_bits = 15 + cell_exponent;
  cell_clip = truncated(layer.cell_clip / cell_scale, 32767);
  projection_clip = truncated(layer.projection_clip / output_scale, 127);
  // TFLite negates this ahead of a projection, which moves only where the hidden state saturates.
  hidden_zero_point = (problem.has_projection ? -1 : 1) * layer.hidden.zero_point();
  output_zero_point = operation.input(kOutputState).quantization.zero_point();
  to_hidden = Multiplier::of(static_cast<float>(0x1p-30 / layer.hidden.scale()));
  if (problem.has_projection) {
    projection = Multiplier::of(scale_of(operation, kProjectionWeights) * layer.hidden.scale() /
                                output_scale);
  }
}

int16_t IntegerLstm::next_cell(int16_t cell, int16_t input_gate, int16_t forget_gate,
                               int16_t cell_gate) const {
  const int64_t kept = shift_right(int64_t{forget_gate} * cell, 15);
  const int64_t added = shift_right(int64_t{input_gate} * cell_gate, 15 + cell_integer_bits);
  return static_cast<int16_t>(clipped(saturate<int16_t>(kept + added), cell_clip));
}

int8_t IntegerLstm::hidden(int16_t cell, int16_t output_gate) const {
  const int32_t product = output_gate * fixed_point::tanh(cell, cell_integer_bits);
  return saturate<int8_t>(int64_t{to_hidden(product)} + hidden_zero_point);
}

int8_t IntegerLstm::projected(int32_t sum) const {
  // As in TFLite, the clip applies to the stored value, whatever its zero point.
  const auto stored = saturate<int8_t>(int64_t{projection(sum)} + output_zero_point);
  return static_cast<int8_t>(clipped(stored, projection_clip));
}

}  // namespace lamina
