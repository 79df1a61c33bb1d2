#include "conformance/expectation.h"

#include <gtest/gtest.h>

#include <cmath>

#include "lamina/layers/conversion.h"
#include "lamina/layers/elementwise.h"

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

}  // namespace
}  // namespace lamina::conformance
