#include "runtime/frame.h"

#include <algorithm>
#include <utility>

#include "plan/look_ahead.h"
#include "plan/replanner.h"
#include "plan/reporting.h"

namespace lamina {
namespace {

std::string_view bytes_of(const Argument& argument) {
  return {static_cast<const char*>(argument.data()), argument.info->bytes()};
}

}  // namespace

void* HeldOutputs::place(size_t index, const TensorInfo& info) {
  Slot& held = slot(index, info);
  void* const data = held.buffer.reserve(info.bytes());
  held.data = data;
  held.residence = nullptr;
  return data;
}

void HeldOutputs::refer(size_t index, const Argument& value) {
  Slot& held = slot(index, *value.info);
  held.data = value.address;
  held.residence = value.residence;
}

Residence* HeldOutputs::keep(size_t index) {
  Slot& held = slots_[index];
  if (!held.own_residence) held.own_residence = std::make_unique<Residence>();
  held.own_residence->reset(held.data, held.info.bytes());
  return held.residence = held.own_residence.get();
}

HeldOutputs::Slot& HeldOutputs::slot(size_t index, const TensorInfo& info) {
  if (index >= slots_.size()) slots_.resize(index + 1);
  slots_[index].info = info;
  return slots_[index];
}

LayerShare& LayerShare::operator=(LayerShare&& other) noexcept {
  std::swap(total_, other.total_);
  std::swap(layers_, other.layers_);
  return *this;
}

LayerShare::~LayerShare() {
  if (total_ != nullptr) *total_ -= layers_;
}

bool Frame::fits(Arguments arguments) const {
  if (!plan) return false;
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (infos[index] != *arguments[index].info) return false;
  }
  std::string_view rest = deciding_values;
  for (const size_t input : plan->deciding_inputs) {
    if (!rest.starts_with(bytes_of(arguments[input]))) return false;
    rest.remove_prefix(arguments[input].info->bytes());
  }
  return true;
}

void Frame::adopt(std::shared_ptr<const Plan> other, Arguments arguments) {
  // Until all is done, the frame fits nothing.
  const std::shared_ptr<const Plan> before = std::exchange(plan, nullptr);
  infos.resize(arguments.size());
  for (size_t index = 0; index < arguments.size(); ++index) infos[index] = *arguments[index].info;
  deciding_values.clear();
  for (const size_t input : other->deciding_inputs) deciding_values += bytes_of(arguments[input]);
  if (other != before) {
    described.reset();
    reached = 0;
    instructions.clear();
    if (const Routine* routine = other->routine.get()) {
      instructions.resize(routine->instructions.size());
      values.assign(routine->value_count, {});
      for (const auto& [value, constant] : routine->constants)
        values[value] = {&constant.info(), constant.data()};
    }
  }
  plan = std::move(other);
}

const Description& Frame::description(const PlanContext& context) {
  if (!described) described = describe(*plan, context);
  return *described;
}

void Frame::report(std::vector<Report>& reports, const PlanContext& context) const {
  if (!plan || !was_called) return;
  if (!plan->routine) return reports.push_back(report_plan(*plan, context));
  if (!plan->blockers.empty())
    reports.push_back({.layers = look_ahead(plan->routine->rest, context)});
  for (size_t index = 0; index < reached; ++index) {
    const Instruction& instruction = plan->routine->instructions[index];
    if (instruction.kind != Instruction::Kind::Call)
      reports.push_back({.layers = {report_instruction(instruction)}});
    for (const Frame& block : instructions[index].blocks) block.report(reports, context);
    if (const LoopFrame* parts = instructions[index].parts.get()) {
      for (const LoopFrame::Stage* stage : {&parts->setup, &parts->batch, &parts->step})
        stage->frame.report(reports, context);
    }
  }
}

}  // namespace lamina
