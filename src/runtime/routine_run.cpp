#include "runtime/routine_run.h"

#include <algorithm>
#include <cstring>

#include "core/checked.h"
#include "core/errors.h"
#include "graph/open_layers.h"
#include "lamina/text.h"
#include "runtime/loop.h"
#include "runtime/slice.h"

namespace lamina {
namespace {

using Kind = Instruction::Kind;

/// Sends the routine's own outputs straight on, and holds the others.
class Forwarder final : public OutputSink {
 public:
  Forwarder(const Instruction& instruction, HeldOutputs& held, OutputSink& outer)
      : results_(instruction.results), held_(held), outer_(outer) {}

  void* place(size_t index, const TensorInfo& info, const void* /*extendable*/) override {
    if (results_[index] == Instruction::kNone) return held_.place(index, info);
    void* const data = outer_.place(results_[index], info, nullptr);
    held_.refer(index, {&info, data});
    return data;
  }

  Residence* keep(size_t index) override {
    if (results_[index] == Instruction::kNone) return held_.keep(index);
    Argument value = held_[index];
    value.residence = outer_.keep(results_[index]);
    held_.refer(index, value);
    return value.residence;
  }

 private:
  std::span<const uint32_t> results_;
  HeldOutputs& held_;
  OutputSink& outer_;
};

bool is_taken(const Argument& argument) { return argument.info != nullptr; }

/// Computes the outputs of an instruction that has all of its arguments.
void compute(PlanRunner& runner, const Instruction& instruction, InstructionFrame& frame,
             OutputSink& sink) {
  const Arguments arguments = frame.arguments;
  Forwarder forwarder(instruction, frame.outputs, sink);
  if (instruction.kind == Kind::Call)
    return runner.run(*instruction.blocks[0], frame.blocks[0], arguments, forwarder);
  try {
    if (instruction.kind == Kind::If) {
      const size_t branch = is_true(arguments[0]) ? 1 : 0;
      runner.run(*instruction.blocks[branch], frame.blocks[branch], arguments.subspan(1),
                 forwarder);
    } else if (instruction.kind == Kind::While) {
      run_loop(runner, instruction, frame);
    } else if (instruction.kind == Kind::Sequence) {
      const MemoryScope scope(&runner.memory());
      runner.sequences().run(instruction.layer->as<SequenceOperation>(), arguments, forwarder,
                             runner.limits());
    } else {
      const MemoryScope scope(&runner.memory());
      const bool is_result = instruction.results[0] != Instruction::kNone;
      run_slice(instruction.layer->as<OpenSlice>(), arguments, forwarder,
                is_result ? nullptr : &frame.outputs);
    }
  } catch (const Error&) {
    rethrow_with_context(describe_layer(instruction.name, instruction.type));
  }
}

void run_instruction(PlanRunner& runner, const Instruction& instruction, InstructionFrame& frame,
                     std::span<Argument> values, OutputSink& sink) {
  frame.blocks[0].was_called = frame.blocks[1].was_called = false;
  if (LoopFrame* parts = frame.parts.get())
    parts->setup.frame.was_called = parts->batch.frame.was_called = parts->step.frame.was_called =
        false;
  frame.arguments.resize(instruction.inputs.size());
  for (size_t slot = 0; slot < frame.arguments.size(); ++slot)
    frame.arguments[slot] = values[instruction.inputs[slot]];
  for (const uint32_t output : instruction.outputs) values[output] = {};

  if (instruction.kind == Kind::Merge) {
    const auto first = std::ranges::find_if(frame.arguments, is_taken);
    if (first != frame.arguments.end()) values[instruction.outputs[0]] = *first;
  } else if (!std::ranges::all_of(frame.arguments, is_taken)) {
    return;
  } else if (instruction.kind == Kind::Switch) {
    values[instruction.outputs[is_true(frame.arguments[1]) ? 1 : 0]] = frame.arguments[0];
  } else {
    compute(runner, instruction, frame, sink);
    for (size_t slot = 0; slot < instruction.outputs.size(); ++slot)
      values[instruction.outputs[slot]] = frame.outputs[slot];
  }
}

}  // namespace

void run_routine(PlanRunner& runner, Frame& frame, Arguments arguments, OutputSink& sink) {
  const Routine& routine = *frame.plan->routine;
  std::ranges::copy(arguments, frame.values.begin());
  for (frame.reached = 0; frame.reached < routine.instructions.size();) {
    const size_t index = frame.reached++;
    run_instruction(runner, routine.instructions[index], frame.instructions[index], frame.values,
                    sink);
  }
  for (size_t index = 0; index < routine.outputs.size(); ++index) {
    const Routine::Output& output = routine.outputs[index];
    const Argument& value = frame.values[output.value];
    if (!is_taken(value))
      throw RunError(
          fmt::format("output {} lies on a branch that is not taken", quote(output.name)));
    if (output.is_written) continue;
    const MemoryScope scope(&runner.memory());
    std::memcpy(sink.place(index, *value.info, nullptr), value.data(), value.info->bytes());
  }
}

}  // namespace lamina
