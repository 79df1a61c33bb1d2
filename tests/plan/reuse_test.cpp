#include <gmock/gmock.h>

#include "lamina/lamina.h"
#include "support/graphs.h"
#include "support/samples.h"

namespace lamina::test {
namespace {

/// Takes every Activation, and counts the workloads that it builds.
struct Counting {
  int built = 0;
  MockBackend backend{"Counting",
                      {{Activation::layer_type(), {}, [this](KernelContext&) { ++built; }}}};

  static Session session(const Graph& graph) {
    return Session(Model(graph, on({"Counting", "CpuRef"})));
  }
};

TensorId add_tanh(Graph& graph, TensorId x) {
  return graph.add(Activation{ActivationFunction::Tanh}, {x});
}

TEST(Reuse, CompilesOnlyTheStepsThatAShapeChanges) {
  Graph graph;
  const TensorId rows = add_tanh(graph, graph.add_input("x", {{kUnknown, 3}}));
  const TensorId sum = graph.add(Reduce{ReduceOperation::Sum, {0}}, {rows});
  graph.add_output("y", add_tanh(graph, add_tanh(graph, sum)));
  Counting counting;
  Session session = Counting::session(graph);
  session.run({random_floats({2, 3}, 1)});
  counting.built = 0;
  for (int64_t length = 3; length < 13; ++length) session.run({random_floats({length, 3}, 1)});
  EXPECT_EQ(counting.built, 10);
}

TEST(Reuse, CompilesEachBranchOnceHoweverTheyAreCombined) {
  constexpr int kBranches = 6;
  auto branch = std::make_shared<Graph>();
  branch->add_output("", add_tanh(*branch, branch->add_input("", {{3}})));
  Graph graph;
  TensorId x = graph.add_input("x", {{3}});
  for (int index = 0; index < kBranches; ++index) {
    const TensorId condition = graph.add_input(std::to_string(index), {{}, DataType::Bool});
    x = add_tanh(graph, graph.add(If{branch, branch}, {condition, x}));
  }
  graph.add_output("y", x);
  Counting counting;
  Session session = Counting::session(graph);
  for (int taken = 0; taken < 1 << kBranches; ++taken) {
    std::vector<Tensor> inputs{random_floats({3}, 1)};
    for (int index = 0; index < kBranches; ++index)
      inputs.push_back(Tensor::of<bool>({}, {((taken >> index) & 1) != 0}));
    session.run(inputs);
  }
  EXPECT_EQ(counting.built, 3 * kBranches);
}

TEST(Reuse, KeepsAPadThatLooksLikeNoChange) {
  Graph graph;
  graph.add_output("y", graph.add(Pad{{1, 0}, {0, 0}}, {graph.add_input("x", {{kUnknown, 4}})}));
  Session session{Model(graph)};
  for (const int64_t rows : {2, 5, 0})
    EXPECT_EQ(session.run({random_floats({rows, 4}, 1)})[0].shape(), (Shape{rows + 1, 4}));
}

}  // namespace
}  // namespace lamina::test
