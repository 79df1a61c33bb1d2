#include "onnx/loop.h"

#include <memory>

#include "core/checked.h"
#include "lamina/layers/control_flow.h"

namespace lamina::onnx {
namespace {

Dim count_turns(const Values& sequences) {
  if (sequences.empty()) invalid("it has nothing to scan");
  const Dim turns = sequences[0].dim(0);
  for (const Value& sequence : sequences) {
    if (sequence.dim(0) != turns) {
      invalid("its sequences have {} and {} entries", turns.number(), sequence.extent(0));
    }
  }
  return turns;
}

void require_next_states(const Values& outputs, const Turn& start) {
  if (outputs.size() < start.states.size()) {
    invalid("its body gives {} outputs for {} states", outputs.size(), start.states.size());
  }
}

/// Gives a loop's output back the shape that was lost on the way, if the body knows it.
Value with_known_shape(Value output, const Shape& in_body, Dims dims) {
  dims.insert(dims.end(), in_body.begin(), in_body.end());
  return in_body.is_static() && are_numbers(dims) ? reshape(output, numbers_of(dims)) : output;
}

/// The first argument is the turn, and the last is the number of them.
std::shared_ptr<const Graph> while_turns_remain(const Values& arguments) {
  auto graph = std::make_shared<Graph>();
  for (const Value& argument : arguments) graph->add_input("", argument.info());
  const Value turn(*graph, graph->inputs()[0].tensor);
  graph->add_output("", (turn < Value(*graph, graph->inputs().back().tensor)).id());
  return graph;
}

}  // namespace

Values scan(const Turn& start, const std::function<Values(const Turn&)>& step) {
  const Dim turns = count_turns(start.sequences);
  const auto body = std::make_shared<Graph>();
  Values arguments;
  const auto pass = [&](Value outer) {
    arguments.push_back(outer);
    return Value(*body, body->add_input("", outer.info()));
  };

  const Value index = pass(scalar(start.sequences[0].graph(), DataType::Int64, 0));
  Turn turn;
  for (const Value& state : start.states) turn.states.push_back(pass(state));
  for (const Value& sequence : start.sequences) {
    // Even a loop that never turns plans its body, to learn its outputs' shapes.
    turn.sequences.push_back(gather(pass(pad(sequence, 0, 0, turns == 0 ? 1 : 0)), index, 0));
  }
  for (const Value& outer : start.invariants) {
    if (outer.is_constant()) {
      turn.invariants.emplace_back(*body, body->add_constant(outer.graph().constant(outer.id())));
    } else {
      turn.invariants.push_back(outer.is_present() ? pass(outer) : outer);
    }
  }
  pass(extents_of(start.sequences[0], {turns}));
  const Values next = step(turn);
  require_next_states(next, start);
  body->add_output("", (index + 1).id());
  for (const Value& output : next) body->add_output("", output.id());

  const auto carried = static_cast<int32_t>(start.states.size() + 1);
  Values outputs = add_multi(While{while_turns_remain(arguments), body, carried}, arguments);
  outputs.erase(outputs.begin());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Dims leading = i < start.states.size() ? Dims{} : Dims{turns};
    outputs[i] = with_known_shape(outputs[i], next[i].info().shape, leading);
  }
  return outputs;
}

}  // namespace lamina::onnx
