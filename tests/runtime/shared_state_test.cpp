#include <gmock/gmock.h>

#include <optional>

#include "lamina/lamina.h"
#include "support/errors.h"
#include "support/graphs.h"
#include "support/samples.h"

namespace lamina::test {
namespace {

/// Gives `operation` of its state and its input, and keeps that if it `updates`.
Model on_total(BinaryOperation operation, bool updates, const Tensor& initial = floats({1}, {10})) {
  Graph graph;
  const TensorId x = graph.add_input("x", {{1}});
  const TensorId total = graph.add_state("total", initial);
  const TensorId y = graph.add(ElementwiseBinary{operation}, {total, x});
  if (updates) graph.update_state(total, y);
  graph.add_output("y", y);
  return Model(graph);
}

double result_for(Session& session, float x) {
  return session.run({floats({1}, {x})})[0].to_reals()[0];
}

TEST(SharedState, IsOneStateThatOutlivesTheFirstSession) {
  std::optional<Session> add(on_total(BinaryOperation::Add, true));
  Session scale(on_total(BinaryOperation::Mul, false), *add);
  EXPECT_EQ(result_for(*add, 1), 11);
  EXPECT_EQ(result_for(scale, 2), 22);
  scale.reset();
  EXPECT_EQ(result_for(*add, 3), 13);
  add.reset();
  EXPECT_EQ(result_for(scale, 2), 26);
}

TEST(SharedState, MustFitBothModels) {
  Session first(on_total(BinaryOperation::Add, true));
  EXPECT_ERROR(Session(on_total(BinaryOperation::Add, true, floats({2}, {0, 0})), first),
               InvalidArgument, "is float32 [2], but the other session's is float32 [1]");
  EXPECT_ERROR(Session(load(tflite_path()), first), InvalidArgument, "has 0 state variables");
}

TEST(StoredModel, IsNotKeptByAModelWithOnePlan) {
  std::optional<StoredModel> stored(tflite_path());
  const std::weak_ptr<const void> bytes = stored->bytes().owner();
  const Session session(stored->load());
  stored.reset();
  EXPECT_TRUE(bytes.expired());
}

}  // namespace
}  // namespace lamina::test
