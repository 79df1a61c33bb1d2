#include "plan/adapt.h"

#include <algorithm>
#include <bit>

#include "core/checked.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/movement.h"
#include "plan/assign.h"
#include "rewrite/adaptation.h"
#include "rewrite/passes/other_types.h"
#include "rewrite/passes/passes.h"
#include "rewrite/simplify.h"

namespace lamina {
namespace {

/// The backend that a layer is to go to, and in what form if not its own.
struct Offer {
  const Backend* backend = nullptr;
  std::optional<Adaptation> form{};
  std::string reason{};
  /// Its neighbours' changes that it cannot add to its present form.
  Changes declined = 0;

  Changes changes() const { return form ? form->changes : 0; }
};

Offer first_offer(Adapter& adapter, const Graph& graph, const Node& node,
                  const Placement& placement, const PlanContext& context) {
  for (const Support& refused : std::span(placement.refusals).subspan(placement.lost)) {
    const Backend* backend =
        std::ranges::find(context.backends, refused.backend, &ListedBackend::id)->backend.get();
    if (backend == nullptr) continue;
    if (std::optional<Adaptation> form = adapter.find(*backend, graph, node))
      return {backend, std::move(form), "since " + refused.refusals[0].text};
  }
  return {placement.backend};
}

/// By node: those that compute its inputs or read its outputs.
std::vector<std::vector<size_t>> neighbours_in(const Graph& graph) {
  std::vector<std::vector<size_t>> neighbours(graph.nodes().size());
  std::vector<std::optional<size_t>> producers(graph.tensor_count());
  for (size_t index = 0; index < neighbours.size(); ++index) {
    for (const TensorId input : graph.nodes()[index].inputs) {
      if (input == kAbsent || !producers[index_of(input)]) continue;
      neighbours[index].push_back(*producers[index_of(input)]);
      neighbours[neighbours[index].back()].push_back(index);
    }
    for (const TensorId output : graph.nodes()[index].outputs) producers[index_of(output)] = index;
  }
  return neighbours;
}

/// A layer that its backend takes either way follows its neighbours' layout and signedness.
void spread_changes(std::span<Offer> offers, Adapter& adapter, const Graph& graph) {
  std::vector<size_t> leaders;
  for (size_t index = 0; index < offers.size(); ++index) {
    if (shareable(offers[index].changes()) != 0) leaders.push_back(index);
  }
  if (leaders.empty()) return;
  const std::vector<std::vector<size_t>> neighbours = neighbours_in(graph);
  while (!leaders.empty()) {
    const size_t leader = leaders.back();
    leaders.pop_back();
    for (const size_t index : neighbours[leader]) {
      Offer& offer = offers[index];
      const Node& node = graph.nodes()[index];
      if (offer.backend != offers[leader].backend) continue;
      for (Changes missing =
               shareable(offers[leader].changes()) & ~offer.changes() & ~offer.declined;
           missing != 0; missing &= missing - 1) {
        const Changes change = Changes{1} << std::countr_zero(missing);
        if (!is_indifferent(node.layer, change)) continue;
        auto form = adapter.find(*offer.backend, graph, node, shareable(offer.changes()) | change);
        offer.declined = form ? 0 : offer.declined | change;
        if (!form) continue;
        offer.form = std::move(form);
        if (offer.reason.empty()) offer.reason = "like its neighbours";
        leaders.push_back(index);
      }
    }
  }
}

/// Puts the forms in place of their layers, and drops the conversions that undo each other.
class Substitution {
 public:
  Substitution(Graph& graph, ConstantFolder& folder)
      : editor_(graph), rewriter_(editor_, folder), graph_(graph) {}

  void run(const std::unordered_map<TensorId, const Graph*>& forms, const Limits& limits) {
    const auto visit = [&](const Node& node) -> Replacement {
      const auto form = node.outputs.empty() ? forms.end() : forms.find(node.outputs[0]);
      if (form != forms.end()) return substitute(node, *form->second);
      if (Replacement shorter = shorten(node)) return shorter;
      return node.is_conversion ? merge_duplicate(rewriter_, node) : std::nullopt;
    };
    editor_.sweep(visit, rewriting_room(graph_, limits));
  }

 private:
  Replacement substitute(const Node& node, const Graph& form) {
    std::vector<TensorId> inputs = node.inputs;
    std::erase_if(inputs,
                  [&](TensorId input) { return input == kAbsent || graph_.constant(input); });
    std::vector<TensorId> outputs = graph_.append(form, inputs);
    const Node* piece = form.nodes().data();
    for (Node& added : editor_.added_nodes()) {
      added.is_conversion = piece++->is_conversion;
      added.was_float16 = graph_.info(node.outputs[0]).type == DataType::Float16;
    }
    return outputs;
  }

  Replacement shorten(const Node& node) {
    const Node* earlier = node.inputs.empty() ? nullptr : editor_.producer(node.inputs[0]);
    if (earlier == nullptr || (!node.is_conversion && !earlier->is_conversion)) return std::nullopt;
    // The model's own conversions to float16 are meant to round.
    const bool undoes =
        (node.is_conversion && earlier->is_conversion && node.layer.is<ConvertFp16ToFp32>() &&
         earlier->layer.is<ConvertFp32ToFp16>()) ||
        (is_sign_change(graph_, node) && is_sign_change(graph_, *earlier));
    if (undoes) return {{earlier->inputs[0]}};
    if (!node.layer.is<Transpose>() && !node.layer.is<Reshape>()) return std::nullopt;
    Replacement merged = remove_identity(rewriter_, node);
    for (Node& added : editor_.added_nodes()) added.is_conversion = true;
    return merged;
  }

  GraphEditor editor_;
  Rewriter rewriter_;
  Graph& graph_;
};

}  // namespace

AdaptationNotes adapt(Graph& graph, std::span<const Placement> placements, ConstantFolder& folder,
                      const PlanContext& context, Graph* unadapted) {
  Adapter adapter(folder, context.limits);
  std::vector<Offer> offers;
  offers.reserve(placements.size());
  for (const Node& node : graph.nodes())
    offers.push_back(first_offer(adapter, graph, node, placements[offers.size()], context));
  spread_changes(offers, adapter, graph);

  AdaptationNotes notes;
  std::unordered_map<TensorId, const Graph*> forms;
  for (size_t index = 0; index < offers.size(); ++index) {
    const auto& [backend, form, reason, declined] = offers[index];
    if (!form) continue;
    const Node& node = graph.nodes()[index];
    forms[node.outputs[0]] = &form->graph;
    notes[node.name] = fmt::format("{} takes {} {}, {}", backend->id(), node.layer.type_name(),
                                   form->text(), reason);
  }
  if (forms.empty()) return notes;
  if (unadapted != nullptr) *unadapted = graph;
  Substitution(graph, folder).run(forms, context.limits);
  return notes;
}

}  // namespace lamina
