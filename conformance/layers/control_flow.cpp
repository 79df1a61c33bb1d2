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

/// Takes a turn, a state, a tensor to fill, a sequence and a number of turns. Each turn raises the
/// state to a rectified row of the sequence, and writes it over the same row of that tensor.
While running_maximum(const TensorInfo& sequence, const TensorInfo& state, bool is_reversed) {
  Graph condition;
  Graph body;
  for (Graph* graph : {&condition, &body}) {
    for (const TensorInfo& info :
         {kCounter, loose(state), loose(sequence), loose(sequence), kCounter})
      graph->add_input("", info);
  }
  condition.add_output("",
                       condition.add(Comparison{ComparisonOperation::Less},
                                     {condition.inputs()[0].tensor, condition.inputs()[4].tensor}));
  const auto input = [&](size_t index) { return body.inputs()[index].tensor; };
  const auto number = [&](int64_t value) {
    return body.add_constant(Tensor::of<int32_t>({}, {static_cast<int32_t>(value)}));
  };
  const TensorId index = is_reversed ? body.add(ElementwiseBinary{BinaryOperation::Sub},
                                                {number(sequence.shape[0] - 1), input(0)})
                                     : input(0);
  const TensorId row = body.add(Activation{}, {body.add(Gather{}, {input(3), index})});
  const TensorId next = body.add(kMaximum, {body.add(kMirror, {input(1)}), row});
  body.add_output("", body.add(ElementwiseBinary{}, {input(0), number(1)}));
  body.add_output("", next);
  body.add_output("", body.add(ScatterNd{}, {input(2), body.add(Reshape{{1}}, {index}), next}));
  return {std::make_shared<const Graph>(std::move(condition)),
          std::make_shared<const Graph>(std::move(body)), 3};
}

void counted_loop(Draft& draft) {
  const int32_t rows = draft.small(1, 5);
  const int32_t turns = draft.small(0, rows);
  const bool is_reversed = draft.flip();
  const Shape shape{rows, draft.between(1, 3), draft.extent(33)};
  const TensorId count = draft.input_of(kCounter, whole(turns, turns));
  const TensorId start = draft.input({shape[1], shape[2]});
  const TensorId blank = draft.input(shape);
  const TensorId sequence = draft.input(shape);
  TensorId state = start;
  TensorId filled = blank;
  for (int32_t turn = 0; turn < turns; ++turn) {
    const int32_t index = is_reversed ? rows - 1 - turn : turn;
    const TensorId row =
        draft.add(Gather{}, {sequence, draft.literal(Tensor::of<int32_t>({}, {index}))});
    state = draft.add(kMaximum, {draft.add(kMirror, {state}), draft.add(Activation{}, {row})});
    filled =
        draft.add(ScatterNd{}, {filled, draft.literal(Tensor::of<int32_t>({1}, {index})), state});
  }
  draft.expose(filled);
  Graph& graph = draft.restate();
  const While layer = running_maximum(draft.info(sequence), draft.info(start), is_reversed);
  const TensorId zero = graph.add_constant(Tensor::of<int32_t>({}, {0}));
  graph.add_output("y", graph.add_multi(layer, {zero, start, blank, sequence, count})[2]);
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
  table.add_chain("counted-loop", kFloat32 | only(DataType::Int32), counted_loop, 1);
  table.add_chain("shape-arithmetic", kinds, deferred, 1);
}

}  // namespace lamina::conformance
