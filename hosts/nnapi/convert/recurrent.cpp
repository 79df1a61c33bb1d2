// The LSTMs, the RNNs and SVDF.

#include "lamina/layers/recurrent.h"

#include "convert/call.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/reduction.h"

namespace lamina::nnapi {
namespace {

constexpr size_t kGates = 4;

CellActivation cell_activation(const Site& call, size_t slot) {
  switch (const int32_t code = call.integer(slot)) {
    case 0:
      return CellActivation::Identity;
    case 1:
      return CellActivation::Relu;
    case 3:
      return CellActivation::Relu6;
    case 4:
      return CellActivation::Tanh;
    case 6:
      return CellActivation::Sigmoid;
    default:
      invalid("there is no cell activation {}", code);
  }
}

/// An LSTM layer's inputs, from the slots where the weight block, the two states and the layer
/// normalisation weights start.
Tensors lstm_inputs(const Site& call, size_t block, size_t states, size_t norms) {
  Tensors inputs{call[0]};
  const auto take = [&](size_t first, size_t count) {
    for (size_t i = 0; i < count; ++i) inputs.push_back(call[first + i]);
  };
  take(states, 2);
  take(block, 2 * kGates);   // Input and recurrent weights.
  take(block + 11, kGates);  // Biases.
  take(norms, kGates);
  take(block + 8, 3);   // Peepholes.
  take(block + 15, 2);  // The projection.
  return inputs;
}

Tensors lstm_step(Site& call) {
  const Lstm layer{cell_activation(call, 20), call.real(21), call.real(22)};
  const Tensors next = call.add_multi(layer, lstm_inputs(call, 1, 18, 23));
  TensorInfo scratch = call.info(next[1]);
  scratch.shape[1] *= call.has(1) ? 4 : 3;
  return {call.constant(Tensor(scratch)), next[0], next[1], next[0]};
}

Tensors sequence_lstm(Site& call) {
  const UnidirectionalSequenceLstm layer{cell_activation(call, 20), call.real(21), call.real(22),
                                         call.flag(23)};
  return call.add_multi(layer, lstm_inputs(call, 1, 18, 24));
}

Tensors int8_lstm(Site& call) {
  const QLstm layer{call.real(24),
                    call.real(25),
                    call.real(26),
                    call.real(27),
                    call.real(28),
                    call.real(29),
                    {call.real(31), call.integer(30)}};
  const Tensors next = call.add_multi(layer, lstm_inputs(call, 1, 18, 20));
  return {next[0], next[1], next[0]};
}

Tensors uint8_lstm(Site& call) {
  // Android multiplies [recurrent weights, input weights] by [input, state], in those orders.
  const int64_t depth = call.shape(0, 2)[1];
  Tensors inputs{call[0], call[14], call[13]};
  inputs.resize(lstm_slot::kNormWeights);
  for (size_t gate = 0; gate < kGates; ++gate) {
    const TensorId joined = call.concat(1, {call[5 + gate], call[1 + gate]});
    inputs[lstm_slot::kInputWeights + gate] = call.slice(joined, 1, 0, depth);
    inputs[lstm_slot::kRecurrentWeights + gate] = call.slice(joined, 1, depth, -1);
    inputs[lstm_slot::kBiases + gate] = call[9 + gate];
  }
  const Tensors next = call.add_multi(QuantizedLstm{}, inputs);
  return {next[1], next[0]};
}

/// The sequence that one direction reads. An auxiliary input with weights of its own widens the
/// main one; without them it replaces it for the backward direction.
TensorId linked_input(Site& call, TensorId main, TensorId auxiliary, bool weighted, bool backward) {
  if (weighted) return call.concat(2, {main, auxiliary});
  return backward && auxiliary != kAbsent ? auxiliary : main;
}

/// Each direction gives its sequence, then its states.
Tensors both_directions(Site& call, const Tensors& forward, const Tensors& backward, bool merge) {
  Tensors results{forward[0], backward[0]};
  if (merge) results = {call.concat(2, results)};
  const size_t sequences = results.size();
  results.insert(results.end(), forward.begin() + 1, forward.end());
  results.insert(results.end(), backward.begin() + 1, backward.end());
  require_data(call.outputs().size() == sequences || call.outputs().size() == results.size(),
               "the number of outputs does not fit the merge flag");
  return results;
}

Tensors bidirectional_lstm(Site& call) {
  const auto run = [&](size_t side) {
    Tensors inputs = lstm_inputs(call, 1 + (17 * side), 35 + (2 * side), 53 + (kGates * side));
    const size_t auxiliary = 40 + (kGates * side);
    const bool weighted = call.has(auxiliary + 1);
    inputs[0] = linked_input(call, call[0], call[39], weighted, side == 1);
    for (size_t gate = 0; weighted && gate < kGates; ++gate) {
      TensorId& weights = inputs[lstm_slot::kInputWeights + gate];
      if (weights != kAbsent) weights = call.concat(1, {weights, call[auxiliary + gate]});
    }
    const UnidirectionalSequenceLstm layer{cell_activation(call, 48), call.real(49), call.real(50),
                                           call.flag(52), side == 1};
    return call.add_multi(layer, inputs);
  };
  const Tensors forward = run(0);
  return both_directions(call, forward, run(1), call.flag(51));
}

/// These cells take a FuseCode or an LSTM's activation.
TensorId activate_cell(Site& call, TensorId sum, size_t slot) {
  if (call.integer(slot) <= ANEURALNETWORKS_FUSED_RELU6) return call.activate(sum, slot);
  const bool is_tanh = cell_activation(call, slot) == CellActivation::Tanh;
  return call.add(Activation{is_tanh ? ActivationFunction::Tanh : ActivationFunction::Sigmoid},
                  {sum});
}

// The plain cells compute in float32, so that rounding does not build up over the steps.

Tensors rnn(Site& call) {
  call.require_shape(4, {call.shape(0, 2)[0], call.shape(1, 2)[0]});
  const TensorId fed =
      call.add(FullyConnected{}, {call.widened(0), call.widened(1), call.widened(3)});
  const TensorId fed_back = call.add(FullyConnected{}, {call.widened(4), call.widened(2)});
  const TensorId next = activate_cell(call, call.add(ElementwiseBinary{}, {fed, fed_back}), 5);
  return {next, next};
}

/// The activation is in `slot`, as for `activate_cell`, and the flag for time major after it.
Recurrent plain_cell(const Site& call, size_t slot) {
  Recurrent layer{.time_major = call.flag(slot + 1)};
  const auto with = [&](GateFunction function, float a = 0, float b = 0) {
    layer.candidate = function;
    layer.candidate_a = a;
    layer.candidate_b = b;
    return layer;
  };
  switch (call.integer(slot)) {
    case ANEURALNETWORKS_FUSED_NONE:
      return with(GateFunction::Linear, 1);
    case ANEURALNETWORKS_FUSED_RELU:
      return with(GateFunction::Relu);
    case ANEURALNETWORKS_FUSED_RELU1:
      return with(GateFunction::Clamp, -1, 1);
    case ANEURALNETWORKS_FUSED_RELU6:
      return with(GateFunction::Clamp, 0, 6);
    default:
      return with(cell_activation(call, slot) == CellActivation::Tanh ? GateFunction::Tanh
                                                                      : GateFunction::Sigmoid);
  }
}

/// A `Recurrent` layer's inputs, from the slot where the weights, the recurrent weights, the bias
/// and the state start.
Tensors cell_inputs(Site& call, size_t first) {
  return {call.widened(0), call.widened(first + 3), call.widened(first), call.widened(first + 1),
          call.widened(first + 2)};
}

Tensors sequence_rnn(Site& call) {
  return call.add_multi(plain_cell(call, 5), cell_inputs(call, 1));
}

Tensors bidirectional_rnn(Site& call) {
  const auto run = [&](size_t side) {
    Tensors inputs = cell_inputs(call, 1 + (4 * side));
    const bool weighted = call.has(10 + side);
    inputs[0] = linked_input(call, inputs[0], call.widened(9), weighted, side == 1);
    TensorId& weights = inputs[recurrent_slot::kWeights];
    if (weighted) weights = call.concat(1, {weights, call.widened(10 + side)});
    Recurrent layer = plain_cell(call, 12);
    layer.reverse = side == 1;
    return call.add_multi(layer, inputs);
  };
  const Tensors forward = run(0);
  return both_directions(call, forward, run(1), call.flag(14));
}

Tensors svdf(Site& call) {
  const int64_t batch = call.shape(0, 2)[0];
  const int64_t filters = call.shape(2, 2)[0];
  const int64_t memory = call.shape(2, 2)[1];
  const int64_t rank = call.integer(5);
  if (rank < 1 || filters % rank != 0) invalid("rank {} does not divide {} filters", rank, filters);
  // Each filter's last cell is free for the newest feature, and is free again afterwards.
  const TensorId features = call.add(FullyConnected{}, {call.widened(0), call.widened(1)});
  const TensorId past = call.reshape(call.widened(4), Shape{batch, filters, memory});
  const TensorId window = call.concat(
      2, {call.slice(past, 2, 0, memory - 1), call.reshape(features, Shape{batch, filters, 1})});
  const TensorId terms =
      call.add(ElementwiseBinary{BinaryOperation::Mul}, {window, call.widened(2)});
  TensorId sum = call.add(Reduce{ReduceOperation::Sum, {2}},
                          {call.reshape(terms, Shape{batch, filters / rank, rank * memory})});
  if (call.has(3)) sum = call.add(ElementwiseBinary{}, {sum, call.widened(3)});
  const TensorId next = call.add(Pad{{0, 0, 0}, {0, 0, 1}}, {call.slice(window, 2, 1, -1)});
  return {call.reshape(next, Shape{batch, filters * memory}), activate_cell(call, sum, 6)};
}

// The 17 operands that the float LSTMs share.
#define LAMINA_WEIGHT_BLOCK "T?T3T?T3T?4T3T?2"

constexpr Translator kRecurrentTranslators[] = {
    {LAMINA_OPERATION(LSTM), "FH", "T" LAMINA_WEIGHT_BLOCK "TTiff|T?4>T4", lstm_step},
    {LAMINA_OPERATION(UNIDIRECTIONAL_SEQUENCE_LSTM), "FH", "T" LAMINA_WEIGHT_BLOCK "TTiffbT?4>T|TT",
     sequence_lstm},
    {LAMINA_OPERATION(BIDIRECTIONAL_SEQUENCE_LSTM), "FH",
     "T" LAMINA_WEIGHT_BLOCK LAMINA_WEIGHT_BLOCK "T4T?9iffbbT?8>T|T|T3|T", bidirectional_lstm},
    {LAMINA_OPERATION(QUANTIZED_LSTM), "", "ZY?Y3Y?Y3S?3I?I3Y?I?ZSS?4s6is>ZSZ", int8_lstm},
    {LAMINA_OPERATION(QUANTIZED_16BIT_LSTM), "", "U9I4SU>SU", uint8_lstm},
    {LAMINA_OPERATION(RNN), "FH", "T5i>TT", rnn},
    {LAMINA_OPERATION(UNIDIRECTIONAL_SEQUENCE_RNN), "FH", "T5ii>T|T", sequence_rnn},
    {LAMINA_OPERATION(BIDIRECTIONAL_SEQUENCE_RNN), "FH", "T9T?3ibb>T|T|T|T", bidirectional_rnn},
    {LAMINA_OPERATION(SVDF), "FH", "TTTT?Tii>TT", svdf},
};

}  // namespace

std::span<const Translator> recurrent_translators() { return kRecurrentTranslators; }

}  // namespace lamina::nnapi
