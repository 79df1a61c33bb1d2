#pragma once

#include "inputs/image.h"

namespace lamina::cli {

/// Removes the last channel, which is alpha, by laying the image on a background: white, or black
/// if what is drawn is so light that it would vanish on white.
void flatten(Image& image);

}  // namespace lamina::cli
