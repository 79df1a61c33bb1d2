// Operations that read an image within boxes. All compute in float32.

#include "convert/image.h"
#include "convert/term.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/reduction.h"
#include "lamina/layers/sampling.h"

namespace lamina::nnapi {
namespace {

/// The boxes in cells of the image, which is smaller than the original by the ratios in 5 and 6.
Term boxes_in_cells(Site& call) {
  call.require_shape(1, {kUnknown, 4});
  const Term boxes(call, call.widened(1));
  const double down = 1 / call.positive(5);
  const double across = 1 / call.positive(6);
  return boxes * boxes.vector({across, down, across, down});
}

Tensors roi_align(Site& call) {
  const Image image = Image::widened(call, 9);
  const Term boxes = boxes_in_cells(call);
  // A region grows to one cell, and may so leave the image. Android repeats the border there,
  // where the layer would give zeros. A region that starts on the last cell reads just that.
  const auto last = [&](size_t axis) { return static_cast<double>(image.shape()[axis] - 1); };
  const Term inside = minimum(boxes, boxes.vector({last(2), last(1), last(2) + 1, last(1) + 1}));
  const RoiPooling layer{.size = {call.integer(3), call.integer(4)},
                         .samples = {call.integer(7), call.integer(8)},
                         .half_pixel = false};
  return image.restored(call.add(layer, {image.nhwc(), inside, call[2]}));
}

Tensors roi_pooling(Site& call) {
  const Image image = Image::widened(call, 7);
  const RoiPooling layer{{call.integer(3), call.integer(4)}, RoiMethod::Max};
  return image.restored(call.add(layer, {image.nhwc(), boxes_in_cells(call), call[2]}));
}

struct Peak {
  Term height;
  Term x;
  Term y;
};

/// The top of the quadratic that fits nine cells [..., 9], relative to the middle one and at most
/// a cell and a half from it. A quadratic that is flat within `tolerance` has none: the middle
/// cell stands in.
Peak fitted_peak(Term cells, double tolerance) {
  const auto at = [&](int64_t y, int64_t x) { return cells.columns((3 * y) + x + 4); };
  const Term middle = at(0, 0);
  const Term slope_x = (at(0, 1) - at(0, -1)) * 0.5;
  const Term slope_y = (at(1, 0) - at(-1, 0)) * 0.5;
  const Term bend_x = at(0, -1) - (middle * 2) + at(0, 1);
  const Term bend_y = at(-1, 0) - (middle * 2) + at(1, 0);
  const Term twist = (at(1, 1) - at(1, -1) - at(-1, 1) + at(-1, -1)) * 0.25;

  const Term bends = bend_x * bend_y;
  const Term determinant = bends - (twist * twist);
  const Term has_top =
      compare(ComparisonOperation::GreaterOrEqual, magnitude(determinant), (bends + 1) * tolerance);
  const Term far_x = where(has_top, ((twist * slope_y) - (bend_y * slope_x)) / determinant, 0);
  const Term far_y = where(has_top, ((twist * slope_x) - (bend_x * slope_y)) / determinant, 0);
  const Term excess = maximum(maximum(magnitude(far_x), magnitude(far_y)) / 1.5, 1);
  const Term x = far_x / excess;
  const Term y = far_y / excess;
  const Term rise =
      (x * (slope_x + (bend_x * x * 0.5) + (twist * y))) + (y * (slope_y + (bend_y * y * 0.5)));
  return {middle + rise, x, y};
}

Tensors heatmap_max_keypoint(Site& call) {
  const Image image = Image::widened(call, 2);
  const Shape shape = image.shape();
  const int64_t side = shape[1];
  if (side < 2 || shape[2] != side) {
    invalid("input 0 has heatmaps of {} x {}; squares of 2 x 2 or more are expected", side,
            shape[2]);
  }
  call.require_shape(1, {shape[0], 4});
  const Term maps = Term(call, image.nhwc()).then(Transpose{{0, 3, 1, 2}});
  const auto flat = [&](Term squares) {
    return squares.reshape({shape[0], shape[3], squares.shape().elements(2, 4)});
  };
  const auto width = static_cast<double>(side);
  const Term best = flat(maps).then(ArgMinMax{}).reshape({shape[0], shape[3], 1});
  const Term row = best / width;
  const Term column = best % width;

  const Term mirrored = flat(maps.then(Pad{{0, 0, 1, 1}, {0, 0, 1, 1}, PadMode::Reflect}));
  const Term nine = Term::range(call, 9, DataType::Int32);
  const Term around = ((row + (nine / 3)) * (width + 2)) + column + (nine % 3);
  const bool is_half = call.info(call[0]).type == DataType::Float16;
  const Peak peak = fitted_peak(mirrored.then(GatherElements{2}, {around}), is_half ? 1e-3 : 1e-5);

  const Term cell = column.then(Concat{2}, {row}).cast(DataType::Float32);
  const Term share = (cell + peak.x.then(Concat{2}, {peak.y}) + 0.5) / width;
  const Term boxes = Term(call, call.widened(1)).reshape({shape[0], 1, 4});
  const Term near = boxes.columns(0, 2);
  return {peak.height.reshape({shape[0], shape[3]}), (share * (boxes.columns(2, 2) - near)) + near};
}

constexpr Translator kRegionTranslators[] = {
    {LAMINA_OPERATION(ROI_ALIGN), "FHUZ", "TRIiiffiib>T", roi_align},
    {LAMINA_OPERATION(ROI_POOLING), "FHUZ", "TRIiiffb>T", roi_pooling},
    {LAMINA_OPERATION(HEATMAP_MAX_KEYPOINT), "FHUZ", "TRb>TR", heatmap_max_keypoint},
};

}  // namespace

std::span<const Translator> region_translators() { return kRegionTranslators; }

}  // namespace lamina::nnapi
