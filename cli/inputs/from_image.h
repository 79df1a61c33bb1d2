#pragma once

#include <string>
#include <vector>

#include "inputs/input.h"
#include "lamina/model.h"

namespace lamina::cli {

/// A pixel from 0 to 255 becomes (pixel - mean) / deviation. Each has a value for every channel,
/// one for all, or none for the default.
struct Normalization {
  std::vector<double> mean;
  std::vector<double> deviation;
};

/// Reads an image, and fits it to the port's size, layout and type.
Input input_from_image(const std::string& path, const PortInfo& port,
                       const Normalization& normalization, const InputLimits& limits);

}  // namespace lamina::cli
