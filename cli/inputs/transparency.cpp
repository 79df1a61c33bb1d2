#include "inputs/transparency.h"

#include <cmath>

namespace lamina::cli {
namespace {

/// The mean brightness, as a share of white, above which a drawing is laid on black.
constexpr double kLightInk = 0.75;

}  // namespace

void flatten(Image& image) {
  const size_t colors = image.channels - 1;
  const size_t count = image.height * image.width;
  const double white = image.white;
  double cover = 0;
  double light = 0;
  for (size_t index = 0; index < count; ++index) {
    const uint16_t* pixel = &image.pixels[index * image.channels];
    const double alpha = pixel[colors] / white;
    cover += alpha;
    light += alpha * (colors == 1 ? pixel[0]
                                  : (0.299 * pixel[0]) + (0.587 * pixel[1]) + (0.114 * pixel[2]));
  }
  const bool on_black = light > kLightInk * white * cover;
  const double background = on_black ? 0 : white;
  for (size_t index = 0; index < count; ++index) {
    const uint16_t* pixel = &image.pixels[index * image.channels];
    // An alpha of zero throughout is one that the writer did not use.
    const double alpha = cover > 0 ? pixel[colors] / white : 1;
    for (size_t color = 0; color < colors; ++color) {
      image.pixels[(index * colors) + color] =
          static_cast<uint16_t>(std::lround((alpha * pixel[color]) + ((1 - alpha) * background)));
    }
  }
  image.channels = colors;
  image.pixels.resize(count * colors);
  if (cover > 0 && cover < static_cast<double>(count)) {
    image.changes += on_black ? ", laid on black" : ", laid on white";
  }
}

}  // namespace lamina::cli
