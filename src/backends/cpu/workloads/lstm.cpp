#include "cpu/simd/lstm.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "cpu/products/row_kernels.h"
#include "cpu/simd/normalize.h"
#include "cpu/workloads/registrar.h"
#include "cpu/workloads/stacked_weights.h"
#include "numerics/scratch_plan.h"

namespace lamina::cpu {
namespace {

using namespace lstm_slot;

// A cell holds what differs between floats and integers. Data are `Stored` in the layer's tensors,
// are `Value`s in scratch, and leave a matrix product as `Sum`s.

class FloatCell {
 public:
  using Stored = float;
  using Value = float;
  using Sum = float;

  FloatCell(const Operation& /*operation*/, const LstmProblem& problem, InstructionSet set)
      : rows_(float_lstm_kernels(set)),
        normalize_(normalize_kernels(set)),
        activation_(problem.layer.activation),
        cell_limit_(limit_of(problem.layer.cell_clip)),
        projection_limit_(limit_of(problem.layer.projection_clip)) {}

  static const float* read_input(const float* from, float* /*scratch*/, size_t /*count*/) {
    return from;
  }
  static void read_state(const float* from, float* to, size_t count) {
    std::copy_n(from, count, to);
  }
  static void write_state(const float* from, float* to, size_t count) {
    std::copy_n(from, count, to);
  }

  void sum(size_t /*gate*/, const GateTerms<float, float>& terms, float* to, size_t cells) const {
    rows_.sum(terms, to, cells);
  }
  void normalize(size_t /*gate*/, const float* weights, const float* biases, float* values,
                 size_t cells) const {
    constexpr float kEpsilon = 1e-8F;
    normalize_.standardize({values, values, 1, cells, 1}, kEpsilon, {{weights}, {biases}});
  }
  void update(const CellGates<float>& gates, float* cell, size_t cells) const {
    rows_.update(gates, activation_, cell_limit_, cell, cells);
  }
  void emit(const float* output_gate, const float* cell, float* hidden, size_t cells) const {
    rows_.emit(output_gate, cell, activation_, hidden, cells);
  }
  float projected(float sum) const {
    return std::clamp(sum, -projection_limit_, projection_limit_);
  }

 private:
  static float limit_of(float clip) {
    return clip > 0 ? clip : std::numeric_limits<float>::infinity();
  }

  const FloatLstmKernels& rows_;
  const NormalizeKernels& normalize_;
  CellActivation activation_;
  float cell_limit_;
  float projection_limit_;
};

class Int8Cell {
 public:
  using Stored = uint8_t;
  using Value = int16_t;
  using Sum = int32_t;

  Int8Cell(const Operation& operation, const LstmProblem& problem, InstructionSet set)
      : rows_(integer_lstm_kernels(set)),
        bytes_(row_kernels(set)),
        lstm_(operation, problem),
        input_coding_(
            ByteCoding::of(Format::Int8, operation.input(kInput).quantization.zero_point())),
        state_coding_(ByteCoding::of(Format::Int8, lstm_.output_zero_point)),
        hidden_centre_(problem.has_projection ? lstm_.hidden_zero_point : lstm_.output_zero_point) {
  }

  const int16_t* read_input(const uint8_t* from, int16_t* scratch, size_t count) const {
    bytes_.widen(from, input_coding_, scratch, count);
    return scratch;
  }
  void read_state(const uint8_t* from, int16_t* to, size_t count) const {
    bytes_.widen(from, state_coding_, to, count);
  }
  void write_state(const int16_t* from, uint8_t* to, size_t count) const {
    bytes_.narrow(from, state_coding_, to, count);
  }

  void sum(size_t gate, const GateTerms<int32_t, int16_t>& terms, int16_t* to, size_t cells) const {
    rows_.sum(terms, lstm_.gates[gate], to, cells);
  }
  void normalize(size_t gate, const int16_t* weights, const int32_t* biases, int16_t* values,
                 size_t cells) const {
    const IntegerNorm norm(lstm_.gates[gate], {values, cells});
    for (size_t u = 0; u < cells; ++u) values[u] = norm(values[u], weights[u], biases[u]);
  }
  void update(const CellGates<int16_t>& gates, int16_t* cell, size_t cells) const {
    rows_.update(gates, lstm_, cell, cells);
  }
  void emit(const int16_t* output_gate, const int16_t* cell, int16_t* hidden, size_t cells) const {
    rows_.emit(output_gate, cell, lstm_, hidden_centre_, hidden, cells);
  }
  int16_t projected(int32_t sum) const {
    return static_cast<int16_t>(lstm_.projected(sum) - lstm_.output_zero_point);
  }

 private:
  const IntegerLstmKernels& rows_;
  const RowKernels& bytes_;
  IntegerLstm lstm_;
  ByteCoding input_coding_;
  ByteCoding state_coding_;
  /// The zero point of the tensor that the hidden state is read as.
  int32_t hidden_centre_;
};

/// One matrix product gives the input's part of every gate at every step. Each step then needs one
/// more, for all gates and samples.
template <class Cell>
class Recurrence final : public Workload {
  using Stored = typename Cell::Stored;
  using Value = typename Cell::Value;
  using Sum = typename Cell::Sum;

 public:
  Recurrence(KernelContext& context, InstructionSet set)
      : problem_(context.operation()),
        cell_(context.operation(), problem_, set),
        first_gate_(problem_.is_coupled ? kForgetGate : kInputGate),
        rows_(problem_.samples * problem_.steps),
        pitch_(round_up(std::max(problem_.cells, problem_.outputs), kLstmSlack)),
        input_weights_(context, set, scratch_, {kInputWeights, kLstmGates}, problem_.inputs, rows_),
        recurrent_weights_(context, set, scratch_, {kRecurrentWeights, kLstmGates},
                           problem_.outputs, problem_.samples),
        biases_(join_constants(context, kBiases, kLstmGates)),
        inputs_(reserve<Value>(std::is_same_v<Stored, Value> ? 0 : rows_ * problem_.inputs)),
        input_sums_(reserve<Sum>(checked_mul(rows_, input_weights_.width()))),
        sums_(reserve<Sum>(problem_.samples * std::max(input_weights_.width(), problem_.outputs))),
        output_states_(reserve<Value>(problem_.samples * pitch_)),
        cell_states_(reserve<Value>(problem_.samples * pitch_)),
        hidden_(problem_.has_projection ? reserve<Value>(problem_.samples * pitch_)
                                        : output_states_),
        gates_(reserve<Value>(kLstmGates * pitch_)) {
    if (problem_.has_projection) {
      projection_.emplace(context, set, scratch_, StackedWeights::Slots{kProjectionWeights},
                          problem_.cells, problem_.samples);
    }
  }

  size_t scratch_bytes() const override { return scratch_.bytes(); }
  bool flushes_denormals() const override { return std::is_same_v<Stored, float>; }

  void run(const RunContext& run) const override {
    const size_t cells = problem_.cells;
    const size_t outputs = problem_.outputs;
    Value* output_states = output_states_.in(run).data();
    Value* cell_states = cell_states_.in(run).data();
    for (size_t sample = 0; sample < problem_.samples; ++sample) {
      cell_.read_state(run.input<Stored>(kOutputState) + sample * outputs,
                       output_states + sample * pitch_, outputs);
      std::copy_n(run.input<Value>(kCellState) + sample * cells, cells,
                  cell_states + sample * pitch_);
    }
    const Value* inputs = cell_.read_input(run.input<Stored>(kInput), inputs_.in(run).data(),
                                           rows_ * problem_.inputs);
    input_weights_.multiply(run,
                            {inputs, problem_.inputs, problem_.has_norm ? nullptr : biases_->data(),
                             input_sums_.in(run).data(), input_weights_.width()});
    for (size_t step = 0; step < problem_.steps; ++step) {
      advance(run, step);
      checkpoint(problem_.samples * cells * outputs);
    }

    const size_t first_state = problem_.is_sequence ? 1 : 0;
    for (size_t sample = 0; sample < problem_.samples; ++sample) {
      cell_.write_state(output_states + sample * pitch_,
                        run.output<Stored>(first_state) + sample * outputs, outputs);
      std::copy_n(cell_states + sample * pitch_, cells,
                  run.output<Value>(first_state + 1) + sample * cells);
    }
  }

 private:
  /// Whole multiples of the slack keep every array aligned to a cache line.
  template <class T>
  ScratchArray<T> reserve(size_t count) {
    return scratch_.reserve<T>(round_up(count, kLstmSlack) + kLstmSlack);
  }

  void advance(const RunContext& run, size_t step) const {
    const size_t outputs = problem_.outputs;
    Value* states = output_states_.in(run).data();
    Sum* sums = sums_.in(run).data();
    recurrent_weights_.multiply(run, {states, pitch_, nullptr, sums, recurrent_weights_.width()},
                                step);
    for (size_t sample = 0; sample < problem_.samples; ++sample) advance_cells(run, sample, step);
    if (projection_) {
      projection_->multiply(
          run, {hidden_.in(run).data(), pitch_, run.input(kProjectionBias), sums, outputs}, step);
    }
    for (size_t sample = 0; sample < problem_.samples; ++sample) {
      Value* state = states + sample * pitch_;
      if (projection_) {
        for (size_t o = 0; o < outputs; ++o) state[o] = cell_.projected(sums[sample * outputs + o]);
      }
      if (problem_.is_sequence) {
        cell_.write_state(state, run.output<Stored>() + problem_.row(sample, step) * outputs,
                          outputs);
      }
    }
  }

  void advance_cells(const RunContext& run, size_t sample, size_t step) const {
    const size_t cells = problem_.cells;
    const size_t width = input_weights_.width();
    const Sum* input_sums = input_sums_.in(run).data() + problem_.row(sample, step) * width;
    const Sum* recurrent_sums = sums_.in(run).data() + sample * width;
    Value* cell = cell_states_.in(run).data() + sample * pitch_;
    const auto open = [&](size_t gate) -> const Value* {
      const size_t first = (gate - first_gate_) * cells;
      const Value* peepholes = problem_.has_peepholes && gate != kCellGate
                                   ? run.input<Value>(peephole_slot(gate))
                                   : nullptr;
      Value* values = gates_.in(run).data() + gate * pitch_;
      cell_.sum(gate, {input_sums + first, recurrent_sums + first, peepholes, cell}, values, cells);
      if (problem_.has_norm) {
        cell_.normalize(gate, run.input<Value>(kNormWeights + gate),
                        static_cast<const Sum*>(biases_->data()) + first, values, cells);
      }
      return values;
    };
    cell_.update(
        {problem_.is_coupled ? nullptr : open(kInputGate), open(kForgetGate), open(kCellGate)},
        cell, cells);
    // This gate's peephole sees the new cell state.
    cell_.emit(open(kOutputGate), cell, hidden_.in(run).data() + sample * pitch_, cells);
  }

  LstmProblem problem_;
  Cell cell_;
  size_t first_gate_;
  size_t rows_;
  /// From one sample's state, or one gate, to the next.
  size_t pitch_;
  ScratchPlan scratch_;
  StackedWeights input_weights_;
  StackedWeights recurrent_weights_;
  std::optional<StackedWeights> projection_;
  std::shared_ptr<const Tensor> biases_;
  ScratchArray<Value> inputs_;
  ScratchArray<Sum> input_sums_;
  ScratchArray<Sum> sums_;
  ScratchArray<Value> output_states_;
  ScratchArray<Value> cell_states_;
  ScratchArray<Value> hidden_;
  ScratchArray<Value> gates_;
};

template <class Cell>
std::unique_ptr<Workload> make_recurrence(KernelContext& context, InstructionSet set) {
  return std::make_unique<Recurrence<Cell>>(context, set);
}

/// The matrices and the gates' biases are packed.
std::vector<Rule> rules_for(DataType type) {
  std::vector<Rule> rules{type_in(input(kInput), {type}), is_constant(input(kProjectionWeights))};
  for (size_t slot = kInputWeights; slot < kNormWeights; ++slot) {
    rules.push_back(is_constant(input(slot)));
  }
  return rules;
}

}  // namespace

void add_lstm_kernels(const Registrar& registrar) {
  const std::vector<Rule> floats = rules_for(DataType::Float32);
  const std::vector<Rule> integers = rules_for(DataType::Int8);
  registrar.add<Lstm>("lstm float32", make_recurrence<FloatCell>, floats);
  registrar.add<QLstm>("lstm int8", make_recurrence<Int8Cell>, integers);
  registrar.add<UnidirectionalSequenceLstm>("lstm float32", make_recurrence<FloatCell>, floats);
  registrar.add<UnidirectionalSequenceLstm>("lstm int8", make_recurrence<Int8Cell>, integers);
}

}  // namespace lamina::cpu
