#include "lamina/layers/detection.h"

#include <cmath>

#include "core/checked.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Values detection_post_process(Site& site) {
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
  return add_multi(layer, site.inputs());
}

/// The indices of the boxes kept, padded with zeros to the most that were asked for, and their
/// count.
Values non_max_suppression_v4(Site& site) {
  const int64_t boxes = site.shape(0, 2, 2)[0];
  const int64_t most = site.integer(2);
  const auto overlap = static_cast<float>(site.real(3));
  // TFLite also suppresses a box that overlaps by exactly the threshold, and so at zero every one.
  const NonMaxSuppression layer{overlap == 0 ? std::min<int64_t>(most, 1) : most,
                                std::nextafter(overlap, 0.0F), static_cast<float>(site.real(4))};
  const Values kept =
      add_multi(layer, {reshape(site.in(0), {1, boxes, 4}), reshape(site.in(1), {1, 1, boxes})});
  const Value indices = cast(pick(kept[0], 1, 2), DataType::Int32);
  return {pad(indices, 0, 0, most - indices.elements()), cast(kept[1], DataType::Int32)};
}

/// The same, with the scores in between.
Values non_max_suppression_v5(Site& site) {
  if (site.real(5) != 0) refuse("it suppresses softly, with sigma {}", site.real(5));
  const Values kept = non_max_suppression_v4(site);
  const Value is_kept = iota(site.graph(), site.integer(2), 0, DataType::Int32) < kept[1];
  site.in(1).require_rank("input 1", 1, 1);
  // The padding reads a score that is put after the real ones.
  const Value scores = gather(pad(site.in(1), 0, 0, 1), where(is_kept, kept[0], -1), 0);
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
