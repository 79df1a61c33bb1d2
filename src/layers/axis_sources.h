#pragma once

// The usual forms of `LayerType::axis_sources`.

#include "lamina/layer_type.h"
#include "lamina/layers/window.h"
#include "layers/extents.h"

namespace lamina {

using AxisSources = std::vector<InputAxis>;

/// The same axis of the first input, if `is_kept`.
inline AxisSources kept_if(bool is_kept, size_t axis) {
  return is_kept ? AxisSources{{0, axis}} : AxisSources{};
}

inline AxisSources keeps_shape(const Operation& /*operation*/, size_t /*output*/, size_t axis) {
  return kept_if(true, axis);
}

/// For a layer that replaces each row of its first input with another.
inline AxisSources keeps_rows(const Operation& operation, size_t /*output*/, size_t axis) {
  return kept_if(axis + 1 < operation.output().shape.rank(), axis);
}

/// For a layer that changes only the extent of its `axis`.
template <class T>
AxisSources keeps_other_axes(const Operation& operation, size_t /*output*/, size_t axis) {
  return kept_if(axis != resolve_axis(operation.as<T>().axis, operation.output().shape.rank()),
                 axis);
}

/// The axes of the first `inputs` inputs that line up with `axis`, counting from the end.
inline AxisSources aligned_axes(const Operation& operation, size_t inputs, size_t axis) {
  const size_t from_end = operation.output().shape.rank() - axis;
  AxisSources sources;
  for (size_t slot = 0; slot < inputs; ++slot) {
    const size_t rank = operation.input(slot).shape.rank();
    if (rank >= from_end) sources.push_back({slot, rank - from_end});
  }
  return sources;
}

/// Whether a window of `size` cells gives as many outputs along spatial `axis` as it has inputs.
template <class Windowed>
bool keeps_extent(const Windowed& layer, size_t axis, int64_t size) {
  if (layer.strides[axis] != 1) return false;
  if (layer.padding != Padding::Explicit) return true;
  return size != kUnknown && int64_t{layer.pad_before[axis]} + layer.pad_after[axis] ==
                                 (size - 1) * layer.dilations[axis];
}

}  // namespace lamina
