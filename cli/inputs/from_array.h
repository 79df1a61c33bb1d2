#pragma once

#include <string>

#include "inputs/input.h"
#include "lamina/model.h"

namespace lamina::cli {

/// Reads a .npy file, and fits it to the port wherever that cannot change its meaning.
Input input_from_array(const std::string& path, const PortInfo& port, const Limits& limits);

/// The same numbers in the port's type. Floats round to a narrower float and are quantised for a
/// quantised port, if they are on its scale; anything else must be exact. Throws InvalidArgument,
/// naming `path`.
Tensor in_type_of(const PortInfo& port, const Tensor& array, const std::string& path);

/// Throws LimitExceeded before the command makes a tensor that the model would refuse as too large.
void check_input_size(const PortInfo& port, const Shape& shape, const Limits& limits);

}  // namespace lamina::cli
