#pragma once

#include <string>
#include <vector>

#include "inputs/image.h"
#include "inputs/input.h"
#include "lamina/model.h"

namespace lamina::cli {

/// A pixel from 0 to 255 becomes (pixel - mean) / deviation. Each has a value for every channel,
/// one for all, or none for the default.
struct Normalization {
  std::vector<double> mean;
  std::vector<double> deviation;
};

/// An image at its own size, and the shape of the tensor that it will become.
struct ImageForInput {
  std::string path;
  Image image;
  Shape shape;
};

/// Decodes an image to the port's channels.
ImageForInput read_image_for(const std::string& path, const PortInfo& port,
                             const InputLimits& limits);

/// Fits it to the port's size, layout and type.
Input input_from_image(ImageForInput source, const PortInfo& port,
                       const Normalization& normalization);

}  // namespace lamina::cli
