#include "lamina/layers/detection.h"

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

Values suppress(Site& site, double sigma) {
  const SoftNonMaxSuppression layer{checked_cast<int32_t>(site.integer(2), "max_output_size"),
                                    static_cast<float>(site.real(3)),
                                    static_cast<float>(site.real(4)), static_cast<float>(sigma)};
  return add_multi(layer, {site.in(0), site.in(1)});
}

Values non_max_suppression_v4(Site& site) {
  const Values kept = suppress(site, 0);
  return {kept[0], kept[2]};
}

Values non_max_suppression_v5(Site& site) { return suppress(site, site.real(5)); }

constexpr Translator kDetectionTranslators[] = {
    {"CUSTOM:TFLite_Detection_PostProcess", detection_post_process},
    {"NON_MAX_SUPPRESSION_V4", non_max_suppression_v4, {.values = {2, 3, 4}}},
    {"NON_MAX_SUPPRESSION_V5", non_max_suppression_v5, {.values = {2, 3, 4, 5}}},
};

}  // namespace

std::span<const Translator> detection_translators() { return kDetectionTranslators; }

}  // namespace lamina::tflite
