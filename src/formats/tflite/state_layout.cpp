#include "tflite/state_layout.h"

#include <algorithm>
#include <set>

#include "core/budget.h"
#include "core/errors.h"
#include "core/strings.h"
#include "graph/random_seed.h"
#include "lamina/error.h"
#include "tflite/variable_operators.h"

namespace lamina::tflite {
namespace {

/// The importer meets the same fault, and reports it, if it is in the signature that is loaded.
template <class Work>
bool is_sound(const Work& work) {
  try {
    work();
    return true;
  } catch (const InvalidModel&) {
    return false;
  } catch (const UnsupportedModel&) {
    return false;
  }
}

bool can_be_state(const FileTensor& tensor) {
  return tensor.obstacle.empty() && tensor.kind != TensorKind::Resource &&
         tensor.info.shape.is_static();
}

class StateSurvey {
 public:
  explicit StateSurvey(const ModelFile& model) : model_(model) {
    declare_entry_point(0);
    for (const Signature& signature : model.signatures) declare_entry_point(signature.graph);
    for (const auto& entry : layout_.entry_points) follow_accesses(model.graphs[entry.first]);
    for (const auto& [name, first] : first_accesses_) declare_uninitialized(name, first);
    for (const size_t index : contested_) {
      layout_.initializers[index].pending =
          add_flag(fmt::format("subgraph {} has yet to run", index), Tensor::of<bool>({}, {true}));
    }
    for (size_t index = 0; index < model.graphs.size(); ++index) {
      if (!layout_.entry_points.contains(index)) declare_subgraph(index);
    }
  }

  StateLayout take_layout() { return std::move(layout_); }

 private:
  /// The tensors of entry points that begin by reading, or by assigning, a variable.
  struct FirstAccess {
    const FileTensor* read = nullptr;
    const FileTensor* assigned = nullptr;
  };

  size_t add_slot(StateLayout::Slot slot) {
    layout_.slots.push_back(std::move(slot));
    return layout_.slots.size() - 1;
  }

  size_t add_flag(std::string name, const Tensor& initial) {
    return add_slot({std::move(name), initial.info(), ConstantData(initial)});
  }

  /// All graphs share one seed.
  size_t add_tensor(size_t graph, int32_t index) {
    const FileTensor& tensor = model_.graphs[graph].tensors[index];
    const bool is_seed = tensor.name == kRandomSeedState;
    if (is_seed && seed_) return layout_.tensors[{graph, index}] = *seed_;
    const size_t slot = add_slot({tensor.name, tensor.info, tensor.constant});
    if (is_seed) seed_ = slot;
    return layout_.tensors[{graph, index}] = slot;
  }

  void declare_subgraph(size_t index) {
    const FileGraph& graph = model_.graphs[index];
    for (int32_t id = 0; id < std::ssize(graph.tensors); ++id) {
      if (graph.tensors[id].outlasts_calls) add_tensor(index, id);
    }
  }

  void declare_entry_point(size_t index) {
    if (layout_.entry_points.contains(index)) return;
    StateLayout::EntryPoint& entry = layout_.entry_points[index];
    const FileGraph& graph = model_.graphs[index];
    std::set<int32_t> met(graph.inputs.begin(), graph.inputs.end());
    const auto meet = [&](const std::vector<int32_t>& tensors) {
      for (const int32_t id : tensors) {
        if (id == kNoTensor) continue;
        const FileTensor& tensor = graph.tensors[id];
        if (!tensor.is_variable || !can_be_state(tensor) || !met.insert(id).second) continue;
        entry.uses.push_back({false, add_tensor(index, id)});
      }
    };
    std::set<size_t> called;
    for (const FileOperator& op : graph.operators) {
      meet(op.inputs);
      meet(op.outputs);
      if (!is_variable_operator(op) || op.type != "CALL_ONCE") continue;
      size_t initializer = 0;
      if (is_sound([&] { initializer = initializer_of(model_, op); }) &&
          called.insert(initializer).second) {
        declare_initializer(initializer);
        entry.uses.push_back({true, initializer});
      }
    }
    meet(graph.outputs);
  }

  void declare_initializer(size_t index) {
    if (layout_.initializers.contains(index)) return;
    StateLayout::Initializer& initializer = layout_.initializers[index];
    const FileGraph& graph = model_.graphs[index];
    if (!is_sound([&] { for_each_initial_value(graph, [](const auto&, const auto&) {}); })) return;
    if (computes_values(graph)) contested_.insert(index);
    for_each_initial_value(graph, [&](const std::string& name, const FileTensor& value) {
      const auto [first, is_new] = initialized_by_.try_emplace(name, index);
      if (is_new) layout_.resources[name] = {add_slot({name, {}})};
      const size_t slot = layout_.resources[name].slot;
      initializer.slots.push_back(slot);
      if (first->second == index) {
        layout_.slots[slot].info = value.info;
        layout_.slots[slot].initial = value.constant;
      } else {
        contested_.insert({first->second, index});
      }
    });
  }

  void follow_accesses(const FileGraph& graph) {
    VariableHandles handles;
    std::set<size_t> called;
    std::set<std::string> met;
    const auto follow = [&](const FileOperator& op) {
      const std::string& name = handles.variable_of(op);
      const bool assigns = op.type == "ASSIGN_VARIABLE";
      if (const auto found = initialized_by_.find(name); found != initialized_by_.end()) {
        if (assigns && !called.contains(found->second)) contested_.insert(found->second);
      } else if (met.insert(name).second) {
        FirstAccess& first = first_accesses_[name];
        const FileTensor*& tensor = assigns ? first.assigned : first.read;
        if (tensor == nullptr) tensor = &graph.tensors[assigns ? op.inputs[1] : op.outputs[0]];
      }
    };
    for (const FileOperator& op : graph.operators) {
      if (!is_variable_operator(op)) continue;
      is_sound([&] {
        if (op.type == "VAR_HANDLE") {
          handles.add(op);
        } else if (op.type == "CALL_ONCE") {
          called.insert(initializer_of(model_, op));
        } else {
          follow(op);
        }
      });
    }
  }

  /// Such a variable is state only if one entry point can leave a value that another reads.
  void declare_uninitialized(const std::string& name, const FirstAccess& first) {
    if (first.read == nullptr || first.assigned == nullptr) return;
    const FileTensor& tensor = first.assigned->is_ranked ? *first.assigned : *first.read;
    if (!can_be_state(tensor) || (tensor.signature.is_ranked() && !tensor.signature.is_static())) {
      return;
    }
    const size_t slot = add_slot({name, tensor.info});
    layout_.resources[name] = {slot,
                               add_flag(name + " is unassigned", Tensor::of<int32_t>({}, {1}))};
  }

  const ModelFile& model_;
  StateLayout layout_;
  std::optional<size_t> seed_;
  /// The first initialiser that gives each variable a value.
  std::map<std::string, size_t> initialized_by_;
  /// Initialisers that compute, or may run after something else has assigned their variables.
  std::set<size_t> contested_;
  /// For the variables that have no initialiser.
  std::map<std::string, FirstAccess> first_accesses_;
};

/// Variables are filled one by one, so all of them must be known to fit first.
void check_variables(const ModelFile& model, const StateLayout& layout, const Limits& limits) {
  const MemoryBudget budget(limits.memory_bytes);
  size_t bytes = 0;
  const auto count = [&](const std::string& name, const TensorInfo& info) {
    try {
      check_tensor_bytes(info, limits);
      bytes = saturating_add(bytes, kCopiesOfState * info.bytes());
      budget.require_room(bytes, "the variables");
    } catch (const Error&) {
      rethrow_with_context("variable " + quote(name));
    }
  };
  for (const FileGraph& graph : model.graphs) {
    for (const FileTensor& tensor : graph.tensors) {
      if (tensor.is_variable && tensor.info.shape.is_static()) count(tensor.name, tensor.info);
    }
  }
  for (const auto& [name, resource] : layout.resources)
    count(name, layout.slots[resource.slot].info);
}

}  // namespace

Tensor StateLayout::Slot::initial_value() const {
  if (initial) return initial.value().clone();
  Tensor zeros(info);
  if (is_8_bit(info.type)) {
    std::ranges::fill(zeros.bytes(), static_cast<std::byte>(info.quantization.zero_point()));
  }
  return zeros;
}

StateLayout lay_out_state(const ModelFile& model, const Limits& limits) {
  StateLayout layout = StateSurvey(model).take_layout();
  check_variables(model, layout, limits);
  return layout;
}

std::vector<Tensor> complete_state(const StateLayout& layout, size_t graph,
                                   std::span<const Tensor> used) {
  std::vector<Tensor> state(layout.slots.size());
  std::vector<size_t> slots;
  for (const auto& [is_initializer, index] : layout.entry_points.at(graph).uses) {
    if (!is_initializer) {
      slots.push_back(index);
      continue;
    }
    const StateLayout::Initializer& initializer = layout.initializers.at(index);
    slots.insert(slots.end(), initializer.slots.begin(), initializer.slots.end());
    if (initializer.pending) state[*initializer.pending] = Tensor::of<bool>({}, {false});
  }
  if (used.size() != slots.size()) {
    throw InvalidArgument(
        fmt::format("{} tensors were given for {} state variables", used.size(), slots.size()));
  }
  for (size_t index = 0; index < slots.size(); ++index) state[slots[index]] = used[index];
  for (size_t slot = 0; slot < state.size(); ++slot) {
    if (!state[slot]) state[slot] = layout.slots[slot].initial_value();
  }
  return state;
}

}  // namespace lamina::tflite
