#pragma once

// Everything in TFLite's int8 LSTM but its sums of products. Those are taken over stored values
// less their zero points, and wrap to int32.

#include <array>
#include <cstdint>
#include <span>

#include "numerics/fixed_point.h"
#include "numerics/lstm.h"

namespace lamina {

struct IntegerGate {
  fixed_point::Multiplier input;
  fixed_point::Multiplier recurrent;
  fixed_point::Multiplier peephole;
  fixed_point::Multiplier norm;
  /// Stands in for a variance that rounds to zero.
  int32_t least_variance = 1;

  /// One cell's value ahead of normalisation, or in Q3.12 without it; `input_sum` then includes the
  /// bias. `peephole_product` is the cell state times its weight, or zero.
  int16_t sum(int32_t input_sum, int32_t recurrent_sum, int32_t peephole_product) const;
};

/// Standardises one gate's values.
class IntegerNorm {
 public:
  IntegerNorm(const IntegerGate& gate, std::span<const int16_t> values);

  /// Gives Q3.12.
  int16_t operator()(int16_t value, int16_t weight, int32_t bias) const;

 private:
  /// With ten fractional bits.
  int32_t mean_;
  fixed_point::Multiplier inverse_deviation_;
  fixed_point::Multiplier to_output_;
};

struct IntegerLstm {
  IntegerLstm(const Operation& operation, const LstmProblem& problem);

  /// The gates are in Q0.15.
  int16_t next_cell(int16_t cell, int16_t input_gate, int16_t forget_gate, int16_t cell_gate) const;
  /// The stored hidden state. Without a projection, it is the stored output state too.
  int8_t hidden(int16_t cell, int16_t output_gate) const;
  /// The stored output state, from the projection's sum with its bias.
  int8_t projected(int32_t sum) const;

  std::array<IntegerGate, kLstmGates> gates{};
  int cell_integer_bits;
  /// In stored units; zero means none.
  int32_t cell_clip;
  int32_t projection_clip;
  int32_t hidden_zero_point;
  int32_t output_zero_point;
  fixed_point::Multiplier to_hidden;
  fixed_point::Multiplier projection;
};

}  // namespace lamina
