#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/budget.h"
#include "lamina/layers/signal.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

using Unary = UnaryOperation;

constexpr double kTurn = 2 * std::numbers::pi;

/// a0 - a1 cos(t) + a2 cos(2t), over one turn.
Values cosine_window(const Operator& op, double a0, double a1, double a2) {
  const int64_t size = op[0].integer();
  const double period = static_cast<double>(size) - (op.flag("periodic", true) ? 0 : 1);
  const Value angle = iota(op.graph(), size, 0, DataType::Float64) * (kTurn / period);
  const Value window = a0 - (unary(Unary::Cos, angle) * a1) + (unary(Unary::Cos, angle * 2) * a2);
  return {cast(window, op.type("output_datatype", DataType::Float32))};
}

Values hann_window(const Operator& op) { return cosine_window(op, 0.5, 0.5, 0); }

Values hamming_window(const Operator& op) {
  if (op.opset() < 29) return cosine_window(op, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(op, op.real("alpha", 0.54F), op.real("beta", 0.46F), 0);
}

Values blackman_window(const Operator& op) { return cosine_window(op, 0.42, 0.5, 0.08); }

Values dft(const Operator& op) {
  const int32_t axis =
      op[0].axis(op.has(2) ? op[2].integer() : op.integer("axis", op.opset() < 20 ? 1 : -2));
  if (axis == op[0].rank() - 1) invalid("axis {} holds the real and imaginary parts", axis);
  FourierTransform layer{.length = op.has(1) ? op[1].integer() : op[0].extent(axis),
                         .inverse = op.flag("inverse"),
                         .one_sided = op.flag("onesided")};
  if (layer.inverse && layer.one_sided && !op.has(1)) layer.length = 2 * (layer.length - 1);
  return {move_axis(add_layer(layer, {move_axis(op[0], axis, -2)}), -2, axis)};
}

Values stft(const Operator& op) {
  const Value signal = op[0].rank() == 2 ? unsqueeze(op[0], 2) : op[0];
  signal.require_rank("the signal", 3, 3);
  FourierTransform layer{.one_sided = op.flag("onesided", true), .frame_step = op[1].integer()};
  if (layer.frame_step < 1) invalid("frame_step is {}, but must be positive", layer.frame_step);
  if (op.has(3)) {
    layer.length = op[3].integer();
  } else {
    layer.length = op.has(2) ? op[2].elements() : signal.extent(1);
  }
  return {add_layer(layer, {signal, op.optional(2)})};
}

/// Triangles whose corners are evenly spaced in pitch, and then moved down to whole bins.
Values mel_weight_matrix(const Operator& op) {
  const int64_t filters = op[0].integer();
  const int64_t length = op[1].integer();
  if (filters < 0 || length < 0) invalid("it has {} filters for a length of {}", filters, length);
  const TensorInfo info{{(length / 2) + 1, filters}, DataType::Float64};
  check_tensor_bytes(info, op.limits());
  const double low = std::log1p(op[3].real() / 700);
  const double step = (std::log1p(op[4].real() / 700) - low) / (static_cast<double>(filters) + 2);
  const auto corner = [&, points = op[1].real() + 1, rate = op[2].real()](int64_t index) {
    const double pitch = (static_cast<double>(index) * step) + low;
    return std::floor((std::exp(pitch) - 1) * 700 * points / rate);
  };
  Tensor matrix = Tensor::uninitialized(info);
  const std::span<double> weights = matrix.values<double>();
  for (int64_t filter = 0; filter < filters; ++filter) {
    const double lower = corner(filter);
    const double centre = corner(filter + 1);
    const double upper = corner(filter + 2);
    for (int64_t row = 0; row < info.shape[0]; ++row) {
      const auto bin = static_cast<double>(row);
      const double slope =
          bin < centre ? (bin - lower) / (centre - lower) : (upper - bin) / (upper - centre);
      weights[(row * filters) + filter] = bin == centre ? 1 : std::max(slope, 0.0);
    }
  }
  return {constant(op.graph(), matrix.converted(op.type("output_datatype", DataType::Float32)))};
}

constexpr Translator kSignalTranslators[] = {
    {"BlackmanWindow", blackman_window, "$size", "output_datatype periodic"},
    {"DFT", dft, "input $dft_length $axis", "axis inverse onesided"},
    {"HammingWindow", hamming_window, "$size", "alpha beta output_datatype periodic"},
    {"HannWindow", hann_window, "$size", "output_datatype periodic"},
    {"MelWeightMatrix", mel_weight_matrix,
     "$num_mel_bins $dft_length $sample_rate $lower_edge_hertz $upper_edge_hertz",
     "output_datatype"},
    {"STFT", stft, "signal $frame_step window $frame_length", "onesided"},
};

}  // namespace

Translators signal_translators() { return kSignalTranslators; }

}  // namespace lamina::onnx
