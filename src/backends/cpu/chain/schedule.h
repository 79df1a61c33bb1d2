#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cpu/chain/tensor.h"
#include "cpu/chain/tiling.h"

namespace lamina::cpu {

/// One call of an op. Each origin is a row that lies at the start of its tensor's ring.
struct BandCall {
  size_t tensor;
  Interval rows;
  size_t origin = 0;
  size_t input_origin = 0;
  size_t second_origin = 0;
};

/// The calls of a depth-first chain, worked out at planning. The rows that a call writes never wrap
/// round their ring, nor do those that it reads row for row.
struct BandSchedule {
  std::vector<size_t> ring_rows;  ///< For each tensor; the chain's inputs and output are whole.
  std::vector<std::vector<BandCall>> strips;
};

BandSchedule schedule_bands(std::span<const ChainTensor> tensors, const Tiling& tiling);

}  // namespace lamina::cpu
