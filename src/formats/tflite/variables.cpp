#include "tflite/variables.h"

#include "core/strings.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/indexing.h"
#include "tflite/site.h"

namespace lamina::tflite {

Variables::Variables(const ModelFile& model, const StateLayout& layout, Graph& graph)
    : model_(model), layout_(layout), graph_(graph) {
  for (const StateLayout::Slot& slot : layout.slots) {
    states_.push_back(graph.add_state(slot.name, slot.initial_value()));
  }
}

TensorId Variables::apply(const FileOperator& op, const InputOf& input_of) {
  if (op.type == "READ_VARIABLE") return read(handles_.variable_of(op));
  if (op.type == "VAR_HANDLE") {
    handles_.add(op);
  } else if (op.type == "CALL_ONCE") {
    initialize(op);
  } else {
    const std::string& name = handles_.variable_of(op);
    assign(name, input_of(op.inputs[1]));
  }
  return kAbsent;
}

void Variables::initialize(const FileOperator& call_once) {
  const size_t index = initializer_of(model_, call_once);
  if (!called_.insert(index).second) return;
  // The state starts with these values, so usually all that is left to do is to refuse.
  for_each_initial_value(model_.graphs[index], [](const auto&, const auto&) {});
  const std::optional<size_t> flag = layout_.initializers.at(index).pending;
  if (!flag) return;

  const TensorId pending = states_[*flag];
  for_each_initial_value(model_.graphs[index], [&](const std::string& name, const auto& value) {
    const TensorId current = read(name);
    require_fit(name, states_[layout_.resources.at(name).slot], value.info());
    assign(name, graph_.add(Select{}, {pending, graph_.add_constant(value), current}, {name}));
  });
  graph_.update_state(pending, graph_.add_constant(Tensor::of<bool>({}, {false})));
}

TensorId Variables::read(const std::string& name) {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  const auto resource = layout_.resources.find(name);
  if (resource == layout_.resources.end()) refuse("variable {} has no initial value", quote(name));
  if (const std::optional<size_t> flag = resource->second.unassigned) {
    // Until an assignment, the flag is an index out of range. So the run fails, as it does in
    // LiteRT.
    const TensorId zero = graph_.add_constant(Tensor::of<int32_t>({1}, {0}));
    const LayerOptions named{fmt::format("{} must be assigned before it is read", name)};
    graph_.update_state(states_[*flag], graph_.add(Gather{}, {zero, states_[*flag]}, named));
  }
  return values_[name] = states_[resource->second.slot];
}

void Variables::assign(const std::string& name, TensorId value) {
  const bool is_first_access = values_.insert_or_assign(name, value).second;
  const auto resource = layout_.resources.find(name);
  if (resource == layout_.resources.end()) return;
  const auto& [slot, unassigned] = resource->second;
  require_fit(name, states_[slot], graph_.info(value));
  graph_.update_state(states_[slot], value);
  if (unassigned && is_first_access) {
    graph_.update_state(states_[*unassigned], graph_.add_constant(Tensor::of<int32_t>({}, {0})));
  }
}

void Variables::require_fit(const std::string& name, TensorId state,
                            const TensorInfo& given) const {
  const TensorInfo& held = graph_.info(state);
  if (given.type != held.type || !given.shape.is_compatible_with(held.shape)) {
    refuse("variable {} changes from {} to {}", quote(name), to_string(held), to_string(given));
  }
}

}  // namespace lamina::tflite
