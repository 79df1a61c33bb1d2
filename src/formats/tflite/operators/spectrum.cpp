// The Fourier transform with which audio models start, and the ways out of complex numbers.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/layers/matrix.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

/// The transform is a matrix product, whose weights grow with the square of this.
constexpr int64_t kLongestTransform = 4096;

/// The weights that take `samples` numbers of `parts` parts to the first `bins` complex terms of a
/// transform of `length`.
ConstantData fourier_weights(int64_t length, int64_t bins, int64_t samples, int64_t parts) {
  const TensorInfo info{{bins * 2, samples * parts}};
  return {info, [=] {
            std::vector<float> cosines(length);
            std::vector<float> sines(length);
            for (int64_t turn = 0; turn < length; ++turn) {
              const double angle =
                  2 * std::numbers::pi * static_cast<double>(turn) / static_cast<double>(length);
              cosines[turn] = static_cast<float>(std::cos(angle));
              sines[turn] = static_cast<float>(std::sin(angle));
            }
            Tensor weights = Tensor::uninitialized(info);
            for (int64_t bin = 0; bin < bins; ++bin) {
              float* real = weights.values<float>().data() + (bin * 2 * samples * parts);
              float* imaginary = real + (samples * parts);
              for (int64_t sample = 0; sample < samples; ++sample) {
                const int64_t turn = bin * sample % length;
                real[sample * parts] = cosines[turn];
                imaginary[sample * parts] = -sines[turn];
                if (parts == 1) continue;
                real[(sample * parts) + 1] = sines[turn];
                imaginary[(sample * parts) + 1] = cosines[turn];
              }
            }
            return weights;
          }};
}

Values rfft2d(Site& site) {
  const Integers lengths = site.integers(1);
  if (lengths.size() != 2 || std::ranges::min(lengths) < 1) {
    invalid("the lengths are {}; two positive ones are expected", to_string(lengths));
  }
  if (std::ranges::max(lengths) > kLongestTransform) {
    refuse("its lengths {} are above {}", to_string(lengths), kLongestTransform);
  }
  const Shape input = site.shape(0, 2);
  const size_t batch_rank = input.rank() - 2;
  const int64_t batch = input.elements(0, batch_rank);
  // A longer input is cropped, and the zeros that pad a shorter one need no weights.
  const int64_t rows = std::min(input[batch_rank], lengths[0]);
  const int64_t columns = std::min(input.back(), lengths[1]);
  const int64_t bins = (lengths[1] / 2) + 1;
  const auto transform = [&](Value data, const ConstantData& weights) {
    return add_layer(FullyConnected{},
                     {data, Value(site.graph(), site.graph().add_constant(weights))});
  };

  Value data = reshape(site.in(0), {batch, input[batch_rank], input.back()});
  data = slice(slice(data, 1, 0, rows), 2, 0, columns);
  data = transform(data, fourier_weights(lengths[1], bins, columns, 1));
  if (lengths[0] > 1) {
    data = move_axis(reshape(data, {batch, rows, bins, 2}), 1, 2);
    data = transform(reshape(data, {batch, bins, rows * 2}),
                     fourier_weights(lengths[0], lengths[0], rows, 2));
    data = move_axis(reshape(data, {batch, bins, lengths[0], 2}), 1, 2);
  }
  Integers shape(input.begin(), input.begin() + batch_rank);
  shape.insert(shape.end(), {lengths[0], bins, 2});
  return {reshape(data, shape)};
}

Values real(Site& site) { return {pick(site.in(0), -1, 0)}; }

Values imag(Site& site) { return {pick(site.in(0), -1, 1)}; }

Values complex_abs(Site& site) {
  const Value squares = site.in(0) * site.in(0);
  return {unary(UnaryOperation::Sqrt, pick(squares, -1, 0) + pick(squares, -1, 1))};
}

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
