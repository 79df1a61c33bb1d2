#include "tflite/variables.h"

#include "core/strings.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/indexing.h"
#include "tflite/site.h"
#include "tflite/variable_operators.h"

namespace lamina::tflite {

StateVariables::StateVariables(const ModelFile& model, const StateLayout& layout, Graph& graph)
    : model_(model), layout_(layout), graph_(graph) {
  for (const StateLayout::Slot& slot : layout.slots) {
    states_.push_back(graph.add_state(slot.name, slot.initial_value()));
  }
}

void StateVariables::initialize(const FileOperator& call_once, const Inliner& add_subgraph) {
  const size_t index = initializer_of(model_, call_once);
  if (!called_.insert(index).second) return;
  // The state starts with these values, so usually all that is left to do is to refuse.
  for_each_initial_value(model_.graphs[index], [](const auto&, const auto&) {});
  const std::optional<size_t> flag = layout_.initializers.at(index).pending;
  if (!flag) return;

  const TensorId pending = states_[*flag];
  for (const auto& [variable, value] : add_subgraph(index)) {
    const TensorId current = read(variable, {});
    const auto* name = std::get_if<std::string>(&variable);
    if (name != nullptr) require_fit(*name, current, graph_.info(value));
    assign(variable,
           graph_.add(Select{}, {pending, value, current}, {name != nullptr ? *name : ""}));
  }
  graph_.update_state(pending, graph_.add_constant(Tensor::of<bool>({}, {false})));
}

TensorId StateVariables::read(const Variable& variable, const TensorInfo& /*expected*/) {
  if (const auto found = values_.find(variable); found != values_.end()) return found->second;
  if (const size_t* slot = std::get_if<size_t>(&variable)) return states_[*slot];
  const auto& name = std::get<std::string>(variable);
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

void StateVariables::assign(const Variable& variable, TensorId value) {
  const bool is_first_access = values_.insert_or_assign(variable, value).second;
  if (const size_t* slot = std::get_if<size_t>(&variable))
    return graph_.update_state(states_[*slot], value);
  const auto& name = std::get<std::string>(variable);
  const auto resource = layout_.resources.find(name);
  if (resource == layout_.resources.end()) return;
  const auto& [slot, unassigned] = resource->second;
  require_fit(name, states_[slot], graph_.info(value));
  graph_.update_state(states_[slot], value);
  if (unassigned && is_first_access) {
    graph_.update_state(states_[*unassigned], graph_.add_constant(Tensor::of<int32_t>({}, {0})));
  }
}

void StateVariables::require_fit(const std::string& name, TensorId state,
                                 const TensorInfo& given) const {
  const TensorInfo& held = graph_.info(state);
  if (given.type != held.type || !given.shape.is_compatible_with(held.shape)) {
    refuse("variable {} changes from {} to {}", quote(name), to_string(held), to_string(given));
  }
}

TensorId PassedVariables::read(const Variable& variable, const TensorInfo& expected) {
  const auto [entry, is_new] = values_.try_emplace(variable);
  if (is_new) {
    entry->second = graph_.add_input("", expected);
    order_.push_back(variable);
  }
  return entry->second;
}

void PassedVariables::assign(const Variable& variable, TensorId value) {
  read(variable, with_rank_only(graph_.info(value)));
  values_[variable] = value;
  assigned_.insert(variable);
}

void PassedVariables::initialize(const FileOperator& /*call_once*/,
                                 const Inliner& /*add_subgraph*/) {
  refuse("it is inside a subgraph");
}

std::vector<Variable> PassedVariables::add_outputs() {
  for (const Variable& variable : order_) graph_.add_output("", values_[variable]);
  return order_;
}

Graph with_variables(const Graph& subgraph, const std::vector<Variable>& own,
                     const std::map<Variable, TensorInfo>& all) {
  Graph graph;
  Tensors inputs;
  for (const Port& port : subgraph.inputs().first(subgraph.inputs().size() - own.size()))
    inputs.push_back(graph.add_input(port.name, subgraph.info(port.tensor)));
  std::map<Variable, TensorId> values;
  for (const auto& [variable, info] : all) values[variable] = graph.add_input("", info);
  for (const Variable& variable : own) inputs.push_back(values[variable]);

  const Tensors outputs = graph.append(subgraph, inputs);
  const size_t first = outputs.size() - own.size();
  for (size_t slot = 0; slot < first; ++slot)
    graph.add_output(subgraph.outputs()[slot].name, outputs[slot]);
  for (size_t i = 0; i < own.size(); ++i) values[own[i]] = outputs[first + i];
  for (const auto& [variable, value] : values) graph.add_output("", value);
  return graph;
}

TensorInfo with_rank_only(const TensorInfo& info) {
  return info.with_shape(info.shape.is_ranked() ? Shape::unknown(info.shape.rank()) : info.shape);
}

}  // namespace lamina::tflite
