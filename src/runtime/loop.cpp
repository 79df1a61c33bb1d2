#include "runtime/loop.h"

#include <algorithm>

#include "core/checked.h"
#include "core/errors.h"

namespace lamina {
namespace {

bool holds(PlanRunner& runner, const Loop& loop, LoopFrame& frame) {
  runner.throw_if_cancelled();
  runner.run(*loop.condition, frame.condition, frame.arguments, frame.verdict);
  const Tensor& verdict = frame.verdict.tensors[0];
  if (verdict.type() != DataType::Bool || verdict.info().elements() != 1) {
    invalid("its condition is {}; one bool is expected", to_string(verdict.info()));
  }
  return verdict.bytes()[0] != std::byte{0};
}

void make_room(LoopFrame::Stacked& stacked, size_t bytes, const PlanRunner& runner) {
  if (bytes <= stacked.bytes.capacity()) return;
  const size_t limit = runner.limits().tensor_bytes;
  if (bytes > limit) {
    exceed(fmt::format("a stacked output grows to {} bytes", bytes), "tensor_bytes", limit);
  }
  const size_t room = std::clamp(2 * stacked.bytes.capacity(), bytes, limit);
  MemoryBudget::Charge charge = runner.memory().charge(room, "a stacked output");
  stacked.bytes.reserve(room);
  stacked.charge = std::move(charge);
}

void stack(LoopFrame::Stacked& stacked, const Tensor& item, int64_t turn,
           const PlanRunner& runner) {
  if (turn == 0) stacked.item = item.info();
  if (item.info() != stacked.item) {
    throw RunError(fmt::format("an output to be stacked is {} at first, but {} in turn {}",
                               to_string(stacked.item), to_string(item.info()), turn));
  }
  make_room(stacked, stacked.bytes.size() + item.bytes().size(), runner);
  stacked.bytes.insert(stacked.bytes.end(), item.bytes().begin(), item.bytes().end());
}

/// Null if the body does not fit the arguments, as it need not where they are empty.
std::shared_ptr<const Plan> plan_untaken_body(PlanRunner& runner, const Loop& loop,
                                              const LoopFrame& frame) {
  try {
    return runner.first_plan(*loop.body, frame.arguments);
  } catch (const InvalidModel&) {
    return nullptr;
  }
}

/// With no turn taken, the stacked outputs are empty, but still need a type and a shape. They get
/// what planning shows of them, or else what the body declares.
void describe_untaken_outputs(PlanRunner& runner, const Loop& loop, LoopFrame& frame) {
  const std::shared_ptr<const Plan> plan = plan_untaken_body(runner, loop, frame);
  const bool is_whole = plan && !plan->continuation;
  const Graph& rest = (plan && !is_whole ? plan->continuation->program : loop.body)->graph;
  for (size_t index = 0; index < frame.stacked.size(); ++index) {
    const size_t output = loop.carried + index;
    const TensorInfo& info =
        is_whole ? plan->outputs[output] : rest.info(rest.outputs()[output].tensor);
    Shape shape;
    for (const int64_t extent : info.shape) shape.push_back(std::max<int64_t>(extent, 0));
    frame.stacked[index].item = info.with_shape(shape);
  }
}

int64_t take_turns(PlanRunner& runner, const Loop& loop, LoopFrame& frame) {
  frame.stacked.resize(loop.body->graph.outputs().size() - loop.carried);
  for (LoopFrame::Stacked& stacked : frame.stacked) stacked.bytes.clear();
  frame.body.stages_used = 0;
  int64_t turn = 0;
  for (; holds(runner, loop, frame); ++turn) {
    HeldOutputs& outputs = frame.turns[static_cast<size_t>(turn % 2)];
    runner.run(*loop.body, frame.body, frame.arguments, outputs);
    std::copy_n(outputs.tensors.begin(), loop.carried, frame.arguments.begin());
    for (size_t index = 0; index < frame.stacked.size(); ++index) {
      stack(frame.stacked[index], outputs.tensors[loop.carried + index], turn, runner);
    }
  }
  if (turn == 0 && !frame.stacked.empty()) describe_untaken_outputs(runner, loop, frame);
  return turn;
}

}  // namespace

void run_loop(PlanRunner& runner, const Loop& loop, LoopFrame& frame, std::vector<Tensor>& values) {
  frame.arguments.clear();
  for (const size_t index : loop.arguments) frame.arguments.push_back(values[index]);
  try {
    const int64_t turns = take_turns(runner, loop, frame);
    std::copy_n(frame.arguments.begin(), loop.carried, std::back_inserter(values));
    for (const LoopFrame::Stacked& stacked : frame.stacked) {
      Shape shape{turns};
      for (const int64_t extent : stacked.item.shape) shape.push_back(extent);
      values.push_back(Tensor::borrow(stacked.item.with_shape(shape), stacked.bytes.data()));
    }
  } catch (const Error&) {
    rethrow_with_context(describe_layer(loop.name, "While"));
  }
}

}  // namespace lamina
