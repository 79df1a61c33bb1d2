#pragma once

// Checks shared by the layers that do arithmetic on real numbers. Each throws InvalidModel; `what`
// names the value in the message.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "lamina/layers/window.h"
#include "layers/index_geometry.h"
#include "layers/operands.h"

namespace lamina {

void require_at_least(int64_t value, int64_t least, std::string_view what);
void require_finite(float value, std::string_view what);
/// These two also require a finite value.
void require_positive(float value, std::string_view what);
void require_not_negative(float value, std::string_view what);

/// Float, or quantised per tensor in 8 or 16 bits.
void require_real_data(const Operands& in, size_t slot);

/// The types of a sum of products: data in slot 0, weights in slot 1 and a bias in slot 2, if there
/// is one. `channel_axis` is the weights' axis of output channels.
void require_product_types(const Operands& in, size_t channel_axis);

/// The output's shape, for data [..., I], a matrix of weights and an optional bias [O].
Shape dense_shape(const Operands& in, size_t channel_axis);

/// Codes as `Decompress` takes them, with their scales, and zero points in the slot after those.
/// `parameters` is the shape of the last two.
void require_codes(const Operands& in, size_t codes_slot, size_t scales_slot,
                   const Shape& parameters);

constexpr size_t channel_axis(Layout layout, size_t rank) {
  return layout == Layout::ChannelsLast ? rank - 1 : 1;
}

/// How far a quantised tensor's stored values may lie from their zero point.
int64_t largest_centred(const TensorInfo& info);

/// The distance that `size` taps cover, which must fit in 32 bits. `size` may be `kUnknown`.
int64_t window_span(int64_t size, int64_t dilation);

}  // namespace lamina
