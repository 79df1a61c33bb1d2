#pragma once

#include <string>

#include "inputs/input_limits.h"
#include "lamina/tensor.h"

namespace lamina::cli {

/// The value for one of a model's inputs, in the type that the model takes.
struct Input {
  Tensor tensor{};
  /// Where it came from and what was done to it: "cat.png, resized from 451x300".
  std::string origin{};
};

}  // namespace lamina::cli
