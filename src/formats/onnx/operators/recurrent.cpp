#include "lamina/layers/recurrent.h"

#include <algorithm>
#include <cctype>
#include <tuple>

#include "core/strings.h"
#include "lamina/layers/compressed.h"
#include "layers/recurrent_cells.h"
#include "onnx/operators/codes.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

enum Input : uint8_t {
  kX,
  kWeights,
  kRecurrentWeights,
  kBiases,
  kLengths,
  kFirstState,
  kFirstCellState,
  kPeepholes,
  /// Only DynamicQuantizeLSTM has them: scales and zero points for W, and then for R.
  kScales
};

/// One of the functions that the `activations` attribute names.
struct NamedGate {
  std::string_view name;
  /// How many of alpha and beta it takes.
  int parameters;
  Gate defaults;
};

constexpr NamedGate kNamedGates[] = {
    {"relu", 0, {GateFunction::Relu}},
    {"tanh", 0, {GateFunction::Tanh}},
    {"sigmoid", 0, {GateFunction::Sigmoid}},
    {"affine", 2, {GateFunction::Linear, 1, 0}},
    {"leakyrelu", 1, {GateFunction::LeakyRelu, 0.01F}},
    {"thresholdedrelu", 1, {GateFunction::ThresholdedRelu, 1}},
    {"scaledtanh", 2, {GateFunction::ScaledTanh, 1, 1}},
    {"hardsigmoid", 2, {GateFunction::HardSigmoid, 0.2F, 0.5F}},
    {"elu", 1, {GateFunction::Elu, 1}},
    {"softsign", 0, {GateFunction::Softsign}},
    {"softplus", 0, {GateFunction::Softplus}},
};

/// The functions that the attributes list. ONNX Runtime ignores the case of their names.
std::vector<Gate> listed_gates(const Operator& op) {
  const std::vector<float> alphas = op.reals("activation_alpha");
  const std::vector<float> betas = op.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<Gate> gates;
  for (const std::string& name : op.texts("activations")) {
    const auto* known = std::ranges::find_if(kNamedGates, [&](const NamedGate& gate) {
      return std::ranges::equal(name, gate.name, {},
                                [](unsigned char letter) { return std::tolower(letter); });
    });
    if (known == std::end(kNamedGates))
      throw Untranslatable{fmt::format("an activation is {}", quote(name))};
    Gate& gate = gates.emplace_back(known->defaults);
    if (known->parameters > 0 && alpha != alphas.end()) gate.a = *alpha++;
    if (known->parameters > 1 && beta != betas.end()) gate.b = *beta++;
  }
  return gates;
}

/// A layer for each direction.
std::vector<Recurrent> layers_of(const Operator& op, RecurrentCell cell) {
  const size_t direction = op.choice("direction", {"forward", "reverse", "bidirectional"});
  const float clip = op.real("clip", 0);
  std::vector<Recurrent> layers(direction == 2 ? 2 : 1,
                                {.cell = cell,
                                 .time_major = !op.flag("layout"),
                                 .clip = clip > 0 && clip < kInfinity ? clip : 0});
  layers.back().reverse = direction != 0;

  const std::vector<Gate> gates = listed_gates(op);
  if (gates.empty()) return layers;
  const size_t count =
      layers.size() * static_cast<size_t>(std::max<int64_t>(count_sums(cell) - 1, 1));
  if (gates.size() < count) invalid("it names {} activations instead of {}", gates.size(), count);
  auto next = gates.begin();
  const auto take = [&](GateFunction& function, float& a, float& b) {
    std::tie(function, a, b) = std::tuple(next->function, next->a, next->b);
    ++next;
  };
  for (Recurrent& layer : layers) {
    if (cell != RecurrentCell::Simple) take(layer.gate, layer.gate_a, layer.gate_b);
    take(layer.candidate, layer.candidate_a, layer.candidate_b);
    if (is_lstm(cell)) take(layer.output, layer.output_a, layer.output_b);
  }
  return layers;
}

void check_extents(const Operator& op, RecurrentCell cell, int64_t directions, int64_t units) {
  const int64_t sums = count_sums(cell) * units;
  const auto matrices = [&](int64_t depth) {
    return op.has(kScales) ? Integers{directions, depth, sums} : Integers{directions, sums, depth};
  };
  require_extents(op[kWeights], "W", matrices(op[kX].extent(2)));
  require_extents(op[kRecurrentWeights], "R", matrices(units));
  require_extents(op.optional(kBiases), "B", {directions, 2 * sums});
  require_extents(op.optional(kPeepholes), "P", {directions, 3 * units});
}

/// The inputs of one direction's layer.
Values inputs_of(const Operator& op, const Recurrent& layer, int64_t direction, int64_t units) {
  namespace slots = recurrent_slot;
  const Value x = op[kX];
  const auto own = [&](size_t slot) {
    return op.has(slot) ? pick(op[slot], 0, direction) : Value();
  };
  const auto state = [&](size_t slot) {
    return op.has(slot) ? pick(op[slot], layer.time_major ? 0 : 1, direction)
                        : filled_as(x, x.type(), {x.dim(layer.time_major ? 1 : 0), units}, 0);
  };
  Values inputs(slots::kCount);
  inputs[slots::kInput] = x;
  inputs[slots::kOutputState] = state(kFirstState);
  inputs[slots::kWeights] = own(kWeights);
  inputs[slots::kRecurrentWeights] = own(kRecurrentWeights);
  if (const Value biases = own(kBiases); biases.is_present()) {
    const int64_t sums = count_sums(layer.cell) * units;
    inputs[slots::kBias] = slice(biases, 0, 0, sums);
    inputs[slots::kRecurrentBias] = slice(biases, 0, sums, sums);
  }
  inputs[slots::kLengths] = cast(op.optional(kLengths), DataType::Int32);
  if (is_lstm(layer.cell)) inputs[slots::kCellState] = state(kFirstCellState);
  inputs[slots::kPeepholes] = own(kPeepholes);
  for (size_t i = 0; op.has(kScales) && i < 4; ++i)
    inputs[slots::kScales + i] = broadcast_to(own(kScales + i), {4 * units});
  return inputs;
}

Value joint_bias(const Values& inputs, int64_t units) {
  const Value x = inputs[recurrent_slot::kInput];
  if (!inputs[recurrent_slot::kBias].is_present())
    return filled(x.graph(), x.type(), {4 * units}, 0);
  return inputs[recurrent_slot::kBias] + inputs[recurrent_slot::kRecurrentBias];
}

bool is_plain_lstm(const Recurrent& layer, const Values& inputs) {
  return layer.cell == RecurrentCell::Lstm && layer.clip == 0 &&
         layer.gate == GateFunction::Sigmoid && layer.candidate == GateFunction::Tanh &&
         layer.output == GateFunction::Tanh && !inputs[recurrent_slot::kLengths].is_present();
}

Values run_as_sequence_lstm(const Recurrent& layer, const Values& inputs) {
  namespace from = recurrent_slot;
  const int64_t units = inputs[from::kRecurrentWeights].extent(1);
  Values slots(lstm_slot::kCount);
  slots[lstm_slot::kInput] = inputs[from::kInput];
  slots[lstm_slot::kOutputState] = inputs[from::kOutputState];
  slots[lstm_slot::kCellState] = inputs[from::kCellState];
  const auto fill = [&](size_t slot, Value all, std::initializer_list<LstmSum> order) {
    for (const LstmSum sum : order) slots[slot++] = slice(all, 0, sum * units, units);
  };
  const auto order = {kInputSum, kForgetSum, kLstmCandidateSum, kOutputSum};
  fill(lstm_slot::kInputWeights, inputs[from::kWeights], order);
  fill(lstm_slot::kRecurrentWeights, inputs[from::kRecurrentWeights], order);
  fill(lstm_slot::kBiases, joint_bias(inputs, units), order);
  if (inputs[from::kPeepholes].is_present())
    fill(lstm_slot::kPeepholes, inputs[from::kPeepholes], {kInputSum, kForgetSum, kOutputSum});
  return add_multi(
      UnidirectionalSequenceLstm{.time_major = layer.time_major, .reverse = layer.reverse}, slots);
}

Values run_as_compressed_lstm(const Recurrent& layer, const Values& in) {
  namespace from = recurrent_slot;
  return add_multi(CompressedLstm{layer.reverse},
                   {in[from::kInput], in[from::kOutputState], in[from::kCellState],
                    joint_bias(in, in[from::kRecurrentWeights].extent(0)), in[from::kWeights],
                    in[from::kScales], in[from::kScales + 1], in[from::kRecurrentWeights],
                    in[from::kRecurrentScales], in[from::kRecurrentScales + 1]});
}

/// One direction's output at every step, then its last states. A plain LSTM becomes a layer that
/// has fewer options, and that more backends know.
Values run_direction(const Recurrent& layer, const Values& inputs) {
  if (is_plain_lstm(layer, inputs)) {
    if (!inputs[recurrent_slot::kScales].is_present()) return run_as_sequence_lstm(layer, inputs);
    if (!inputs[recurrent_slot::kPeepholes].is_present())
      return run_as_compressed_lstm(layer, inputs);
  }
  return add_multi(layer, inputs);
}

Values recurrent(const Operator& op, RecurrentCell cell) {
  op[kX].require_rank("X", 3, 3);
  const std::vector<Recurrent> layers = layers_of(op, cell);
  const int64_t units =
      op.count("hidden_size", op[kRecurrentWeights].extent(op.has(kScales) ? -2 : -1));
  check_extents(op, cell, std::ssize(layers), units);

  std::vector<Values> by_output(is_lstm(cell) ? 3 : 2);
  for (int64_t direction = 0; direction < std::ssize(layers); ++direction) {
    const Recurrent& layer = layers[direction];
    const Values results = run_direction(layer, inputs_of(op, layer, direction, units));
    for (size_t i = 0; i < results.size(); ++i) by_output[i].push_back(results[i]);
  }
  const int64_t batch_first = layers[0].time_major ? 0 : 1;
  Values outputs{stack(by_output[0], 1 + batch_first)};
  for (size_t i = 1; i < by_output.size(); ++i) outputs.push_back(stack(by_output[i], batch_first));
  return outputs;
}

Values gru(const Operator& op) {
  return recurrent(op,
                   op.flag("linear_before_reset") ? RecurrentCell::LinearGru : RecurrentCell::Gru);
}
Values lstm(const Operator& op) {
  return recurrent(op, op.flag("input_forget") ? RecurrentCell::CoupledLstm : RecurrentCell::Lstm);
}
Values dynamic_quantize_lstm(const Operator& op) {
  op[kWeights].require_rank("W", 3, 3);
  const Integers for_each_gate{op[kWeights].extent(0), op[kWeights].extent(2)};
  constexpr std::array kNames = {"W_scale", "W_zero_point", "R_scale", "R_zero_point"};
  for (size_t i = 0; i < kNames.size(); ++i) {
    const Value parameter = op[kScales + i];
    require_extents(parameter, kNames.at(i), part(for_each_gate, 0, parameter.rank() < 2 ? 1 : 2));
  }
  return lstm(op);
}

Values rnn(const Operator& op) { return recurrent(op, RecurrentCell::Simple); }

constexpr Translator kRecurrentTranslators[] = {
    {"GRU", gru, "X W R B sequence_lens initial_h",
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset",
     kWidens},
    {"LSTM", lstm, "X W R B sequence_lens initial_h initial_c P",
     "activation_alpha activation_beta activations clip direction hidden_size layout input_forget",
     kWidens},
    {"RNN", rnn, "X W R B sequence_lens initial_h",
     "activation_alpha activation_beta activations clip direction hidden_size layout", kWidens},
    {"com.microsoft.DynamicQuantizeLSTM", dynamic_quantize_lstm,
     "X W R B sequence_lens initial_h initial_c P W_scale W_zero_point R_scale R_zero_point",
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
};

}  // namespace

Translators recurrent_translators() { return kRecurrentTranslators; }

}  // namespace lamina::onnx
