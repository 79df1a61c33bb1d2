#include "lamina/layers/detection.h"

#include <cmath>

#include "core/checked.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/movement.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Tensors detection_post_process(Site& site) {
  site.use_custom_options();
  const DetectionPostProcess layer{
      .max_detections = site.option("max_detections"),
      .max_classes_per_detection = site.option("max_classes_per_detection"),
      .detections_per_class =
          site.option("detections_per_class", DetectionPostProcess{}.detections_per_class),
      .score_threshold = site.real_option("nms_score_threshold"),
      .iou_threshold = site.real_option("nms_iou_threshold"),
      .classes = site.option("num_classes"),
      .regular_nms = site.flag("use_regular_nms"),
      .scale_y = site.real_option("y_scale"),
      .scale_x = site.real_option("x_scale"),
      .scale_h = site.real_option("h_scale"),
      .scale_w = site.real_option("w_scale")};
  return site.add_multi(layer, site.inputs());
}

/// The indices of the boxes kept, padded with zeros to the most that were asked for, and their
/// count.
Tensors non_max_suppression_v4(Site& site) {
  const int64_t boxes = site.shape(0, 2, 2)[0];
  const int64_t most = site.integer(2);
  const auto overlap = static_cast<float>(site.real(3));
  // TFLite also suppresses a box that overlaps by exactly the threshold, and so at zero every one.
  const NonMaxSuppression layer{overlap == 0 ? std::min<int64_t>(most, 1) : most,
                                std::nextafter(overlap, 0.0F), static_cast<float>(site.real(4))};
  const Tensors kept = site.add_multi(layer, {reshaped(site, site.in(0), {1, boxes, 4}),
                                              reshaped(site, site.in(1), {1, 1, boxes})});
  const int64_t rows = site.info(kept[0]).shape[0];
  const TensorId indices = reshaped(site, slice_along(site, kept[0], 1, 2, 1), {rows});
  return {site.add(Pad{{0}, {most - rows}}, {cast(site, indices, DataType::Int32)}),
          cast(site, kept[1], DataType::Int32)};
}

/// The same, with the scores in between.
Tensors non_max_suppression_v5(Site& site) {
  if (site.real(5) != 0) refuse("it suppresses softly, with sigma {}", site.real(5));
  const Tensors kept = non_max_suppression_v4(site);
  const TensorId is_kept = compare(site, ComparisonOperation::Less,
                                   counting(site, site.integer(2), DataType::Int32), kept[1]);
  // The padding reads a score that is put after the real ones.
  const TensorId last = scalar(site, -1, {.type = DataType::Int32});
  const TensorId scores = site.add(Gather{}, {site.add(Pad{{0}, {1}}, {site.in(1)}),
                                              site.add(Select{}, {is_kept, kept[0], last})});
  return {kept[0], scores, kept[1]};
}

constexpr Translator kDetectionTranslators[] = {
    {"CUSTOM:TFLite_Detection_PostProcess", detection_post_process},
    {"NON_MAX_SUPPRESSION_V4", non_max_suppression_v4, {{2, 3, 4}, Extents::All}},
    {"NON_MAX_SUPPRESSION_V5", non_max_suppression_v5, {{2, 3, 4, 5}, Extents::All}},
};

}  // namespace

std::span<const Translator> detection_translators() { return kDetectionTranslators; }

}  // namespace lamina::tflite
