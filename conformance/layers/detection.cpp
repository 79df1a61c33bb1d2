#include "lamina/layers/detection.h"

#include "conformance/generators.h"

namespace lamina::conformance {
namespace {

int64_t any_box_count(Draft& draft) { return draft.between(1, draft.by_size(4, 30, 300)); }

/// Not round, so that no overlap of the coarse style's boxes lands on one exactly.
float any_overlap(Draft& draft) { return draft.pick({0.113F, 0.317F, 0.619F}); }

void detection_post_process(Draft& draft) {
  const int64_t boxes = any_box_count(draft);
  DetectionPostProcess layer{.max_detections = draft.small(1, 8),
                             .detections_per_class = draft.small(1, 8),
                             .score_threshold = draft.pick({0.0F, 0.3F, 0.8F}),
                             .iou_threshold = any_overlap(draft),
                             .classes = draft.small(1, 5),
                             .regular_nms = draft.flip(),
                             .scale_y = draft.real(5, 10),
                             .scale_h = draft.real(3, 5)};
  layer.max_classes_per_detection = draft.small(1, layer.classes);
  draft.add(layer, {draft.input({1, boxes, draft.pick({4, 4, 6})}),
                    draft.input({1, boxes, layer.classes + draft.between(0, 1)}, {0, 1}),
                    draft.operand({boxes, 4}, {0.1, 1})});
}

void non_max_suppression(Draft& draft) {
  const int64_t samples = draft.between(1, 2);
  const int64_t boxes = draft.one_in(20) ? 0 : any_box_count(draft);
  const NonMaxSuppression layer{draft.between(0, draft.by_size(12, 12, 60)), any_overlap(draft),
                                draft.pick({-1.0F, 0.3F})};
  draft.add(layer, {draft.input({samples, boxes, 4}, {0, 1}),
                    draft.input({samples, draft.between(1, 3), boxes}, {0, 1})});
}

void soft_non_max_suppression(Draft& draft) {
  const int64_t boxes = draft.one_in(20) ? 0 : any_box_count(draft);
  const SoftNonMaxSuppression layer{draft.small(0, 40),
                                    draft.one_in(4) ? draft.pick({0.0F, 1.0F}) : any_overlap(draft),
                                    draft.pick({-1.0F, 0.3F}), draft.pick({0.0F, 0.1F, 0.5F})};
  draft.add(layer, {draft.input({boxes, 4}, {0, 1}), draft.input({boxes}, {-0.2, 1})});
}

void region_suppression(Draft& draft) {
  const int64_t regions = draft.one_in(20) ? 0 : any_box_count(draft);
  const int64_t classes = draft.between(1, 3);
  const RegionSuppression layer{draft.any<OverlapPenalty>(), draft.small(0, 40),
                                any_overlap(draft),          draft.pick({0.1F, 0.5F}),
                                draft.pick({-1.0F, 0.3F}),   draft.pick({0.0F, 0.207F})};
  const TensorInfo images{{regions}, DataType::Int32};
  draft.add(layer,
            {draft.input({regions, classes, 4}, {0, 1}), draft.input({regions, classes}, {-0.2, 1}),
             draft.operand_of(images, whole(0, draft.flip() ? 0 : 1))});
}

}  // namespace

void add_detection_generators(GeneratorTable& table) {
  table.add<RegionSuppression>(kFloat32, region_suppression, moved_bound);
  table.add<SoftNonMaxSuppression>(kFloat32, soft_non_max_suppression, moved_bound);
  table.add<DetectionPostProcess>(kReals, detection_post_process, detection_bound);
  table.add<NonMaxSuppression>(kReals, non_max_suppression, moved_bound);
}

}  // namespace lamina::conformance
