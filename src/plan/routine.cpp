#include "plan/routine.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "graph/dim_names.h"
#include "graph/nodes.h"
#include "lamina/layer_type.h"
#include "plan/block.h"
#include "plan/loop_planner.h"
#include "plan/timeline.h"

namespace lamina {
namespace {

using Kind = Instruction::Kind;

/// Some of a graph's nodes, and the run-time tensors that they need from outside.
struct Part {
  /// Those that belong here, and not merely as copies.
  std::vector<size_t> own{};
  std::vector<size_t> nodes{};
  std::vector<TensorId> inputs{};
};

class Cutter {
 public:
  Cutter(const Graph& graph, Standing standing, const PlanContext& context)
      : graph_(graph),
        standing_(standing),
        simplifies_(context.simplify),
        timeline_(graph, {}, context.simplify),
        is_wanted_(graph.tensor_count()),
        values_(graph.tensor_count(), Instruction::kNone) {}

  Routine cut() && {
    for (const Port& port : graph_.inputs())
      values_[index_of(port.tensor)] = routine_.value_count++;
    sort_nodes();
    for (auto& [moment, part] : parts_) {
      if (!moment.is_instruction) complete(part);
    }
    const bool is_one_call = parts_.size() == 1 && !parts_.begin()->first.is_instruction;
    for (const auto& [moment, part] : parts_) {
      if (!moment.is_instruction) {
        const bool opens = moment.level == 0;
        routine_.has_opening |= opens;
        add_call(part, {standing_.is_whole_model && is_one_call, standing_.is_fixed && opens});
      } else {
        for (const size_t index : part.own) add_instruction(index);
      }
    }
    add_outputs();
    keep_rest();
    return std::move(routine_);
  }

 private:
  void sort_nodes() {
    std::unordered_set<size_t> placed;
    // Blocks take copies of what is known at planning, but an instruction needs it computed.
    const auto want = [&](TensorId tensor) {
      if (tensor == kAbsent || graph_.constant(tensor)) return;
      is_wanted_[index_of(tensor)] = true;
      const std::optional<size_t> source = timeline_.copyable_source(tensor);
      if (source && placed.insert(*source).second)
        parts_[timeline_.moment(*source)].own.push_back(*source);
    };
    for (size_t index = 0; index < graph_.nodes().size(); ++index) {
      if (timeline_.is_copyable(index)) continue;
      const Moment moment = timeline_.moment(index);
      parts_[moment].own.push_back(index);
      if (moment.is_instruction) std::ranges::for_each(graph_.nodes()[index].inputs, want);
    }
    std::ranges::for_each(graph_.outputs(), want, &Port::tensor);
  }

  void complete(Part& part) {
    part.nodes = part.own;
    std::unordered_set<size_t> taken(part.own.begin(), part.own.end());
    for (size_t next = 0; next < part.nodes.size(); ++next) {
      for (const TensorId input : graph_.nodes()[part.nodes[next]].inputs) {
        const std::optional<size_t> source = timeline_.copyable_source(input);
        if (source && taken.insert(*source).second) part.nodes.push_back(*source);
      }
    }
    std::ranges::sort(part.nodes);
    part.inputs = inputs_of(part.nodes, {});
    for (const TensorId input : part.inputs) is_wanted_[index_of(input)] = true;
  }

  std::vector<TensorId> inputs_of(std::span<const size_t> nodes,
                                  std::span<const TensorId> outputs) const {
    std::unordered_set<TensorId> covered{kAbsent};
    std::vector<TensorId> inputs;
    const auto need = [&](TensorId tensor) {
      if (covered.insert(tensor).second && !graph_.constant(tensor)) inputs.push_back(tensor);
    };
    for (const size_t index : nodes) {
      const Node& node = graph_.nodes()[index];
      std::ranges::for_each(node.inputs, need);
      covered.insert(node.outputs.begin(), node.outputs.end());
    }
    std::ranges::for_each(outputs, need);
    return inputs;
  }

  uint32_t value_of(TensorId tensor) {
    uint32_t& value = values_[index_of(tensor)];
    if (value != Instruction::kNone) return value;
    value = static_cast<uint32_t>(routine_.value_count++);
    if (const ConstantData& constant = graph_.constant(tensor))
      routine_.constants.emplace_back(
          value, constant.value().viewed_as(constant.info().with_shape(constant.info().shape)));
    return value;
  }

  std::vector<uint32_t> values_of(std::span<const TensorId> tensors) {
    std::vector<uint32_t> values;
    for (const TensorId tensor : tensors) values.push_back(value_of(tensor));
    return values;
  }

  void add_call(const Part& part, Standing standing) {
    std::vector<TensorId> outputs;
    std::unordered_set<TensorId> awaited;
    for (const size_t index : part.own) {
      std::ranges::copy_if(graph_.nodes()[index].outputs, std::back_inserter(outputs),
                           [&](TensorId output) { return is_wanted_[index_of(output)]; });
    }
    for (const size_t index : part.nodes) {
      for (const TensorId tensor : awaited_values(graph_, graph_.nodes()[index]))
        awaited.insert(tensor);
    }
    Role role{.standing = standing, .is_counted = true};
    DimNames* const names = DimNames::of(graph_);
    for (const TensorId input : part.inputs) {
      if (awaited.contains(input)) role.deciding_inputs.push_back(role.expected.size());
      const bool is_foreseen = names != nullptr && timeline_.is_foreseen(input);
      role.expected.push_back(is_foreseen ? std::optional(names->dims(input)) : std::nullopt);
    }
    auto graph = std::make_shared<const Graph>(
        GraphEditor::excerpt(graph_, part.nodes, part.inputs, outputs));
    routine_.instructions.push_back(
        {.kind = Kind::Call,
         .inputs = values_of(part.inputs),
         .outputs = values_of(outputs),
         .blocks = {std::make_shared<Block>(std::move(graph), std::move(role))}});
  }

  void add_instruction(size_t index) {
    const Node& node = graph_.nodes()[index];
    Instruction instruction{timeline_.kind(index), node.name,
                            std::string(operator_name(node.layer))};
    std::vector<TensorId> inputs = node.inputs;
    std::erase(inputs, kAbsent);
    const auto call = [&](std::initializer_list<std::shared_ptr<const Graph>> graphs,
                          size_t first_argument) {
      Role role;
      inputs.resize(first_argument);
      for (size_t slot = first_argument; slot < node.inputs.size(); ++slot) {
        const TensorId input = node.inputs[slot];
        role.constants.push_back(slot < instruction.carried ? ConstantData()
                                                            : graph_.constant(input));
        if (!role.constants.back()) inputs.push_back(input);
      }
      for (const auto& graph : graphs)
        instruction.blocks.push_back(std::make_shared<Block>(graph, role));
      return role;
    };
    if (const auto* choice = node.layer.get_if<If>()) {
      call({choice->else_branch, choice->then_branch}, 1);
    } else if (const auto* loop = node.layer.get_if<While>()) {
      instruction.carried = static_cast<size_t>(loop->carried);
      Role role = call({loop->condition, loop->body}, 0);
      if (simplifies_) instruction.planner = std::make_shared<LoopPlanner>(*loop, std::move(role));
    } else if (instruction.kind == Kind::Slice || instruction.kind == Kind::Sequence) {
      instruction.layer = node.layer;
    }
    instruction.inputs = values_of(inputs);
    instruction.outputs = values_of(node.outputs);
    routine_.instructions.push_back(std::move(instruction));
  }

  void add_outputs() {
    std::map<uint32_t, uint32_t> first_output;
    for (const Port& port : graph_.outputs()) {
      first_output.emplace(value_of(port.tensor), routine_.outputs.size());
      routine_.outputs.push_back({port.name, value_of(port.tensor)});
    }
    for (Instruction& instruction : routine_.instructions) {
      const Kind kind = instruction.kind;
      if (kind != Kind::Call && kind != Kind::If && kind != Kind::Slice && kind != Kind::Sequence)
        continue;
      for (const uint32_t value : instruction.outputs) {
        const auto found = first_output.find(value);
        instruction.results.push_back(found != first_output.end() ? found->second
                                                                  : Instruction::kNone);
        if (found != first_output.end()) routine_.outputs[found->second].is_written = true;
      }
    }
  }

  void keep_rest() {
    std::vector<size_t> nodes;
    for (const auto& [moment, part] : parts_) {
      const std::vector<size_t>& more = moment.is_instruction ? part.own : part.nodes;
      if (moment.is_instruction || moment.level > 0)
        nodes.insert(nodes.end(), more.begin(), more.end());
    }
    std::ranges::sort(nodes);
    nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
    std::vector<TensorId> outputs;
    for (const Port& port : graph_.outputs()) outputs.push_back(port.tensor);
    const std::vector<TensorId> inputs = inputs_of(nodes, outputs);
    routine_.rest = GraphEditor::excerpt(graph_, nodes, inputs, outputs);
    routine_.rest_inputs = values_of(inputs);
  }

  const Graph& graph_;
  Standing standing_;
  bool simplifies_;
  Timeline timeline_;
  /// In the order of running.
  std::map<Moment, Part> parts_;
  /// By tensor: whether it is read outside the block that computes it.
  std::vector<bool> is_wanted_;
  std::vector<uint32_t> values_;
  Routine routine_;
};

}  // namespace

bool needs_cutting(const Graph& graph, std::span<const size_t> deciding_inputs,
                   const PlanContext& context) {
  const auto is_settled = [&](const Node& node) {
    return !node.layer.type().is_control_flow && are_static(graph, node.outputs);
  };
  return !std::ranges::all_of(graph.nodes(), is_settled) &&
         Timeline(graph, deciding_inputs, context.simplify).has_stops();
}

Routine cut(const Graph& graph, Standing standing, const PlanContext& context) {
  // Each layer is in a block and in the rest, and what is known at planning may be in several.
  const Allowance copies(Allowance::Kind::Layers,
                         saturating_add(context.limits.layers, 2 * graph.nodes().size()));
  return Cutter(graph, standing, context).cut();
}

}  // namespace lamina
