#include "lamina/layers/recurrent.h"

#include <algorithm>
#include <cmath>

#include "numerics/integer_lstm.h"
#include "reference/decoded.h"
#include "reference/kernels.h"

namespace lamina::reference {
namespace {

using namespace lstm_slot;

/// What one step of one sample works on. It replaces both states.
template <class Number, class GateValue>
struct LstmStep {
  const LstmProblem& problem;
  /// By slot; empty if absent.
  std::array<std::span<const Number>, kCount> tensors;
  std::span<Number> output_state;
  std::span<Number> cell_state;
  /// Working space: the hidden state, and a value for each gate and cell.
  std::span<Number> hidden;
  std::span<GateValue> gate_values;
  const Number* input = nullptr;

  std::span<GateValue> gate(size_t index) const {
    return gate_values.subspan(index * problem.cells, problem.cells);
  }
  Number input_sum(size_t gate, size_t cell) const {
    return dot(tensors[kInputWeights + gate].data() + (cell * problem.inputs), input,
               problem.inputs);
  }
  Number recurrent_sum(size_t gate, size_t cell) const {
    return dot(tensors[kRecurrentWeights + gate].data() + (cell * problem.outputs),
               output_state.data(), problem.outputs);
  }
  Number peephole_product(size_t gate, size_t cell) const {
    if (!problem.has_peepholes || gate == kCellGate) return 0;
    return tensors[peephole_slot(gate)][cell] * cell_state[cell];
  }
  Number bias(size_t gate, size_t cell) const { return tensors[kBiases + gate][cell]; }
  Number norm_weight(size_t gate, size_t cell) const { return tensors[kNormWeights + gate][cell]; }
  Number projection_sum(size_t output) const {
    return dot(tensors[kProjectionWeights].data() + (output * problem.cells), hidden.data(),
               problem.cells, element_or_zero(tensors[kProjectionBias], output));
  }
};

class FloatCell {
 public:
  using Number = double;
  using GateValue = double;
  using Step = LstmStep<Number, GateValue>;

  FloatCell(const Operation&, const LstmProblem& problem) : layer_(problem.layer) {}

  void open_gate(const Step& step, size_t gate) const {
    const std::span<double> values = step.gate(gate);
    for (size_t u = 0; u < values.size(); ++u) {
      values[u] =
          step.input_sum(gate, u) + step.recurrent_sum(gate, u) + step.peephole_product(gate, u);
    }
    if (step.problem.has_norm) normalize(step, gate);
    const CellActivation function = gate == kCellGate ? layer_.activation : CellActivation::Sigmoid;
    for (size_t u = 0; u < values.size(); ++u) {
      values[u] = activate(function, values[u] + step.bias(gate, u));
    }
  }

  double next_cell(const Step& step, size_t u) const {
    const double forget = step.gate(kForgetGate)[u];
    const double admit = step.problem.is_coupled ? 1 - forget : step.gate(kInputGate)[u];
    return clip((forget * step.cell_state[u]) + (admit * step.gate(kCellGate)[u]),
                layer_.cell_clip);
  }

  double hidden(const Step& step, size_t u) const {
    return step.gate(kOutputGate)[u] * activate(layer_.activation, step.cell_state[u]);
  }

  double output(const Step& step, size_t o) const {
    if (!step.problem.has_projection) return step.hidden[o];
    return clip(step.projection_sum(o), layer_.projection_clip);
  }

 private:
  static double clip(double x, double limit) {
    return limit > 0 ? std::clamp(x, -limit, limit) : x;
  }

  static double activate(CellActivation function, double x) {
    switch (function) {
      case CellActivation::Relu:
        return std::max(x, 0.0);
      case CellActivation::Relu6:
        return std::clamp(x, 0.0, 6.0);
      case CellActivation::Tanh:
        return std::tanh(x);
      case CellActivation::Sigmoid:
        return 1 / (1 + std::exp(-x));
      case CellActivation::Identity:
        break;
    }
    return x;
  }

  static void normalize(const Step& step, size_t gate) {
    constexpr double kEpsilon = 1e-8;
    const std::span<double> values = step.gate(gate);
    const auto count = static_cast<double>(values.size());
    double sum = 0;
    for (const double value : values) sum += value;
    for (double& value : values) value -= sum / count;
    const double variance = dot(values.data(), values.data(), values.size()) / count;
    const double deviation = std::sqrt(variance + kEpsilon);
    for (size_t u = 0; u < values.size(); ++u) values[u] *= step.norm_weight(gate, u) / deviation;
  }

  UnidirectionalSequenceLstm layer_;
};

int16_t activate_gate(size_t gate, int16_t value) {
  return gate == kCellGate ? fixed_point::tanh(value, 3) : fixed_point::sigmoid(value);
}

class Int8Cell {
 public:
  using Number = int64_t;
  using GateValue = int16_t;
  using Step = LstmStep<Number, GateValue>;

  Int8Cell(const Operation& operation, const LstmProblem& problem) : lstm_(operation, problem) {}

  void open_gate(const Step& step, size_t gate) const {
    const std::span<int16_t> values = step.gate(gate);
    for (size_t u = 0; u < values.size(); ++u) {
      const int64_t bias = step.problem.has_norm ? 0 : step.bias(gate, u);
      values[u] = lstm_.gates[gate].sum(static_cast<int32_t>(step.input_sum(gate, u) + bias),
                                        static_cast<int32_t>(step.recurrent_sum(gate, u)),
                                        static_cast<int32_t>(step.peephole_product(gate, u)));
    }
    if (step.problem.has_norm) {
      const IntegerNorm norm(lstm_.gates[gate], values);
      for (size_t u = 0; u < values.size(); ++u) {
        values[u] = norm(values[u], static_cast<int16_t>(step.norm_weight(gate, u)),
                         static_cast<int32_t>(step.bias(gate, u)));
      }
    }
    for (int16_t& value : values) value = activate_gate(gate, value);
  }

  int64_t next_cell(const Step& step, size_t u) const {
    const int16_t forget = step.gate(kForgetGate)[u];
    const int16_t admit = step.problem.is_coupled ? static_cast<int16_t>(INT16_MAX - forget)
                                                  : step.gate(kInputGate)[u];
    return lstm_.next_cell(static_cast<int16_t>(step.cell_state[u]), admit, forget,
                           step.gate(kCellGate)[u]);
  }

  int64_t hidden(const Step& step, size_t u) const {
    return lstm_.hidden(static_cast<int16_t>(step.cell_state[u]), step.gate(kOutputGate)[u]) -
           lstm_.hidden_zero_point;
  }

  int64_t output(const Step& step, size_t o) const {
    const int64_t stored = step.problem.has_projection
                               ? lstm_.projected(static_cast<int32_t>(step.projection_sum(o)))
                               : step.hidden[o] + lstm_.hidden_zero_point;
    return stored - lstm_.output_zero_point;
  }

 private:
  IntegerLstm lstm_;
};

/// Data are in units of 2^-7, gates' sums in Q3.12 and the cell state in Q4.11.
class BasicCell {
 public:
  using Number = int64_t;
  using GateValue = int16_t;
  using Step = LstmStep<Number, GateValue>;

  BasicCell(const Operation& operation, const LstmProblem&)
      : to_gate_(fixed_point::Multiplier::of(operation.input(kInputWeights).quantization.scale() *
                                             0x1p-7 * 0x1p12)) {}

  void open_gate(const Step& step, size_t gate) const {
    for (size_t u = 0; u < step.problem.cells; ++u) {
      const int64_t sum =
          step.input_sum(gate, u) + step.recurrent_sum(gate, u) + step.bias(gate, u);
      const auto value = fixed_point::saturate<int16_t>(to_gate_(static_cast<int32_t>(sum)));
      step.gate(gate)[u] = activate_gate(gate, value);
    }
  }

  static int64_t next_cell(const Step& step, size_t u) {
    using fixed_point::multiply;
    const int16_t kept =
        multiply(step.gate(kForgetGate)[u], static_cast<int16_t>(step.cell_state[u]));
    const int16_t added = multiply(step.gate(kInputGate)[u], step.gate(kCellGate)[u]);
    return fixed_point::saturate<int16_t>(kept + fixed_point::shift_right(added, 4));
  }

  static int64_t hidden(const Step& step, size_t u) {
    const int16_t squashed =
        fixed_point::tanh(fixed_point::saturate<int16_t>(step.cell_state[u] * 2), 3);
    const int16_t product = fixed_point::multiply(step.gate(kOutputGate)[u], squashed);
    return fixed_point::saturate<int8_t>(fixed_point::shift_right(product, 8));
  }

  static int64_t output(const Step& step, size_t o) { return step.hidden[o]; }

 private:
  fixed_point::Multiplier to_gate_;
};

template <class Cell>
class Recurrence final : public Workload {
  using Number = typename Cell::Number;
  using Step = typename Cell::Step;

 public:
  explicit Recurrence(KernelContext& context)
      : operation_(context.operation()),
        problem_(operation_),
        cell_(operation_, problem_),
        output_state_(scratch_.reserve<Number>(problem_.outputs)),
        cell_state_(scratch_.reserve<Number>(problem_.cells)),
        hidden_(scratch_.reserve<Number>(problem_.cells)),
        gates_(scratch_.reserve<typename Cell::GateValue>(kLstmGates * problem_.cells)) {
    for (size_t slot = 0; slot < kCount; ++slot) {
      const bool is_bias = (slot >= kBiases && slot < kNormWeights) || slot == kProjectionBias;
      tensors_.emplace_back(context, scratch_, slot, Decoding{.as_stored = is_bias});
    }
  }

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    Step step{problem_,      {}, output_state_.in(run), cell_state_.in(run), hidden_.in(run),
              gates_.in(run)};
    for (size_t slot = 0; slot < kCount; ++slot) step.tensors[slot] = tensors_[slot].read(run);
    const size_t first_state = problem_.is_sequence ? 1 : 0;
    for (size_t sample = 0; sample < problem_.samples; ++sample) {
      load(step.tensors[kOutputState], sample, step.output_state);
      load(step.tensors[kCellState], sample, step.cell_state);
      for (size_t time = 0; time < problem_.steps; ++time) {
        const size_t row = problem_.row(sample, time);
        step.input = step.tensors[kInput].data() + (row * problem_.inputs);
        advance(step);
        checkpoint(problem_.cells * (problem_.inputs + problem_.outputs));
        if (problem_.is_sequence) store(run, 0, row, step.output_state);
      }
      store(run, first_state, sample, step.output_state);
      store(run, first_state + 1, sample, step.cell_state);
    }
  }

 private:
  void advance(const Step& step) const {
    if (!problem_.is_coupled) cell_.open_gate(step, kInputGate);
    cell_.open_gate(step, kForgetGate);
    cell_.open_gate(step, kCellGate);
    for (size_t u = 0; u < problem_.cells; ++u) step.cell_state[u] = cell_.next_cell(step, u);
    // This gate's peephole sees the new cell state.
    cell_.open_gate(step, kOutputGate);
    for (size_t u = 0; u < problem_.cells; ++u) step.hidden[u] = cell_.hidden(step, u);
    for (size_t o = 0; o < problem_.outputs; ++o) step.output_state[o] = cell_.output(step, o);
  }

  static void load(std::span<const Number> states, size_t sample, std::span<Number> state) {
    std::copy_n(states.data() + (sample * state.size()), state.size(), state.data());
  }

  void store(const RunContext& run, size_t slot, size_t row, std::span<const Number> state) const {
    const TensorInfo& info = operation_.output(slot);
    const ElementWriter writer(info, run.output(slot));
    size_t index = row * state.size();
    for (const Number value : state) {
      if constexpr (std::is_integral_v<Number>) {
        writer.set_integer(index++, value + info.quantization.zero_point());
      } else {
        writer.set_real(index++, value);
      }
    }
  }

  Operation operation_;
  LstmProblem problem_;
  Cell cell_;
  ScratchPlan scratch_;
  ScratchArray<Number> output_state_;
  ScratchArray<Number> cell_state_;
  ScratchArray<Number> hidden_;
  ScratchArray<typename Cell::GateValue> gates_;
  std::vector<Decoded<Number>> tensors_;
};

template <class Cell>
std::unique_ptr<Workload> make_recurrence(KernelContext& context) {
  return std::make_unique<Recurrence<Cell>>(context);
}

std::unique_ptr<Workload> make_sequence(KernelContext& context) {
  return is_float(context.operation().input(kInput).type) ? make_recurrence<FloatCell>(context)
                                                          : make_recurrence<Int8Cell>(context);
}

}  // namespace

void add_recurrent_kernels(KernelTable& table) {
  table.add<Lstm>("lstm", {}, make_recurrence<FloatCell>);
  table.add<QLstm>("lstm", {}, make_recurrence<Int8Cell>);
  table.add<QuantizedLstm>("lstm", {}, make_recurrence<BasicCell>);
  table.add<UnidirectionalSequenceLstm>("lstm", {}, make_sequence);
}

}  // namespace lamina::reference
