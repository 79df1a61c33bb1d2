#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "cpu/products/epilogue.h"
#include "cpu/products/row_kernels.h"
#include "lamina/layers/compressed.h"
#include "lamina/layers/window.h"
#include "lamina/operation.h"

namespace lamina::cpu {

/// Whether a compressed product is one of bytes, whose sums are scaled just once.
constexpr bool sums_whole_rows(InputQuantization rounding) {
  return rounding == InputQuantization::ByTensor || rounding == InputQuantization::ByRow;
}

/// A convolution of any kind, a fully connected layer, or a product with one matrix, in one form.
/// Its input, weights and bias are in slots 0, 1 and 2.
struct Filter {
  WindowAxis rows;
  WindowAxis columns;
  bool transposed = false;
  /// A volume's rows are its slices, each of several lines. An image's rows have one.
  bool is_volume = false;
  WindowAxis lines{.input = 1, .output = 1};
  size_t groups = 1;
  size_t group_inputs = 0;
  size_t group_outputs = 0;
  /// Elements between the weights of adjacent output channels, taps and input channels.
  size_t output_step = 0;
  size_t tap_step = 0;
  size_t input_step = 0;
  /// Whether it is a compressed layer, and what that does with its float input.
  std::optional<InputQuantization> compression{};

  /// Nothing if the layer is none of these.
  static std::optional<Filter> of(const Operation& operation);

  size_t inputs() const { return groups * group_inputs; }
  size_t outputs() const { return groups * group_outputs; }
  size_t taps() const { return static_cast<size_t>(rows.size * lines.size * columns.size); }
  /// Adjacent taps make one run of inputs, which matters when a pixel has only three channels.
  size_t run_taps() const {
    return groups == 1 && !transposed && columns.dilation == 1 ? static_cast<size_t>(columns.size)
                                                               : 1;
  }
  bool is_pointwise() const;
  /// Whether its images are one row, in and out, and its window too.
  bool is_line() const;
  bool is_dynamic() const { return compression && sums_whole_rows(*compression); }
  /// Whether each output channel reads just one input channel, of its own.
  bool is_by_channel() const {
    return groups > 1 && group_inputs == 1 && group_outputs == 1 && !is_dynamic();
  }
  /// Tells apart the ways in which the same constant can be read as this filter's weights.
  std::string weight_key(const TensorInfo& weights) const;
};

/// The format of a float32, int32, int8 or uint8 tensor, or of symmetric int16. 4-bit codes count
/// as bytes.
Format format_of(const TensorInfo& info);

/// How an 8-bit tensor with one zero point is stored.
ByteCoding coding_of(const TensorInfo& info);

}  // namespace lamina::cpu
