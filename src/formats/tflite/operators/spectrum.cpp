// The Fourier transform with which audio models start, and the ways out of complex numbers.

#include <algorithm>

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/layers/signal.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Values rfft2d(Site& site) {
  const Integers lengths = site.integers(1);
  if (lengths.size() != 2 || std::ranges::min(lengths) < 1) {
    invalid("the lengths are {}; two positive ones are expected", to_string(lengths));
  }
  const Shape input = site.shape(0, 2);
  const int64_t rows = std::min(input[input.rank() - 2], lengths[0]);
  const Value across = add_layer(FourierTransform{.length = lengths[1], .one_sided = true},
                                 {unsqueeze(slice(site.in(0), -2, 0, rows), -1)});
  if (lengths[0] == 1 && rows == 1) return {across};
  const Value down = add_layer(FourierTransform{lengths[0]}, {move_axis(across, -3, -2)});
  return {move_axis(down, -2, -3)};
}

Values real(Site& site) { return {pick(site.in(0), -1, 0)}; }

Values imag(Site& site) { return {pick(site.in(0), -1, 1)}; }

Values complex_abs(Site& site) { return {add_layer(ComplexAbs{}, {site.in(0)})}; }

constexpr Translator complex_translator(std::string_view name, Values (*convert)(Site&),
                                        Slots values = {}) {
  return {.name = name, .convert = convert, .needs = {values, Extents::All}, .takes_complex = true};
}

constexpr Translator kSpectrumTranslators[] = {
    complex_translator("COMPLEX_ABS", complex_abs),
    complex_translator("IMAG", imag),
    complex_translator("REAL", real),
    complex_translator("RFFT2D", rfft2d, {1}),
};

}  // namespace

std::span<const Translator> spectrum_translators() { return kSpectrumTranslators; }

}  // namespace lamina::tflite
