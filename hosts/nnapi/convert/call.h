#pragma once

#include <span>
#include <vector>

#include "convert/table.h"
#include "failure.h"

namespace lamina::nnapi {

using Integers = std::vector<int64_t>;

/// A count of samples or blocks that each get layers of their own. Throws if there are too many.
int64_t unrolled(int64_t count);
/// An extent as an int32. Throws if it does not fit.
int32_t narrowed(double value);

/// One operation while it turns into layers. Its inputs have static shapes, and its parameters are
/// constants.
class Site {
 public:
  Site(Graph& graph, std::span<const TensorId> inputs, std::span<const TensorInfo> outputs)
      : graph_(graph), inputs_(inputs), outputs_(outputs) {}

  std::span<const TensorId> inputs() const { return inputs_; }
  /// As the model declares them.
  std::span<const TensorInfo> outputs() const { return outputs_; }

  /// `kAbsent` if the slot has no value, or is past the end.
  TensorId operator[](size_t slot) const { return slot < inputs_.size() ? inputs_[slot] : kAbsent; }
  bool has(size_t slot) const { return (*this)[slot] != kAbsent; }
  TensorInfo info(TensorId tensor) const { return graph_.info(tensor); }
  Shape shape(TensorId tensor) const { return graph_.info(tensor).shape; }
  /// The shape of an input that must have this rank.
  Shape shape(size_t slot, size_t rank) const;
  /// Throws unless the input has this shape, in which `kUnknown` stands for any extent.
  void require_shape(size_t slot, const Shape& expected) const;

  int32_t integer(size_t slot) const;
  int32_t integer_or(size_t slot, int32_t otherwise) const {
    return has(slot) ? integer(slot) : otherwise;
  }
  bool flag(size_t slot) const { return integer_or(slot, 0) != 0; }
  float real(size_t slot) const;
  /// A real that must be finite and above zero.
  float positive(size_t slot) const;
  Integers integers(size_t slot) const;
  /// One of `rank` axes, counted from the front. The last, if the slot is absent.
  size_t axis(size_t slot, size_t rank) const;

  /// A layer whose output is quantised as its first input.
  TensorId add(Layer layer, Tensors inputs);
  Tensors add_multi(Layer layer, Tensors inputs);
  /// A layer whose output is quantised as the operation's.
  TensorId compute(Layer layer, Tensors inputs);
  TensorId constant(const Tensor& value);
  TensorId reshape(TensorId tensor, std::span<const int64_t> extents);
  TensorId reshape(TensorId tensor, const Shape& shape) { return reshape(tensor, shape.extents()); }
  /// `size` cells from `begin` along one axis; -1 runs to the end.
  TensorId slice(TensorId tensor, size_t axis, int64_t begin, int64_t size);
  TensorId concat(int32_t axis, Tensors tensors);
  /// Cuts tensors down to as many rows as a run finds in `count`.
  Tensors first_rows(Tensors tensors, TensorId count);
  /// Applies the FuseCode in `slot`.
  TensorId activate(TensorId tensor, size_t slot);
  /// A float or quantised input as float32; absent if it is.
  TensorId widened(size_t slot);

  /// Makes a conversion's results what the model declares. Throws if they cannot be.
  Tensors conformed(Tensors results);

 private:
  Graph& graph_;
  std::span<const TensorId> inputs_;
  std::span<const TensorInfo> outputs_;
};

}  // namespace lamina::nnapi
