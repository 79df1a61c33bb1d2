#pragma once

// The axes whose extents a model leaves to its caller.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/dims.h"
#include "lamina/model.h"

namespace lamina {

/// For each input of known rank. Free axes share a name if they do in the model.
std::vector<std::optional<Dims>> input_dims(std::span<const PortInfo> inputs);

/// Sets of input shapes at which to try a model, the likeliest first. None if a rank is unknown.
std::vector<std::vector<Shape>> trial_shapes(std::span<const PortInfo> inputs);

/// "input 'ids' has 600 along axis 1 ('length')", for each free axis of this name, or of any.
std::string describe_free_axes(std::span<const PortInfo> inputs, std::span<const Shape> shapes,
                               std::optional<Dim> name);

}  // namespace lamina
