#include "inputs/orientation.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>

#include "inputs/png_chunks.h"

namespace lamina::cli {
namespace {

constexpr std::string_view kExifHeader{"Exif\0\0", 6};

/// libexif's own search stops at a comment or a table, which some writers put first.
std::string_view exif_segment(std::string_view jpeg) {
  const auto byte = [&](size_t at) { return size_t{static_cast<uint8_t>(jpeg[at])}; };
  constexpr size_t kApp1 = 0xE1;
  constexpr size_t kStartOfScan = 0xDA;
  // A segment is 0xFF, a marker, a length that counts itself, and the data. 0xFF also pads.
  for (size_t at = 2; at + 4 <= jpeg.size() && byte(at) == 0xFF && byte(at + 1) != kStartOfScan;) {
    const size_t length = (byte(at + 2) << 8U) | byte(at + 3);
    const std::string_view data = jpeg.substr(at + 4, length - 2);
    if (byte(at + 1) == kApp1 && data.starts_with(kExifHeader)) return data;
    at += byte(at + 1) == 0xFF ? 1 : 2 + length;
  }
  return {};
}

/// From 1 to 8, where 1 is upright. `bytes` start with kExifHeader.
int exif_orientation(std::string_view bytes) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<unsigned>(bytes.size())),
      exif_data_unref);
  if (!exif) return 1;
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

}  // namespace

int orientation_of(std::string_view file) {
  if (!is_png(file)) return exif_orientation(exif_segment(file));
  return exif_orientation(std::string(kExifHeader) + png_chunks(file, "eXIf"));
}

void turn_upright(Image& image, int orientation) {
  if (orientation < 2 || orientation > 8) return;
  const bool transposes = orientation >= 5;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  std::vector<uint16_t> turned(image.pixels.size());
  for (size_t row = 0; row < image.height; ++row) {
    const size_t y = from_bottom ? image.height - 1 - row : row;
    for (size_t column = 0; column < image.width; ++column) {
      const size_t x = from_right ? image.width - 1 - column : column;
      const size_t target = transposes ? (x * image.height) + y : (y * image.width) + x;
      std::copy_n(&image.pixels[((row * image.width) + column) * image.channels], image.channels,
                  &turned[target * image.channels]);
    }
  }
  image.pixels = std::move(turned);
  if (transposes) std::swap(image.height, image.width);
  image.changes += ", turned upright";
}

}  // namespace lamina::cli
