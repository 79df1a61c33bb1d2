#include <gmock/gmock.h>

#include "lamina/lamina.h"
#include "support/graphs.h"

namespace lamina::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Problem {
  Graph graph;
  std::vector<Tensor> inputs;
};

Problem one_layer(const Layer& layer, const std::vector<Shape>& shapes) {
  Problem problem;
  std::vector<TensorId> inputs;
  for (const Shape& shape : shapes) {
    problem.inputs.push_back(random_floats(shape, static_cast<unsigned>(inputs.size())));
    inputs.push_back(problem.graph.add_input("", {shape}));
  }
  // The last output depends on the most.
  problem.graph.add_output("y", problem.graph.add_multi(layer, inputs).back());
  return problem;
}

/// The report, having checked that the results are CpuRef's exactly, and that only reshapes have
/// fallen back.
Report adapted_for(const std::string& backend, const Problem& problem) {
  const Options options = on({backend, "CpuRef"});
  EXPECT_EQ(run(problem.graph, problem.inputs, options),
            run(problem.graph, problem.inputs, on({"CpuRef"})));
  Report report = Model(problem.graph, options).explain();
  for (const LayerReport& layer : report.layers)
    EXPECT_TRUE(layer.type == "Reshape" || layer.backend == backend) << layer.type;
  return report;
}

TEST(OtherShapes, AxesAreMergedForABackendWithARankLimit) {
  const Shape five{2, 3, 4, 5, 6};
  const std::vector<std::pair<Layer, std::vector<Shape>>> cases = {
      {Activation{}, {five}},
      {ElementwiseBinary{}, {five, {5, 6}}},
      {ElementwiseBinary{}, {{2, 3, 1, 1, 6}, {4, 5, 1}}},
      {ElementwiseBinary{}, {{1, 1, 1, 1, 1}, {}}},
      {Transpose{{0, 3, 4, 1, 2}}, {five}},
      {Transpose{{4, 1, 0, 2, 3}}, {{2, 1, 4, 5, 6}}},
      {Reduce{ReduceOperation::Mean, {1, -3}}, {five}},
      {Reduce{ReduceOperation::Max, {}, true}, {five}},
      {Softmax{.axis = 2}, {five}},
      {Concat{-2}, {{2, 3, 4, 1, 6}, five}},
      {Splitter{1, {1, -1}}, {five}},
      {ArgMinMax{.axis = 3}, {five}},
      {TopK{2, 1}, {five}},
      {CumSum{4}, {five}},
      {Slice{{0, 1, 0, 2, 0}, {2, 2, -1, 2, 6}}, {five}},
      {Pad{{0, 1, 0, 0, 0}, {0, 2, 0, 3, 0}}, {five}},
      {Pad{{0, 0, 2, 0, 0}, {0, 0, 1, 0, 0}, PadMode::Reflect}, {five}}};
  for (const auto& [layer, shapes] : cases) {
    SCOPED_TRACE(to_string(layer));
    const MockBackend flat("Flat", {{layer.type(), {rank_at_most(input(0), 3)}}});
    const Report report = adapted_for("Flat", one_layer(layer, shapes));
    EXPECT_THAT(report.layers.at(1).note, HasSubstr("with axes merged, since input 0"));
  }
}

TEST(OtherShapes, ALayerWhoseAxesAllDifferFallsBack) {
  const MockBackend flat("Flat", {{Transpose::layer_type(), {rank_at_most(input(0), 3)}}});
  const Problem problem = one_layer(Transpose{{3, 2, 1, 0}}, {{2, 3, 4, 5}});
  const Report report = Model(problem.graph, on({"Flat", "CpuRef"})).explain();
  EXPECT_THAT(layer_types(report), ElementsAre("Transpose"));
  EXPECT_EQ(report.layers[0].backend, "CpuRef");
}

TEST(OtherShapes, TheRefusedRankDoesNotComeBackBetweenLayers) {
  const std::vector<Rule> rules = {rank_at_most(input(0), 3), rank_at_most(output(0), 3)};
  const MockBackend flat("Flat", {{Floor::layer_type(), rules},
                                  {Activation::layer_type(), rules},
                                  {Softmax::layer_type(), rules},
                                  {Reshape::layer_type(), rules}});
  Problem problem{{}, {random_floats({2, 3, 4, 5}, 0)}};
  Graph& graph = problem.graph;
  const TensorId x = graph.add(Floor{}, {graph.add_input("x", {{2, 3, 4, 5}})});
  graph.add_output("y", graph.add(Softmax{}, {graph.add(Activation{}, {x})}));
  const Report report = adapted_for("Flat", problem);
  EXPECT_THAT(layer_types(report),
              ElementsAre("Reshape", "Floor", "Activation", "Reshape", "Softmax", "Reshape"));
  EXPECT_EQ(report.partitions, 3);
}

TEST(OtherShapes, PaddingThatRepeatsCellsIsOfferedAsSlices) {
  using enum PadMode;
  const MockBackend joins("Joins", {{Slice::layer_type()}, {Concat::layer_type()}});
  const MockBackend reverses(
      "Reverses", {{Slice::layer_type()}, {Concat::layer_type()}, {ReverseV2::layer_type()}});
  for (const PadMode mode : {Reflect, Symmetric, Edge, Wrap}) {
    // The last axis is padded by several times its length.
    const Pad layer{{0, 2, 1, 7}, {0, 3, 0, 8}, mode};
    SCOPED_TRACE(to_string(layer));
    const Problem problem = one_layer(layer, {{2, 5, 1, 3}});
    const Report sliced = adapted_for("Joins", problem);
    EXPECT_THAT(sliced.layers.back().note, HasSubstr("as slices"));
    adapted_for("Reverses", problem);
  }
  const Problem line = one_layer(Pad{{200}, {200}, Reflect}, {{1000}});
  EXPECT_THAT(layer_types(adapted_for("Reverses", line)),
              ElementsAre("Slice", "ReverseV2", "Slice", "ReverseV2", "Concat"));
  EXPECT_THAT(layer_types(Model(line.graph, on({"Joins", "CpuRef"})).explain()),
              ElementsAre("Pad"));
}

}  // namespace
}  // namespace lamina::test
