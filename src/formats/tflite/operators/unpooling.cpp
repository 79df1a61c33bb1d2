// MediaPipe's pair of operators that pool an image and later put each maximum back in its place.
// A place is its cell's number within the window, row by row, held in a float.

#include "core/checked.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/reduction.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

/// From [N, H, window row, W, window column, C] to [N, H, W, window row, window column, C], or
/// back.
TensorId swap_window_axes(Site& site, TensorId tensor) { return swap_axes(site, tensor, 2, 3); }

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

Tensors max_pooling_with_argmax(Site& site) {
  const auto [height, width] = read_window(site);
  const Shape image = site.shape(0, 4, 4);
  // The padding makes no difference to windows that tile the image.
  if (image[1] % height != 0 || image[2] % width != 0) {
    refuse("windows of {}x{} do not tile {}", height, width, to_string(image));
  }
  const int64_t rows = image[1] / height;
  const int64_t columns = image[2] / width;
  TensorId cells = reshaped(site, site.in(0), {image[0], rows, height, columns, width, image[3]});
  cells = reshaped(site, swap_window_axes(site, cells),
                   {image[0], rows, columns, int64_t{height} * width, image[3]});
  return {site.add(Reduce{ReduceOperation::Max, {3}}, {cells}),
          cast(site, site.add(ArgMinMax{.axis = 3}, {cells}), site.output(1).type)};
}

Tensors max_unpooling(Site& site) {
  const auto [height, width] = read_window(site);
  const Shape image = site.shape(0, 4, 4);
  const Integers spread{image[0], image[1], image[2], 1, 1, image[3]};
  const TensorId numbers = counting(site, int64_t{height} * width, DataType::Int32);
  const TensorId places = reshaped(site, cast(site, site.in(1), DataType::Int32), spread);
  const TensorId is_place = compare(site, ComparisonOperation::Equal, places,
                                    reshaped(site, numbers, {height, width, 1}));
  const TensorId cells = site.add(
      Select{}, {is_place, reshaped(site, site.in(0), spread), scalar(site, 0, site.info(0))});
  return {
      reshaped(site, swap_window_axes(site, cells),
               {image[0], checked_mul(image[1], height), checked_mul(image[2], width), image[3]})};
}

constexpr Translator kUnpoolingTranslators[] = {
    {"CUSTOM:MaxPoolingWithArgmax2D", max_pooling_with_argmax, {.extents = Extents::All}},
    {"CUSTOM:MaxUnpooling2D", max_unpooling, {.extents = Extents::All}},
};

}  // namespace

std::span<const Translator> unpooling_translators() { return kUnpoolingTranslators; }

}  // namespace lamina::tflite
