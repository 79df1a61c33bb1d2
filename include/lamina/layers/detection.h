#pragma once

#include <cstdint>

#include "lamina/layer.h"

namespace lamina {

/// The SSD decoder. Box encodings [1, B, 4 or more], scores [1, B, classes or classes + 1, with the
/// background first] and anchors [B, 4], all (y, x, h, w), give float32 boxes [1, D, 4], classes
/// [1, D], scores [1, D] and a count [1], where D = max_detections * max_classes_per_detection.
struct DetectionPostProcess {
  int32_t max_detections = 10;
  int32_t max_classes_per_detection = 1;
  int32_t detections_per_class = 100;
  float score_threshold = 0;
  float iou_threshold = 0.5F;
  int32_t classes = 1;
  /// Whether to suppress within each class instead of once across all.
  bool regular_nms = false;
  float scale_y = 10;
  float scale_x = 10;
  float scale_h = 5;
  float scale_w = 5;
  LAMINA_LAYER(DetectionPostProcess, max_detections, max_classes_per_detection,
               detections_per_class, score_threshold, iou_threshold, classes, regular_nms, scale_y,
               scale_x, scale_h, scale_w)
};

/// Boxes [N, B, 4], as two opposite corners, and scores [N, C, B]. For each sample and class, keeps
/// the best boxes that score above the threshold and overlap no better one by more than
/// `iou_threshold`. Gives int64 (sample, class, box) rows [N * C * min(B, max_per_class), 3] padded
/// with zeros, and their count as an int64 scalar.
struct NonMaxSuppression {
  int64_t max_per_class = 0;
  float iou_threshold = 0.5F;
  float score_threshold = 0;
  LAMINA_LAYER(NonMaxSuppression, max_per_class, iou_threshold, score_threshold)
};

/// Float32 boxes [B, 4], as two opposite corners, and scores [B]. Keeps the best box that scores
/// above the threshold, again and again. Each one that is kept removes those that overlap it by
/// `iou_threshold` or more. If `sigma` is not 0, it also multiplies the others' scores by
/// `exp(-overlap^2 / (2 sigma))`. Gives the int32 indices and the scores of the boxes kept, padded
/// with zeros to `max_boxes`, and their count as an int32 scalar.
struct SoftNonMaxSuppression {
  int32_t max_boxes = 0;
  float iou_threshold = 0.5F;
  float score_threshold = 0;
  float sigma = 0;
  LAMINA_LAYER(SoftNonMaxSuppression, max_boxes, iou_threshold, score_threshold, sigma)
};

/// The factor by which a box that is kept lowers the score of another.
LAMINA_ENUM(OverlapPenalty,
            Hard,     // 0 if they overlap by `iou_threshold` or more.
            Linear,   // 1 - overlap, likewise.
            Gaussian  // exp(-overlap^2 / sigma), whatever the threshold.
)

/// The last step of a two-stage detector. Takes float32 boxes [R, C, 4], as two opposite corners,
/// and scores [R, C] for R regions and C classes, and the int32 image [R] of each region. Each run
/// of equal numbers there is one image.
///
/// In each image and class, the boxes that score above `score_threshold` take part. The best is
/// kept and lowers the others' scores, those that are then below `least_score` drop out, and so on.
/// An image keeps its best `max_per_image` boxes, ordered by class and then by score. Among equal
/// scores the lower class wins, and then the earlier region.
///
/// Gives the int32 indices into the flattened scores, and the lowered scores, both padded with
/// zeros to [R * C], and their count as an int32 scalar.
struct RegionSuppression {
  OverlapPenalty penalty = OverlapPenalty::Hard;
  int32_t max_per_image = 100;
  float iou_threshold = 0.5F;
  float sigma = 0.5F;
  float score_threshold = 0;
  float least_score = 0.001F;
  LAMINA_LAYER(RegionSuppression, penalty, max_per_image, iou_threshold, sigma, score_threshold,
               least_score)
};

}  // namespace lamina
