#include <algorithm>
#include <cmath>
#include <numbers>

#include "lamina/layers/control_flow.h"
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

struct Transform {
  int64_t length;
  bool is_inverse;
  bool is_one_sided;
};

/// The transform along the last axis but one, as a matrix product. The last axis holds the real
/// part, and the imaginary one if there is any. Sums are in float64, as their terms mostly cancel.
Value fourier(Value signal, const Transform& transform) {
  Graph& graph = signal.graph();
  const auto [length, is_inverse, is_one_sided] = transform;
  const int64_t parts = signal.extent(-1);
  if (length < 1 || (parts != 1 && parts != 2))
    invalid("{} has no transform of length {}", to_string(signal.info()), length);
  const int64_t half = (length / 2) + 1;
  const bool gives_reals = is_inverse && is_one_sided;
  const int64_t inputs = std::min(signal.extent(-2), gives_reals ? half : length);
  const int64_t outputs = is_one_sided && !is_inverse ? half : length;
  const int64_t output_parts = gives_reals ? 1 : 2;

  // The matrix is [inputs, parts, outputs, output parts]. An imaginary part is a quarter turn away.
  const auto period = static_cast<double>(length);
  const Value input_index = iota(graph, inputs, 3);
  const Value steps =
      cast(floor_mod(input_index * iota(graph, outputs, 1), period), DataType::Float64);
  const Value quarters =
      iota(graph, parts, 2, DataType::Float64) - iota(graph, output_parts, 0, DataType::Float64);
  Value matrix = unary(
      Unary::Cos, (steps * ((is_inverse ? kTurn : -kTurn) / period)) + (quarters * (kTurn / 4)));
  if (is_inverse) matrix = matrix / period;
  // All but the first and the middle frequency also stand for their mirror images.
  if (gives_reals) matrix = where(equal(floor_mod(input_index * 2, period), 0), matrix, matrix * 2);

  Dims dims = signal.dims();
  dims.pop_back();
  dims.back() = inputs * parts;
  dims.insert(dims.begin(), 1);
  const Value rows = reshape_as(cast(slice(signal, -2, 0, inputs), DataType::Float64), dims);
  const Value y = matmul(rows, reshape(matrix, {inputs * parts, outputs * output_parts}));
  dims.erase(dims.begin());
  dims.back() = outputs;
  dims.emplace_back(output_parts);
  return cast(reshape_as(y, dims), signal.type());
}

Values dft(const Operator& op) {
  const int32_t axis =
      op[0].axis(op.has(2) ? op[2].integer() : op.integer("axis", op.opset() < 20 ? 1 : -2));
  if (axis == op[0].rank() - 1) invalid("axis {} holds the real and imaginary parts", axis);
  Transform transform{op[0].extent(axis), op.flag("inverse"), op.flag("onesided")};
  if (transform.is_inverse && transform.is_one_sided) transform.length = 2 * (transform.length - 1);
  if (op.has(1)) transform.length = op[1].integer();
  return {move_axis(fourier(move_axis(op[0], axis, -2), transform), -2, axis)};
}

Values stft(const Operator& op) {
  const Value signal = op[0].rank() == 2 ? unsqueeze(op[0], 2) : op[0];
  signal.require_rank("the signal", 3, 3);
  const int64_t step = op[1].integer();
  int64_t length = op.has(2) ? op[2].elements() : signal.extent(1);
  if (op.has(3)) length = op[3].integer();
  // Only the samples' places wait for the signal's length.
  const auto places = [length, step](Graph& graph, std::span<const TensorId> inputs) {
    const Value samples(graph, inputs[0]);
    if (step < 1 || length < 1 || length > samples.extent(1))
      invalid("frames of {} samples, {} apart, do not fit {}", length, step,
              to_string(samples.info()));
    const Value starts =
        iota(graph, ((samples.extent(1) - length) / step) + 1, 1) * static_cast<double>(step);
    return ids_of({starts + iota(graph, length)});
  };
  const TensorInfo table{{kUnknown, std::max<int64_t>(length, 0)}, DataType::Int64};
  Value frames = gather(signal, add_layer(Deferred{"STFT", {}, {table}, places}, {signal}), 1);
  if (op.has(2)) frames = frames * unsqueeze(op[2], 1);
  return {fourier(frames, {length, false, op.flag("onesided", true)})};
}

Values mel_weight_matrix(const Operator& op) {
  Graph& graph = op.graph();
  const int64_t filters = op[0].integer();
  const int64_t length = op[1].integer();
  const double low = std::log1p(op[3].real() / 700);
  const double step = (std::log1p(op[4].real() / 700) - low) / (static_cast<double>(filters) + 2);
  const Value pitches = (iota(graph, checked_add(filters, 2), 0, DataType::Float64) * step) + low;
  const Value edges =
      floor((unary(Unary::Exp, pitches) - 1) * 700 * (op[1].real() + 1) / op[2].real());
  const Value lower = slice(edges, 0, 0, filters);
  const Value centre = slice(edges, 0, 1, filters);
  const Value upper = slice(edges, 0, 2, filters);
  const Value bin = iota(graph, (length / 2) + 1, 1, DataType::Float64);
  const Value slope =
      where(bin < centre, (bin - lower) / (centre - lower), (upper - bin) / (upper - centre));
  return {cast(where(equal(bin, centre), 1, maximum(slope, 0)),
               op.type("output_datatype", DataType::Float32))};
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
