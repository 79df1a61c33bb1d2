// Operations that make boxes and choose among them. All compute in float32.

#include "lamina/layers/detection.h"

#include <algorithm>
#include <limits>

#include "convert/image.h"
#include "convert/term.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/reduction.h"

namespace lamina::nnapi {
namespace {

/// One sample's scores, boxes, classes and count.
Tensors detect(Site& call, const DetectionPostProcess& layer, Tensors inputs) {
  const Tensors found = call.add_multi(layer, std::move(inputs));
  const auto kept = [&](size_t output) {
    return call.slice(found[output], 1, 0, layer.max_detections);
  };
  const Term count = Term(call, found[3]).cast(DataType::Int32);
  Term classes = Term(call, kept(1)).cast(DataType::Int32);
  if (call.flag(13)) {
    // The background takes label 0, but unused rows stay zero.
    const Term used = Term::range(call, layer.max_detections, DataType::Int32) < count;
    classes = classes + used.cast(DataType::Int32);
  }
  return {kept(2), kept(0), classes, count};
}

Tensors detection_postprocessing(Site& call) {
  const Shape shape = call.shape(0, 3);
  const bool regular = call.flag(7);
  const DetectionPostProcess layer{.max_detections = call.integer(8),
                                   .max_classes_per_detection = regular ? 1 : call.integer(9),
                                   .detections_per_class = regular ? call.integer(10) : 1,
                                   .score_threshold = call.real(11),
                                   .iou_threshold = call.real(12),
                                   .classes = narrowed(static_cast<double>(shape[2] - 1)),
                                   .regular_nms = regular,
                                   .scale_y = call.real(3),
                                   .scale_x = call.real(4),
                                   .scale_h = call.real(5),
                                   .scale_w = call.real(6)};
  const Tensors all{call.widened(1), call.widened(0), call.widened(2)};
  std::vector<Tensors> parts(4);
  for (int64_t sample = 0; sample < unrolled(shape[0]); ++sample) {
    const Tensors found = detect(
        call, layer, {call.slice(all[0], 0, sample, 1), call.slice(all[1], 0, sample, 1), all[2]});
    for (size_t output = 0; output < parts.size(); ++output) parts[output].push_back(found[output]);
  }
  Tensors results;
  for (const Tensors& part : parts) results.push_back(call.concat(0, part));
  return results;
}

/// Input 3 lists the height and width of each image. Boxes have x first.
Term far_corners(Site& call, int64_t images) {
  call.require_shape(3, {images, 2});
  return Term(call, call.widened(3)).then(ReverseV2{{1}}).reshape({kUnknown, 1, 2});
}

/// Shifts and scales boxes by their deltas, and clips them to their images.
Term moved_boxes(Term boxes, Term deltas, Term far_corner) {
  const Term low = boxes.columns(0, 2);
  const Term high = boxes.columns(2, 2);
  const Term size = high - low;
  const Term centre = ((low + high) * 0.5) + (deltas.columns(0, 2) * size);
  const Term half = deltas.columns(2, 2).then(ElementwiseUnary{UnaryOperation::Exp}) * size * 0.5;
  const auto clipped = [&](Term corner) { return minimum(maximum(corner, 0), far_corner); };
  return clipped(centre - half).then(Concat{-1}, {clipped(centre + half)});
}

Tensors transform_boxes(Site& call) {
  call.require_shape(0, {kUnknown, 4});
  const int64_t regions = call.shape(0, 2)[0];
  const int64_t classes = std::max<int64_t>(call.shape(1, 2)[1] / 4, 1);
  call.require_shape(1, {regions, 4 * classes});
  call.require_shape(2, {regions});
  const Term boxes = moved_boxes(Term(call, call.widened(0)).reshape({regions, 1, 4}),
                                 Term(call, call.widened(1)).reshape({regions, classes, 4}),
                                 far_corners(call, kUnknown).then(Gather{}, {call[2]}));
  return {boxes.reshape({regions, 4 * classes})};
}

Tensors suppress_boxes(Site& call) {
  const int64_t regions = call.shape(0, 2)[0];
  const int64_t classes = call.shape(0, 2)[1] - 1;
  if (classes < 1) {
    invalid("input 0 has shape {}; a class besides the background is expected",
            to_string(call.shape(0, 2)));
  }
  call.require_shape(1, {regions, 4 * (classes + 1)});
  call.require_shape(2, {regions});
  RegionSuppression layer{
      .penalty = static_cast<OverlapPenalty>(checked_index(call.integer(5), 3, "NMS kernel")),
      .max_per_image = call.integer(4) < 0 ? INT32_MAX : call.integer(4),
      .sigma = call.real(7),
      .score_threshold = call.real(3),
      .least_score = call.real(8)};
  if (layer.penalty != OverlapPenalty::Gaussian) layer.iou_threshold = call.real(6);

  const Term scores = Term(call, call.widened(0)).columns(1, classes);
  const Term boxes = Term(call, call.widened(1)).columns(4, 4 * classes);
  const Tensors kept =
      call.add_multi(layer, {boxes.reshape({regions, classes, 4}), scores, call[2]});
  const Term indices(call, kept[0]);
  const auto per_region = static_cast<double>(classes);
  return call.first_rows(
      {kept[1], boxes.reshape({regions * classes, 4}).then(Gather{}, {indices}),
       (indices % per_region) + 1, call.add(Gather{}, {call[2], indices / per_region})},
      kept[2]);
}

/// Every anchor at every cell of a map of scores, as [cells * anchors, 4].
Term placed_anchors(Site& call, const Shape& scores) {
  call.require_shape(2, {scores[3], 4});
  const Term anchors(call, call.widened(2));
  const double down = call.positive(4);
  const double across = call.positive(5);
  const Term rows = Term::range(call, scores[1], DataType::Float32).reshape({scores[1], 1, 1, 1});
  const Term columns = Term::range(call, scores[2], DataType::Float32).reshape({scores[2], 1, 1});
  const Term shifts = (rows * anchors.vector({0, down, 0, down})) +
                      (columns * anchors.vector({across, 0, across, 0}));
  return (anchors + shifts).reshape({scores.elements(1, 4), 4});
}

/// Suppresses within each image of boxes [N, B, 4] and scores [N, B]. Gives the positions of those
/// kept among all N * B, padded, and their count.
std::pair<Term, TensorId> kept_proposals(Site& call, const SoftNonMaxSuppression& layer, Term boxes,
                                         Term scores) {
  const int64_t count = scores.shape()[1];
  const Term places = Term::range(call, layer.max_boxes, DataType::Int32);
  Tensors positions;
  Tensors used;
  for (int64_t image = 0; image < unrolled(scores.shape()[0]); ++image) {
    const Tensors kept =
        call.add_multi(layer, {call.reshape(call.slice(boxes, 0, image, 1), Shape{count, 4}),
                               call.reshape(call.slice(scores, 0, image, 1), Shape{count})});
    positions.push_back(Term(call, kept[0]) + static_cast<double>(image * count));
    used.push_back(places < Term(call, kept[2]));
  }
  const Tensors found = call.add_multi(NonZero{}, {call.concat(0, used)});
  const TensorId order = call.reshape(found[0], Shape{kUnknown});
  return {Term(call, call.concat(0, positions)).then(Gather{}, {order}), found[1]};
}

Tensors generate_proposals(Site& call) {
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  const Image score_map = Image::widened(call, 10);
  const Shape shape = score_map.shape();
  Shape expected = call.shape(0, 4);
  expected[call.flag(10) ? 1 : 3] *= 4;
  call.require_shape(1, expected);
  const auto limited = [&](int64_t count, size_t slot) {
    return call.integer(slot) > 0 ? std::min<int64_t>(count, call.integer(slot)) : count;
  };
  const int64_t anchors = shape.elements(1, 4);
  const int64_t candidates = limited(anchors, 6);

  const Tensors best =
      call.add_multi(TopK{candidates}, {call.reshape(score_map.nhwc(), Shape{shape[0], anchors})});
  const Term scores(call, best[0]);
  const Term deltas =
      Term(call, Image::widened(call, 10, 1).nhwc()).reshape({shape[0], anchors, 4});
  const Term boxes = moved_boxes(placed_anchors(call, shape).then(Gather{}, {best[1]}),
                                 deltas.then(Gather{1, 1}, {best[1]}), far_corners(call, shape[0]));
  const Term sides = boxes.columns(2, 2) - boxes.columns(0, 2);
  const Term is_large = sides.then(Reduce{ReduceOperation::Min, {2}}) > call.real(9);

  const SoftNonMaxSuppression layer{narrowed(static_cast<double>(limited(candidates, 7))),
                                    call.real(8), kNever};
  const auto [kept, count] = kept_proposals(call, layer, boxes, where(is_large, scores, kNever));
  return call.first_rows(
      {scores.reshape({kUnknown}).then(Gather{}, {kept}),
       boxes.reshape({kUnknown, 4}).then(Gather{}, {kept}), kept / static_cast<double>(candidates)},
      count);
}

constexpr Translator kDetectionTranslators[] = {
    {LAMINA_OPERATION(DETECTION_POSTPROCESSING), "FH", "TTTf4biiiffb>TTII",
     detection_postprocessing},
    {LAMINA_OPERATION(AXIS_ALIGNED_BBOX_TRANSFORM), "FHUZ", "RTIR>R", transform_boxes},
    {LAMINA_OPERATION(BOX_WITH_NMS_LIMIT), "FHUZ", "TRIfiifff>TRII", suppress_boxes},
    {LAMINA_OPERATION(GENERATE_PROPOSALS), "FHUZ", "TTTRffiiffb>TRI TTSRffiiffb>TRI",
     generate_proposals},
};

}  // namespace

std::span<const Translator> detection_translators() { return kDetectionTranslators; }

}  // namespace lamina::nnapi
