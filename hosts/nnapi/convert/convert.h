#pragma once

#include <string>
#include <vector>

#include "convert/table.h"

namespace lamina::nnapi {

/// The model as a graph, without the inputs whose positions are flagged in `omitted`. An operation
/// whose shapes or parameters are not known yet becomes a `Deferred`.
Graph convert(const Definition& model, const std::vector<bool>& omitted = {});

/// Whether the graph is only plain layers, so that its plan is the whole answer.
bool is_settled(const Graph& graph);

/// For each operation, whether the backends can run it. Logs every refusal.
std::vector<bool> supported_operations(const Definition& model,
                                       const std::vector<std::string>& backends);

}  // namespace lamina::nnapi
