#include "lamina/layers/recurrent.h"

#include <algorithm>

#include "core/strings.h"
#include "graph/codes.h"
#include "lamina/layers/matrix.h"
#include "onnx/loop.h"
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
  kPeepholes = 7,
  // Only DynamicQuantizeLSTM has these two. Zero points follow each.
  kScales,
  kRecurrentScales = 10
};

/// One of the functions that the `activations` attribute names.
struct GateFunction {
  std::string_view name;
  /// How many of alpha and beta it takes.
  int parameters;
  Activation layer;
  float clip = 0;

  Value operator()(Value x) const {
    if (clip > 0) x = activate(ActivationFunction::Clamp, x, -clip, clip);
    return unclipped(x);
  }
  Value unclipped(Value x) const {
    if (name == "ThresholdedRelu") return where(x > layer.a, x, 0);
    if (name == "Softsign") return x / (unary(UnaryOperation::Abs, x) + 1);
    return add_layer(layer, {x});
  }
};

using enum ActivationFunction;

constexpr GateFunction kGateFunctions[] = {
    {"Relu", 0, {Relu}},
    {"Tanh", 0, {Tanh}},
    {"Sigmoid", 0, {Sigmoid}},
    {"Affine", 2, {Linear, 1, 0}},
    {"LeakyRelu", 1, {LeakyRelu, 0.01F}},
    {"ThresholdedRelu", 1, {.a = 1}},
    {"ScaledTanh", 2, {ScaledTanh, 1, 1}},
    {"HardSigmoid", 2, {HardSigmoid, 0.2F, 0.5F}},
    {"Elu", 1, {Elu, 1}},
    {"Softsign", 0, {}},
    {"Softplus", 0, {Softplus}},
};

/// One direction of a node, with time as the first axis.
struct Pass {
  const Operator& op;
  int64_t direction;
  bool is_reversed;
  int64_t units;
  Value x;
  Values states;
  std::span<const GateFunction> functions;

  /// This direction's part of a parameter.
  Value own(Value stacked) const { return pick(stacked, 0, direction); }
  Value gate(Value gates, int64_t index, int64_t axis = -1) const {
    return slice(gates, axis, index * units, units);
  }
};

/// A pass's input or recurrent weights. Floats are [gates, depth], and have no scales or zero
/// points. Codes are [depth, gates], with a vector of each.
struct Matrix {
  Value weights;
  Value scales;
  Value zero_points;

  static Matrix of(const Pass& pass, Value stacked, Value scales, Value zero_points) {
    const Value own = pass.own(stacked);
    if (!scales.is_present()) return {own, {}, {}};
    const auto for_each_gate = [&](Value all) {
      return broadcast_to(pass.own(all), {own.extent(1)});
    };
    return {own, for_each_gate(scales), for_each_gate(zero_points)};
  }

  static Matrix of(const Pass& pass, Input weights, Input scales) {
    return of(pass, pass.op[weights], pass.op.optional(scales), pass.op.optional(scales + 1));
  }
};

/// The tensors of one turn of a pass's loop.
struct Step {
  /// The input's share of every gate, with its bias.
  Value projected;
  Values states;
  Matrix matrix;
  /// These two may be absent.
  Value bias;
  Value peepholes;
};

struct Cell {
  int64_t gates;
  size_t states;
  std::string_view default_functions;
  /// Gives the next states, of which the first is the output.
  Values (*step)(const Pass&, const Step&);
};

Value dense(Value x, const Matrix& matrix, Value bias) {
  if (!matrix.scales.is_present()) return add_layer(FullyConnected{}, {x, matrix.weights, bias});
  const Codes codes{
      {.axis = 0}, matrix.weights, unsqueeze(matrix.scales, 0), unsqueeze(matrix.zero_points, 0)};
  return codes.product(x, bias, InputQuantization::ByTensor);
}

Values rnn_step(const Pass& pass, const Step& step) {
  return {pass.functions[0](step.projected + dense(step.states[0], step.matrix, step.bias))};
}

Values gru_step(const Pass& pass, const Step& step) {
  const Value h = step.states[0];
  const auto recur = [&](Value state, int64_t first, int64_t gates) {
    const auto rows = [&](Value all) {
      return all.is_present() ? slice(all, 0, first * pass.units, gates * pass.units) : all;
    };
    return dense(state, {rows(step.matrix.weights), {}, {}}, rows(step.bias));
  };
  const Value gates =
      pass.functions[0](slice(step.projected, -1, 0, 2 * pass.units) + recur(h, 0, 2));
  const Value update = pass.gate(gates, 0);
  const Value reset = pass.gate(gates, 1);
  const Value remembered =
      pass.op.flag("linear_before_reset") ? reset * recur(h, 2, 1) : recur(reset * h, 2, 1);
  const Value candidate = pass.functions[1](pass.gate(step.projected, 2) + remembered);
  return {candidate + (update * (h - candidate))};
}

/// ONNX's order of an LSTM's gates. Peepholes have the first three.
enum LstmGate : uint8_t { kInputGate, kOutputGate, kForgetGate, kCellGate };

Values lstm_step(const Pass& pass, const Step& step) {
  const Value sums = step.projected + dense(step.states[0], step.matrix, step.bias);
  const auto gate = [&](LstmGate index, Value cell) {
    const Value sum = pass.gate(sums, index);
    return pass.functions[0](
        step.peepholes.is_present() ? sum + (pass.gate(step.peepholes, index) * cell) : sum);
  };
  const Value input = gate(kInputGate, step.states[1]);
  const Value forget = pass.op.flag("input_forget") ? 1 - input : gate(kForgetGate, step.states[1]);
  const Value cell =
      (forget * step.states[1]) + (input * pass.functions[1](pass.gate(sums, kCellGate)));
  return {gate(kOutputGate, cell) * pass.functions[2].unclipped(cell), cell};
}

constexpr Cell kRnn{1, 1, "Tanh", rnn_step};
constexpr Cell kGru{3, 1, "Sigmoid Tanh", gru_step};
constexpr Cell kLstm{4, 2, "Sigmoid Tanh Tanh", lstm_step};

/// The input's biases, or with `half` 1 the recurrent ones.
Value bias_half(const Pass& pass, Value stacked, int64_t half) {
  if (!stacked.is_present()) return stacked;
  const int64_t size = stacked.extent(1) / 2;
  return slice(pass.own(stacked), 0, half * size, size);
}

// A pass gives its output at every step, then its last states.

Values run_as_loop(const Pass& pass, const Cell& cell) {
  const Operator& op = pass.op;
  const auto in_order = [&](Value sequence) {
    return pass.is_reversed ? reverse(sequence, 0) : sequence;
  };
  Turn start{pass.states,
             {in_order(dense(pass.x, Matrix::of(pass, kWeights, kScales),
                             bias_half(pass, op.optional(kBiases), 0)))},
             {op[kRecurrentWeights], op.optional(kBiases), op.optional(kPeepholes),
              op.optional(kRecurrentScales), op.optional(kRecurrentScales + 1)}};
  if (op.has(kLengths)) {
    const Value lengths = unsqueeze(cast(op[kLengths], DataType::Int64), 1);
    start.sequences.push_back(in_order(iota(op.graph(), pass.x.extent(0), 2) < lengths));
  }
  Values results = scan(start, [&](const Turn& turn) {
    const Value peepholes = turn.invariants[2];
    Values next = cell.step(
        pass, {turn.sequences[0], turn.states,
               Matrix::of(pass, turn.invariants[0], turn.invariants[3], turn.invariants[4]),
               bias_half(pass, turn.invariants[1], 1),
               peepholes.is_present() ? pass.own(peepholes) : peepholes});
    next.push_back(next[0]);
    // Past its length, a sample keeps its states and gives zeros.
    for (size_t i = 0; i < next.size() && op.has(kLengths); ++i) {
      next[i] = where(turn.sequences[1], next[i],
                      i < cell.states ? ValueOrNumber(turn.states[i]) : ValueOrNumber(0));
    }
    return next;
  });
  results.insert(results.begin(), in_order(results.back()));
  results.pop_back();
  return results;
}

bool fits_lstm_layer(const Pass& pass) {
  const auto& functions = pass.functions;
  return functions.size() == 3 && functions[0].name == "Sigmoid" && functions[1].name == "Tanh" &&
         functions[2].name == "Tanh" && functions[0].clip == 0 && !pass.op.has(kLengths) &&
         !pass.op.flag("input_forget") && !(pass.op.has(kScales) && pass.op.has(kPeepholes));
}

Values run_as_lstm_layer(const Pass& pass) {
  const Operator& op = pass.op;
  const Value biases = op.has(kBiases)
                           ? bias_half(pass, op[kBiases], 0) + bias_half(pass, op[kBiases], 1)
                           : filled(op.graph(), pass.x.type(), {4 * pass.units}, 0);
  if (op.has(kScales)) {
    const Matrix input = Matrix::of(pass, kWeights, kScales);
    const Matrix recurrent = Matrix::of(pass, kRecurrentWeights, kRecurrentScales);
    return add_multi(
        CompressedLstm{pass.is_reversed},
        {pass.x, pass.states[0], pass.states[1], biases, input.weights, input.scales,
         input.zero_points, recurrent.weights, recurrent.scales, recurrent.zero_points});
  }
  Values slots(lstm_slot::kCount);
  slots[lstm_slot::kInput] = pass.x;
  slots[lstm_slot::kOutputState] = pass.states[0];
  slots[lstm_slot::kCellState] = pass.states[1];
  const auto fill = [&](size_t slot, Value gates, std::initializer_list<LstmGate> order) {
    for (const LstmGate gate : order) slots[slot++] = pass.gate(gates, gate, 0);
  };
  const auto order = {kInputGate, kForgetGate, kCellGate, kOutputGate};
  fill(lstm_slot::kInputWeights, pass.own(op[kWeights]), order);
  fill(lstm_slot::kRecurrentWeights, pass.own(op[kRecurrentWeights]), order);
  fill(lstm_slot::kBiases, biases, order);
  if (op.has(kPeepholes))
    fill(lstm_slot::kPeepholes, pass.own(op[kPeepholes]), {kInputGate, kForgetGate, kOutputGate});
  return add_multi(UnidirectionalSequenceLstm{.time_major = true, .reverse = pass.is_reversed},
                   slots);
}

/// Each direction's functions, one direction after the other.
std::vector<GateFunction> gate_functions(const Operator& op, const Cell& cell, int64_t directions) {
  const std::vector<std::string_view> defaults = words(cell.default_functions);
  const std::vector<std::string> names = op.texts("activations");
  const size_t count = defaults.size() * directions;
  if (!names.empty() && names.size() < count)
    invalid("it names {} activations instead of {}", names.size(), count);
  const std::vector<float> alphas = op.reals("activation_alpha");
  const std::vector<float> betas = op.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<GateFunction> functions;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view name = names.empty() ? defaults[i % defaults.size()] : names[i];
    const auto* known = std::ranges::find(kGateFunctions, name, &GateFunction::name);
    if (known == std::end(kGateFunctions))
      throw Untranslatable{fmt::format("an activation is {}", quote(name))};
    GateFunction& function = functions.emplace_back(*known);
    if (function.parameters > 0 && alpha != alphas.end()) function.layer.a = *alpha++;
    if (function.parameters > 1 && beta != betas.end()) function.layer.b = *beta++;
    function.clip = op.real("clip", 0);
  }
  return functions;
}

Values recurrent(const Operator& op, const Cell& cell) {
  const bool is_batch_first = op.flag("layout");
  const auto swapped = [&](Value x) { return is_batch_first ? move_axis(x, 0, 1) : x; };
  op[kX].require_rank("X", 3, 3);
  const Value x = swapped(op[kX]);
  const size_t direction = op.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == 2 ? 2 : 1;
  const int64_t units =
      op.count("hidden_size", op[kRecurrentWeights].extent(op.has(kScales) ? -2 : -1));
  const auto matrices = [&](int64_t depth) {
    const int64_t gates = cell.gates * units;
    return op.has(kScales) ? Integers{directions, depth, gates}
                           : Integers{directions, gates, depth};
  };
  require_extents(op.optional(kWeights), "W", matrices(x.extent(2)));
  require_extents(op.optional(kRecurrentWeights), "R", matrices(units));
  require_extents(op.optional(kBiases), "B", {directions, 2 * cell.gates * units});
  if (op.has(kLengths)) require_extents(op.optional(kLengths), "sequence_lens", {x.extent(1)});
  require_extents(op.optional(kPeepholes), "P", {directions, 3 * units});
  const std::vector<GateFunction> functions = gate_functions(op, cell, directions);
  const size_t per_pass = functions.size() / directions;

  std::vector<Values> by_output(cell.states + 1);
  for (int64_t index = 0; index < directions; ++index) {
    Pass pass{op,
              index,
              direction == 1 || index == 1,
              units,
              x,
              {},
              std::span(functions).subspan(index * per_pass, per_pass)};
    for (size_t slot = kFirstState; slot < kFirstState + cell.states; ++slot) {
      pass.states.push_back(op.has(slot) ? pass.own(swapped(op[slot]))
                                         : filled_as(x, x.type(), {x.dim(1), units}, 0));
    }
    const Values results =
        fits_lstm_layer(pass) ? run_as_lstm_layer(pass) : run_as_loop(pass, cell);
    for (size_t i = 0; i < results.size(); ++i) by_output[i].push_back(results[i]);
  }
  Values outputs{move_axis(stack(by_output[0], 1), 2, is_batch_first ? 0 : 2)};
  for (size_t i = 1; i < by_output.size(); ++i) outputs.push_back(swapped(stack(by_output[i], 0)));
  return outputs;
}

Values gru(const Operator& op) { return recurrent(op, kGru); }
Values lstm(const Operator& op) { return recurrent(op, kLstm); }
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

Values rnn(const Operator& op) { return recurrent(op, kRnn); }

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
