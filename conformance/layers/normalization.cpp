#include "lamina/layers/normalization.h"

#include <limits>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"

namespace lamina::conformance {
namespace {

/// Usually the last.
int32_t any_axis(Draft& draft, const Shape& shape) {
  return draft.spelled(draft.one_in(3) ? draft.below(shape.rank()) : shape.rank() - 1,
                       shape.rank());
}

float any_epsilon(Draft& draft) { return draft.pick({1e-5F, 1e-3F, 0.25F}); }

/// Some far from zero, where a variance worked out as a difference of means is lost.
Values any_spread(Draft& draft) {
  return draft.kind().quantized ? Values{} : draft.pick<Values>({{}, {}, {-0.01, 0.01}, {98, 102}});
}

template <class Normaliser>
void softmax(Draft& draft) {
  const Shape shape = draft.shape(1);
  const Normaliser layer{draft.pick({1.0F, 1.0F, 1.0F, 0.25F, 1.7F}), any_axis(draft, shape)};
  // Logits that overflow or vanish unless the largest is subtracted first.
  Values values =
      draft.pick<Values>({{-4, 4}, {-4, 4}, {-12, 12}, {-120, 120}, {200, 210}, {-210, -200}});
  if (draft.kind().quantized) values = draft.pick<Values>({{-4, 4}, {-12, 12}});
  if (is_float(draft.kind().type) && (layer.axis == -1) && draft.one_in(8)) {
    values = {-std::numeric_limits<double>::infinity(), 0, Values::Pattern::Mask};
  }
  const TensorId input = draft.input(shape, values);
  if (std::is_same_v<Normaliser, Softmax> && is_8_bit(draft.kind().type) && draft.flip()) {
    draft.compute(layer, {input},
                  {1.0F / 256, static_cast<int32_t>(range_of(draft.kind().type).min)});
  } else {
    draft.compute(layer, {input});
  }
}

TensorId optional_parameter(Draft& draft, const Shape& shape) {
  if (draft.one_in(4)) return kAbsent;
  const bool is_float32 = draft.kind().quantized && draft.one_in(3);
  return draft.weight_of(draft.describe(is_float32 ? Kind{} : draft.kind(), shape));
}

void batch_normalization(Draft& draft) {
  const Layout layout = any_layout(draft);
  add_batch_normalization(draft, draft.input(draft.filled_shape(2)), layout);
}

void instance_normalization(Draft& draft) {
  const InstanceNormalization layer{any_epsilon(draft), any_layout(draft)};
  const Shape shape = image_shape(draft, layer.layout, draft.pick<size_t>({1, 2, 2, 3}));
  const Shape parameters{draft.one_in(4) ? 1 : shape[channel_axis(shape.rank(), layer.layout)]};
  draft.compute(layer,
                {draft.input(shape, any_spread(draft)), optional_parameter(draft, parameters),
                 optional_parameter(draft, parameters)});
}

template <class Normaliser>
void trailing_normalization(Draft& draft) {
  const Shape shape = draft.shape(1);
  const Normaliser layer{any_epsilon(draft), any_axis(draft, shape)};
  const Shape parameters(
      shape.extents().subspan((static_cast<size_t>(layer.axis) + shape.rank()) % shape.rank()));
  std::vector<TensorId> inputs{draft.input(shape, any_spread(draft)),
                               optional_parameter(draft, parameters)};
  if (std::is_same_v<Normaliser, LayerNormalization>)
    inputs.push_back(optional_parameter(draft, parameters));
  draft.compute(layer, inputs);
}

void l2_normalization(Draft& draft) {
  const Shape shape = draft.shape(1);
  const L2Normalization layer{draft.pick({1e-12F, 1e-6F, 2.0F}), any_axis(draft, shape)};
  draft.compute(layer, {draft.input(shape)});
}

void local_response_normalization(Draft& draft) {
  const Normalization layer{.region = draft.any<NormalizationRegion>(),
                            .size = draft.small(1, 5),
                            .alpha = draft.pick({1e-4F, 0.3F, 1.0F}),
                            .beta = draft.pick({0.5F, 0.75F, 1.0F}),
                            .k = draft.pick({0.5F, 1.0F, 2.0F}),
                            .layout = any_layout(draft)};
  draft.compute(layer, {draft.input(image_shape(draft, layer.layout))});
}

}  // namespace

TensorId add_batch_normalization(Draft& draft, TensorId input, Layout layout) {
  const TensorInfo info = draft.info(input);
  const Shape channels{info.shape[channel_axis(info.shape.rank(), layout)]};
  const auto parameter = [&](const Values& values) {
    return draft.weight_of(draft.describe(Kind::of(info), channels, values), values);
  };
  const BatchNormalization layer{any_epsilon(draft), layout};
  return draft.compute(layer, {input, parameter({-1, 1}), parameter(positive()), parameter({-1, 1}),
                               parameter({-1.5, 1.5})});
}

void add_normalization_generators(GeneratorTable& table) {
  table.add<Softmax>(kReals, softmax<Softmax>, softmax_bound, 4);
  table.add<LogSoftmax>(kReals, softmax<LogSoftmax>, softmax_bound, 2);
  table.add<BatchNormalization>(kReals, batch_normalization, batch_normalization_bound, 2);
  table.add<InstanceNormalization>(kReals, instance_normalization, standardization_bound, 2);
  table.add<LayerNormalization>(kReals, trailing_normalization<LayerNormalization>,
                                standardization_bound, 4);
  table.add<RmsNormalization>(kReals, trailing_normalization<RmsNormalization>, rms_bound, 3);
  table.add<L2Normalization>(kReals, l2_normalization, sensitivity_bound);
  table.add<Normalization>(kReals, local_response_normalization, sensitivity_bound);
}

}  // namespace lamina::conformance
