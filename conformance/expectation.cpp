#include "conformance/expectation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "conformance/bounds/analysis.h"
#include "conformance/cases/evaluate.h"
#include "conformance/generators.h"
#include "lamina/backend/elements.h"
#include "lamina/layers/conversion.h"

namespace lamina::conformance {
namespace {

/// A backend may flush results below float32's normal range, or ones that round into it.
constexpr double kFlushed = 2.0 * std::numeric_limits<float>::min();

double epsilon_of(DataType type) {
  if (type == DataType::Float16) return 0x1p-10;
  if (type == DataType::BFloat16) return 0x1p-7;
  return type == DataType::Float64 ? 0x1p-52 : 0x1p-23;
}

/// Widens a bound by the last place of the type that the result is stored in.
void allow_rounding(Reals& bound, const TensorInfo& info, const Reals& y) {
  const double subnormal_step = info.type == DataType::Float16 ? 0x1p-24 : 0;
  const double epsilon = epsilon_of(info.type);
  for (size_t i = 0; i < bound.size(); ++i) {
    if (bound[i] == kUnspecified) continue;
    // An infinite operand with a finite result, as in tanh, leaves no terms to measure by.
    if (!std::isfinite(bound[i])) bound[i] = kFewUlps * epsilon * std::abs(y[i]);
    if (bound[i] == 0) continue;
    bound[i] += info.quantization ? info.quantization.scale()
                                  : std::max(epsilon * std::abs(y[i]), subnormal_step);
  }
}

/// A graph's tensors as CpuRef computes them, with their tolerances.
class Walk {
 public:
  Walk(const Graph& graph, std::span<const Tensor> inputs, bool has_qdq_groups)
      : graph_(graph), values_(graph.tensor_count()), tolerances_(graph.tensor_count()) {
    for (size_t i = 0; i < inputs.size(); ++i)
      values_[index_of(graph.inputs()[i].tensor)] = inputs[i];
    for (const Node& node : graph.nodes()) {
      evaluate(graph, node, values_);
      if (has_qdq_groups && node.layer.is<Quantize>()) {
        allow_one_step(node);
      } else {
        bound_outputs(node);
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
      if (before[i] == kUnspecified) after[i] = kUnspecified;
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
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_real = inputs[i] && Kind::of(inputs[i].info()).is_real();
      const Reals& x = analysis.x.emplace_back(is_real ? inputs[i].to_reals() : Reals());
      analysis.errors.push_back(is_inexact(node.inputs[i]) ? tolerances_[index_of(node.inputs[i])]
                                                           : Reals(x.size()));
    }
    Reals result = bound(analysis);
    if (std::ranges::all_of(result, [](double error) { return error == 0; })) return {};
    allow_rounding(result, output.info(), analysis.y);
    return result;
  }

  const Graph& graph_;
  std::vector<Tensor> values_;
  std::vector<Reals> tolerances_;
};

bool agree(double expected, double found, double tolerance) {
  if (tolerance == kUnspecified || expected == found) return true;
  if (!std::isfinite(expected)) return std::isnan(expected) && std::isnan(found);
  return std::abs(found - expected) <= tolerance + kFlushed;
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
                                bool has_qdq_groups) {
  const Walk walk(graph, inputs, has_qdq_groups);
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
    return real == kUnspecified ? real : real / info.quantization.scale();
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
