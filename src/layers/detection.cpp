#include "lamina/layers/detection.h"

#include <algorithm>
#include <cmath>

#include "layers/arithmetic.h"
#include "layers/define.h"

namespace lamina {
namespace {

void check_thresholds(const OneOf<DetectionPostProcess, NonMaxSuppression, SoftNonMaxSuppression,
                                  RegionSuppression> auto& layer) {
  if (std::isnan(layer.score_threshold)) invalid("score_threshold is not a number");
  require_not_negative(layer.iou_threshold, "iou_threshold");
  if (layer.iou_threshold > 1) {
    invalid("iou_threshold is {}; at most 1 is expected", layer.iou_threshold);
  }
}

void check_descriptor(const DetectionPostProcess& layer) {
  check_thresholds(layer);
  require_at_least(layer.max_detections, 0, "max_detections");
  require_at_least(layer.max_classes_per_detection, 1, "max_classes_per_detection");
  require_at_least(layer.classes, 1, "classes");
  if (layer.regular_nms) require_at_least(layer.detections_per_class, 1, "detections_per_class");
  require_positive(layer.scale_y, "scale_y");
  require_positive(layer.scale_x, "scale_x");
  require_positive(layer.scale_h, "scale_h");
  require_positive(layer.scale_w, "scale_w");
}

Outputs infer(const DetectionPostProcess& layer, const Operands& in) {
  check_descriptor(layer);
  for (size_t slot = 0; slot < in.size(); ++slot) require_real_data(in, slot);
  in.require_shape(0, {1, kUnknown, kUnknown});
  const int64_t boxes = in[0].shape[1];
  in.require(in[0].shape[2] >= 4 || in[0].shape[2] == kUnknown, 0, "a last extent of 4 or more");
  in.require_shape(1, {1, boxes, kUnknown});
  if (const int64_t columns = in[1].shape[2]; columns != layer.classes && columns != kUnknown) {
    in.require_shape(1, {1, boxes, int64_t{layer.classes} + 1});
  }
  in.require_shape(2, {boxes, 4});
  const int64_t rows = int64_t{layer.max_detections} * layer.max_classes_per_detection;
  return {{Shape{1, rows, 4}}, {Shape{1, rows}}, {Shape{1, rows}}, {Shape{1}}};
}

Outputs infer(const NonMaxSuppression& layer, const Operands& in) {
  check_thresholds(layer);
  require_at_least(layer.max_per_class, 0, "max_per_class");
  require_real_data(in, 0);
  require_real_data(in, 1);
  in.require_shape(0, {kUnknown, kUnknown, 4});
  in.require_shape(1, {in[0].shape[0], kUnknown, in[0].shape[1]});
  const Shape& scores = in[1].shape;
  // An unknown number of boxes stays unknown, since it compares as -1.
  const int64_t kept = layer.max_per_class == 0 ? 0 : std::min(scores[2], layer.max_per_class);
  const int64_t rows = multiply_extents(scores.elements(0, 2), kept);
  return {{Shape{rows, 3}, DataType::Int64}, {Shape{}, DataType::Int64}};
}

Outputs infer(const SoftNonMaxSuppression& layer, const Operands& in) {
  check_thresholds(layer);
  require_at_least(layer.max_boxes, 0, "max_boxes");
  require_not_negative(layer.sigma, "sigma");
  in.require_type(0, {DataType::Float32});
  in.require_same_type(1);
  in.require_shape(0, {kUnknown, 4});
  in.require_shape(1, {in[0].shape[0]});
  in.require(in[0].shape[0] <= INT32_MAX, 0, "as few boxes as an int32 can count");
  const Shape kept{layer.max_boxes};
  return {{kept, DataType::Int32}, {kept}, {Shape{}, DataType::Int32}};
}

Outputs infer(const RegionSuppression& layer, const Operands& in) {
  check_thresholds(layer);
  if (std::isnan(layer.least_score)) invalid("least_score is not a number");
  require_at_least(layer.max_per_image, 0, "max_per_image");
  if (layer.penalty == OverlapPenalty::Gaussian) require_positive(layer.sigma, "sigma");
  in.require_type(0, {DataType::Float32});
  in.require_same_type(1);
  in.require_type(2, {DataType::Int32});
  in.require_shape(0, {kUnknown, kUnknown, 4});
  in.require_shape(1, {in[0].shape[0], in[0].shape[1]});
  in.require_shape(2, {in[0].shape[0]});
  const Shape kept{in[1].shape.elements()};
  in.require(kept[0] <= INT32_MAX, 1, "as few scores as an int32 can count");
  return {{kept, DataType::Int32}, {kept}, {Shape{}, DataType::Int32}};
}

/// Each score may be compared with each box that is kept.
double comparisons(const Operation& operation, int64_t most_kept) {
  return static_cast<double>(operation.input(1).elements()) *
         static_cast<double>(std::min(most_kept, operation.input(0).shape[1]));
}

double detection_work(const Operation& operation) {
  const auto& layer = operation.as<DetectionPostProcess>();
  return comparisons(operation, std::max(layer.max_detections, layer.detections_per_class));
}

double suppression_work(const Operation& operation) {
  return comparisons(operation, operation.as<NonMaxSuppression>().max_per_class);
}

double soft_suppression_work(const Operation& operation) {
  const int64_t boxes = operation.input(1).shape[0];
  return static_cast<double>(boxes) *
         static_cast<double>(std::min(boxes, operation.output().shape[0]));
}

double region_suppression_work(const Operation& operation) {
  const Shape& scores = operation.input(1).shape;
  const int64_t most_kept = operation.as<RegionSuppression>().max_per_image;
  return static_cast<double>(scores.elements()) *
         static_cast<double>(std::min(scores[0], most_kept));
}

}  // namespace

LAMINA_DEFINE_LAYER(RegionSuppression, .inputs = {"boxes", "scores", "images"},
                    .outputs = {"indices", "scores", "count"},
                    .extra_work = region_suppression_work);
LAMINA_DEFINE_LAYER(SoftNonMaxSuppression, .inputs = {"boxes", "scores"},
                    .outputs = {"indices", "scores", "count"}, .extra_work = soft_suppression_work);
LAMINA_DEFINE_LAYER(DetectionPostProcess, .inputs = {"encodings", "scores", "anchors"},
                    .outputs = {"boxes", "classes", "scores", "count"},
                    .extra_work = detection_work);
LAMINA_DEFINE_LAYER(NonMaxSuppression, .inputs = {"boxes", "scores"},
                    .outputs = {"selected", "count"}, .extra_work = suppression_work);

}  // namespace lamina
