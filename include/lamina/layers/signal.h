#pragma once

// A complex tensor is a float one whose last axis holds the real and the imaginary part.

#include <cstdint>

#include "lamina/layer.h"

namespace lamina {

/// The discrete Fourier transform of floats [..., samples, parts], which gives [..., outputs, 2].
/// A signal of one part is real, and its transform's imaginary part is then exactly zero at
/// frequency 0 and at `length / 2`. A real part that would be exactly zero is 2^-40 times the
/// signal's sum. The signal is cut or padded with zeros to `length`, and multiplied by the optional
/// `window` [length].
struct FourierTransform {
  int64_t length = 1;
  /// The inverse divides by `length`. It takes no window and no frames.
  bool inverse = false;
  /// Only the first `length / 2 + 1` frequencies are given. The inverse takes just those, and gives
  /// the real signal [..., length, 1] that has them.
  bool one_sided = false;
  /// Unless it is 0, every frame of `length` samples that starts at a multiple of this is
  /// transformed, which gives [..., frames, outputs, 2].
  int64_t frame_step = 0;
  LAMINA_LAYER(FourierTransform, length, inverse, one_sided, frame_step)
};

/// The magnitudes [...] of complex numbers [..., 2].
struct ComplexAbs {
  LAMINA_LAYER(ComplexAbs)
};

}  // namespace lamina
