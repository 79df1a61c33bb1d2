#pragma once

#include <memory>

#include "runtime/engine.h"

namespace lamina {

/// Checks the options against the graph, and starts the backends.
std::shared_ptr<Engine> make_engine(Graph graph, const Options& options, bool keeps_constants);

}  // namespace lamina
