#include <gmock/gmock.h>

#include "lamina/lamina.h"
#include "support/errors.h"
#include "support/graphs.h"
#include "support/samples.h"

namespace lamina::test {
namespace {

using enum DataType;
using testing::ElementsAre;
using Ids = std::vector<TensorId>;

Tensor truth(bool value) { return Tensor::of<bool>({}, {value}); }

/// Reshapes its first input to the value of its second.
Deferred reshape_to_value() {
  return {"Reshape", {1}, {{Shape::unranked()}}, [](Graph& graph, std::span<const TensorId> in) {
            return Ids{graph.add(Reshape{graph.constant(in[1]).value().to_integers()}, {in[0]})};
          }};
}

TEST(Deferred, ShapeArithmeticFoldsAtPlanning) {
  Graph graph;
  const TensorId x = graph.add_input("x", {{kUnknown, 3}});
  const TensorId reversed = graph.add(ReverseV2{{0}}, {graph.add(ShapeOf{}, {x})});
  graph.add_output("y", graph.add(reshape_to_value(), {x, reversed}));
  Session session{Model(graph)};
  EXPECT_EQ(session.run({Tensor({{5, 3}})})[0].shape(), (Shape{3, 5}));
  EXPECT_THAT(layer_types(session.explain()), ElementsAre("Reshape"));
}

TEST(Deferred, AnInputsValueDecidesTheShape) {
  Graph graph;
  const Ids inputs = {graph.add_input("x", {{6}}), graph.add_input("shape", {{2}, Int64})};
  graph.add_output("y", graph.add(reshape_to_value(), inputs, {"fold"}));
  Session session{Model(graph)};
  EXPECT_EQ(session.explain().layers.at(0).backend, kRuntime);
  const auto shape_for = [&](int64_t rows) {
    return session.run({Tensor({{6}}), Tensor::of<int64_t>({2}, {rows, -1})})[0].shape();
  };
  EXPECT_EQ(shape_for(2), (Shape{2, 3}));
  EXPECT_ERROR(shape_for(4), InvalidModel, "layer 'fold'");
  EXPECT_EQ(shape_for(3), (Shape{3, 2}));
}

TEST(Deferred, AShapeThatDependsOnDataEndsAStage) {
  Session session{Model(non_zero_elements())};
  EXPECT_THAT(session.run({floats({4}, {0, 5, 0, 7})})[0].to_reals(), ElementsAre(5, 7));
  EXPECT_THAT(session.run({floats({4}, {0, 0, 0, 0})})[0].to_reals(), ElementsAre());
  EXPECT_THAT(session.run({floats({4}, {1, 2, 0, 0})})[0].to_reals(), ElementsAre(1, 2));
}

TEST(If, PlansOnlyTheBranchTaken) {
  Session session{Model(sum_or_square())};
  EXPECT_THAT(session.run({truth(true), floats({3}, {1, 2, 3})})[0].to_reals(), ElementsAre(6));
  EXPECT_EQ(session.run({truth(false), Tensor({{4}})})[0].shape(), (Shape{2, 2}));
}

TEST(Switch, RunsOnlyTheSideTaken) {
  int visits = 0;
  Graph graph;
  const TensorId x = graph.add_input("x", {{1}});
  const TensorId zero = graph.add_constant(floats({1}, {0}));
  const Ids sides =
      graph.add_multi(Switch{}, {x, graph.add(Comparison{ComparisonOperation::Less}, {x, zero})});
  const TensorId seen =
      graph.add(Debug{"", [&](const std::string&, const Tensor&) { ++visits; }}, {sides[0]});
  graph.add_output(
      "y",
      graph.add(Merge{}, {seen, graph.add(ElementwiseUnary{UnaryOperation::Square}, {sides[1]})}));
  EXPECT_THAT(run(graph, {floats({1}, {-3})}), ElementsAre(9));
  EXPECT_EQ(visits, 0);
  EXPECT_THAT(run(graph, {floats({1}, {3})}), ElementsAre(3));
  EXPECT_EQ(visits, 1);

  graph.add_output("positive", seen);
  EXPECT_ERROR(run(graph, {floats({1}, {-3})}), RunError, "not taken");
}

TEST(While, CarriesGrowingValuesAndStacksOthers) {
  Session session{Model(doubling_loop())};
  const auto grow = [&](int32_t limit) {
    return session.run({floats({1}, {1.5}), Tensor::of<int32_t>({}, {limit})});
  };
  EXPECT_THAT(grow(5)[0].to_reals(), testing::AllOf(testing::SizeIs(8), testing::Each(1)));
  EXPECT_THAT(grow(5)[1].to_reals(), ElementsAre(1, 3, 6));
  EXPECT_THAT(grow(0)[0].to_reals(), ElementsAre(1));
  EXPECT_EQ(grow(0)[1].shape(), Shape{0});
}

TEST(While, OneThatNeverEndsCanBeCancelled) {
  Session session{Model(doubling_loop())};
  const std::vector<Tensor> endless = {Tensor({{0}}), Tensor::of<int32_t>({}, {1})};
  int polls = 0;
  EXPECT_ERROR(session.run(endless, {.cancelled = [&] { return ++polls > 100; }}), Cancelled,
               "layer 'grow'");
  EXPECT_ERROR(session.run(endless, {.timeout_seconds = 0.01}), Cancelled, "0.01 seconds");
  EXPECT_THAT(session.run({floats({1}, {2}), Tensor::of<int32_t>({}, {2})})[0].to_reals(),
              ElementsAre(2, 2));
}

}  // namespace
}  // namespace lamina::test
