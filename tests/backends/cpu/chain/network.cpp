#include "network.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "cpu/simd/instruction_set.h"
#include "lamina/model.h"
#include "lamina/session.h"

namespace lamina::test {
namespace {

Options on(const std::string& backend, int threads) {
  return {.backends = {backend}, .threads = threads, .simplify = false, .adapt = false};
}

void expect_close(const Tensor& found, const Tensor& expected) {
  ASSERT_EQ(found.info(), expected.info());
  if (expected.type() != DataType::Float32) {
    ASSERT_EQ(std::memcmp(found.data(), expected.data(), expected.bytes().size()), 0);
    return;
  }
  // A wrong tap or row moves a result by a sizeable part of the largest; rounding does not.
  const auto* want = static_cast<const float*>(expected.data());
  const auto* got = static_cast<const float*>(found.data());
  const size_t count = expected.info().elements();
  float largest = 0;
  for (size_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(want[i]));
  for (size_t i = 0; i < count; ++i) {
    if (std::abs(got[i] - want[i]) <= 2e-5F * largest) continue;
    FAIL() << "element " << i << " is " << got[i] << ", not " << want[i];
  }
}

}  // namespace

int32_t Network::pick(int32_t low, int32_t high) {
  state_ = state_ * 6364136223846793005U + 1442695040888963407U;
  return low + static_cast<int32_t>((state_ >> 33U) % static_cast<uint64_t>(high - low + 1));
}

Quantization Network::activations() {
  if (is_float()) return {};
  const int32_t middle = type_ == DataType::Int8 ? 0 : 128;
  return {static_cast<float>(pick(20, 40)) / 1000, middle + pick(-30, 30)};
}

Tensor Network::random(const Shape& shape, const Quantization& quantization, double magnitude) {
  Tensor tensor({shape, type_, quantization});
  if (is_float()) {
    for (float& value : tensor.values<float>())
      value = static_cast<float>(pick(-999, 999) * magnitude / 500);
  } else {
    for (std::byte& byte : tensor.bytes()) byte = static_cast<std::byte>(pick(0, 255));
  }
  return tensor;
}

TensorId Network::input(const Shape& shape) { return input(random(shape, activations())); }

TensorId Network::input(const Tensor& value) {
  inputs_.push_back(value);
  return graph_.add_input("input " + std::to_string(inputs_.size()), value.info());
}

TensorId Network::add(Layer layer, std::vector<TensorId> inputs, const Quantization& output) {
  LayerOptions options;
  if (output) options.quantization = {output};
  return graph_.add(std::move(layer), std::move(inputs), options);
}

TensorId Network::sum(TensorId a, TensorId b) {
  return add(ElementwiseBinary{}, {a, b}, activations());
}

TensorId Network::filter(Layer layer, TensorId x, const Shape& weights, size_t channel_axis) {
  const int64_t outputs = weights[channel_axis];
  const double magnitude =
      1 / std::sqrt(static_cast<double>(std::max<int64_t>(weights.elements() / outputs, 1)));
  const auto scale = static_cast<float>(magnitude / 74);  // The deviation of a random byte.
  Quantization quantization;
  if (type_ == DataType::UInt8) quantization = {scale, pick(120, 136)};
  if (type_ == DataType::Int8) {
    std::vector<float> scales(static_cast<size_t>(outputs));
    for (float& each : scales) each = scale * static_cast<float>(pick(70, 130)) / 100;
    quantization = {scales, {}, channel_axis};
  }
  Tensor biases = is_float() ? random({outputs}, {}) : Tensor({{outputs}, DataType::Int32});
  if (!is_float())
    std::ranges::generate(biases.values<int32_t>(), [&] { return pick(-3000, 3000); });
  const auto place = [&](const Tensor& value) {
    return run_time_weights_ ? input(value) : constant(value);
  };
  return add(std::move(layer), {x, place(random(weights, quantization, magnitude)), place(biases)},
             activations());
}

TensorId Network::convolve(TensorId x, int64_t outputs, Size2 window, const Convolution2d& layer) {
  return filter(layer, x, {outputs, window[0], window[1], shape(x).back() / layer.groups}, 0);
}

TensorId Network::convolve(TensorId x, int64_t outputs, int32_t window, int32_t stride) {
  return convolve(x, outputs, {window, window},
                  {.strides = {stride, stride}, .padding = Padding::Same});
}

TensorId Network::depthwise(TensorId x, Size2 window, const DepthwiseConvolution2d& layer,
                            int64_t multiplier) {
  return filter(layer, x, {1, window[0], window[1], shape(x).back() * multiplier}, 3);
}

TensorId Network::depthwise(TensorId x, int32_t window, int32_t stride) {
  return depthwise(x, {window, window}, {.strides = {stride, stride}, .padding = Padding::Same});
}

TensorId Network::transposed(TensorId x, int64_t outputs, Size2 window,
                             const TransposeConvolution2d& layer) {
  return filter(layer, x, {outputs, window[0], window[1], shape(x).back() / layer.groups}, 0);
}

TensorId Network::fully_connected(TensorId x, int64_t outputs) {
  return filter(FullyConnected{}, x, {outputs, shape(x).back()}, 0);
}

Graph Network::finished(const std::vector<TensorId>& outputs) const {
  Graph graph = graph_;
  for (const TensorId output : outputs) graph.add_output(std::to_string(index_of(output)), output);
  return graph;
}

void Network::expect_reference_result(std::vector<TensorId> outputs) const {
  const Graph graph = finished(outputs);
  const std::vector<Tensor> expected = Session(Model(graph, on("CpuRef", 1))).run(inputs_);
  std::string layers;
  for (const Node& node : graph.nodes()) layers += "\n" + to_string(graph.operation(node));
  for (const cpu::InstructionSet set : cpu::runnable_instruction_sets()) {
    for (const int threads : {1, 2, 3}) {
      const std::string name(name_of(set));
      SCOPED_TRACE(name + " on " + std::to_string(threads) + " threads:" + layers);
      Options options = on("CpuAcc", threads);
      options.backend_options = {{"CpuAcc", {{"InstructionSet", name}}}};
      const std::vector<Tensor> found = Session(Model(graph, options)).run(inputs_);
      for (size_t i = 0; i < expected.size(); ++i) expect_close(found[i], expected[i]);
      if (testing::Test::HasFailure()) return;
    }
  }
}

std::vector<WorkloadReport> Network::workloads(std::vector<TensorId> outputs) const {
  // The tests' shapes were chosen for vectors of at most eight floats, and 16-bit products.
  const auto set = cpu::kNeon ? cpu::InstructionSet::Baseline
                              : std::min(cpu::default_instruction_set(), cpu::InstructionSet::Avx2);
  Options options = on("CpuAcc", 1);
  options.backend_options = {{"CpuAcc", {{"InstructionSet", std::string(name_of(set))}}}};
  return Model(finished(outputs), options).explain().workloads;
}

}  // namespace lamina::test
