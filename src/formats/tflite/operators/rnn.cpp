// The simple recurrent operators, which are composed from matrix products.

#include "core/budget.h"
#include "core/checked.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/matrix.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Value with_activation(Site& site, Value tensor) {
  const FusedActivation activation = fused_activation(site);
  if (activation == FusedActivation::None) return tensor;
  return add_layer(activation_layer(activation), {tensor});
}

/// A cell whose weights, recurrent weights, bias and state are the inputs from `first` on.
class Cell {
 public:
  Cell(Site& site, size_t first)
      : site_(site),
        from_input_(add_layer(FullyConnected{},
                              {site.in(0), weight(site, first), weight(site, first + 2)})),
        recurrent_(weight(site, first + 1)),
        state_(site.in(first + 3)) {
    if (site.info(0).is_quantized()) refuse("its input is quantised");
  }

  Value state() const { return state_; }

  /// Takes the whole input as one step.
  Value step() { return advance(from_input_); }

  Value run_sequence(bool reverse) {
    const int64_t time = site_.flag("time_major") ? 0 : 1;
    const int64_t count = site_.shape(0, 3, 3)[time];
    check_layer_count(static_cast<size_t>(count), site_.op().limits);
    if (count == 0) return from_input_;
    Values steps(count);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t at = reverse ? count - 1 - i : i;
      steps[at] = advance(pick(from_input_, time, at));
    }
    return stack(steps, time);
  }

 private:
  Value advance(Value from_input) {
    const Value from_state = add_layer(FullyConnected{}, {state_, recurrent_});
    state_ = with_activation(site_, from_input + from_state);
    return state_;
  }

  Site& site_;
  /// The input's share of every step, from one product.
  Value from_input_;
  Value recurrent_;
  Value state_;
};

Values rnn(Site& site) {
  const Value output = Cell(site, 1).step();
  return {output, output};
}

Values unidirectional_sequence_rnn(Site& site) {
  Cell cell(site, 1);
  return {cell.run_sequence(false), cell.state()};
}

Values bidirectional_sequence_rnn(Site& site) {
  Cell forward(site, 1);
  Cell backward(site, 5);
  Values results{forward.run_sequence(false), backward.run_sequence(true)};
  if (site.flag("merge_outputs")) results = {concat(results, -1)};
  results.insert(results.end(), {forward.state(), backward.state()});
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
  const Value older = slice(reshape(site.in(4), {samples, filters, memory}), 2, 1, memory - 1);
  const Value newest = reshape(stored_like(responses, site.info(4)), {samples, filters, 1});
  const Value history = concat({older, newest}, 2);

  const Value weighted = as_real(history) * as_real(weight(site, 2));
  Value sums = reduce(ReduceOperation::Sum,
                      reshape(weighted, {samples, filters / rank, checked_mul(rank, memory)}), {2});
  if (site.has(3)) sums = sums + as_real(site.in(3));
  // LiteRT's integer kernel asks for RELU, but leaves it to the output's range.
  if (site.output().is_quantized() && fused_activation(site) == FusedActivation::Relu) {
    sums = stored_like(sums, site.output());
  } else {
    sums = stored_like(with_activation(site, sums), site.output());
  }
  return {sums, reshape(history, site.in(4).shape())};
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
