#pragma once

// What the backends' Fourier transforms share.

#include <algorithm>
#include <complex>
#include <cstddef>
#include <numbers>

#include "lamina/layers/signal.h"
#include "lamina/operation.h"

namespace lamina {

/// A `FourierTransform` as rows, each of which is a signal or one of its frames.
struct FourierRows {
  FourierTransform layer;
  size_t length;
  size_t count;
  /// Of each row of the input: the samples that count, and the parts of each.
  size_t samples;
  size_t parts;
  /// The same for the output.
  size_t outputs;
  size_t output_parts;
  /// Of each signal.
  size_t frames;
  size_t signal_samples;

  /// The output must not be empty.
  explicit FourierRows(const Operation& operation)
      : layer(operation.as<FourierTransform>()), length(static_cast<size_t>(layer.length)) {
    const auto from_end = [](const TensorInfo& info, size_t place) {
      return static_cast<size_t>(info.shape[info.shape.rank() - place]);
    };
    parts = from_end(operation.input(0), 1);
    signal_samples = from_end(operation.input(0), 2);
    output_parts = from_end(operation.output(), 1);
    outputs = from_end(operation.output(), 2);
    frames = layer.frame_step != 0 ? from_end(operation.output(), 3) : 1;
    count = operation.output().elements() / (outputs * output_parts);
    samples = std::min(signal_samples, gives_reals() ? (length / 2) + 1 : length);
  }

  bool gives_reals() const { return output_parts == 1; }
  /// Whether a frequency is its own mirror image, so that a real signal has it real.
  bool is_own_mirror(size_t frequency) const { return frequency == 0 || 2 * frequency == length; }
  bool takes_reals() const { return parts == 1 && !layer.inverse; }
  /// The element of the input at which a row starts.
  size_t start(size_t row) const {
    const auto step = static_cast<size_t>(layer.frame_step);
    return ((row / frames * signal_samples) + (row % frames * step)) * parts;
  }
};

/// A real part that cancels to zero becomes this share of the signal's sum. Other engines always
/// leave some rounding error there, and models divide by it to find a phase.
inline constexpr float kVanishingShare = 0x1p-40F;

/// exp(-2 pi i turn / length).
inline std::complex<double> unit_root(size_t turn, size_t length) {
  return std::polar(
      1.0, -2 * std::numbers::pi * static_cast<double>(turn) / static_cast<double>(length));
}

/// Bluestein's method makes a transform of any length a convolution with the chirp
/// exp(-pi i k^2 / length). This calls `visit(k, chirp)` for each k below `length`.
template <class Visit>
void for_each_chirp(size_t length, const Visit& visit) {
  // The square is kept below one turn, which loses nothing to rounding.
  for (size_t k = 0, square = 0; k < length; square = (square + (2 * k++) + 1) % (2 * length)) {
    visit(k, unit_root(square, 2 * length));
  }
}

}  // namespace lamina
