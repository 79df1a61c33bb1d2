#include "plan/preview.h"

#include "plan/routine.h"

namespace lamina {
namespace {

/// Plans a block's opening, and adds the rest of it to `preview.rest`. Returns its outputs there.
std::vector<TensorId> unfold(Block& block, std::vector<TensorId> values, Preview& preview,
                             const PlanContext& context) {
  Graph& rest = preview.rest;
  std::vector<Argument> arguments;
  for (const TensorId value : values) arguments.push_back({&rest.info(value)});
  std::string key;
  const std::shared_ptr<const Plan> plan = block.plan(arguments, key, context);
  if (!plan->routine) {
    preview.opening = plan;
    std::vector<TensorId> outputs;
    for (const TensorInfo& info : plan->outputs) outputs.push_back(rest.add_input("", info));
    // What follows from the shapes may decide a branch.
    for (const OutputCopy& copy :
         plan->schedule ? std::span(plan->schedule->copies) : std::span<const OutputCopy>()) {
      if (copy.from.area != Location::Area::Constant) continue;
      const std::shared_ptr<const void>& data = plan->constants[copy.from.index];
      outputs[copy.output] =
          rest.add_constant(Tensor::borrow(plan->outputs[copy.output], data.get(), data));
    }
    return outputs;
  }
  const Routine& routine = *plan->routine;
  values.resize(routine.value_count);
  const auto pick = [&](std::span<const uint32_t> indices) {
    std::vector<TensorId> picked;
    for (const uint32_t index : indices) picked.push_back(values[index]);
    return picked;
  };
  if (routine.has_opening) {
    const Instruction& call = routine.instructions[0];
    const std::vector<TensorId> outputs =
        unfold(*call.blocks[0], pick(call.inputs), preview, context);
    for (size_t slot = 0; slot < outputs.size(); ++slot) values[call.outputs[slot]] = outputs[slot];
  }
  return rest.append(routine.rest, pick(routine.rest_inputs));
}

}  // namespace

Preview::Preview(Block& block, std::span<const TensorInfo> inputs, const PlanContext& context) {
  std::vector<TensorId> values;
  for (const TensorInfo& info : inputs) values.push_back(rest.add_input("", info));
  for (const TensorId output : unfold(block, std::move(values), *this, context))
    rest.add_output("", output);
}

}  // namespace lamina
