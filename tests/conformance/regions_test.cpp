#include <gmock/gmock.h>

#include "conformance/generators.h"
#include "faulty_backend.h"
#include "lamina/backend/elements.h"
#include "lamina/compare.h"
#include "lamina/layer_type.h"
#include "lamina/layers.h"
#include "support/devices.h"
#include "support/graphs.h"

namespace lamina::test {
namespace {

using testing::HasSubstr;

bool anything(const Operation& /*operation*/) { return true; }

/// Every element moves by `steps`, or by as many hundredths.
void nudge(Tensor& result, int steps) {
  const ElementReader reader(result.info(), result.data());
  const ElementWriter writer(result.info(), result.data());
  for (size_t index = 0; index < result.info().elements(); ++index) {
    if (is_float(result.type())) {
      writer.set_real(index, reader.real(index) + (0.01 * steps));
    } else if (result.info().is_quantized()) {
      const int64_t up = reader.integer(index) + steps;
      writer.set_integer(index, up <= range_of(result.type()).max ? up : up - (2 * steps));
    }
  }
}

ChoosyBackend::Compile programs(std::function<void(size_t, Tensor&)> spoil = {}) {
  return [spoil](const Region& region, const Backend& reference) {
    std::vector<Step> steps;
    steps.push_back(as_one_program(region, reference, spoil));
    return steps;
  };
}

ConformanceReport check(const char* backend, const char* layer, size_t cases) {
  return check_conformance(
      {.backend = backend, .layer = layer, .cases_per_type = cases, .cases = 0, .jobs = 1});
}

class BugInARegion : public testing::TestWithParam<Rounding> {};
INSTANTIATE_TEST_SUITE_P(, BugInARegion,
                         testing::Values(Rounding::Lamina, Rounding::FixedPointTwice));

TEST_P(BugInARegion, CompareNamesItAtAnyOfTheFirstFiftyLayers) {
  Graph graph;
  const Quantization scale(0.1F, 0);
  const TensorInfo info{{1, 4}, DataType::Int8, scale};
  TensorId x = graph.add_input("x", info);
  const TensorId shuffle = graph.add_constant(
      Tensor::of<int8_t>({4, 4}, {0, 10, 0, 0, 0, 0, -10, 0, 0, 0, 0, 10, -10, 0, 0, 0}, scale));
  for (int layer = 0; layer < 56; ++layer) {
    x = layer % 2 == 0
            ? graph.add(FullyConnected{}, {x, shuffle}, {std::to_string(layer)})
            : graph.add(ElementwiseUnary{UnaryOperation::Neg}, {x}, {std::to_string(layer)});
  }
  graph.add_output("y", x);
  size_t planted = 0;
  const auto spoil = [&](size_t layer, Tensor& result) { nudge(result, layer == planted ? 2 : 0); };
  const ChoosyBackend backend("Npu", anything, programs(spoil), {}, {.rounding = GetParam()});
  const std::vector inputs{Tensor::of<int8_t>({1, 4}, {10, -30, 50, 70}, scale)};
  for (; planted < 50; ++planted) {
    const PlanComparison comparison = compare(graph, on({"Npu"}), inputs);
    EXPECT_EQ(comparison.first_divergence, std::to_string(planted));
    EXPECT_EQ(comparison.workloads.at(0).only_when_fused, planted > 0);
  }
  planted = SIZE_MAX;
  EXPECT_TRUE(compare(graph, on({"Npu"}), inputs).passed());
}

TEST_P(BugInARegion, TheKitCatchesAndNamesIt) {
  // LAMINA_EVERY_LAYER=1 tries all fifty, which takes some minutes.
  const size_t stride = std::getenv("LAMINA_EVERY_LAYER") != nullptr ? 1 : 38;
  for (size_t planted = 11 % stride; planted < 50; planted += stride) {
    const auto spoil = [=](size_t layer, Tensor& result) {
      nudge(result, layer == planted ? 2 : 0);
    };
    const auto is_int8 = [](const Operation& operation) {
      return operation.input(0).type == DataType::Int8;
    };
    const ChoosyBackend backend("Npu", is_int8, programs(spoil), {}, {.rounding = GetParam()});
    ConformanceOptions options{.backend = "Npu", .layer = "long-region", .cases = 0, .jobs = 1};
    EXPECT_THAT(problems_of(check_conformance(options)),
                HasSubstr("_" + std::to_string(planted) + "', in Npu's kernel program"));
  }
}

TEST(DeclaredRounding, ABackendIsHeldToItsOwnRule) {
  const auto rounding_as = [](Rounding rule) {
    const auto other =
        create_backend("CpuRef", std::vector<Setting>{{"Rounding", std::string(to_string(rule))}});
    return [other](const Region& region, const Backend&) { return other->compile(region); };
  };
  const auto is_int8 = [](const Operation& operation) {
    return operation.input(0).type == DataType::Int8;
  };
  using enum Rounding;
  for (const Rounding declared : {Lamina, FixedPointOnce, FixedPointTwice, WithinOneStep}) {
    for (const Rounding actual : {Lamina, FixedPointOnce, FixedPointTwice}) {
      const ChoosyBackend backend("Npu", is_int8, rounding_as(actual), {}, {.rounding = declared});
      EXPECT_EQ(check("Npu", "FullyConnected", 10).failures.empty(),
                declared == actual || declared == WithinOneStep)
          << to_string(declared) << " declared, " << to_string(actual) << " used";
    }
  }
}

TEST(DeclaredRounding, OneStepIsNotTwoAndIsNotForMovingValues) {
  for (const int steps : {1, 2}) {
    const ChoosyBackend backend(
        "Npu", [](const Operation& operation) { return operation.input(0).is_quantized(); },
        programs([=](size_t, Tensor& result) { nudge(result, steps); }), {},
        {.rounding = Rounding::WithinOneStep});
    EXPECT_EQ(check("Npu", "Softmax", 4).failures.empty(), steps == 1);
    EXPECT_FALSE(check("Npu", "Transpose", 4).failures.empty());
  }
}

TEST(HandingBack, BreaksThePromiseUnlessTheQueryCouldNotSeeTheCause) {
  const auto refuse = [](const Region& region, const Backend&) -> std::vector<Step> {
    throw HandBack({region.nodes.data()}, "it has changed its mind");
  };
  const auto has_constants = [](const Operation& operation) {
    return operation.layer().is<Floor>() ? !operation.input(0).constant
                                         : operation.has_input(1) && operation.input(1).constant;
  };
  const ChoosyBackend backend("Npu", has_constants, refuse);
  EXPECT_THAT(problems_of(check("Npu", "Floor", 1)), HasSubstr("it has changed its mind"));
  EXPECT_EQ(problems_of(check("Npu", "Prelu", 1)), "");
}

TEST(Devices, OneWithItsOwnMemoryConforms) {
  DeviceLog log;
  const MockDevice device("Device", log, anything);
  const ConformanceReport report =
      check_conformance({.backend = "Device", .cases_per_type = 1, .cases = 0});
  EXPECT_TRUE(report.failures.empty()) << to_string(report);
}

/// Between them, these need every equal form that the planner knows.
TEST(Adapting, QueriesAgreeWithThePlannerAndFormsGiveTheSameResults) {
  const auto lacks = [](DataType type) {
    return [type](const Operation& operation) {
      const auto is_it = [&](const std::optional<TensorInfo>& info) {
        return info && info->type == type;
      };
      return std::ranges::none_of(operation.inputs(), is_it) &&
             std::ranges::none_of(operation.outputs(), is_it);
    };
  };
  const auto on_planes = [](const Operation& operation) {
    const std::string text = to_string(operation.layer());
    return text.find("ChannelsLast") == std::string::npos && !operation.layer().is<Reshape>() &&
           text.find("axis=-1") == std::string::npos && text.find("axis=3") == std::string::npos &&
           operation.has_input(0) && operation.input(0).shape.rank() == 4;
  };
  const auto bare_convolutions = [](const Operation& operation) {
    const Layer& layer = operation.layer();
    if (const auto* own = layer.get_if<Convolution2d>()) {
      return own->padding == Padding::Explicit && own->pad_before == Size2{} &&
             own->pad_after == Size2{} &&
             operation.has_input(2) == operation.output().is_quantized();
    }
    return layer.is<Pad>() || layer.is<Pooling2d>() || layer.is<ElementwiseBinary>() ||
           to_string(layer).find("Clamp") != std::string::npos;
  };
  const auto matrix_products = [](const Operation& operation) {
    return operation.layer().is<BatchMatMul>() || operation.layer().is<ElementwiseBinary>();
  };
  const auto dense_layers = [](const Operation& operation) {
    return operation.layer().is<FullyConnected>() || operation.layer().is<DepthwiseConvolution2d>();
  };
  uint64_t seed = 0;
  for (const ChoosyBackend::Choice& takes : std::initializer_list<ChoosyBackend::Choice>{
           lacks(DataType::UInt8), lacks(DataType::Int8), on_planes, bare_convolutions,
           matrix_products, dense_layers}) {
    const ChoosyBackend backend("Choosy", takes);
    const ConformanceReport report =
        check_conformance({.backend = "Choosy", .seed = ++seed, .cases_per_type = 2, .cases = 0});
    EXPECT_TRUE(report.failures.empty()) << "backend " << seed << ": " << to_string(report);
  }
}

}  // namespace
}  // namespace lamina::test
