#include "lamina/layers/compressed.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "conformance/bounds/analysis.h"
#include "conformance/cases/evaluate.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/recurrent.h"

namespace lamina::conformance {
namespace {

/// A layer's codes, with scales and zero points in the slots from `scales_slot` on.
struct CodedInput {
  const Analysis& analysis;
  size_t codes_slot;
  size_t scales_slot;
  Decompress coding;
  /// For codes with a vector of scales: their shape as a matrix.
  std::optional<Shape> matrix{};

  bool has(size_t slot) const { return analysis.operation.has_input(slot); }

  Reals values() const { return with_scales(has(scales_slot) ? analysis.x[scales_slot] : Reals()); }

  /// How far the values may be off, if the scales have errors, or are denormals that are flushed.
  Reals errors(bool may_flush) const {
    if (!has(scales_slot)) return Reals(analysis.inputs[codes_slot].info().elements());
    Reals scales = analysis.errors[scales_slot];
    for (size_t i = 0; may_flush && i < scales.size(); ++i) {
      const double magnitude = std::abs(analysis.x[scales_slot][i]);
      if (magnitude < kFlushed) scales[i] += magnitude;
    }
    return abs(with_scales(scales));
  }

  Reals with_scales(const Reals& scales) const {
    std::vector<Tensor> inputs{analysis.inputs[codes_slot], {}, {}};
    if (has(scales_slot))
      inputs[1] =
          as_tensor(analysis.inputs[scales_slot].shape(), scales).converted(DataType::Float32);
    if (has(scales_slot + 1)) inputs[2] = analysis.inputs[scales_slot + 1];
    for (size_t slot = 0; matrix && slot < inputs.size(); ++slot) {
      Shape shape = *matrix;
      if (slot > 0) shape[static_cast<size_t>(coding.axis)] = 1;
      if (inputs[slot])
        inputs[slot] = inputs[slot].viewed_as(inputs[slot].info().with_shape(shape));
    }
    return evaluate(coding, inputs)[0].to_reals();
  }
};

/// Quantising moves a value by less than a step. If any value that shares its scale has an error,
/// it may also land on the neighbouring step, and if it `may_stay` it need not move at all. Makes
/// `x` the magnitudes that are multiplied.
void allow_steps(std::span<double> x, std::span<double> errors, bool may_stay) {
  double peak = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    const double reach = std::abs(x[i]) + errors[i];
    peak = std::isnan(reach) ? reach : std::max(peak, reach);
  }
  const double step = std::max<double>(peak / 127, std::numeric_limits<float>::min());
  const bool may_move = std::ranges::any_of(errors, [](double error) { return error > 0; });
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = std::abs(x[i]) + step;
    if (may_move || may_stay) errors[i] += may_move ? step : step / 2;
  }
}

/// Which of a product's inputs share a scale: each `block` of a row. With a block of 0, none has
/// one.
struct SharedScales {
  size_t block;
  size_t row;
  /// Whether the layer may be run on floats instead.
  bool may_stay;

  static SharedScales of(const Analysis& analysis) {
    constexpr size_t kBlock = 32;
    const Shape& shape = analysis.inputs[0].shape();
    const auto* dense = analysis.layer().get_if<CompressedFullyConnected>();
    if (dense == nullptr || dense->input_quantization == InputQuantization::ByTensor) {
      const bool by_sample =
          dense == nullptr && analysis.operation.as<CompressedConvolution2d>().by_sample;
      const auto count = static_cast<size_t>(shape.elements(by_sample ? 1 : 0, shape.rank()));
      return {count, count, by_sample && analysis.may_be_adapted};
    }
    if (dense->input_quantization == InputQuantization::Never) return {};
    const auto row = static_cast<size_t>(shape.back());
    return {dense->input_quantization == InputQuantization::ByRow ? row : kBlock, row,
            analysis.may_be_adapted};
  }

  void allow(Reals& x, Reals& errors) const {
    for (size_t i = 0; block > 0 && i < x.size();) {
      const size_t count = std::min(block, row - (i % row));
      allow_steps(std::span(x).subspan(i, count), std::span(errors).subspan(i, count), may_stay);
      i += count;
    }
  }
};

/// The bound of the float `layer` on these weights.
Reals plain_product_bound(Analysis& analysis, const Layer& layer, Reals weights,
                          Reals weight_errors) {
  const size_t count = analysis.operation.has_input(2) ? 3 : 2;
  std::vector<Tensor> inputs(analysis.inputs.begin(), analysis.inputs.end());
  inputs.resize(count);
  inputs[1] = Tensor({inputs[1].shape()});
  InputInfos infos;
  for (const Tensor& input : inputs) infos.emplace_back(input.info());
  const Operation operation(layer, infos);
  Analysis plain{operation, inputs, analysis.x, analysis.errors,
                 true,      0,      analysis.y, analysis.epsilon};
  plain.x.resize(count);
  plain.errors.resize(count);
  plain.x[1] = std::move(weights);
  plain.errors[1] = std::move(weight_errors);
  if (has_infinity(analysis.y)) analysis.unrounded = plain.apply(layer, plain.x);
  const SharedScales scales = SharedScales::of(analysis);
  scales.allow(plain.x[0], plain.errors[0]);
  Reals bound = sum_bound(plain);
  analysis.intermediates = std::move(plain.intermediates);
  // In floats, an infinite input leaves an infinity, where its scale would have been NaN.
  if (scales.may_stay) {
    for (size_t i = 0; i < bound.size(); ++i) {
      if (std::isnan(analysis.y[i])) bound[i] = kUnspecified;
    }
  }
  return bound;
}

bool is_finite(const Reals& values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

bool are_tame(const Analysis& analysis) {
  return std::ranges::all_of(
      analysis.x, [](const Reals& x) { return is_finite(x) && largest_magnitude(x) < 1e15; });
}

/// The largest sum of magnitudes down a column.
double heaviest_column(const Reals& matrix, size_t columns) {
  Reals sums(columns);
  for (size_t i = 0; i < matrix.size(); ++i) sums[i % columns] += std::abs(matrix[i]);
  return largest_magnitude(sums);
}

/// How far a weighted sum of quantised values may move if the values lie within `error` of these.
/// The scale follows the range, which trebles the error. A whole step is at stake only near a tie,
/// or if the values `may_stay` floats. `total` and `largest` are of the weights' magnitudes.
double quantized_error(std::span<const double> values, double error, bool may_stay, double total,
                       double largest) {
  if (error == 0 && !may_stay) return 0;
  const double low = std::min(0.0, std::ranges::min(values));
  const double step = (std::max(0.0, std::ranges::max(values)) - low) / 255;
  const auto is_near_tie = [&](double value) {
    return (step / 2) - std::abs(std::remainder(value, step)) <= 3 * error;
  };
  const auto ties = static_cast<double>(std::ranges::count_if(values, is_near_tie));
  const double at_stake = may_stay || is_near_tie(low) ? total : std::min(total, ties * largest);
  return (3 * error * total) + (step * at_stake);
}

}  // namespace

Reals decompression_bound(Analysis& analysis) {
  analysis.unrounded = analysis.y;
  if (!analysis.has_errors) return {};
  return CodedInput{analysis, 0, 1, analysis.operation.as<Decompress>()}.errors(false);
}

Reals compressed_product_bound(Analysis& analysis) {
  const Shape& shape = analysis.inputs[1].shape();
  if (const auto* layer = analysis.layer().get_if<CompressedFullyConnected>()) {
    const FullyConnected plain{layer->inputs_major};
    if (is_float(analysis.inputs[1].type()))
      return plain_product_bound(analysis, plain, analysis.x[1], analysis.errors[1]);
    const CodedInput weights{
        analysis, 1, 3, {layer->inputs_major ? 0 : 1, layer->block, layer->zero_point}};
    // A sum of codes is finite, whatever its terms would be if each were scaled.
    Reals values = weights.values();
    if (!is_finite(values) || (weights.has(3) && !is_finite(analysis.x[3])))
      return Reals(analysis.y.size(), kUnspecified);
    return plain_product_bound(analysis, plain, std::move(values), weights.errors(true));
  }
  const auto& layer = analysis.operation.as<CompressedConvolution2d>();
  const CodedInput weights{analysis, 1, 3, {1}, Shape{shape[0], shape.elements(1, 4)}};
  Reals bound = plain_product_bound(
      analysis,
      Convolution2d{layer.strides, layer.dilations, layer.padding, layer.pad_before,
                    layer.pad_after, layer.groups, layer.layout},
      weights.values(), weights.errors(true));
  // A scale of NaN may also reach an output that sees nothing but padding.
  const bool has_scale = is_finite(analysis.x[0]) &&
                         largest_magnitude(analysis.x[0]) < std::numeric_limits<float>::max() / 2;
  for (size_t i = 0; !has_scale && i < bound.size(); ++i) {
    if (!std::isnan(analysis.y[i])) bound[i] = kUnspecified;
  }
  return bound;
}

// One error for each tensor is followed through the steps. A gate's slope is at most 1/4, and that
// of tanh 1.
Reals compressed_lstm_bound(Analysis& analysis) {
  using namespace compressed_lstm_slot;
  analysis.unrounded = analysis.y;
  const Reals outputs = evaluate(analysis.layer(), analysis.inputs)[0].to_reals();
  if (!are_tame(analysis)) return Reals(analysis.y.size(), kUnspecified);
  const size_t gates = analysis.x[kBias].size();
  const size_t size = analysis.x[kOutputState].size();
  const size_t steps = outputs.size() / size;
  const auto largest_error = [&](size_t slot) { return largest_magnitude(analysis.errors[slot]); };
  const auto error_of_product = [&](size_t slot) {
    const Shape& shape = analysis.inputs[slot].shape();
    const CodedInput weights{analysis, slot, slot + 1, {0}, shape};
    const Reals values = weights.values();
    const double weight = heaviest_column(values, gates);
    const double largest = largest_magnitude(values);
    const double own = (sum_factor(static_cast<double>(shape[0])) * analysis.epsilon * weight) +
                       heaviest_column(weights.errors(true), gates);
    return [&analysis, weight, largest, own](std::span<const double> x, double error) {
      return quantized_error(x, error, analysis.may_be_adapted, weight, largest) +
             (own * largest_magnitude({x.begin(), x.end()}));
    };
  };
  const double rounding = kFewUlps * analysis.epsilon;
  const double projected =
      error_of_product(kInputWeights)(analysis.x[kInput], largest_error(kInput)) +
      largest_error(kBias) + (rounding * largest_magnitude(analysis.x[kBias]));
  const auto recurrent = error_of_product(kRecurrentWeights);

  Reals sequence(outputs.size());
  std::span<const double> state = analysis.x[kOutputState];
  double state_error = largest_error(kOutputState);
  double cell_error = largest_error(kCellState);
  double cell = largest_magnitude(analysis.x[kCellState]);
  for (size_t step = 0; step < steps; ++step) {
    const double sum_error = projected + recurrent(state, state_error);
    cell_error += (sum_error * ((cell / 4) + 1.25)) + (2 * rounding * (cell + 1));
    cell += 1;
    state_error = (sum_error / 4) + cell_error + (2 * rounding);
    const size_t time = analysis.operation.as<CompressedLstm>().reverse ? steps - 1 - step : step;
    state = std::span(outputs).subspan(time * size, size);
    std::ranges::fill(std::span(sequence).subspan(time * size, size), state_error);
  }
  return analysis.slot == 0 ? sequence : Reals(size, analysis.slot == 1 ? state_error : cell_error);
}

// With codes, quantising moves each sum no further than an error in its bias would.
Reals recurrent_bound(Analysis& analysis) {
  namespace slots = recurrent_slot;
  // Unbounded gates may run away. The state is a term of the next step, which then overflows.
  if (has_infinity(analysis.y)) return Reals(analysis.y.size(), kUnspecified);
  if (!analysis.operation.has_input(slots::kScales)) return sensitivity_bound(analysis);
  analysis.unrounded = analysis.y;
  if (!are_tame(analysis)) return Reals(analysis.y.size(), kUnspecified);
  std::vector<Tensor> inputs(analysis.inputs.begin(), analysis.inputs.begin() + slots::kScales);
  std::vector<Reals> x = analysis.x;
  std::vector<Reals> errors = analysis.errors;
  const size_t sums = x[slots::kScales].size();
  double moved = 0;
  const auto expand = [&](size_t slot, size_t scales, double largest_factor) {
    const Shape shape = inputs[slot].shape();
    const Reals values = CodedInput{analysis, slot, scales, {0}, shape}.values();
    moved += largest_factor / 127 * heaviest_column(values, sums);
    inputs[slot] = evaluate(Transpose{{1, 0}}, std::vector{as_tensor(shape, values)})[0].converted(
        DataType::Float32);
    x[slot] = inputs[slot].to_reals();
    errors[slot].assign(values.size(), 0);
  };
  expand(slots::kWeights, slots::kScales,
         analysis.has_errors ? largest_magnitude(x[slots::kInput]) : 0);
  expand(slots::kRecurrentWeights, slots::kRecurrentScales,
         std::max(largest_magnitude(x[slots::kOutputState]),
                  largest_magnitude(evaluate(analysis.layer(), analysis.inputs)[0].to_reals())));
  if (!inputs[slots::kBias]) {
    inputs[slots::kBias] = Tensor({{static_cast<int64_t>(sums)}});
    x[slots::kBias] = errors[slots::kBias] = Reals(sums);
  }
  for (double& error : errors[slots::kBias]) error += moved;
  x.resize(inputs.size());
  errors.resize(inputs.size());
  InputInfos infos;
  for (const Tensor& input : inputs)
    infos.push_back(input ? std::optional(input.info()) : std::nullopt);
  const Operation operation(analysis.layer(), infos);
  Analysis plain{operation, inputs, x, errors, true, analysis.slot, analysis.y, analysis.epsilon};
  return sensitivity_bound(plain);
}

}  // namespace lamina::conformance
