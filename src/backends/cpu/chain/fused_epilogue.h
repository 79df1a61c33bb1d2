#pragma once

#include <vector>

#include "cpu/products/epilogue.h"
#include "cpu/products/row_kernels.h"
#include "lamina/graph.h"
#include "lamina/operation.h"

namespace lamina::cpu {

/// What follows a layer's sums: its own requantisation, and the elementwise layers fused into it.
class FusedEpilogue {
 public:
  FusedEpilogue() = default;
  /// The epilogue of a filter or a quantised Add, on its own.
  explicit FusedEpilogue(const Operation& operation);

  /// Takes in `node`, which reads the `result` so far, if an epilogue can carry it out.
  bool absorb(const Graph& graph, const Node& node, TensorId result);

  /// The tensor to add, or `kAbsent`.
  TensorId residual() const { return residual_; }
  const Bounds& bounds() const { return epilogue_.bounds; }
  /// With its values for each channel repeated, if there are fewer than `count`.
  FusedEpilogue repeated_to(size_t count) const;
  /// It points into this object.
  Epilogue epilogue(Format format) const;

 private:
  bool absorb_activation(const Layer& layer);
  bool absorb_binary(const Graph& graph, const Node& node, TensorId result);
  bool absorb_curve(Curve curve, std::vector<float> slopes);
  void clamp(Bounds bounds);

  size_t channels_ = 0;
  ByteCoding coding_;
  Epilogue epilogue_;
  bool clamps_ = false;
  std::vector<float> scales_;
  std::vector<float> shifts_;
  std::vector<float> slopes_;
  TensorId residual_ = kAbsent;
};

}  // namespace lamina::cpu
