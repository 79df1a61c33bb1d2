#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/simd/instruction_set.h"
#include "numerics/integer_lstm.h"

namespace lamina::cpu {

/// The kernels below work on whole vectors, so every array but the peephole weights must be
/// followed by room for this many more elements.
inline constexpr size_t kLstmSlack = 32;

/// What one sample's gate is made of. The peephole weights may be null.
template <class Sum, class Value>
struct GateTerms {
  const Sum* input_sums;
  const Sum* recurrent_sums;
  const Value* peepholes;
  const Value* cell;
};

/// Gates ahead of their activations. `input` is null if that gate is coupled to `forget`.
template <class Value>
struct CellGates {
  const Value* input;
  const Value* forget;
  const Value* candidate;
};

struct FloatLstmKernels {
  void (*sum)(const GateTerms<float, float>& terms, float* gate, size_t cells);
  void (*update)(const CellGates<float>& gates, CellActivation activation, float limit, float* cell,
                 size_t cells);
  void (*emit)(const float* output_gate, const float* cell, CellActivation activation,
               float* hidden, size_t cells);
};

/// The vector forms of `IntegerGate::sum`, `IntegerLstm::next_cell` and `IntegerLstm::hidden`.
struct IntegerLstmKernels {
  void (*sum)(const GateTerms<int32_t, int16_t>& terms, const IntegerGate& factors, int16_t* gate,
              size_t cells);
  void (*update)(const CellGates<int16_t>& gates, const IntegerLstm& lstm, int16_t* cell,
                 size_t cells);
  /// Gives the stored hidden state less `zero_point`.
  void (*emit)(const int16_t* output_gate, const int16_t* cell, const IntegerLstm& lstm,
               int32_t zero_point, int16_t* hidden, size_t cells);
};

const FloatLstmKernels& float_lstm_kernels(InstructionSet set);
const IntegerLstmKernels& integer_lstm_kernels(InstructionSet set);

}  // namespace lamina::cpu
