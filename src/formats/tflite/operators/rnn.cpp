// The simple recurrent operators.

#include "core/checked.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/recurrent.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Value with_activation(Site& site, Value tensor) {
  const FusedActivation activation = fused_activation(site);
  if (activation == FusedActivation::None) return tensor;
  return add_layer(activation_layer(activation), {tensor});
}

Recurrent simple_cell(Site& site) {
  if (site.info(0).is_quantized()) refuse("its input is quantised");
  const FusedActivation activation = fused_activation(site);
  if (activation == FusedActivation::None)
    return {.candidate = GateFunction::Linear, .candidate_a = 1};
  if (activation == FusedActivation::Tanh) return {};
  if (activation == FusedActivation::Relu) return {.candidate = GateFunction::Relu};
  const Activation clamp = activation_layer(activation);
  return {.candidate = GateFunction::Clamp, .candidate_a = clamp.a, .candidate_b = clamp.b};
}

/// Every step's output, and the last state. The weights, the recurrent weights, the bias and the
/// state are the inputs from `first` on.
Values run_cell(Site& site, const Recurrent& layer, Value sequence, size_t first) {
  return add_multi(layer, {sequence, site.in(first + 3), weight(site, first),
                           weight(site, first + 1), weight(site, first + 2)});
}

Values rnn(Site& site) {
  const Values results = run_cell(site, simple_cell(site), unsqueeze(site.in(0), 0), 1);
  return {squeeze(results[0], 0), results[1]};
}

Values unidirectional_sequence_rnn(Site& site) {
  Recurrent layer = simple_cell(site);
  layer.time_major = site.flag("time_major");
  return run_cell(site, layer, site.in(0), 1);
}

Values bidirectional_sequence_rnn(Site& site) {
  Recurrent layer = simple_cell(site);
  layer.time_major = site.flag("time_major");
  const Values forward = run_cell(site, layer, site.in(0), 1);
  layer.reverse = true;
  const Values backward = run_cell(site, layer, site.in(0), 5);
  Values results{forward[0], backward[0]};
  if (site.flag("merge_outputs")) results = {concat(results, -1)};
  results.insert(results.end(), {forward[1], backward[1]});
  return results;
}

Value as_real(Value tensor) {
  if (!tensor.is_present() || !tensor.info().is_quantized()) return tensor;
  return add_layer(Dequantize{}, {tensor});
}

Value stored_like(Value real, const TensorInfo& like) {
  return like.is_quantized() ? add_layer(Quantize{like.type, like.quantization}, {real}) : real;
}

/// Each filter keeps its last few responses, and a unit sums `rank` filters' weighted histories.
Values svdf(Site& site) {
  const int64_t samples = site.shape(0, 2, 2)[0];
  const Shape history_shape = site.shape(2, 2, 2);
  const int64_t filters = history_shape[0];
  const int64_t memory = history_shape[1];
  const int32_t rank = site.option("rank");
  if (rank < 1 || filters % rank != 0) invalid("rank {} does not divide {} filters", rank, filters);

  const Value responses =
      add_layer(FullyConnected{}, {as_real(site.in(0)), as_real(weight(site, 1))});
  // A quantised history holds the newest responses rounded, and then rounds no further.
  const Values results =
      add_multi(Svdf{rank}, {as_real(stored_like(responses, site.info(4))),
                             as_real(reshape(site.in(4), {samples, filters, memory})),
                             as_real(weight(site, 2)), as_real(site.optional(3))});
  const Value history = stored_like(results[1], site.info(4));
  Value sums = results[0];
  // LiteRT's integer kernel asks for RELU, but leaves it to the output's range.
  if (site.output().is_quantized() && fused_activation(site) == FusedActivation::Relu) {
    sums = stored_like(sums, site.output());
  } else {
    sums = stored_like(with_activation(site, sums), site.output());
  }
  return {sums, reshape(history, site.in(4).shape())};
}

constexpr Translator kRnnTranslators[] = {
    {"BIDIRECTIONAL_SEQUENCE_RNN", bidirectional_sequence_rnn, {}, {4, 8}},
    {"RNN", rnn, {.extents = Extents::Channels}, {4}},
    {"SVDF", svdf, {.extents = Extents::All}, {4}},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", unidirectional_sequence_rnn, {}, {4}},
};

}  // namespace

std::span<const Translator> rnn_translators() { return kRnnTranslators; }

}  // namespace lamina::tflite
