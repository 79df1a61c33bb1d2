#pragma once

#include <memory>

#include "runtime/model_impl.h"

namespace lamina {

/// Checks the options against the graph, and starts the backends.
std::shared_ptr<ModelImpl> make_model(Graph graph, const Options& options, bool keeps_constants);

}  // namespace lamina
