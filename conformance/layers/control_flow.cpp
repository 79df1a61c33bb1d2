// Control flow has no kernel to compare with. Each case is written twice instead: plainly for
// CpuRef, and restated with the layer under test.

#include "lamina/layers/control_flow.h"

#include <memory>

#include "conformance/generators.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/movement.h"

namespace lamina::conformance {
namespace {

const ReverseV2 kMirror{{-1}};
const ElementwiseBinary kMaximum{BinaryOperation::Maximum};
const TensorInfo kCondition{{}, DataType::Bool};
const TensorInfo kCounter{{}, DataType::Int32};

TensorInfo loose(const TensorInfo& info) {
  return info.with_shape(Shape::unknown(info.shape.rank()));
}

struct Fork {
  TensorId data;
  TensorId condition;
};

/// The data mirrored if the condition holds, and else rectified.
Fork plain_fork(Draft& draft) {
  const Fork fork{draft.input(draft.shape(1)), draft.input_of(kCondition)};
  draft.add(Select{}, {fork.condition, draft.add(kMirror, {fork.data}),
                       draft.add(Activation{}, {fork.data})});
  return fork;
}

std::shared_ptr<const Graph> branch(const TensorInfo& info, const Layer& layer) {
  Graph graph;
  graph.add_output("y", graph.add(layer, {graph.add_input("x", loose(info))}));
  return std::make_shared<const Graph>(std::move(graph));
}

void if_else(Draft& draft) {
  const Fork fork = plain_fork(draft);
  const TensorInfo info = draft.info(fork.data);
  Graph& graph = draft.restate();
  const If layer{branch(info, kMirror), branch(info, Activation{})};
  graph.add_output("y", graph.add(layer, {fork.condition, fork.data}));
}

void switch_and_merge(Draft& draft) {
  const Fork fork = plain_fork(draft);
  Graph& graph = draft.restate();
  const std::vector<TensorId> sides = graph.add_multi(Switch{}, {fork.data, fork.condition});
  graph.add_output("y", graph.add(Merge{}, {graph.add(Activation{}, {sides[0]}),
                                            graph.add(kMirror, {sides[1]})}));
}

/// Carries a count and a tensor, which each turn mirrors and raises to a floor.
While countdown(const TensorInfo& info) {
  Graph condition;
  Graph body;
  for (Graph* graph : {&condition, &body}) {
    graph->add_input("count", kCounter);
    graph->add_input("x", loose(info));
    graph->add_input("floor", loose(info));
  }
  const auto input = [&](size_t index) { return body.inputs()[index].tensor; };
  const Tensor one = Tensor::of<int32_t>({}, {1});
  condition.add_output("more", condition.add(Comparison{ComparisonOperation::GreaterOrEqual},
                                             {input(0), condition.add_constant(one)}));
  body.add_output("count", body.add(ElementwiseBinary{BinaryOperation::Sub},
                                    {input(0), body.add_constant(one)}));
  body.add_output("x", body.add(kMaximum, {body.add(kMirror, {input(1)}), input(2)}));
  return {std::make_shared<const Graph>(std::move(condition)),
          std::make_shared<const Graph>(std::move(body)), 2};
}

void while_loop(Draft& draft) {
  const int64_t turns = draft.between(0, 3);
  const TensorId count = draft.input_of(kCounter, whole(turns, turns));
  const TensorId start = draft.input(draft.shape(1));
  const TensorId floor = draft.input(draft.shape_of(start));
  TensorId x = start;
  for (int64_t turn = 0; turn < turns; ++turn)
    x = draft.add(kMaximum, {draft.add(kMirror, {x}), floor});
  draft.expose(x);
  Graph& graph = draft.restate();
  graph.add_output("y", graph.add_multi(countdown(draft.info(start)), {count, start, floor})[1]);
}

/// A reshape to the value of its second input.
Deferred computed_reshape(const TensorInfo& info) {
  return {
      "Reshape",
      {1},
      {info.with_shape(Shape::unknown(2))},
      [](Graph& graph, std::span<const TensorId> inputs) -> std::vector<TensorId> {
        return {graph.add(Reshape{graph.constant(inputs[1]).value().to_integers()}, {inputs[0]})};
      }};
}

/// Reshapes to [-1, last extent], which arrives at run time or comes from shape arithmetic.
void deferred(Draft& draft) {
  const Shape shape = draft.filled_shape(1);
  const TensorId data = draft.input(shape);
  const bool is_given = !draft.is_chain() && draft.flip();
  TensorId extent =
      is_given ? draft.input_of(kCounter, whole(shape.back(), shape.back())) : kAbsent;
  // The slice keeps rows at this length when the checker grows the input.
  Slice whole_rows{std::vector<int64_t>(shape.rank()), std::vector<int64_t>(shape.rank(), -1)};
  whole_rows.size.back() = shape.back();
  draft.add(kMirror, {draft.add(Reshape{{-1, shape.back()}}, {draft.add(whole_rows, {data})})});

  Graph& graph = draft.restate();
  const TensorId rows = graph.add(whole_rows, {data});
  const TensorId last = graph.add_constant(Tensor::of<int32_t>({1}, {-1}));
  extent = is_given ? graph.add(Reshape{{1}}, {extent})
                    : graph.add(Gather{}, {graph.add(ShapeOf{}, {rows}), last});
  const TensorId target = graph.add(Concat{}, {last, extent});
  graph.add_output(
      "y", graph.add(kMirror, {graph.add(computed_reshape(draft.info(data)), {rows, target})}));
}

}  // namespace

void add_control_flow_generators(GeneratorTable& table) {
  const Kinds kinds = kCommon | only(DataType::Int32);
  table.add<If>(kinds, if_else, moved_bound);
  table.add<While>(kFloat32 | only(DataType::Int32), while_loop, moved_bound);
  table.add<Switch>(kinds, switch_and_merge, moved_bound);
  table.add<Merge>(kinds, switch_and_merge, moved_bound);
  table.add<Deferred>(kinds, deferred, moved_bound);
  table.add_chain("shape-arithmetic", kinds, deferred, 1);
}

}  // namespace lamina::conformance
