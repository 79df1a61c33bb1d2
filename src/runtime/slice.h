#pragma once

#include "graph/open_layers.h"
#include "runtime/frame.h"

namespace lamina {

/// Cuts a slice whose bounds have just been computed. One that is dense is not copied, but referred
/// to in `views`, unless that is null.
void run_slice(const OpenSlice& layer, Arguments arguments, OutputSink& sink, HeldOutputs* views);

}  // namespace lamina
