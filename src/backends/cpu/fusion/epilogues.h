#pragma once

#include <vector>

#include "cpu/chain/method.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// Which layers may multiply in half precision.
struct HalfPrecision {
  bool for_float16 = false;
  bool for_float32 = false;

  bool allows(const Node& node) const { return node.was_float16 ? for_float16 : for_float32; }
};

/// A layer and the ones that its epilogue has absorbed.
struct FusedLayer {
  std::vector<const Node*> nodes;
  /// Null if the layer cannot be part of a chain; the fields below are then unused.
  const Method* method = nullptr;
  bool is_filter = false;
  FusedEpilogue epilogue{};
  ChainTensor tensor{};
  TensorId input = kAbsent;
  TensorId second = kAbsent;
  Format reads = Format::Float;  ///< The format of those two.

  TensorId output() const { return nodes.back()->outputs[0]; }
};

/// All of a region's layers, in an order in which they can run.
std::vector<FusedLayer> fuse_epilogues(const Region& region, InstructionSet set,
                                       HalfPrecision halves);

}  // namespace lamina::cpu
