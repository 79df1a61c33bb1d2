// Layers whose data are float32, and whose weights stay in fewer bits.
#pragma once

#include "lamina/layers/convolution.h"

namespace lamina {

/// Codes of plain int4, uint4, int8 or uint8 give the float32 values `scale * (code - zero point)`.
///
/// The optional float32 scales have the codes' shape, but one entry for each block along `axis`.
/// They may be negative or zero. The optional zero points have that shape too, and are int8 for
/// signed codes and uint8 for unsigned ones.
struct Decompress {
  int32_t axis = -1;
  /// The codes in a block, of which the last may have fewer. 0 makes the whole axis one block.
  int32_t block = 0;
  /// For every block, if there are no zero points.
  int32_t zero_point = 0;
  LAMINA_LAYER(Decompress, axis, block, zero_point)
};

/// Quantises float32 values to plain uint8, over their own range. The other two outputs are the
/// float32 scale and the uint8 zero point, as scalars. docs/numerics.md has the formula.
struct DynamicQuantize {
  LAMINA_LAYER(DynamicQuantize)
};

LAMINA_ENUM(InputQuantization,
            Never,     // The input stays in floats.
            ByBlock,   // To 8 bits, with a scale for each 32 values of a row.
            ByTensor,  // As `DynamicQuantize` does.
            ByRow      // As `ByBlock`, with one scale for the whole row.
)

/// `FullyConnected` on float32. The inputs are the data, the weights, and optionally a float32
/// bias, scales and zero points.
///
/// The weights are float16 or bfloat16, or else codes as for `Decompress`, with blocks along the
/// depth: their scales are [O, blocks], or [blocks, O] with `inputs_major`. Only codes can have the
/// input quantised. `ByBlock` needs blocks of a multiple of 32, or one block, and the other two
/// need 8-bit codes in one block.
struct CompressedFullyConnected {
  bool inputs_major = false;
  int32_t block = 0;
  int32_t zero_point = 0;
  InputQuantization input_quantization = InputQuantization::Never;
  LAMINA_LAYER(CompressedFullyConnected, inputs_major, block, zero_point, input_quantization)
};

/// `Convolution2d` on float32, which is quantised as `DynamicQuantize` does. The inputs are the
/// data, weights of plain int8 or uint8, and optionally a float32 bias, float32 scales and zero
/// points of the weights' type, each [O].
struct CompressedConvolution2d {
  Size2 strides{1, 1};
  Size2 dilations{1, 1};
  Padding padding = Padding::Explicit;
  Size2 pad_before{};
  Size2 pad_after{};
  int32_t groups = 1;
  Layout layout = Layout::ChannelsLast;
  /// Gives each sample of the batch a range of its own.
  bool by_sample = false;
  LAMINA_LAYER(CompressedConvolution2d, strides, dilations, padding, pad_before, pad_after, groups,
               layout, by_sample)
};

/// A plain LSTM of U cells over a float32 sequence [T, N, I], whose two products are those of
/// `CompressedFullyConnected` with `ByTensor`: the sequence is quantised as a whole, and the output
/// state at each step. Gives every step's output [T, N, U], then the last output and cell state.
///
/// After the sequence come the output state and the cell state [N, U], and a float32 bias [4 U].
/// Then come the input's weights [I, 4 U] of plain int8 or uint8, their float32 scales [4 U] and
/// their zero points [4 U], and the same three for the output state, with weights [U, 4 U]. The
/// gates are in the order input, output, forget, cell.
struct CompressedLstm {
  /// Whether to go from the last step to the first.
  bool reverse = false;
  LAMINA_LAYER(CompressedLstm, reverse)
};

namespace compressed_lstm_slot {
inline constexpr size_t kInput = 0;
inline constexpr size_t kOutputState = 1;
inline constexpr size_t kCellState = 2;
inline constexpr size_t kBias = 3;
/// These start groups of three: weights, scales, zero points.
inline constexpr size_t kInputWeights = 4;
inline constexpr size_t kRecurrentWeights = 7;
}  // namespace compressed_lstm_slot

}  // namespace lamina
