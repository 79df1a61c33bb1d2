#include "conformance/expectation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "conformance/bounds/analysis.h"
#include "conformance/cases/evaluate.h"
#include "conformance/generators.h"
#include "lamina/backend/elements.h"
#include "lamina/layers/compressed.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/normalization.h"

namespace lamina::conformance {
namespace {

double epsilon_of(DataType type) {
  if (type == DataType::Float16) return 0x1p-10;
  if (type == DataType::BFloat16) return 0x1p-7;
  return type == DataType::Float64 ? 0x1p-52 : 0x1p-23;
}

double smallest_step(DataType type) {
  if (type == DataType::Float16) return 0x1p-24;
  return type == DataType::BFloat16 ? 0x1p-133 : 0x1p-149;
}

double largest_value(DataType type) {
  return type == DataType::Float16 ? 65504 : std::numeric_limits<float>::max();
}

bool is_open(double tolerance) { return tolerance < 0; }

/// Turns a layer's bound into a tolerance for each of its results, finite or not.
class Settlement {
 public:
  Settlement(const Analysis& analysis, const TensorInfo& output, bool is_chain)
      : analysis_(analysis), output_(output), meets_infinity_(analysis.meets_infinity()) {
    // Fused or widened, a chain need not overflow where one of its layers does.
    if (!is_chain || !has_infinity(analysis.y)) return;
    unrounded_ = analysis.unrounded;
    if (!unrounded_.empty()) return;
    unrounded_ = analysis.layer().type().converts_type
                     ? analysis.x[0]
                     : analysis.apply(analysis.layer(), analysis.x);
  }

  double operator()(size_t index, double bound) const {
    const double y = analysis_.y[index];
    const double reached = analysis_.intermediates.empty() ? 0 : analysis_.intermediates[index];
    const bool overflows = std::isfinite(reached) && reached > largest_value(DataType::Float32);
    if (bound == kUnspecified || overflows) return kUnspecified;
    if (std::isfinite(y)) return with_rounding(y, bound);
    if (std::isinf(y) && !unrounded_.empty() && std::isfinite(unrounded_[index]))
      return kUnspecified;
    // An infinity times a number that may or may not be zero, or among the terms of a sum.
    return meets_infinity_ && (analysis_.has_errors || std::isinf(reached)) ? kNotFinite : 0;
  }

 private:
  /// Widens a bound by the last place of the type that the result is stored in.
  double with_rounding(double y, double bound) const {
    const double epsilon = epsilon_of(output_.type);
    if (!std::isfinite(bound)) {
      if (analysis_.has_errors) return kUnspecified;
      // An infinite operand with a finite result, as in tanh, leaves no terms to measure by.
      bound = (kFewUlps * epsilon * std::abs(y)) + kFlushed;
    }
    if (output_.quantization) return bound == 0 ? 0 : bound + output_.quantization.scale();
    // Elementwise arithmetic keeps its denormals, unless it is fused with a sum of products.
    if (analysis_.has_errors || !analysis_.layer().type().is_elementwise) bound += kFlushed;
    if (bound == 0) return 0;
    if (analysis_.has_errors && std::abs(y) + bound > largest_value(output_.type))
      return kUnspecified;
    return bound + std::max(epsilon * std::abs(y), smallest_step(output_.type));
  }

  const Analysis& analysis_;
  const TensorInfo& output_;
  bool meets_infinity_;
  Reals unrounded_;
};

/// A graph's tensors as CpuRef computes them, with their tolerances.
class Walk {
 public:
  Walk(const Graph& graph, std::span<const Tensor> inputs, bool has_qdq_groups, Latitude latitude)
      : graph_(graph),
        latitude_(latitude),
        values_(graph.tensor_count()),
        tolerances_(graph.tensor_count()),
        terms_(graph.tensor_count()) {
    for (size_t i = 0; i < inputs.size(); ++i)
      values_[index_of(graph.inputs()[i].tensor)] = inputs[i];
    for (const Node& node : graph.nodes()) {
      evaluate(graph, node, values_, latitude.rounding);
      // Such a product is no QDQ group, and may be adapted by more than a step.
      if (node.layer.is<CompressedFullyConnected>()) has_qdq_groups = false;
      if (has_qdq_groups && node.layer.is<Quantize>()) {
        allow_one_step(node);
      } else {
        count_terms(node);
        bound_outputs(node);
        pass_on_open_values(node);
        if (may_be_a_step_off(latitude.rounding, graph.operation(node))) allow_steps(node);
      }
    }
  }

  Expectation at(TensorId tensor) const {
    return {gather(graph_, {&tensor, 1}, values_)[0], tolerances_[index_of(tensor)]};
  }

 private:
  bool is_inexact(TensorId id) const { return id != kAbsent && !tolerances_[index_of(id)].empty(); }

  /// For the `Quantize` that may end a QDQ group. What was unspecified before it stays so.
  void allow_one_step(const Node& node) {
    const TensorInfo& output = graph_.info(node.outputs[0]);
    const Reals& before = tolerances_[index_of(node.inputs[0])];
    Reals& after = tolerances_[index_of(node.outputs[0])];
    after.assign(output.elements(), output.quantization.scale());
    for (size_t i = 0; i < before.size(); ++i) {
      if (is_open(before[i])) after[i] = kUnspecified;
    }
  }

  void allow_steps(const Node& node) {
    for (const TensorId output : node.outputs) {
      const TensorInfo& info = graph_.info(output);
      if (info.is_quantized())
        tolerances_[index_of(output)].assign(info.elements(), info.quantization.scale());
    }
  }

  static bool is_affine(const Layer& layer) {
    using enum BinaryOperation;
    const auto* binary = layer.get_if<ElementwiseBinary>();
    return layer.is<BatchNormalization>() ||
           (binary != nullptr && (binary->operation == Add || binary->operation == Sub ||
                                  binary->operation == Mul || binary->operation == Div));
  }

  void count_terms(const Node& node) {
    if (node.outputs.size() != 1) return;
    double& terms = terms_[index_of(node.outputs[0])];
    const size_t elements = graph_.info(node.outputs[0]).elements();
    if (const auto macs = node.layer.type().macs; macs != nullptr && elements > 0)
      terms = static_cast<double>(macs(graph_.operation(node))) / static_cast<double>(elements);
    const auto is_constant = [&](TensorId input) {
      return input == kAbsent || graph_.constant(input);
    };
    const auto source = std::ranges::find_if_not(node.inputs, is_constant);
    if (is_affine(node.layer) && source != node.inputs.end() &&
        std::all_of(source + 1, node.inputs.end(), is_constant))
      terms = terms_[index_of(*source)];
  }

  /// A constant that is added to a sum of products may become its bias, and so one of its terms.
  void allow_merged_bias(const Node& node, const Analysis& analysis, Reals& bound) const {
    const double terms = terms_[index_of(node.outputs[0])];
    if (!is_affine(node.layer) || terms == 0) return;
    for (size_t i = 0; i < bound.size(); ++i) {
      if (bound[i] != kUnspecified)
        bound[i] += std::sqrt(terms) * analysis.epsilon * std::abs(analysis.y[i]);
    }
  }

  void bound_outputs(const Node& node) {
    const bool has_errors =
        std::ranges::any_of(node.inputs, [&](TensorId id) { return is_inexact(id); });
    const Bound bound = generator_named(node.layer.type_name()).bound;
    for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
      const TensorInfo& output = graph_.info(node.outputs[slot]);
      const bool may_differ = is_float(output.type) || (output.is_quantized() && has_errors);
      if (may_differ && output.elements() > 0 && (has_errors || bound != moved_bound)) {
        tolerances_[index_of(node.outputs[slot])] = tolerance(node, slot, bound, has_errors);
      }
    }
  }

  Reals tolerance(const Node& node, size_t slot, Bound bound, bool has_errors) const {
    const Operation operation = graph_.operation(node);
    const std::vector<Tensor> inputs = gather(graph_, node.inputs, values_);
    const Tensor& output = values_[index_of(node.outputs[slot])];
    Analysis analysis{
        .operation = operation,
        .inputs = inputs,
        .has_errors = has_errors,
        .slot = slot,
        .y = output.to_reals(),
        .epsilon = std::min(epsilon_of(output.type()), epsilon_of(DataType::Float32))};
    analysis.may_be_adapted = latitude_.may_be_adapted;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_real = inputs[i] && Kind::of(inputs[i].info()).is_real();
      const Reals& x = analysis.x.emplace_back(is_real ? inputs[i].to_reals() : Reals());
      Reals& errors = analysis.errors.emplace_back(
          is_inexact(node.inputs[i]) ? tolerances_[index_of(node.inputs[i])] : Reals(x.size()));
      std::ranges::replace_if(errors, is_open, 0);
    }
    Reals result = bound(analysis);
    if (output.type() == DataType::Float16
            ? latitude_.halves_float16
            : output.type() == DataType::Float32 && latitude_.halves_float32)
      allow_half_precision(analysis, result);
    allow_merged_bias(node, analysis, result);
    if (result.empty() && has_infinity(analysis.y)) result.resize(analysis.y.size());
    const Settlement settle(analysis, output.info(), graph_.nodes().size() > 1);
    for (size_t i = 0; i < result.size(); ++i) result[i] = settle(i, result[i]);
    if (std::ranges::all_of(result, [](double error) { return error == 0; })) return {};
    return result;
  }

  /// Whatever depends on a value that is left open is unspecified. A NaN in its place finds those
  /// results; where a type has none, all of them count.
  void pass_on_open_values(const Node& node) {
    std::vector<Tensor> inputs = gather(graph_, node.inputs, values_);
    bool any_is_open = false;
    bool is_traced = true;
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      if (!is_inexact(node.inputs[slot])) continue;
      const Reals& tolerances = tolerances_[index_of(node.inputs[slot])];
      if (std::ranges::none_of(tolerances, is_open)) continue;
      any_is_open = true;
      is_traced &= is_float(inputs[slot].type());
      inputs[slot] = inputs[slot].clone();
      const ElementWriter writer(inputs[slot].info(), inputs[slot].data());
      for (size_t i = 0; is_traced && i < tolerances.size(); ++i) {
        if (is_open(tolerances[i])) writer.set_real(i, std::nan(""));
      }
    }
    if (!any_is_open) return;
    for (const TensorId output : node.outputs) is_traced &= is_float(graph_.info(output).type);
    const std::vector<Tensor> traces =
        is_traced ? evaluate(node.layer, inputs) : std::vector<Tensor>();
    for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
      Reals& tolerances = tolerances_[index_of(node.outputs[slot])];
      tolerances.resize(graph_.info(node.outputs[slot]).elements());
      const Reals trace = is_traced ? traces[slot].to_reals() : Reals();
      for (size_t i = 0; i < tolerances.size(); ++i) {
        if (!is_traced || std::isnan(trace[i])) tolerances[i] = kUnspecified;
      }
    }
  }

  const Graph& graph_;
  Latitude latitude_;
  std::vector<Tensor> values_;
  std::vector<Reals> tolerances_;
  /// How long the sum is that a tensor is, apart from constant factors and addends; or 0.
  std::vector<double> terms_;
};

bool agree(double expected, double found, double tolerance) {
  if (tolerance == kUnspecified || expected == found) return true;
  if (tolerance == kNotFinite) return !std::isfinite(found);
  if (!std::isfinite(expected)) return std::isnan(expected) && std::isnan(found);
  return std::abs(found - expected) <= tolerance;
}

std::string coordinates(const Shape& shape, size_t index) {
  Shape position = shape;
  for (size_t axis = shape.rank(); axis-- > 0; index /= static_cast<size_t>(shape[axis])) {
    position[axis] = static_cast<int64_t>(index) % shape[axis];
  }
  return to_string(position);
}

std::string element_text(const Tensor& tensor, size_t index) {
  if (tensor.type() == DataType::Bool)
    return std::to_string(std::to_integer<int>(tensor.bytes()[index]));
  const ElementReader reader(tensor.info(), tensor.data());
  if (!is_float(tensor.type())) return std::to_string(reader.integer(index));
  return fmt::format("{:.{}g}", reader.real(index), tensor.type() == DataType::Float64 ? 17 : 9);
}

}  // namespace

std::vector<Expectation> expect(const Graph& graph, std::span<const Tensor> inputs,
                                bool has_qdq_groups, Latitude latitude) {
  const Walk walk(graph, inputs, has_qdq_groups, latitude);
  std::vector<Expectation> outputs;
  for (const Port& port : graph.outputs()) outputs.push_back(walk.at(port.tensor));
  return outputs;
}

std::optional<std::string> mismatch(const Expectation& expected, const Tensor& found) {
  const TensorInfo& info = expected.value.info();
  if (found.info().with_shape(found.shape()) != info.with_shape(info.shape)) {
    return fmt::format("is {}, but should be {}", to_string(found.info()), to_string(info));
  }
  if (std::memcmp(found.data(), expected.value.data(), info.bytes()) == 0) return std::nullopt;

  const ElementReader wanted(info, expected.value.data());
  const ElementReader given(info, found.data());
  const auto tolerance = [&](size_t i) {
    const double real = expected.tolerance.empty() ? 0 : expected.tolerance[i];
    return is_open(real) ? real : real / info.quantization.scale();
  };
  const size_t width = size_of(info.type);
  const auto is_right = [&](size_t i) {
    if (is_float(info.type) || !expected.tolerance.empty()) {
      return agree(wanted.stored(i), given.stored(i), tolerance(i));
    }
    return std::memcmp(&found.bytes()[i * width], &expected.value.bytes()[i * width], width) == 0;
  };
  size_t wrong = 0;
  size_t first = 0;
  for (size_t i = info.elements(); i-- > 0;) {
    if (is_right(i)) continue;
    ++wrong;
    first = i;
  }
  if (wrong == 0) return std::nullopt;
  return fmt::format(
      "holds {} at {}, but CpuRef gives {} (tolerance {:.3g}); {} of {} elements are wrong",
      element_text(found, first), coordinates(info.shape, first),
      element_text(expected.value, first), tolerance(first), wrong, info.elements());
}

}  // namespace lamina::conformance
