#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lamina/report.h"
#include "plan/adapt.h"
#include "plan/context.h"

namespace lamina {

/// One layer's way down the list of backends.
struct Placement {
  /// Null if all refuse.
  const Backend* backend = nullptr;
  std::vector<Support> refusals;
  /// Why the first backend that accepts the layer has lost it all the same, if it has.
  std::optional<Support> loss{};
  /// How many of the first refusals are from an earlier try at the plan.
  size_t lost = 0;

  void move_on(Support reason) {
    if (!loss) loss = reason;
    refusals.push_back(std::move(reason));
  }
};

/// Asks the backends that have not refused yet, in order, until one accepts.
void place(Placement& placement, const Graph& graph, const Node& node, const PlanContext& context);

struct Assignment {
  /// One for each node.
  std::vector<Placement> placements;
  AdaptationNotes notes;
};

/// By layer name: why backends that took the layer have lost it.
using Losses = std::unordered_map<std::string, std::vector<Support>>;

/// Places every node, first adapting those that a backend takes only in another form. If it does
/// adapt any, `unadapted` gets the graph as it was.
Assignment assign(Graph& graph, ConstantFolder& folder, const PlanContext& context,
                  const Losses& losses = {}, Graph* unadapted = nullptr);
/// Adds the layers that have moved in a form that may not suit the next backend: they were adapted,
/// or it has refused them. Returns whether there were any.
bool add_losses(Losses& losses, const Graph& graph, const Assignment& assignment);

/// Moves layers on from each `AllOrNothing` backend that has only some of them. `is_whole_model`
/// is false if the graph is one block of several.
void withdraw_partial_offers(const Graph& graph, std::span<Placement> placements,
                             bool is_whole_model, const PlanContext& context);

/// Reorders the nodes, and their placements, so that each backend runs as many in a row as the
/// dependencies allow.
void gather_regions(Graph& graph, std::vector<Placement>& placements);

/// Consecutive nodes on one backend.
struct Run {
  size_t first;
  size_t count;
};
std::vector<Run> regions_of(std::span<const Placement> placements);

}  // namespace lamina
