#pragma once

// Constants that a file stores in fewer bytes than they take. They expand only while they are
// wanted, and take no memory once they are packed.

#include <cstdint>
#include <vector>

#include "lamina/constant_data.h"

namespace lamina::tflite {

/// 8-bit integers from `bits` bits each, the first in a byte's lowest bits.
ConstantData unpack_bits(const TensorInfo& info, const ConstantData& bytes, int bits);

/// One level of the nested loops that visit a sparse tensor's stored values.
struct SparseLevel {
  /// A dense level visits `size` positions. A compressed one visits, on its `p`-th entry,
  /// `indices[segments[p]]` up to `indices[segments[p + 1]]`.
  bool is_dense = true;
  int64_t size = 0;
  std::vector<int32_t> segments{};
  std::vector<int32_t> indices{};
};

struct Sparsity {
  /// The axis that each level runs along. Axis `rank + b` is the inside of block `b`.
  std::vector<int32_t> order;
  /// The tensor's axis that each block divides.
  std::vector<int32_t> block_axes;
  std::vector<SparseLevel> levels;
};

/// The dense form of a vector of `values`. Throws InvalidModel if `sparsity` does not fit.
ConstantData densify(const TensorInfo& info, const ConstantData& values, Sparsity sparsity);

}  // namespace lamina::tflite
