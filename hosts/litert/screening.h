#pragma once

#include <optional>
#include <string>

#include "host_graph.h"
#include "subgraphs.h"

namespace lamina::litert {

/// Why the node stays with the host whatever the importer and the backends would say, if it does.
std::optional<std::string> screen(const HostGraph& graph, const HostNode& node,
                                  Subgraphs& subgraphs);

}  // namespace lamina::litert
