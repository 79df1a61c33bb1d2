#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::cli {

/// Rows of pixels, each of `channels` samples.
struct Image {
  size_t height = 0;
  size_t width = 0;
  size_t channels = 0;
  /// The largest sample: 255, or 65535 for a 16-bit PNG.
  uint16_t white = 255;
  std::vector<uint16_t> pixels{};
  /// What has been done to the file's pixels: ", turned upright".
  std::string changes{};
};

/// Whether a file that starts so is a JPEG, PNG or BMP.
bool is_image(std::string_view start);

/// Decodes to 1 (grey), 3 (RGB) or 4 (RGBA) channels, the right way up. Throws FileError, or
/// LimitExceeded.
Image read_image(const std::string& path, size_t channels, size_t most_pixels);

/// Stretches bilinearly. When shrinking, the filter widens so that every pixel counts.
Image resized(const Image& image, size_t height, size_t width);

}  // namespace lamina::cli
