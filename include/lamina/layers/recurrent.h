#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "lamina/layer.h"
#include "lamina/quantization.h"

namespace lamina {

/// The input slots that all four LSTMs share, with N samples, I inputs, U cells and O outputs.
/// Options follow from which are present: without the input gate's weights it is coupled to the
/// forget gate (CIFG); without a projection, O = U.
namespace lstm_slot {
inline constexpr size_t kInput = 0;
inline constexpr size_t kOutputState = 1;  ///< [N, O]
inline constexpr size_t kCellState = 2;    ///< [N, U]
/// These start groups of four, in gate order: input, forget, cell, output.
inline constexpr size_t kInputWeights = 3;      ///< [U, I]
inline constexpr size_t kRecurrentWeights = 7;  ///< [U, O]
inline constexpr size_t kBiases = 11;           ///< [U]
inline constexpr size_t kNormWeights = 15;      ///< [U]
/// A group of three: input, forget, output.
inline constexpr size_t kPeepholes = 19;          ///< [U]
inline constexpr size_t kProjectionWeights = 22;  ///< [O, U]
inline constexpr size_t kProjectionBias = 23;     ///< [O]
inline constexpr size_t kCount = 24;
}  // namespace lstm_slot

LAMINA_ENUM(CellActivation, Identity, Relu, Relu6, Tanh, Sigmoid)

/// One step in floats on an input [N, I]. Gives the new output state and cell state. A clip of zero
/// means none.
struct Lstm {
  CellActivation activation = CellActivation::Tanh;
  float cell_clip = 0;
  float projection_clip = 0;
  LAMINA_LAYER(Lstm, activation, cell_clip, projection_clip)
};

/// One step in integers: int8 data and matrices; int16 cell state, peephole and norm weights; int32
/// biases. Gives the new output state and cell state, quantised as the old ones.
struct QLstm {
  float cell_clip = 0;
  float projection_clip = 0;
  /// The scale of each gate's sum ahead of layer normalisation; unused without it.
  float input_gate_scale = 0;
  float forget_gate_scale = 0;
  float cell_gate_scale = 0;
  float output_gate_scale = 0;
  /// Of the hidden state, whose integers are projected or output; by default the output state's.
  Quantization hidden{};
  LAMINA_LAYER(QLstm, cell_clip, projection_clip, input_gate_scale, forget_gate_scale,
               cell_gate_scale, output_gate_scale, hidden)
};

/// One step of the basic uint8 cell: all four gates and no options; every matrix quantised alike;
/// data at scale 1/128 and zero point 128; int16 cell state at scale 2^-11. Gives the new output
/// state and cell state.
struct QuantizedLstm {
  LAMINA_LAYER(QuantizedLstm)
};

/// `Lstm`, or `QLstm` if the data are int8, over an input [N, T, I]. Gives every step's output
/// [N, T, O], then the last output state and cell state.
struct UnidirectionalSequenceLstm {
  CellActivation activation = CellActivation::Tanh;
  float cell_clip = 0;
  float projection_clip = 0;
  /// Whether the input and output are [T, N, ...].
  bool time_major = false;
  /// Whether to go from the last step to the first.
  bool reverse = false;
  float input_gate_scale = 0;
  float forget_gate_scale = 0;
  float cell_gate_scale = 0;
  float output_gate_scale = 0;
  Quantization hidden{};
  LAMINA_LAYER(UnidirectionalSequenceLstm, activation, cell_clip, projection_clip, time_major,
               reverse, input_gate_scale, forget_gate_scale, cell_gate_scale, output_gate_scale,
               hidden)
};

/// With f, g and h for the gate, candidate and output functions, and H and C for the states. A
/// gate's letter stands for f of its sum, which is `W x + R H` plus its two biases.
LAMINA_ENUM(RecurrentCell,
            Simple,      // One sum s. H = g(s).
            Gru,         // Gates z, r, and a sum s that takes r * H for H. H = g(s) + z (H - g(s)).
            LinearGru,   // The same, but r multiplies s's R H and recurrent bias.
            Lstm,        // Gates i, o, f, and a sum s. C = f C + i g(s), and then H = o h(C).
            CoupledLstm  // The same, with 1 - i for the gate f.
)

/// As for `Activation`, where that has the name.
LAMINA_ENUM(GateFunction, Sigmoid, Tanh, Relu, Clamp, LeakyRelu, Elu, Linear, HardSigmoid,
            ScaledTanh, Softplus,
            Softsign,        // x / (1 + |x|)
            ThresholdedRelu  // x if x > a, else 0
)

/// A cell of U units in floats, over an input [T, N, I]. Gives every step's output [T, N, U], then
/// the last output state, and for an LSTM the last cell state. `recurrent_slot` has the inputs.
struct Recurrent {
  RecurrentCell cell = RecurrentCell::Simple;
  /// Whether the input and output are [T, N, ...], and not [N, T, ...].
  bool time_major = true;
  /// Whether to go from the last step to the first.
  bool reverse = false;
  /// If not 0, the arguments of the gate and candidate functions are clamped to this magnitude.
  float clip = 0;
  GateFunction gate = GateFunction::Sigmoid;
  float gate_a = 0;
  float gate_b = 0;
  GateFunction candidate = GateFunction::Tanh;
  float candidate_a = 0;
  float candidate_b = 0;
  GateFunction output = GateFunction::Tanh;
  float output_a = 0;
  float output_b = 0;
  LAMINA_LAYER(Recurrent, cell, time_major, reverse, clip, gate, gate_a, gate_b, candidate,
               candidate_a, candidate_b, output, output_a, output_b)
};

/// A cell has S sums for each unit, in the order in which `RecurrentCell` names them.
namespace recurrent_slot {
inline constexpr size_t kInput = 0;
inline constexpr size_t kOutputState = 1;       ///< [N, U]
inline constexpr size_t kWeights = 2;           ///< [S U, I]
inline constexpr size_t kRecurrentWeights = 3;  ///< [S U, U]
inline constexpr size_t kBias = 4;              ///< [S U]; optional
inline constexpr size_t kRecurrentBias = 5;     ///< [S U]; optional
/// Optional int32 [N], each from 0 to T, or else the run fails. A sample skips the steps from its
/// length on, and gives zeros there. With a length of 0, its last states are zeros too.
inline constexpr size_t kLengths = 6;
inline constexpr size_t kCellState = 7;  ///< [N, U]; for an LSTM
/// [3 U]; optional for an LSTM. Times C, they join the sums of i, o and f; o sees the new C.
inline constexpr size_t kPeepholes = 8;
/// Optional float32 [S U] for an LSTM on float32, each followed by zero points of that shape. With
/// all four, the two matrices are transposed and hold plain int8 or uint8, as in `CompressedLstm`.
inline constexpr size_t kScales = 9;
inline constexpr size_t kRecurrentScales = 11;
inline constexpr size_t kCount = 13;
}  // namespace recurrent_slot

/// The part of an SVDF that has a memory, in floats. It takes the newest responses [N, F] of F
/// filters, their history [N, F, M], oldest first, weights [F, M] and an optional bias [F / rank].
/// The history drops its oldest entry and gains the newest. Gives the sums [N, F / rank] of the
/// weighted history of each `rank` filters, and then the history.
struct Svdf {
  int32_t rank = 1;
  LAMINA_LAYER(Svdf, rank)
};

}  // namespace lamina
