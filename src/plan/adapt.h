#pragma once

#include <string>
#include <unordered_map>

#include "plan/context.h"
#include "rewrite/constant_folder.h"

namespace lamina {

/// By layer name: what was done to it, and for which backend.
using AdaptationNotes = std::unordered_map<std::string, std::string>;

/// Offers each refused layer to the refusing backend again before the next is asked: as float32
/// between conversions if it is float16, in pieces if it is composite, with its weights transposed
/// or expanded if it is a product, with axes merged, and as slices if it pads with copies.
AdaptationNotes adapt(Graph& graph, ConstantFolder& folder, const PlanContext& context);

}  // namespace lamina
