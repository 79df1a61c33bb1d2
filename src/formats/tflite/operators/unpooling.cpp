// MediaPipe's pair of operators that pool an image and later put each maximum back in its place.
// A place is its cell's number within the window, row by row, held in a float.

#include "core/checked.h"
#include "lamina/layers/pooling.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Size2 read_window(Site& site) {
  enum Field : uint8_t { kPadding, kStrideW, kStrideH, kWidth, kHeight, kActivation, kCount };
  const std::vector<int32_t> stored = site.custom_fields(kCount, kCount);
  const Size2 window{stored[kHeight], stored[kWidth]};
  if (window[0] < 1 || window[1] < 1) invalid("its window is {}x{}", window[0], window[1]);
  if (window != Size2{stored[kStrideH], stored[kStrideW]}) {
    refuse("its strides differ from its window");
  }
  if (stored[kActivation] != 0) refuse("its fused activation is {}", stored[kActivation]);
  return window;
}

Values max_pooling_with_argmax(Site& site) {
  const auto [height, width] = read_window(site);
  const Shape image = site.shape(0, 4, 4);
  // The padding makes no difference to windows that tile the image.
  if (image[1] % height != 0 || image[2] % width != 0) {
    refuse("windows of {}x{} do not tile {}", height, width, to_string(image));
  }
  const Pooling2d maxima{.window = {height, width}, .strides = {height, width}};
  const ArgMaxPooling places{.window = {height, width},
                             .strides = {height, width},
                             .numbering = CellNumbering::InWindow,
                             .index_type = DataType::Int32};
  return {add_layer(maxima, {site.in(0)}),
          cast(add_layer(places, {site.in(0)}), site.output(1).type)};
}

Values max_unpooling(Site& site) {
  const auto [height, width] = read_window(site);
  const Shape image = site.shape(0, 4, 4);
  // The output is seen as [N * H, window row, W, window column, C].
  const Integers spread{image.elements(0, 2), 1, image[2], 1, image[3]};
  const Value numbers = iota(site.graph(), int64_t{height} * width, 0, DataType::Int32);
  const Value places = reshape(cast(site.in(1), DataType::Int32), spread);
  const Value is_place = equal(places, reshape(numbers, {height, 1, width, 1}));
  const Value cells = where(is_place, reshape(site.in(0), spread), 0);
  return {reshape(
      cells, {image[0], checked_mul(image[1], height), checked_mul(image[2], width), image[3]})};
}

constexpr Translator kUnpoolingTranslators[] = {
    {"CUSTOM:MaxPoolingWithArgmax2D", max_pooling_with_argmax, {.extents = Extents::All}},
    {"CUSTOM:MaxUnpooling2D", max_unpooling, {.extents = Extents::All}},
};

}  // namespace

std::span<const Translator> unpooling_translators() { return kUnpoolingTranslators; }

}  // namespace lamina::tflite
