#include "conformance/expectation.h"

#include <gtest/gtest.h>

#include <cmath>

#include "lamina/layers/conversion.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/recurrent.h"

namespace lamina::conformance {
namespace {

TEST(Expectation, AQdqGroupLeavesAClampedNanUnspecified) {
  Graph graph;
  const TensorId x = graph.add_input("x", {.shape = {2}});
  const TensorId clamped = graph.add(Activation{ActivationFunction::Clamp, 2, 6}, {x});
  graph.add_output("y", graph.add(Quantize{DataType::Int8, Quantization(0.5F, 0)}, {clamped}));
  const Tensor input = Tensor::of<float>({2}, {NAN, 3});
  const Expectation expected = expect(graph, {&input, 1}, true)[0];

  const auto accepts = [&](int8_t for_nan, int8_t for_three) {
    Tensor found(expected.value.info());
    found.values<int8_t>()[0] = for_nan;
    found.values<int8_t>()[1] = for_three;
    return !mismatch(expected, found);
  };
  EXPECT_TRUE(accepts(0, 6));
  EXPECT_TRUE(accepts(12, 7));
  EXPECT_FALSE(accepts(0, 8));
}

TEST(Expectation, AnInfiniteGainMayMeetAQuotientThatHasUnderflowed) {
  Graph graph;
  const std::vector operands = {graph.add_input("x", {.shape = {2}}),
                                graph.add_input("gain", {.shape = {2}})};
  graph.add_output("y", graph.add(RmsNormalization{}, operands));
  // The root is about 71, so in float32 the first quotient is zero.
  const std::vector inputs = {Tensor::of<float>({2}, {0x1p-149F, 100}),
                              Tensor::of<float>({2}, {INFINITY, INFINITY})};
  const Expectation expected = expect(graph, inputs, false)[0];

  const auto accepts = [&](float first, float second) {
    return !mismatch(expected, Tensor::of<float>({2}, {first, second}));
  };
  EXPECT_TRUE(accepts(INFINITY, INFINITY));
  EXPECT_TRUE(accepts(NAN, INFINITY));
  EXPECT_FALSE(accepts(0, INFINITY));
  EXPECT_FALSE(accepts(INFINITY, NAN));
}

TEST(Expectation, ARecurrenceIsUnspecifiedOnceItOverflows) {
  const auto accepts_nan = [](float feedback) {
    Graph graph;
    const Recurrent layer{.cell = RecurrentCell::Simple, .candidate = GateFunction::Relu};
    std::vector operands = {graph.add_input("x", {.shape = {3, 1, 1}})};
    // The state and the two weights.
    for (const float value : {0.0F, 1.0F, feedback})
      operands.push_back(graph.add_constant(Tensor::of<float>({1, 1}, {value})));
    graph.add_output("y", graph.add_multi(layer, operands)[0]);
    const Tensor input = Tensor::of<float>({3, 1, 1}, {1e15F, 0, 0});
    return !mismatch(expect(graph, {&input, 1}, false)[0],
                     Tensor::of<float>({3, 1, 1}, {1e15F, 1e15F * feedback, NAN}));
  };
  EXPECT_TRUE(accepts_nan(1e15F));
  EXPECT_FALSE(accepts_nan(1));
}

}  // namespace
}  // namespace lamina::conformance
