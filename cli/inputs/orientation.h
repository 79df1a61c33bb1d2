#pragma once

#include <string_view>

#include "inputs/image.h"

namespace lamina::cli {

/// The orientation in the EXIF data of a JPEG or PNG file, or 1, for upright, if there is none.
int orientation_of(std::string_view file);

/// Turns or mirrors the image as that orientation asks.
void turn_upright(Image& image, int orientation);

}  // namespace lamina::cli
