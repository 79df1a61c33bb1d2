#pragma once

// The little image handling that the examples need.

#include <lamina/tensor.h>
#include <libexif/exif-data.h>
#include <stb_image.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

/// How a camera says that its picture must be turned or mirrored: from 1, for upright, to 8.
inline int exif_orientation(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  // libexif reads a JPEG whole, but needs a PNG's chunk put under the header that a JPEG's has.
  if (const size_t chunk = bytes.find("eXIf");
      bytes.starts_with("\x89PNG") && chunk != bytes.npos) {
    bytes.replace(0, chunk + 4, "Exif\0\0", 6);
  }
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<unsigned>(bytes.size())),
      exif_data_unref);
  if (!exif) return 1;
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation <= 8 ? orientation : 1;
}

/// Rows of RGB pixels, as a viewer shows them: upright, and on white where the picture is clear.
struct Photo {
  explicit Photo(const std::string& path) {
    int columns = 0;
    int rows = 0;
    const std::unique_ptr<stbi_uc, void (*)(void*)> stored(
        stbi_load(path.c_str(), &columns, &rows, nullptr, 4), stbi_image_free);
    if (!stored) throw std::runtime_error("cannot read " + path + ": " + stbi_failure_reason());
    const int turn = exif_orientation(path);
    width = turn >= 5 ? rows : columns;
    height = turn >= 5 ? columns : rows;
    pixels.resize(size_t{3} * width * height);
    const stbi_uc* rgba = stored.get();
    for (int row = 0; row < rows; ++row) {
      const int y = turn == 3 || turn == 4 || turn == 6 || turn == 7 ? rows - 1 - row : row;
      for (int column = 0; column < columns; ++column, rgba += 4) {
        const int x = turn == 2 || turn == 3 || turn >= 7 ? columns - 1 - column : column;
        std::transform(rgba, rgba + 3, turn >= 5 ? at(y, x) : at(x, y), [&](int level) {
          return static_cast<stbi_uc>(255 - ((255 - level) * rgba[3] / 255));
        });
      }
    }
  }

  bool contains(int x, int y) const { return x >= 0 && x < width && y >= 0 && y < height; }
  stbi_uc* at(int x, int y) { return pixels.data() + offset(x, y); }
  const stbi_uc* at(int x, int y) const { return pixels.data() + offset(x, y); }
  ptrdiff_t offset(int x, int y) const { return 3 * ((ptrdiff_t{y} * width) + x); }

  /// The square of `side` pixels about the centre, as float32 [1, size, size, 3] from `black` to
  /// `white`. Whatever lies outside the photo is black.
  lamina::Tensor square(int side, int size, float black, float white) const {
    lamina::Tensor tensor({{1, size, size, 3}});
    float* out = tensor.values<float>().data();
    const int block = std::max(side / size, 1);
    for (int row = 0; row < size; ++row) {
      for (int column = 0; column < size; ++column) {
        const int left = ((width - side) / 2) + (column * side / size);
        const int top = ((height - side) / 2) + (row * side / size);
        for (int channel = 0; channel < 3; ++channel) {
          *out++ = black + ((white - black) * brightness(left, top, block, channel));
        }
      }
    }
    return tensor;
  }

  /// The mean of one channel over a block of pixels, from 0 to 1.
  float brightness(int left, int top, int block, int channel) const {
    int sum = 0;
    for (int y = top; y < top + block; ++y) {
      for (int x = left; x < left + block; ++x) sum += contains(x, y) ? at(x, y)[channel] : 0;
    }
    return static_cast<float>(sum) / static_cast<float>(255 * block * block);
  }

  int width = 0;
  int height = 0;
  std::vector<stbi_uc> pixels;
};
