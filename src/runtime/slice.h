#pragma once

#include "graph/open_layers.h"
#include "runtime/frame.h"

namespace lamina {

/// Cuts a slice whose bounds have just been computed. One that is dense is not copied.
void run_slice(const OpenSlice& layer, Arguments arguments, HeldOutputs& outputs);

}  // namespace lamina
