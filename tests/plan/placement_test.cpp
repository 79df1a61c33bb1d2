#include <gmock/gmock.h>

#include <cmath>

#include <atomic>
#include <thread>
#include "lamina/lamina.h"
#include "support/errors.h"
#include "support/graphs.h"

namespace lamina::test {
namespace {

using enum DataType;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

std::vector<std::string> backends(const Report& report) {
  std::vector<std::string> ids;
  for (const LayerReport& layer : report.layers) ids.push_back(layer.backend.value_or("nobody"));
  return ids;
}

/// floor(relu(x)) + floor(relu(x)), written so that the two kinds of layer alternate.
Graph two_branches() {
  Graph graph;
  const TensorId x = graph.add_input("x", {{2}});
  const TensorId a = graph.add(Floor{}, {graph.add(Activation{}, {x})});
  const TensorId b =
      graph.add(Floor{}, {graph.add(Activation{ActivationFunction::Clamp, 0, 6}, {x})});
  graph.add_output("y", graph.add(ElementwiseBinary{}, {a, b}));
  return graph;
}

TEST(Placement, APinFollowsALayerThatIsMergedWithItsDuplicate) {
  Graph graph;
  const TensorId x = graph.add_input("x", {{2}});
  const TensorId first = graph.add(Activation{}, {x}, {"first"});
  graph.add_output("y", graph.add(Concat{}, {first, graph.add(Activation{}, {x}, {"second"})}));
  const MockBackend relu("Relu", {{Activation::layer_type()}});
  Options options = on({"Relu", "CpuRef"});
  EXPECT_THAT(backends(Model(graph, options).explain()), ElementsAre("Relu", "CpuRef"));
  options.pins = {{"second", "CpuRef"}};
  EXPECT_THAT(backends(Model(graph, options).explain()), ElementsAre("CpuRef", "CpuRef"));
}

TEST(Placement, FallsBackAndKeepsRegionsLarge) {
  const MockBackend relu("Relu", {{Activation::layer_type()}});
  const Options options = on({"Relu", "CpuRef"});
  const Report report = Model(two_branches(), options).explain();
  EXPECT_THAT(backends(report), ElementsAre("Relu", "Relu", "CpuRef", "CpuRef", "CpuRef"));
  EXPECT_EQ(report.partitions, 2);
  EXPECT_EQ(report.layers[2].refusals.at(0).backend, "Relu");
  EXPECT_THAT(run(two_branches(), {floats({2}, {-1, 2.5})}, options), ElementsAre(0, 4));
}

TEST(Placement, AnAllOrNothingBackendGetsTheWholeModelOrNoneOfIt) {
  const StandardCapabilities whole{.all_or_nothing = true};
  const MockBackend some("Some", {{Activation::layer_type()}}, whole);
  const MockBackend all(
      "All", {{Activation::layer_type()}, {Floor::layer_type()}, {ElementwiseBinary::layer_type()}},
      whole);
  const MockBackend relu("Relu", {{Activation::layer_type()}});
  const Report report = Model(two_branches(), on({"Some", "All", "CpuRef"})).explain();
  EXPECT_THAT(backends(report), testing::Each("All"));
  EXPECT_EQ(report.layers[0].refusals.at(0).refusals.at(0).text,
            "Some is AllOrNothing, and would not run layer 'Floor_1' (Floor)");
  EXPECT_THAT(backends(Model(two_branches(), on({"Relu", "All", "CpuRef"})).explain()),
              ElementsAre("Relu", "Relu", "CpuRef", "CpuRef", "CpuRef"));
}

TEST(Placement, SessionsTakeTurnsOnABackendWithoutAsyncExecution) {
  std::atomic<int> inside = 0;
  std::atomic<int> overlaps = 0;
  const auto linger = [&](const RunContext&) {
    overlaps += inside++;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    --inside;
  };
  const MockBackend serial("Serial", {{Activation::layer_type(), {}, {}, linger}},
                           {.async_execution = false});
  const Model model(two_branches(), on({"Serial", "CpuRef"}));
  const auto work = [&] {
    Session session(model);
    for (int turn = 0; turn < 10; ++turn) session.run({floats({2}, {1, 2})});
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(overlaps, 0);
}

TEST(Placement, AFailedCompileMovesTheRegionOnAndSaysSo) {
  const MockBackend full("Full", {{Activation::layer_type(), {}, [](KernelContext&) {
                                     throw BackendError("out of memory");
                                   }}});
  const Report report = Model(two_branches(), on({"Full", "CpuRef"})).explain();
  EXPECT_THAT(backends(report), testing::Each("CpuRef"));
  EXPECT_EQ(report.layers[0].refusals.at(0).refusals.at(0).text,
            "Full failed to compile its region: out of memory");

  Graph alone;
  alone.add_output("y", alone.add(Activation{}, {alone.add_input("x", {{1}})}));
  EXPECT_ERROR(Session(Model(alone, on({"Full"}))), BackendError, "out of memory");
}

TEST(Placement, APinByNameWinsOverOneByTypeAndOverTheOrder) {
  const MockBackend relu("Relu", {{Activation::layer_type()}});
  Options options = on({"CpuRef", "Relu"});
  options.pins = {{"Activation", "Relu"}, {"Activation_2", "CpuRef"}};
  const Report report = Model(two_branches(), options).explain();
  EXPECT_THAT(backends(report), ElementsAre("Relu", "CpuRef", "CpuRef", "CpuRef", "CpuRef"));
  EXPECT_EQ(report.layers[0].note, "pinned to Relu");
  ASSERT_EQ(report.boundaries.size(), 1);
  EXPECT_EQ(report.boundaries[0].type, "MemImport");

  options.pins = {{"Floor", "Relu"}};
  EXPECT_ERROR(Session(Model(two_branches(), options)), UnsupportedModel,
               "Relu has no kernel for Floor");
  options.pins = {{"Flor", "Relu"}};
  EXPECT_ERROR(Model(two_branches(), options), InvalidArgument, "'Flor' is pinned");
  options.pins = {{"Floor", "CpuAcc"}};
  EXPECT_ERROR(Model(two_branches(), options), InvalidArgument, "not among the backends");
}

TEST(Placement, ASmallIslandGoesBackUnlessItIsPinnedOrRequired) {
  const MockBackend device("Device", {{Floor::layer_type()}}, {},
                           {.seconds_per_region = 1e-4, .seconds_per_copied_byte = 1e-10});
  Options options = on({"Device", "CpuRef"});
  const Report returned = Model(two_branches(), options).explain();
  EXPECT_EQ(returned.partitions, 1);
  EXPECT_THAT(returned.layers.at(2).refusals.at(0).refusals.at(0).text,
              HasSubstr("copying 32 bytes"));

  options.require = "Device";
  EXPECT_EQ(Model(two_branches(), options).explain().partitions, 3);
  options.require.clear();
  options.pins = {{"Floor_1", "Device"}};
  const Report kept = Model(two_branches(), options).explain();
  EXPECT_EQ(kept.partitions, 3);
  EXPECT_THAT(kept.boundaries,
              testing::AllOf(testing::SizeIs(4),
                             testing::Each(testing::Field(&BoundaryReport::type, "MemCopy"))));

  Graph large;
  large.add_output(
      "y", large.add(Floor{}, {large.add(Activation{}, {large.add_input("x", {{1 << 16}})})}));
  EXPECT_THAT(backends(Model(large, on({"Device", "CpuRef"})).explain()),
              ElementsAre("CpuRef", "Device"));
}

TEST(Placement, AStrictSessionNamesTheOffendingLayers) {
  const MockBackend relu("Relu", {{Activation::layer_type()}});
  Options options = on({"Relu", "CpuRef"});
  options.max_partitions = 2;
  EXPECT_THAT(Model(two_branches(), options).explain().violations, testing::IsEmpty());
  options.max_partitions = 1;
  EXPECT_ERROR(Session(Model(two_branches(), options)), UnsupportedModel,
               "'Floor_1' (Floor) starts a partition on CpuRef");
  options.max_partitions = 0;
  options.require = "Relu";
  EXPECT_EQ(Model(two_branches(), options).explain().violations.size(), 3);
  EXPECT_ERROR(Session(Model(two_branches(), options)), UnsupportedModel,
               "'Floor_3' (Floor) runs on CpuRef, not Relu: Relu has no kernel for Floor");
}

TEST(Placement, RewritesNeverCostAYes) {
  const MockBackend planar("Planar", {{Pooling2d::layer_type()}});
  Graph graph;
  const Pooling2d layer{.window = {1, 2}, .layout = Layout::ChannelsFirst};
  graph.add_output("y", graph.add(layer, {graph.add_input("x", {{1, 2, 1, 2}})}));
  EXPECT_THAT(run(graph, {floats({1, 2, 1, 2}, {1, 2, 4, 3})}, on({"Planar"})), ElementsAre(2, 4));
}

TEST(Placement, AllBlockersShowAtOnce) {
  Graph graph;
  TensorId x = graph.add_input("x", {{2}});
  x = graph.add(StandIn{.name = "Warp", .outputs = {{{2}}}}, {x}, {"first"});
  x = graph.add(StandIn{.name = "Weft", .outputs = {{Shape::unranked()}}}, {x}, {"second"});
  x = graph.add(StandIn{.name = "Woof", .outputs = {{Shape::unranked()}}}, {x}, {"third"});
  graph.add_output("y", x);
  const Model model(graph);
  EXPECT_THAT(backends(model.explain()), ElementsAre("nobody", "nobody", "nobody"));
  for (const char* text : {"3 layers", "'first'", "Warp", "Weft", "Woof"}) {
    EXPECT_ERROR(Session{model}, UnsupportedModel, text);
  }
}

TEST(Placement, ABackendAddsACustomOperatorByClaimingItsStandIn) {
  KernelTable table;
  table.add<StandIn>("triple", {stands_in_for("Triple")}, [](KernelContext&) {
    return make_workload(
        [](const RunContext& run) { *run.output<float>() = 3 * *run.input<float>(0); });
  });
  const auto backend =
      std::make_shared<const Backend>("Custom", StandardCapabilities().list(), table);
  register_backend({"Custom", {}, [&](std::span<const Setting>) { return backend; }});
  Graph graph;
  graph.add_output(
      "y", graph.add(StandIn{.name = "Triple", .outputs = {{{1}}}}, {graph.add_input("x", {{1}})}));
  EXPECT_THAT(run(graph, {floats({1}, {2})}, on({"CpuRef", "Custom"})), ElementsAre(6));
  EXPECT_FALSE(layer_support("Custom").check(StandIn{.name = "Other"}, {}));
  unregister_backend("Custom");
}

TEST(Adaptation, Float16IsOfferedAgainAsFloat32) {
  const MockBackend wide("Wide",
                         {{ElementwiseBinary::layer_type(), {type_in(input(0), {Float32})}}});
  Graph graph;
  const TensorId half = graph.add_constant(floats({1}, {0.5}).converted(Float16));
  const TensorId sum = graph.add(ElementwiseBinary{}, {graph.add_input("x", {{2}, Float16}), half});
  graph.add_output("y", graph.add(ElementwiseBinary{BinaryOperation::Mul}, {sum, half}));

  Options options = on({"Wide", "CpuRef"});
  const Report report = Model(graph, options).explain();
  EXPECT_THAT(layer_types(report), ElementsAre("ConvertFp16ToFp32", "ElementwiseBinary",
                                               "ElementwiseBinary", "ConvertFp32ToFp16"));
  EXPECT_THAT(backends(report), ElementsAre("CpuRef", "Wide", "Wide", "CpuRef"));
  EXPECT_THAT(report.layers[1].note, HasSubstr("as float32, since input 0 is float16"));
  EXPECT_THAT(run(graph, {floats({2}, {1, 2}).converted(Float16)}, options),
              ElementsAre(0.75, 1.25));

  options.adapt = false;
  EXPECT_THAT(backends(Model(graph, options).explain()), ElementsAre("CpuRef", "CpuRef"));
}

/// Multiples of 1/8, which any float type holds, in no short cycle.
Tensor eighths(const Shape& shape, DataType type = Float32) {
  std::vector<double> values(static_cast<size_t>(shape.elements()));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i * 7 % 61) / 8;
  return Tensor::of<double>(shape, values).converted(type);
}

/// A layer on one input, with these constants after it. An empty one is absent.
Graph with_weights(const Layer& layer, const Tensor& input, const std::vector<Tensor>& weights) {
  Graph graph;
  std::vector<TensorId> ids{graph.add_input("x", input.info())};
  for (const Tensor& tensor : weights) ids.push_back(tensor ? graph.add_constant(tensor) : kAbsent);
  graph.add_output("y", graph.add_multi(layer, ids)[0]);
  return graph;
}

TEST(Adaptation, LargeWeightsAreTransposedOnlyForABackendThatNeedsIt) {
  const MockBackend rows("Rows",
                         {{FullyConnected::layer_type(), {field_in("inputs_major", {"false"})}}});
  const MockBackend columns("Columns",
                            {{FullyConnected::layer_type(), {field_in("inputs_major", {"true"})}}});
  const Tensor x = eighths({1, 256});
  const Graph graph = with_weights(BatchMatMul{}, x, {eighths({256, 260})});
  EXPECT_THAT(backends(Model(graph, on({"Columns", "CpuRef"})).explain()), ElementsAre("Columns"));
  const Report report = Model(graph, on({"Rows", "CpuRef"})).explain();
  EXPECT_THAT(backends(report), ElementsAre("Rows"));
  EXPECT_THAT(report.layers[0].note, HasSubstr("with its weights transposed"));
  EXPECT_EQ(run(graph, {x}, on({"Rows"})), run(graph, {x}, on({"CpuRef"})));
}

TEST(Adaptation, LargeFloat16WeightsStayFloat16) {
  const Tensor x = eighths({1, 256}, Float16);
  const Graph graph = with_weights(BatchMatMul{}, x, {eighths({256, 260}, Float16)});
  const MockBackend halves("Halves", {{CompressedFullyConnected::layer_type()}});
  const Options options = on({"Halves", "CpuRef"});
  EXPECT_THAT(layer_types(Model(graph, options).explain()),
              ElementsAre("ConvertFp16ToFp32", "CompressedFullyConnected", "ConvertFp32ToFp16"));
  EXPECT_EQ(run(graph, {x}, options), run(graph, {x}, on({"CpuRef"})));
}

TEST(Adaptation, CompressedLayersAreOfferedAsPlainFloatLayers) {
  const MockBackend plain("Plain", {{ElementwiseBinary::layer_type()},
                                    {ElementwiseUnary::layer_type()},
                                    {Reduce::layer_type()},
                                    {Comparison::layer_type()},
                                    {Select::layer_type()},
                                    {Cast::layer_type()},
                                    {Gather::layer_type()},
                                    {FullyConnected::layer_type()},
                                    {Convolution2d::layer_type()},
                                    {UnidirectionalSequenceLstm::layer_type()}});
  struct Case {
    Layer layer;
    Tensor input;
    std::vector<Tensor> weights;
    double tolerance = 1e-3;
  };
  const auto codes = [](const Shape& shape) { return eighths(shape, Int8); };
  const Tensor gate_scales = floats({8}, {0.01F, 0.02F, 0.03F, 0.04F, 0.04F, 0.01F, 0.02F, 0.05F});
  const Tensor state = floats({1, 2}, {0.5, -0.25});
  const std::vector<Case> cases = {
      {DynamicQuantize{}, floats({4}, {-1, 0.3F, 2, 0}), {}, 0},
      {Decompress{1, 4}, codes({2, 7}), {eighths({2, 2}), codes({2, 2})}, 0},
      {CompressedFullyConnected{true, 4, 3},
       eighths({2, 7}),
       {eighths({7, 3}, UInt4), eighths({3}), eighths({2, 3})}},
      {CompressedFullyConnected{}, eighths({2, 7}), {eighths({3, 7}, BFloat16)}},
      {CompressedFullyConnected{.input_quantization = InputQuantization::ByTensor},
       eighths({2, 7}),
       {codes({3, 7}), {}, eighths({3, 1}), codes({3, 1})}},
      {CompressedConvolution2d{},
       eighths({1, 3, 3, 2}),
       {codes({3, 2, 2, 2}), eighths({3}), eighths({3}), codes({3})}},
      // Its data stay floats, and so differ by half a step.
      {CompressedLstm{true},
       eighths({3, 1, 4}),
       {state, state, gate_scales, codes({4, 8}), gate_scales, codes({8}), codes({2, 8}),
        gate_scales, codes({8})},
       5e-3}};
  for (const Case& c : cases) {
    SCOPED_TRACE(to_string(c.layer));
    const Graph graph = with_weights(c.layer, c.input, c.weights);
    EXPECT_THAT(run(graph, {c.input}, on({"Plain"})),
                Pointwise(DoubleNear(c.tolerance), run(graph, {c.input}, on({"CpuRef"}))));
  }
}

TEST(Adaptation, ARefusedCompositeIsOfferedInPieces) {
  const MockBackend basic(
      "Basic", {{ElementwiseBinary::layer_type()},
                {ElementwiseUnary::layer_type()},
                {Reduce::layer_type()},
                {BatchMatMul::layer_type()},
                {Softmax::layer_type()},
                {Reshape::layer_type()},
                {Concat::layer_type()},
                {Slice::layer_type()},
                {Select::layer_type()},
                {Comparison::layer_type()},
                {Activation::layer_type(), {field_in("function", {"Tanh", "Sigmoid", "Clamp"})}}});
  const std::vector<std::pair<Layer, std::vector<Shape>>> cases = {
      {Activation{ActivationFunction::Gelu}, {{9}}},
      {Activation{ActivationFunction::GeluTanh}, {{9}}},
      {Activation{ActivationFunction::Swish}, {{9}}},
      {Activation{ActivationFunction::HardSwish}, {{9}}},
      {LayerNormalization{.axis = 1}, {{2, 3, 4}, {3, 4}, {3, 4}}},
      {BatchNormalization{2, Layout::ChannelsFirst}, {{2, 3, 4}, {3}, {3}, {3}, {3}}},
      {Attention{0.5}, {{2, 3, 4}, {2, 5, 4}, {2, 5, 6}, {3, 5}}},
      {Attention{.softcap = 0.5}, {{2, 6, 3, 4}, {2, 2, 5, 4}, {2, 2, 5, 6}}},
      {Attention{.causal = true, .window = 2}, {{4, 6, 4}, {2, 5, 4}, {2, 5, 6}}},
      {RmsNormalization{.axis = 1}, {{2, 3, 4}, {3, 4}}},
      {RotaryEmbedding{}, {{2, 3, 8}, {3, 8}, {3, 8}}},
      {RotaryEmbedding{.depth = 4, .interleaved = true}, {{2, 3, 7}, {3, 2}, {3, 2}}},
      {Stack{1}, {{2, 3}, {2, 3}}}};
  for (const auto& [layer, shapes] : cases) {
    SCOPED_TRACE(to_string(layer));
    Graph graph;
    std::vector<TensorId> ids;
    std::vector<Tensor> inputs;
    for (const Shape& shape : shapes) {
      ids.push_back(graph.add_input("", {shape}));
      inputs.push_back(random_floats(shape, static_cast<unsigned>(ids.size())));
    }
    graph.add_output("y", graph.add(layer, ids));
    EXPECT_THAT(run(graph, inputs, on({"Basic"})),
                Pointwise(DoubleNear(1e-6), run(graph, inputs, on({"CpuRef"}))));
  }
}

TEST(Limits, AreCheckedBeforeAnythingIsAllocated) {
  Graph graph;
  const TensorId wide =
      graph.add(BroadcastTo{{1 << 20, 1 << 20}}, {graph.add_input("x", {{1}})}, {"wide"});
  graph.add_output("y", graph.add(Reduce{}, {wide}));
  EXPECT_ERROR(Model(graph).explain(), LimitExceeded, "layer 'wide'");
  EXPECT_ERROR(Model(two_branches(), {.limits = {.layers = 4}}), LimitExceeded, "5 layers");
  EXPECT_ERROR(
      Model(two_branches(), {.backends = {"CpuRef"}, .limits = {.memory_bytes = 64}}).explain(),
      LimitExceeded, "the limit is 64 (to raise it, set Limits.memory_bytes");
}

}  // namespace
}  // namespace lamina::test
