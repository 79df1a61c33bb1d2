#pragma once

#include <string_view>

#include "inputs/image.h"

namespace lamina::cli {

/// Turns or mirrors the image as the EXIF data in its JPEG or PNG file ask, if they do.
void turn_upright(Image& image, std::string_view file);

}  // namespace lamina::cli
