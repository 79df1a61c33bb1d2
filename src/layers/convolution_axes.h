#pragma once

#include <cstddef>

#include "lamina/layers/compressed.h"
#include "lamina/layers/convolution.h"
#include "layers/define.h"

namespace lamina {

/// Which axis of a convolution's weights holds what.
struct WeightAxes {
  size_t outputs;
  size_t inputs;
  size_t first_tap;
};

constexpr WeightAxes weight_axes(
    const OneOf<Convolution2d, CompressedConvolution2d, TransposeConvolution2d> auto& layer) {
  return layer.layout == Layout::ChannelsLast ? WeightAxes{0, 3, 1} : WeightAxes{0, 1, 2};
}
constexpr WeightAxes weight_axes(const DepthwiseConvolution2d&) { return {3, 0, 1}; }
constexpr WeightAxes weight_axes(const OneOf<Convolution3d, TransposeConvolution3d> auto&) {
  return {4, 3, 0};
}

template <class T>
concept TransposedConvolution = OneOf<T, TransposeConvolution2d, TransposeConvolution3d>;

}  // namespace lamina
