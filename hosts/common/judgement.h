#pragma once

// Whether Lamina should take a piece of a host's graph, going by its plan for that piece.

#include <optional>
#include <string>
#include <vector>

#include "common/host_options.h"
#include "lamina/graph.h"
#include "lamina/report.h"

namespace lamina::hosts {

/// A reason to leave some nodes with the host.
struct Objection {
  /// The name of the layer at fault, and then of those that were merged into it. Importers name
  /// layers after their nodes, so one plan for many nodes tells which of them to leave.
  std::vector<std::string> layers;
  std::string reason;
};

/// The operators that the importer could not translate, in the graph and in all that it calls.
std::vector<Objection> untranslated(const Graph& main);

/// Ends the list of backends with CpuRef. A node that was taken cannot be given back, so something
/// must run it if a later shape is refused.
Options with_last_resort(Options options);

/// One for each layer that no listed backend takes, or that would take time on CpuRef. Whoever
/// lists CpuRef first has asked for it, and gets it.
std::vector<Objection> objections(const Report& plan, const HostOptions& options);

/// Why a partition gains less than it costs to cut the host's graph there; nothing if it is worth
/// that. The whole of a graph has no such cost, so do not ask about it. `overhead` is the work that
/// the host is spared besides the layers'.
std::optional<std::string> not_worth_a_boundary(const Report& plan, const HostOptions& options,
                                                double overhead = 0);

}  // namespace lamina::hosts
