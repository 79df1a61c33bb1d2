// The simple recurrent operators, which are composed from matrix products.

#include "core/budget.h"
#include "core/checked.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/reduction.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

TensorId with_activation(Site& site, TensorId tensor) {
  const FusedActivation activation = fused_activation(site);
  if (activation == FusedActivation::None) return tensor;
  return site.add(activation_layer(activation), {tensor});
}

/// A cell whose weights, recurrent weights, bias and state are the inputs from `first` on.
class Cell {
 public:
  Cell(Site& site, size_t first)
      : site_(site),
        from_input_(
            site.add(FullyConnected{}, {site.in(0), weight(site, first), weight(site, first + 2)})),
        recurrent_(weight(site, first + 1)),
        state_(site.in(first + 3)) {
    if (site.info(0).is_quantized()) refuse("its input is quantised");
  }

  TensorId state() const { return state_; }

  /// Takes the whole input as one step.
  TensorId step() { return advance(from_input_); }

  TensorId run_sequence(bool reverse) {
    const size_t time = site_.flag("time_major") ? 0 : 1;
    const int64_t count = site_.shape(0, 3, 3)[time];
    check_layer_count(static_cast<size_t>(count), site_.op().limits);
    if (count == 0) return from_input_;
    const Shape shape = site_.info(from_input_).shape;
    Tensors steps(count);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t at = reverse ? count - 1 - i : i;
      steps[at] = advance(reshaped(site_, slice_along(site_, from_input_, time, at, 1),
                                   {shape[1 - time], shape[2]}));
    }
    return site_.add(Stack{static_cast<int32_t>(time)}, steps);
  }

 private:
  TensorId advance(TensorId from_input) {
    const TensorId from_state = site_.add(FullyConnected{}, {state_, recurrent_});
    state_ =
        with_activation(site_, arithmetic(site_, BinaryOperation::Add, from_input, from_state));
    return state_;
  }

  Site& site_;
  /// The input's share of every step, from one product.
  TensorId from_input_;
  TensorId recurrent_;
  TensorId state_;
};

Tensors rnn(Site& site) {
  const TensorId output = Cell(site, 1).step();
  return {output, output};
}

Tensors unidirectional_sequence_rnn(Site& site) {
  Cell cell(site, 1);
  return {cell.run_sequence(false), cell.state()};
}

Tensors bidirectional_sequence_rnn(Site& site) {
  Cell forward(site, 1);
  Cell backward(site, 5);
  Tensors results{forward.run_sequence(false), backward.run_sequence(true)};
  if (site.flag("merge_outputs")) results = {site.add(Concat{-1}, results)};
  results.insert(results.end(), {forward.state(), backward.state()});
  return results;
}

TensorId as_real(Site& site, TensorId tensor) {
  if (tensor == kAbsent || !site.info(tensor).is_quantized()) return tensor;
  return site.add(Dequantize{}, {tensor});
}

TensorId stored_like(Site& site, TensorId real, const TensorInfo& like) {
  return like.is_quantized() ? site.add(Quantize{like.type, like.quantization}, {real}) : real;
}

/// Each filter keeps its last few responses, and a unit sums `rank` filters' weighted histories.
Tensors svdf(Site& site) {
  const int64_t samples = site.shape(0, 2, 2)[0];
  const Shape history_shape = site.shape(2, 2, 2);
  const int64_t filters = history_shape[0];
  const int64_t memory = history_shape[1];
  const int32_t rank = site.option("rank");
  if (rank < 1 || filters % rank != 0) invalid("rank {} does not divide {} filters", rank, filters);

  const TensorId responses =
      site.add(FullyConnected{}, {as_real(site, site.in(0)), as_real(site, weight(site, 1))});
  const TensorId older =
      slice_along(site, reshaped(site, site.in(4), {samples, filters, memory}), 2, 1, -1);
  const TensorId newest =
      reshaped(site, stored_like(site, responses, site.info(4)), {samples, filters, 1});
  const TensorId history = site.add(Concat{2}, {older, newest});

  const TensorId weighted = arithmetic(site, BinaryOperation::Mul, as_real(site, history),
                                       as_real(site, weight(site, 2)));
  TensorId sums =
      site.add(Reduce{ReduceOperation::Sum, {2}},
               {reshaped(site, weighted, {samples, filters / rank, checked_mul(rank, memory)})});
  if (site.has(3)) sums = arithmetic(site, BinaryOperation::Add, sums, as_real(site, site.in(3)));
  // LiteRT's integer kernel asks for RELU, but leaves it to the output's range.
  if (site.output().is_quantized() && fused_activation(site) == FusedActivation::Relu) {
    sums = stored_like(site, sums, site.output());
  } else {
    sums = stored_like(site, with_activation(site, sums), site.output());
  }
  return {sums, reshaped(site, history, extents(site.shape(4)))};
}

constexpr Needs kExtents{.extents = Extents::All};

constexpr Translator kRnnTranslators[] = {
    {"BIDIRECTIONAL_SEQUENCE_RNN", bidirectional_sequence_rnn, kExtents, {4, 8}},
    {"RNN", rnn, {}, {4}},
    {"SVDF", svdf, kExtents, {4}},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", unidirectional_sequence_rnn, kExtents, {4}},
};

}  // namespace

std::span<const Translator> rnn_translators() { return kRnnTranslators; }

}  // namespace lamina::tflite
