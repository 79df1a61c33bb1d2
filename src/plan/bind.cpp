#include "plan/bind.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"
#include "graph/nodes.h"
#include "graph/sequence.h"
#include "lamina/layers/conversion.h"
#include "plan/demands.h"
#include "plan/foresight.h"

namespace lamina {
namespace {

void check_size(const TensorInfo& info, std::string_view kind, size_t index, const Limits& limits) {
  try {
    check_tensor_bytes(info, limits);
  } catch (const Error&) {
    rethrow_with_context(fmt::format("{} {}", kind, index));
  }
}

class Binder {
 public:
  Binder(GraphEditor& editor, ConstantFolder& folder, const PlanContext& context,
         const Speculation& speculate)
      : editor_(editor),
        graph_(editor.graph()),
        folder_(folder),
        context_(context),
        speculate_(speculate) {
    if (DimNames* names = DimNames::of(graph_))
      foresight_.emplace(editor, *names, folder, context.limits);
  }

  Replacement visit(const Node& node) {
    if (node.layer.is<Merge>()) return merge(node);
    if (reads_any(node, not_taken_)) return skip(node);
    if (StandIn::Inference inference = context_.inference_for(node)) {
      StandIn custom = node.layer.as<StandIn>();
      custom.inference = std::move(inference);
      return graph_.add_multi(std::move(custom), node.inputs, {node.name});
    }
    if (reads_any(node, undecided_)) return leave_undecided(node);
    Replacement replacement = node.layer.type().is_control_flow ? decide(node) : fold(node);
    if (!replacement && foresight_) replacement = foresight_->visit(node);
    return replacement;
  }

  void check_outputs() const {
    for (const Port& port : graph_.outputs()) {
      if (not_taken_.contains(port.tensor)) {
        throw RunError(
            fmt::format("output {} lies on a branch that is not taken", quote(port.name)));
      }
    }
  }

 private:
  using TensorSet = std::unordered_set<TensorId>;

  static bool reads_any(const Node& node, const TensorSet& tensors) {
    return !tensors.empty() && std::ranges::any_of(node.inputs, [&](TensorId input) {
      return tensors.contains(input);
    });
  }

  Replacement fold(const Node& node) {
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (node.inputs[slot] == kAbsent) continue;
      check_size(graph_.info(node.inputs[slot]), "input", slot, context_.limits);
    }
    for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
      check_size(graph_.info(node.outputs[slot]), "output", slot, context_.limits);
    }
    // Quantised weights must stay so until QDQ groups have been recognised.
    const bool keep = node.layer.is<Dequantize>() && graph_.info(node.inputs[0]).is_quantized();
    return context_.simplify && !keep ? folder_.fold(graph_, node) : std::nullopt;
  }

  bool condition(TensorId tensor) const {
    return graph_.constant(tensor).value().to_integers()[0] != 0;
  }

  Replacement decide(const Node& node) {
    if (node.layer.is<SequenceOperation>())
      return context_.simplify ? resolve_sequence(editor_, node) : std::nullopt;
    const bool decided = awaited_values(graph_, node).empty();
    if (speculate_ && (!decided || node.layer.is<While>())) {
      if (Replacement replacement = speculate_(editor_, node)) return replacement;
    }
    if (node.layer.is<Switch>()) {
      if (!decided) return leave_undecided(node);
      std::vector<TensorId> outputs = skip(node);
      outputs[condition(node.inputs[1]) ? 1 : 0] = node.inputs[0];
      return outputs;
    }
    if (const auto* choice = node.layer.get_if<If>(); choice != nullptr && decided) {
      const Graph& branch = condition(node.inputs[0]) ? *choice->then_branch : *choice->else_branch;
      return graph_.append(branch, std::span(node.inputs).subspan(1));
    }
    if (can_expand(graph_, node)) return expand(node.layer, graph_, node.inputs);
    return std::nullopt;
  }

  Replacement merge(const Node& node) {
    std::vector<TensorId> live = node.inputs;
    std::erase_if(live, [&](TensorId input) { return not_taken_.contains(input); });
    if (live.empty()) return skip(node);
    if (speculate_ && live.size() > 1) {
      if (Replacement replacement = speculate_(editor_, node)) return replacement;
    }
    if (!undecided_.contains(live[0])) return {{live[0]}};
    if (live.size() < node.inputs.size()) return {{graph_.add(Merge{}, std::move(live))}};
    return leave_undecided(node);
  }

  std::vector<TensorId> skip(const Node& node) {
    std::vector<TensorId> outputs;
    for (const TensorId output : node.outputs) {
      outputs.push_back(editor_.add_placeholder(TensorInfo(graph_.info(output))));
      not_taken_.insert(outputs.back());
    }
    return outputs;
  }

  Replacement leave_undecided(const Node& node) {
    undecided_.insert(node.outputs.begin(), node.outputs.end());
    return std::nullopt;
  }

  GraphEditor& editor_;
  Graph& graph_;
  ConstantFolder& folder_;
  const PlanContext& context_;
  const Speculation& speculate_;
  std::optional<Foresight> foresight_;
  /// Behind the side of a `Switch` that is not taken.
  TensorSet not_taken_;
  /// Behind a `Switch` whose condition is not known yet.
  TensorSet undecided_;
};

/// The inputs' names become the graph's own.
void name_inputs(const Graph& graph, std::span<const BoundInput> inputs, DimNames& names) {
  std::unordered_map<uint32_t, Dim> own;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].info.shape.is_static()) continue;
    Dims dims = inputs[index].dims;
    for (Dim& dim : dims) {
      if (!dim.is_number()) dim = own.emplace(dim.name(), names.fresh()).first->second;
    }
    names.equate(graph.inputs()[index].tensor, dims);
    names.add_witness(graph.inputs()[index].tensor);
  }
}

}  // namespace

void bind(Graph& graph, std::span<const BoundInput> inputs, ConstantFolder& folder,
          const PlanContext& context, const Speculation& speculate) {
  GraphEditor editor(graph);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const BoundInput& input = inputs[index];
    check_size(input.info, "input", index, context.limits);
    input.value ? editor.set_input_value(index, input.value)
                : editor.set_input_info(index, input.info);
  }
  if (DimNames* names = DimNames::of(graph)) name_inputs(graph, inputs, *names);
  if (context.simplify) folder.refuse_excess(graph);
  Binder binder(editor, folder, context, speculate);
  editor.sweep([&](const Node& node) { return binder.visit(node); }, context.limits.layers);
  binder.check_outputs();
  check_graphs(graph, context.limits);
}

}  // namespace lamina
