#include "lamina/layers/normalization.h"

#include <cmath>
#include "layers/arithmetic.h"
#include "layers/define.h"

namespace lamina {
namespace {

/// Checks the types of the input and of the parameters that follow it.
Outputs normalized(const Operands& in) {
  require_real_data(in, 0);
  for (size_t slot = 1; slot < in.size(); ++slot) {
    if (in[0].is_quantized()) {
      in.require_real(slot);
    } else {
      in.require_same_type(slot);
    }
  }
  return {in.computed(in[0].shape)};
}

int64_t channels(const Operands& in, Layout layout, size_t least_rank) {
  in.require_rank_at_least(0, least_rank);
  return in[0].shape[channel_axis(layout, in[0].shape.rank())];
}

Outputs infer(const OneOf<Softmax, LogSoftmax> auto& layer, const Operands& in) {
  require_positive(layer.beta, "beta");
  resolve_axis(layer.axis, in[0].shape.rank());
  return normalized(in);
}

Outputs infer(const BatchNormalization& layer, const Operands& in) {
  require_not_negative(layer.epsilon, "epsilon");
  const Shape per_channel{channels(in, layer.layout, 2)};
  for (size_t slot = 1; slot < in.size(); ++slot) in.require_shape(slot, per_channel);
  return normalized(in);
}

Outputs infer(const InstanceNormalization& layer, const Operands& in) {
  require_not_negative(layer.epsilon, "epsilon");
  const Shape per_channel{channels(in, layer.layout, 3)};
  for (size_t slot = 1; slot < in.size(); ++slot) {
    if (in.has(slot) && in[slot].shape.elements() != 1) in.require_shape(slot, per_channel);
  }
  return normalized(in);
}

Outputs infer(const OneOf<LayerNormalization, RmsNormalization> auto& layer, const Operands& in) {
  require_not_negative(layer.epsilon, "epsilon");
  const Shape& shape = in[0].shape;
  const Shape tail(shape.extents().subspan(resolve_axis(layer.axis, shape.rank())));
  for (size_t slot = 1; slot < in.size(); ++slot) in.require_shape(slot, tail);
  return normalized(in);
}

Outputs infer(const L2Normalization& layer, const Operands& in) {
  require_not_negative(layer.epsilon, "epsilon");
  resolve_axis(layer.axis, in[0].shape.rank());
  return normalized(in);
}

Outputs infer(const Normalization& layer, const Operands& in) {
  require_at_least(layer.size, 1, "size");
  require_finite(layer.alpha, "alpha");
  require_finite(layer.beta, "beta");
  require_finite(layer.k, "k");
  if (layer.region == NormalizationRegion::Within) in.require_rank(0, 4);
  in.require_rank_at_least(0, layer.layout == Layout::ChannelsLast ? 1 : 2);
  return normalized(in);
}

double neighbours_visited(const Operation& operation) {
  const auto& layer = operation.as<Normalization>();
  const auto outputs = static_cast<double>(operation.output().elements());
  const int axes = layer.region == NormalizationRegion::Within ? 2 : 1;
  return outputs * std::min(std::pow(layer.size, axes), outputs);
}

}  // namespace

LAMINA_DEFINE_LAYER(Softmax, .ahead_of_transpose = move_axis<Softmax>, .axis_sources = keeps_shape,
                    .has_quantized_form = always);
LAMINA_DEFINE_LAYER(LogSoftmax, .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(BatchNormalization,
                    .inputs = {"input", weight_slot("mean"), weight_slot("variance"),
                               weight_slot("beta"), weight_slot("gamma")},
                    .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(InstanceNormalization,
                    .inputs = {"input", optional_weight_slot("gamma"),
                               optional_weight_slot("beta")},
                    .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(LayerNormalization,
                    .inputs = {"input", optional_weight_slot("gamma"),
                               optional_weight_slot("beta")},
                    .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(RmsNormalization, .inputs = {"input", optional_weight_slot("gamma")},
                    .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(L2Normalization, .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(Normalization, .extra_work = neighbours_visited, .axis_sources = keeps_shape);

}  // namespace lamina
