#include "runtime/loop.h"

#include <algorithm>

#include "core/checked.h"
#include "layers/index_geometry.h"
#include "runtime/planned_turns.h"
#include "runtime/stacked.h"

namespace lamina {
namespace {

bool holds(PlanRunner& runner, const Instruction& loop, InstructionFrame& frame) {
  runner.throw_if_cancelled();
  runner.run(*loop.blocks[0], frame.blocks[0], frame.arguments, frame.verdict);
  return is_true(frame.verdict[0]);
}

/// With no turn taken, the stacked outputs are empty, but still need a type and a shape. They get
/// what binding shows of them, or else what the body declares.
void describe_untaken_outputs(PlanRunner& runner, const Instruction& loop,
                              InstructionFrame& frame) {
  const auto info_of = [](const Argument& argument) -> const TensorInfo& { return *argument.info; };
  if (frame.untaken_outputs.empty() ||
      !std::ranges::equal(frame.untaken_arguments, frame.arguments, {}, {}, info_of)) {
    frame.untaken_outputs.clear();
    frame.untaken_arguments.resize(frame.arguments.size());
    std::ranges::transform(frame.arguments, frame.untaken_arguments.begin(), info_of);
    frame.untaken_outputs = loop.blocks[1]->foresee_outputs(frame.arguments, runner.context());
  }
  for (size_t index = 0; index < frame.stacked.size(); ++index) {
    const TensorInfo& info = frame.untaken_outputs[loop.carried + index];
    Shape shape;
    for (const int64_t extent : info.shape) shape.push_back(std::max<int64_t>(extent, 0));
    frame.stacked[index].item = info.with_shape(shape);
  }
}

int64_t take_turns(PlanRunner& runner, const Instruction& loop, InstructionFrame& frame) {
  frame.stacked.resize(loop.outputs.size() - loop.carried);
  for (Stacked& stacked : frame.stacked) stacked.bytes.clear();
  auto [turn, has_ended] = take_planned_turns(runner, loop, frame);
  for (; !has_ended && holds(runner, loop, frame); ++turn) {
    HeldOutputs& outputs = frame.turns[static_cast<size_t>(turn % 2)];
    runner.run(*loop.blocks[1], frame.blocks[1], frame.arguments, outputs);
    for (size_t index = 0; index < loop.carried; ++index) frame.arguments[index] = outputs[index];
    for (size_t index = 0; index < frame.stacked.size(); ++index)
      append_item(frame.stacked[index], outputs[loop.carried + index], turn, runner);
  }
  if (turn == 0 && !frame.stacked.empty()) describe_untaken_outputs(runner, loop, frame);
  return turn;
}

}  // namespace

bool is_true(const Argument& condition) {
  if (condition.info->type != DataType::Bool || condition.info->elements() != 1)
    invalid("its condition is {}; one bool is expected", to_string(*condition.info));
  return *static_cast<const std::byte*>(condition.data()) != std::byte{0};
}

void run_loop(PlanRunner& runner, const Instruction& loop, InstructionFrame& frame) {
  const int64_t turns = take_turns(runner, loop, frame);
  for (size_t index = 0; index < loop.carried; ++index)
    frame.outputs.refer(index, frame.arguments[index]);
  for (size_t index = 0; index < frame.stacked.size(); ++index) {
    const Stacked& stacked = frame.stacked[index];
    const TensorInfo info = stacked.item.with_shape(with_new_axis(stacked.item.shape, 0, turns));
    frame.outputs.refer(loop.carried + index,
                        {&info, Tensor::borrow(info, stacked.bytes.data()).data()});
  }
}

}  // namespace lamina
