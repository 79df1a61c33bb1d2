#pragma once

#include <string>

#include "host_graph.h"

namespace lamina::ort {

/// Why a node stays with the host whatever Lamina's backends would say; usually empty. That is
/// so if it is not on offer, or if Lamina's answer could differ from the host's.
std::string reservation(const HostNode& node);

}  // namespace lamina::ort
