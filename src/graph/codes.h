// Weights of 4 or 8 bits as expressions, for the importers and passes that keep them that small.
#pragma once

#include <functional>
#include <span>

#include "graph/value.h"
#include "lamina/layers/compressed.h"

namespace lamina {

/// Whether weights are worth keeping as they are stored. Fewer fit in the cache even as float32,
/// and are multiplied faster from there.
bool are_large_weights(const TensorInfo& weights);

/// A `Decompress` layer with its inputs, of which the last two may be absent.
struct Codes {
  Decompress coding;
  Value codes;
  Value scales{};
  Value zero_points{};

  /// Codes with one block along `axis`. There is one scale for all, or one for each block, and
  /// likewise zero points, if any. `add_constant` puts the lists in the graph.
  static Codes of_channels(Value codes, int32_t axis, std::span<const float> scales,
                           std::span<const int32_t> zero_points,
                           const std::function<Value(const Tensor&)>& add_constant);

  Value decompressed() const;
  /// Whether each slice along `axis` is whole bytes.
  bool can_gather(int64_t axis) const;
  /// The same as gathering from `decompressed()`. If `can_gather`, it decompresses only the result.
  Value gathered(Value indices, int64_t axis) const;
  /// `x` times a matrix of codes, whose blocks run along the depth. The bias may be absent.
  Value product(Value x, Value bias, InputQuantization rounding) const;
};

/// `ByBlock` if the weights' blocks allow it, else `Never`.
InputQuantization by_block_if_possible(int32_t block);

/// Int8 for signed codes, else uint8: the type of their zero points.
DataType byte_type(DataType codes);
/// Whether zero points lie in the range of the codes.
bool fit_codes(std::span<const int32_t> zero_points, DataType codes);

/// 4-bit integers as 8-bit ones. Anything else stays as it is.
Value in_whole_bytes(Value x);

}  // namespace lamina
