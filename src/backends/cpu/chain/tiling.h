#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/topology.h"
#include "cpu/chain/tensor.h"

namespace lamina::cpu {

/// How a chain is run. Its last tensor is its output.
///
/// Depth first: each image is cut into `strips` of output rows, one for each task, and a strip is
/// computed `band` rows at a time through all ops, so that the rows between them stay in cache.
/// Neighbouring strips recompute the rows that both need, and threads meet only at the end.
///
/// Op by op: the threads share each op of a whole image and meet after it. This suits
/// small images with large weights, where strips would recompute much and each read every weight.
struct Tiling {
  bool depth_first = true;
  bool threaded = false;
  size_t strips = 1;
  size_t band = 1;
  double cycles = 0;  ///< An estimate, good for comparing ways to run the same layers.
};

Tiling choose_tiling(std::span<const ChainTensor> tensors, size_t batch, const Team& team);

/// How threads share one op of a whole image.
struct Split {
  size_t tasks = 1;
  bool by_channel = false;
};

Split choose_split(std::span<const ChainTensor> tensors, size_t tensor, const Team& team);

/// The rows of each tensor that these rows of the last depend on.
std::vector<Interval> rows_needed(std::span<const ChainTensor> tensors, Interval output);

/// The size of a core's second-level cache.
size_t l2_bytes();

}  // namespace lamina::cpu
