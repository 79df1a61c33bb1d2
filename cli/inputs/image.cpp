#include "inputs/image.h"

#include <fmt/core.h>
#include <stb_image.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cmath>
#include <limits>
#include <memory>

#include "files.h"
#include "inputs/input_limits.h"
#include "inputs/jpeg_tables.h"
#include "inputs/orientation.h"
#include "inputs/png_chunks.h"
#include "inputs/transparency.h"
#include "text.h"

namespace lamina::cli {
namespace {

/// stb counts bytes in an int.
constexpr size_t kMostFileBytes = INT_MAX;

/// Feeds stb, and notes whether it wanted more than there is: it pads a short file silently.
struct Source {
  std::string_view rest;
  bool overrun = false;

  static int read(void* self, char* data, int size) {
    Source& source = *static_cast<Source*>(self);
    const size_t count = source.rest.copy(data, static_cast<size_t>(size));
    source.rest.remove_prefix(count);
    source.overrun |= count == 0 && size > 0;
    return static_cast<int>(count);
  }
  static void skip(void* self, int count) {
    std::string_view& rest = static_cast<Source*>(self)->rest;
    rest.remove_prefix(std::min(static_cast<size_t>(count), rest.size()));
  }
  static int at_end(void* self) { return static_cast<Source*>(self)->rest.empty() ? 1 : 0; }
};

/// stb inflates all of a PNG's data, however few pixels its header states. So they are first
/// inflated here, into no more room than those pixels can need.
void check_inflated_size(const std::string& path, std::string_view file, size_t row_bytes,
                         size_t rows) {
  const std::string deflated = png_chunks(file, "IDAT");
  // Interlacing makes nearly two rows of each, with a filter byte and padding. Some writers pad
  // too.
  constexpr size_t kSlack = 65536;
  const size_t room = std::min(((row_bytes + 4) * rows) + kSlack, kMostFileBytes);
  Tensor inflated = Tensor::uninitialized({{static_cast<int64_t>(room)}, DataType::UInt8});
  if (stbi_zlib_decode_buffer(static_cast<char*>(inflated.data()), static_cast<int>(room),
                              deflated.data(), static_cast<int>(deflated.size())) < 0) {
    cannot_read(path, "the image is damaged or truncated, or holds more data than pixels");
  }
}

bool is_jpeg(std::string_view file) { return file.starts_with("\xFF\xD8"); }

bool has_16_bits(std::string_view file) {
  return stbi_is_16_bit_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                                    static_cast<int>(file.size())) != 0;
}

/// The fourth byte of a BMP's pixel is mere padding, unless the header gives masks for its fields.
bool may_have_alpha(std::string_view file) {
  constexpr size_t kCompressionAt = 30;
  constexpr char kBitFields = 3;
  return is_png(file) || (file.starts_with("BM") && file.size() > kCompressionAt &&
                          file[kCompressionAt] == kBitFields);
}

void check_size(const std::string& path, std::string_view file, size_t most_pixels) {
  const auto* const bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const auto length = static_cast<int>(file.size());
  int width = 0;
  int height = 0;
  int channels = 0;
  if (stbi_info_from_memory(bytes, length, &width, &height, &channels) == 0) {
    cannot_read(path, "the image's header is damaged, or states a size or form that is not read");
  }
  // A BMP whose rows run from the top has a negative height.
  const auto rows = static_cast<size_t>(std::abs(int64_t{height}));
  const auto columns = static_cast<size_t>(std::abs(int64_t{width}));
  if (rows * columns == 0) cannot_read(path, "the image has no pixels");
  check_limit(fmt::format("image {} has {}x{} pixels", quote(path), columns, rows), rows * columns,
              "image_pixels", most_pixels);
  if (!is_png(file)) return;
  const size_t sample_bytes = has_16_bits(file) ? 2 : 1;
  check_inflated_size(path, file, columns * static_cast<size_t>(channels) * sample_bytes, rows);
}

/// `load` is stb's function for samples of 8 or of 16 bits.
template <class Sample>
Image decode(const std::string& path, std::string_view file, size_t channels,
             Sample* (*load)(const stbi_io_callbacks*, void*, int*, int*, int*, int)) {
  Source source{file};
  const stbi_io_callbacks callbacks{Source::read, Source::skip, Source::at_end};
  int width = 0;
  int height = 0;
  errno = 0;
  const std::unique_ptr<Sample, void (*)(void*)> pixels(
      load(&callbacks, &source, &width, &height, nullptr, static_cast<int>(channels)),
      stbi_image_free);
  if (source.overrun) cannot_read(path, "the image is truncated");
  if (!pixels && errno == ENOMEM) throw OutOfMemory("out of memory for image " + quote(path));
  if (!pixels) cannot_read(path, "the image is damaged or truncated");
  Image image{static_cast<size_t>(height), static_cast<size_t>(width), channels,
              std::numeric_limits<Sample>::max()};
  image.pixels.assign(pixels.get(), pixels.get() + (image.height * image.width * channels));
  return image;
}

/// Resizes the middle axis of `in`, which is [outer, from, inner], with a triangle filter.
std::vector<uint16_t> resize_axis(const std::vector<uint16_t>& in, size_t outer, size_t from,
                                  size_t to, size_t inner) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double radius = std::max(step, 1.0);
  std::vector<uint16_t> out(outer * to * inner);
  std::vector<double> weights;
  for (size_t position = 0; position < to; ++position) {
    const double centre = ((static_cast<double>(position) + 0.5) * step) - 0.5;
    const auto first = static_cast<size_t>(std::max(std::ceil(centre - radius), 0.0));
    const size_t last = std::min(static_cast<size_t>(centre + radius), from - 1);
    weights.clear();
    double total = 0;
    for (size_t tap = first; tap <= last; ++tap) {
      total += weights.emplace_back(radius - std::abs(static_cast<double>(tap) - centre));
    }
    for (size_t line = 0; line < outer; ++line) {
      for (size_t lane = 0; lane < inner; ++lane) {
        const uint16_t* taps = &in[(((line * from) + first) * inner) + lane];
        double sum = 0;
        for (size_t tap = 0; tap < weights.size(); ++tap) sum += weights[tap] * taps[tap * inner];
        out[(((line * to) + position) * inner) + lane] =
            static_cast<uint16_t>(std::lround(sum / total));
      }
    }
  }
  return out;
}

}  // namespace

bool is_image(std::string_view start) {
  return is_jpeg(start) || is_png(start) || start.starts_with("BM");
}

Image read_image(const std::string& path, size_t channels, size_t most_pixels) {
  std::string file = read_whole(path, kMostFileBytes);
  check_size(path, file, most_pixels);
  const bool flattens = channels != 4 && may_have_alpha(file);
  const size_t decoded = channels + (flattens ? 1 : 0);
  if (is_jpeg(file)) add_standard_tables(file);
  Image image = has_16_bits(file) ? decode(path, file, decoded, stbi_load_16_from_callbacks)
                                  : decode(path, file, decoded, stbi_load_from_callbacks);
  if (flattens) flatten(image);
  turn_upright(image, orientation_of(file));
  return image;
}

Image resized(const Image& image, size_t height, size_t width) {
  const size_t channels = image.channels;
  const auto resize_rows = [&](const std::vector<uint16_t>& pixels, size_t rows) {
    return resize_axis(pixels, rows, image.width, width, channels);
  };
  const auto resize_columns = [&](const std::vector<uint16_t>& pixels, size_t columns) {
    return resize_axis(pixels, 1, image.height, height, columns * channels);
  };
  // Rows first, as Pillow does, unless that would make the image in between the largest of all.
  const bool rows_first = width <= image.width || height >= image.height;
  return {height,
          width,
          channels,
          image.white,
          rows_first ? resize_columns(resize_rows(image.pixels, image.height), width)
                     : resize_rows(resize_columns(image.pixels, image.width), height),
          image.changes};
}

}  // namespace lamina::cli
