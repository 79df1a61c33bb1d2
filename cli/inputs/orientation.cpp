#include "inputs/orientation.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>

#include "inputs/png_chunks.h"

namespace lamina::cli {
namespace {

/// From 1 to 8, where 1 is upright. libexif takes a JPEG file, or the data of its EXIF segment.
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
  if (!is_png(file)) return exif_orientation(file);
  return exif_orientation(std::string("Exif\0\0", 6) + png_chunks(file, "eXIf"));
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
