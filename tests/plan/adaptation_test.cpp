#include <gmock/gmock.h>

#include <cstdlib>

#include "lamina/lamina.h"
#include "lamina/npy.h"
#include "support/devices.h"
#include "support/graphs.h"

namespace lamina::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

bool has_no_layout_but_planes(const Operation& operation) {
  return !operation.layer().is<Transpose>() &&
         to_string(operation.layer()).find("ChannelsLast") == std::string::npos;
}

bool is_signed_or_moves(const Operation& operation) {
  return operation.layer().is<Reshape>() ||
         (operation.input(0).type == DataType::Int8 && operation.output().type == DataType::Int8);
}

std::vector<std::string> placed(const Report& report) {
  std::vector<std::string> texts;
  for (const LayerReport& layer : report.layers) texts.push_back(*layer.backend + " " + layer.type);
  return texts;
}

/// An activation, two convolutions with a shortcut around the second, and a softmax.
Graph network(const TensorInfo& image, Layout layout) {
  Graph graph;
  const Quantization weights = image.is_quantized() ? Quantization(0.01F, 120) : Quantization();
  const auto convolve = [&](TensorId x, unsigned seed) {
    const Tensor filter = random_floats({3, 3, 3, 3}, seed).converted(image.type, weights);
    return graph.add(Convolution2d{.padding = Padding::Same, .layout = layout},
                     {x, graph.add_constant(filter)}, {"conv" + std::to_string(seed)});
  };
  const TensorId x = graph.add(Activation{ActivationFunction::Tanh}, {graph.add_input("x", image)});
  const TensorId first = convolve(x, 1);
  const TensorId sum = graph.add(ElementwiseBinary{}, {convolve(first, 2), first});
  graph.add_output("y", graph.add(Concat{layout == Layout::ChannelsLast ? 3 : 1}, {sum, x}));
  return graph;
}

void expect_same_results(const Graph& graph, const Options& options, double tolerance) {
  const TensorInfo& info = graph.info(graph.inputs()[0].tensor);
  const Tensor x = random_floats(info.shape, 9).converted(info.type, info.quantization);
  Options plain = on({"CpuRef"});
  plain.simplify = false;
  EXPECT_THAT(run(graph, {x}, options),
              testing::Pointwise(testing::DoubleNear(tolerance), run(graph, {x}, plain)));
}

TEST(Adaptation, AChannelsFirstBackendGetsAChannelsFirstModelWithNoTranspose) {
  const ChoosyBackend planes("Planes", has_no_layout_but_planes);
  const Graph graph = network({{1, 3, 4, 5}}, Layout::ChannelsFirst);
  const Report report = Model(graph, on({"Planes", "CpuAcc"})).explain();
  EXPECT_THAT(placed(report), testing::Each(testing::StartsWith("Planes")));
  EXPECT_EQ(report.layers.size(), 5);
  expect_same_results(graph, on({"Planes", "CpuAcc"}), 1e-5);
}

TEST(Adaptation, ConversionsStandOnlyAtTheEdgesAndNeedNoListedBackend) {
  const ChoosyBackend npu("Npu", [](const Operation& operation) {
    return has_no_layout_but_planes(operation) && is_signed_or_moves(operation);
  });
  const Graph graph = network({{1, 4, 5, 3}, DataType::UInt8, {0.05F, 100}}, Layout::ChannelsLast);
  const Report report = Model(graph, on({"Npu"})).explain();
  EXPECT_THAT(placed(report),
              ElementsAre("CpuAcc Quantize", "CpuAcc Transpose", "Npu Activation",
                          "Npu Convolution2d", "Npu Convolution2d", "Npu ElementwiseBinary",
                          "Npu Concat", "CpuAcc Transpose", "CpuAcc Quantize"));
  EXPECT_THAT(report.layers[3].note,
              HasSubstr("Npu takes Convolution2d as int8, with channels first"));
  expect_same_results(graph, on({"Npu"}), 0);
}

TEST(Adaptation, ALayerThatIsHandedBackGoesOnInItsOwnForm) {
  const auto compile = [](const Region& region, const Backend& reference) {
    for (const Node& node : region.nodes) {
      if (node.name == "conv2") throw HandBack({&node}, "it is too large");
    }
    return reference.compile(region);
  };
  const ChoosyBackend planes("Planes", has_no_layout_but_planes, compile);
  const Graph graph = network({{1, 3, 4, 5}}, Layout::ChannelsFirst);
  const Options options = on({"Planes", "CpuAcc", "CpuRef"});
  const Report report = Model(graph, options).explain();
  const auto is_it = [](const LayerReport& layer) {
    return layer.name == "conv2" && layer.macs > 0;
  };
  const LayerReport& layer = *std::ranges::find_if(report.layers, is_it);
  EXPECT_EQ(layer.backend, "CpuAcc");
  EXPECT_EQ(layer.refusals.at(0).refusals.at(0).text, "Planes handed it back: it is too large");
  expect_same_results(graph, options, 1e-5);
}

TEST(Adaptation, ASmallRegionIsNotMovedToABackendThatOnlyConverts) {
  const ChoosyBackend npu("Npu", is_signed_or_moves, {}, {}, {},
                          {.seconds_per_region = 1, .seconds_per_copied_byte = 1});
  const Graph graph = network({{1, 4, 5, 3}, DataType::UInt8, {0.05F, 100}}, Layout::ChannelsLast);
  expect_same_results(graph, on({"Npu"}), 0);
}

TEST(Adaptation, ARegionThatFailsToCompileGoesOnInAFormThatTheNextBackendTakes) {
  const auto fail = [](const Region&, const Backend&) -> std::vector<Step> {
    throw BackendError("no room");
  };
  const auto is_signed = [](const Operation& operation) {
    return operation.output().type == DataType::Int8 && is_signed_or_moves(operation);
  };
  const auto is_unsigned = [](const Operation& operation) {
    return operation.input(0).type == DataType::UInt8 && operation.output().type == DataType::UInt8;
  };
  const ChoosyBackend broken("Broken", is_signed, fail);
  const ChoosyBackend other("Other", is_unsigned);
  // The first has the model adapted for the broken backend, and the second for the other.
  for (const DataType type : {DataType::UInt8, DataType::Int8}) {
    const Graph graph = network({{1, 4, 5, 3}, type, {0.05F, 100}}, Layout::ChannelsLast);
    expect_same_results(graph, on({"Broken", "Other"}), 0);
  }
}

TEST(Adaptation, AQuerySaysInWhichFormTheBackendTakesALayer) {
  const ChoosyBackend npu("Npu", is_signed_or_moves);
  const LayerSupport support("Npu");
  const Quantization scale(0.5F, 3);
  EXPECT_EQ(
      support.check(Softmax{}, {TensorInfo{{kUnknown, 4}, DataType::UInt8, scale}}).adaptation,
      "as int8");
  EXPECT_EQ(support.check(Softmax{}, {TensorInfo{{4}, DataType::Int8, scale}}).adaptation, "");
  EXPECT_FALSE(support.check(Softmax{}, {TensorInfo{{4}}}));
  // Plain bytes have no zero point to move.
  EXPECT_FALSE(support.check(ElementwiseBinary{}, InputInfos(2, TensorInfo{{4}, DataType::UInt8})));
}

TEST(Adaptation, AChannelsFirstBackendTakesARealDetector) {
  const char* const corpus = std::getenv("LAMINA_CORPUS");
  if (corpus == nullptr || *corpus == '\0') GTEST_SKIP() << "LAMINA_CORPUS is not set";
  const ChoosyBackend planes("Planes", has_no_layout_but_planes);
  const std::string folder = std::string(corpus) + "/models/ultraface_onnx/";
  Session session(load(folder + "model.onnx", on({"Planes", "CpuAcc", "CpuRef"})));
  int64_t taken = 0;
  int64_t all = 0;
  for (const LayerReport& layer : session.explain().layers) {
    all += layer.macs;
    taken += layer.backend == "Planes" ? layer.macs : 0;
  }
  EXPECT_EQ(taken, all);
  EXPECT_THAT(
      session.run({read_npy(folder + "input_0.npy")})[0].to_reals(),
      testing::Pointwise(testing::DoubleNear(1e-4), read_npy(folder + "output_0.npy").to_reals()));
}

}  // namespace
}  // namespace lamina::test
