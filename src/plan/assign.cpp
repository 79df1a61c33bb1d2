#include "plan/assign.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/checked.h"
#include "graph/editor.h"
#include "graph/nodes.h"

namespace lamina {
namespace {

/// A topological order that changes backend only when the current one has nothing left to run, and
/// otherwise keeps to the model's order.
std::vector<size_t> region_order(const Graph& graph, std::span<const Placement> placements) {
  const std::span<const Node> nodes = graph.nodes();
  std::vector<std::vector<size_t>> readers(graph.tensor_count());
  std::vector<bool> computed(graph.tensor_count());
  std::vector<size_t> missing(nodes.size());
  std::map<const Backend*, std::set<size_t>> ready_by_backend;
  std::set<size_t> ready;
  const auto make_ready = [&](size_t index) {
    ready.insert(index);
    ready_by_backend[placements[index].backend].insert(index);
  };
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const TensorId input : nodes[index].inputs) {
      if (input == kAbsent || !computed[index_of(input)]) continue;
      readers[index_of(input)].push_back(index);
      ++missing[index];
    }
    for (const TensorId output : nodes[index].outputs) computed[index_of(output)] = true;
    if (missing[index] == 0) make_ready(index);
  }

  std::vector<size_t> order;
  while (!ready.empty()) {
    std::set<size_t>& region = ready_by_backend[placements[*ready.begin()].backend];
    while (!region.empty()) {
      const size_t index = region.extract(region.begin()).value();
      ready.erase(index);
      order.push_back(index);
      for (const TensorId output : nodes[index].outputs) {
        for (const size_t reader : readers[index_of(output)]) {
          if (--missing[reader] == 0) make_ready(reader);
        }
      }
    }
  }
  return order;
}

std::vector<Placement> place_all(const Graph& graph, const Losses& losses,
                                 const PlanContext& context) {
  std::vector<Placement> placements;
  placements.reserve(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    Placement& placement = placements.emplace_back();
    if (const auto lost = losses.empty() ? losses.end() : losses.find(node.name);
        lost != losses.end()) {
      placement.refusals = lost->second;
      placement.lost = lost->second.size();
    }
    place(placement, graph, node, context);
  }
  return placements;
}

}  // namespace

void place(Placement& placement, const Graph& graph, const Node& node, const PlanContext& context) {
  const Operation operation = graph.operation(node);
  placement.backend = nullptr;
  for (const ListedBackend& listed : context.candidates(node)) {
    const auto has_refused = [&](const Support& earlier) { return earlier.backend == listed.id; };
    if (std::ranges::any_of(placement.refusals, has_refused)) continue;
    Support support = listed.check(operation);
    if (support) {
      placement.backend = listed.backend.get();
      return;
    }
    placement.refusals.push_back(std::move(support));
  }
}

Assignment assign(Graph& graph, ConstantFolder& folder, const PlanContext& context,
                  const Losses& losses, Graph* unadapted) {
  Assignment assignment{place_all(graph, losses, context), {}};
  const auto was_refused = [](const Placement& placement) { return !placement.refusals.empty(); };
  if (!context.adapt || std::ranges::none_of(assignment.placements, was_refused)) return assignment;
  assignment.notes = adapt(graph, assignment.placements, folder, context, unadapted);
  if (!assignment.notes.empty()) assignment.placements = place_all(graph, losses, context);
  return assignment;
}

bool add_losses(Losses& losses, const Graph& graph, const Assignment& assignment) {
  bool has_added = false;
  for (size_t index = 0; index < assignment.placements.size(); ++index) {
    const Node& node = graph.nodes()[index];
    const Placement& placement = assignment.placements[index];
    const std::optional<Support>& loss = placement.loss;
    if (!loss || node.is_conversion) continue;
    const bool was_refused_since = placement.refusals.back().backend != loss->backend;
    if (!was_refused_since && !assignment.notes.contains(node.name)) continue;
    std::vector<Support>& known = losses[node.name];
    if (std::ranges::count(known, loss->backend, &Support::backend) > 0) continue;
    known.push_back(*loss);
    has_added = true;
  }
  return has_added;
}

void withdraw_partial_offers(const Graph& graph, std::span<Placement> placements,
                             bool is_whole_model, const PlanContext& context) {
  // In the list's order, since what one gives up may go to a later one.
  for (const ListedBackend& listed : context.backends) {
    const Backend* backend = listed.backend.get();
    if (backend == nullptr ||
        !has_matching_capability(backend->capabilities(), {"AllOrNothing", true}))
      continue;
    const auto other = std::ranges::find_if(
        placements, [&](const Placement& placement) { return placement.backend != backend; });
    if (is_whole_model && other == placements.end()) continue;
    const std::string missing = is_whole_model ? describe(graph.nodes()[other - placements.begin()])
                                               : "the layers that wait for a run's values";
    const Refusal refusal{
        "capability",
        "its part of the model",
        "without " + missing,
        {"the whole model"},
        fmt::format("{} is AllOrNothing, and would not run {}", listed.id, missing)};
    for (size_t index = 0; index < placements.size(); ++index) {
      if (placements[index].backend != backend) continue;
      placements[index].move_on({listed.id, {refusal}});
      place(placements[index], graph, graph.nodes()[index], context);
    }
  }
}

void gather_regions(Graph& graph, std::vector<Placement>& placements) {
  const auto differ = [](const Placement& a, const Placement& b) { return a.backend != b.backend; };
  if (std::ranges::adjacent_find(placements, differ) == placements.end()) return;
  const std::vector<size_t> order = region_order(graph, placements);
  GraphEditor(graph).select_nodes(order);
  std::vector<Placement> reordered;
  reordered.reserve(order.size());
  for (const size_t index : order) reordered.push_back(std::move(placements[index]));
  placements = std::move(reordered);
}

std::vector<Run> regions_of(std::span<const Placement> placements) {
  std::vector<Run> runs;
  for (size_t index = 0; index < placements.size(); ++index) {
    if (index == 0 || placements[index].backend != placements[index - 1].backend)
      runs.push_back({index, 0});
    ++runs.back().count;
  }
  return runs;
}

}  // namespace lamina
