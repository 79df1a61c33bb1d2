#include "conformance/generators.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include <set>
#include "conformance/expectation.h"
#include "lamina/layers/elementwise.h"
#include "lamina/support.h"

namespace lamina::conformance {
namespace {

constexpr Kind kFloat{DataType::Float32};
constexpr size_t kCases = 24;

bool has_a_reference(const Case& sample) {
  return std::ranges::all_of(sample.graph.nodes(), [&](const Node& node) {
    return layer_support("CpuRef").check(sample.graph.operation(node)).supported();
  });
}

/// The last output of each of a generator's first few cases, where it has elements.
std::vector<Expectation> sample_results(const Generator& generator, Kind kind) {
  std::vector<Expectation> results;
  for (size_t index = 0; index < kCases && contains(generator.kinds, kind); ++index) {
    const Case sample = generator.draw(kind, 1, index, Size::Medium);
    if (!has_a_reference(sample) || sample.style >= Style::Extreme) continue;
    const std::vector<Tensor> inputs = sample.draw_inputs(sample.shapes(), 0);
    Expectation result = expect(sample.graph, inputs, sample.has_qdq_groups).back();
    if (result.value.info().elements() > 0) results.push_back(std::move(result));
  }
  return results;
}

TEST(Random, GivesThePublishedSplitMix64Sequence) {
  Random random(1234567);
  EXPECT_EQ(random.bits(), 6457827717110365317U);
  EXPECT_EQ(random.bits(), 3203168211198807973U);
}

TEST(Generators, CoverEveryLayerOnce) {
  for (const LayerType* layer : layer_types()) {
    EXPECT_EQ(std::ranges::count(generators(), layer, &Generator::layer), 1)
        << layer->name << " needs a generator in conformance/layers/";
  }
}

TEST(Generators, DependOnTheSeedAndNothingElse) {
  const Generator& generator = generator_named("random-layers");
  const auto text = [&](uint64_t seed) {
    return to_string(generator.draw({DataType::Int8, true}, seed, 5, Size::Medium));
  };
  EXPECT_EQ(text(7), text(7));
  EXPECT_NE(text(7), text(8));
}

TEST(Generators, ReachEveryRankAndEmptyTensors) {
  std::vector<bool> ranks(7);
  bool has_empty = false;
  for (size_t index = 0; index < 200; ++index) {
    const Shape shape = generator_named("Floor").draw(kFloat, 1, index, Size::Medium).shapes()[0];
    ranks.at(shape.rank()) = true;
    has_empty |= shape.elements() == 0;
  }
  EXPECT_EQ(ranks, std::vector<bool>(7, true));
  EXPECT_TRUE(has_empty);
}

TEST(Generators, KeepMostQuantizedResultsFromSaturating) {
  for (const Generator& generator : generators()) {
    double saturated = 0;
    double cases = 0;
    for (const Expectation& result : sample_results(generator, {DataType::Int8, true})) {
      const TensorInfo& info = result.value.info();
      if (!info.is_quantized()) continue;
      const IntegerRange range = range_of(info.type);
      const auto count = std::ranges::count_if(result.value.to_integers(), [&](int64_t stored) {
        return (stored == range.min || stored == range.max) &&
               stored != info.quantization.zero_point();
      });
      saturated += static_cast<double>(count) / static_cast<double>(info.elements());
      ++cases;
    }
    EXPECT_LE(saturated, cases / 5) << generator.name;
  }
}

/// The share of a generator's float32 cases in which results too large by `error` are noticed.
double share_noticed(const Generator& generator, double error) {
  double noticed = 0;
  double cases = 0;
  for (const Expectation& result : sample_results(generator, kFloat)) {
    if (result.value.type() != DataType::Float32) continue;
    Tensor wrong = result.value.clone();
    for (float& value : wrong.values<float>()) value = static_cast<float>(value * (1 + error));
    noticed += mismatch(result, wrong) ? 1 : 0;
    ++cases;
  }
  return cases > 0 ? noticed / cases : 1;
}

TEST(Bounds, LeaveNoRoomForHalfPrecision) {
  // Float16 rounds by up to 5e-4. Bounds add up along a chain, so those are wider.
  for (const Generator& generator : generators()) {
    if (generator.is_region) continue;  // Each of its layers is judged alone.
    EXPECT_GE(share_noticed(generator, generator.layer != nullptr ? 5e-5 : 5e-4), 0.6)
        << generator.name;
  }
}

TEST(Bounds, LetAFloat16ClampKeepItsLimitUnrounded) {
  // Run as float32, 0.5001 - 0.5 is 1e-4; in float16 the limit rounds to 0.5 and leaves 0.
  const auto half = [](float value) { return Tensor::of<Half>({}, {Half(value)}); };
  Graph graph;
  const TensorId x = graph.add(Activation{ActivationFunction::Clamp, 0.5001F, 1},
                               {graph.add_input("x", half(0).info())});
  graph.add_output(
      "y", graph.add(ElementwiseBinary{BinaryOperation::Sub}, {x, graph.add_constant(half(0.5F))}));
  const Expectation expected = expect(graph, std::vector{half(0)}, false)[0];
  EXPECT_FALSE(mismatch(expected, half(1e-4F)));
  EXPECT_TRUE(mismatch(expected, half(1e-3F)));
}

TEST(Bounds, TellNaNAndInfinityFromNumbers) {
  const auto is_accepted = [](float expected, float found, double tolerance) {
    return !mismatch({Tensor::of<float>({}, {expected}), {tolerance}},
                     Tensor::of<float>({}, {found}));
  };
  EXPECT_TRUE(is_accepted(1, 1.25F, 0.25));
  EXPECT_FALSE(is_accepted(1, 1.5F, 0.25));
  EXPECT_FALSE(is_accepted(1, NAN, 1e30));
  EXPECT_FALSE(is_accepted(NAN, 1, 1e30));
  EXPECT_FALSE(is_accepted(INFINITY, -INFINITY, 1e30));
  EXPECT_TRUE(is_accepted(NAN, -NAN, 0));
  EXPECT_TRUE(is_accepted(NAN, 1, kUnspecified));
  EXPECT_TRUE(is_accepted(INFINITY, NAN, kNotFinite));
  EXPECT_FALSE(is_accepted(INFINITY, 1, kNotFinite));
  EXPECT_FALSE(is_accepted(1e-40F, 0, 0));
}

TEST(Generators, GiveEveryFloatLayerAndChainEachKindOfSpecialValue) {
  for (const Generator& generator : generators()) {
    // In a long region, one special value would spread over all the results.
    if (!contains(generator.kinds, kFloat) || generator.is_region) continue;
    std::set<int> found;
    constexpr int kHuge = -1;
    for (size_t index = 0; index < 200 && found.size() < 4; ++index) {
      const Case sample = generator.draw(kFloat, 1, index, Size::Tiny);
      for (size_t input = 0; input < sample.values.size(); ++input) {
        for (uint64_t round = 0; round < 8 && sample.style == Style::Special; ++round) {
          const Tensor data = sample.draw_input(input, sample.shapes()[input], round);
          if (data.type() != DataType::Float32) continue;
          for (const float value : data.values<float>()) {
            const int kind = std::fpclassify(value);
            if (kind == FP_NORMAL && std::abs(value) > 1e19F) found.insert(kHuge);
            if (kind != FP_NORMAL && kind != FP_ZERO) found.insert(kind);
          }
        }
      }
    }
    // These take no free floats at run time.
    if (generator.name == "Constant" || generator.name == "Range" ||
        generator.name == "RandomNumbers" || generator.name == "qdq-layer")
      continue;
    EXPECT_EQ(found, (std::set{kHuge, FP_NAN, FP_INFINITE, FP_SUBNORMAL})) << generator.name;
  }
}

}  // namespace
}  // namespace lamina::conformance
