#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "lamina/layers/compressed.h"
#include "numerics/recurrent.h"
#include "reference/decoded.h"
#include "reference/dynamic_rounding.h"
#include "reference/kernels.h"

namespace lamina::reference {
namespace {

double apply_gate(const Gate& gate, double x) {
  const double a = gate.a;
  const double b = gate.b;
  switch (gate.function) {
    case GateFunction::Sigmoid:
      return 1 / (1 + std::exp(-x));
    case GateFunction::Tanh:
      return std::tanh(x);
    case GateFunction::Relu:
      return std::max(x, 0.0);
    case GateFunction::Clamp:
      return std::clamp(x, a, b);
    case GateFunction::LeakyRelu:
      return x < 0 ? a * x : x;
    case GateFunction::Elu:
      return x < 0 ? a * std::expm1(x) : x;
    case GateFunction::Linear:
      return (a * x) + b;
    case GateFunction::HardSigmoid:
      return std::clamp((a * x) + b, 0.0, 1.0);
    case GateFunction::ScaledTanh:
      return a * std::tanh(b * x);
    case GateFunction::Softplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case GateFunction::Softsign:
      return x / (1 + std::abs(x));
    case GateFunction::ThresholdedRelu:
      break;
  }
  return x <= a ? 0 : x;
}

/// By slot; empty if absent. A matrix has a row for each sum.
using CellTensors = std::array<std::span<const double>, recurrent_slot::kCount + 1>;

/// What one step of one sample works on.
struct CellStep {
  const RecurrentProblem& problem;
  const CellTensors& tensors;
  /// These two are as the matrices take them.
  std::span<const double> input;
  std::span<const double> seen_state;
  /// It replaces these two.
  std::span<double> state;
  std::span<double> cell;
  /// Working space: the state behind a GRU's reset gate.
  std::span<double> reset_state;

  void advance() const {
    const RecurrentCell kind = problem.layer.cell;
    for (size_t u = 0; kind == RecurrentCell::Gru && u < problem.units; ++u)
      reset_state[u] = gate(sum(kResetSum, u)) * state[u];
    for (size_t u = 0; u < problem.units; ++u) {
      if (kind == RecurrentCell::Simple) {
        state[u] = candidate(sum(0, u));
      } else {
        state[u] = is_lstm(kind) ? lstm_unit(u) : gru_unit(u);
      }
    }
  }

  double gru_unit(size_t u) const {
    const RecurrentSlots::Matrix& matrix = problem.slots.of_state;
    const double remembered =
        problem.layer.cell == RecurrentCell::Gru
            ? product(matrix, kGruCandidateSum, u, reset_state)
            : gate(sum(kResetSum, u)) * product(matrix, kGruCandidateSum, u, seen_state);
    const double fresh =
        candidate(product(problem.slots.of_input, kGruCandidateSum, u, input) + remembered);
    const double keep = gate(sum(kUpdateSum, u));
    return (keep * state[u]) + ((1 - keep) * fresh);
  }

  double lstm_unit(size_t u) const {
    const std::span<const double> peepholes = tensors[problem.slots.peepholes];
    const auto open = [&](size_t index) {
      const double seen = peepholes.empty() ? 0 : peepholes[(index * problem.units) + u] * cell[u];
      return gate(sum(index, u) + seen);
    };
    const double admit = open(kInputSum);
    const double keep = problem.layer.cell == RecurrentCell::Lstm ? open(kForgetSum) : 1 - admit;
    cell[u] = (keep * cell[u]) + (admit * candidate(sum(kLstmCandidateSum, u)));
    return open(kOutputSum) * apply_gate(problem.gates.output, cell[u]);
  }

  double product(const RecurrentSlots::Matrix& matrix, size_t index, size_t u,
                 std::span<const double> values) const {
    const size_t row = (index * problem.units) + u;
    const double* const weights = tensors[matrix.weights].data() + (row * values.size());
    double total = element_or_zero(tensors[matrix.bias], row);
    if (!problem.has_codes) return dot(weights, values.data(), values.size(), total);
    const double scale = tensors[matrix.scales][row];
    const double zero_point = tensors[matrix.scales + 1][row];
    for (size_t i = 0; i < values.size(); ++i)
      total += (weights[i] - zero_point) * scale * values[i];
    return total;
  }
  double sum(size_t index, size_t u) const {
    return product(problem.slots.of_input, index, u, input) +
           product(problem.slots.of_state, index, u, seen_state);
  }

  double clipped(double x) const {
    const double limit = problem.gates.clip;
    return limit > 0 ? std::clamp(x, -limit, limit) : x;
  }
  double gate(double x) const { return apply_gate(problem.gates.gate, clipped(x)); }
  double candidate(double x) const { return apply_gate(problem.gates.candidate, clipped(x)); }
};

class CellSequence final : public Workload {
 public:
  explicit CellSequence(KernelContext& context)
      : operation_(context.operation()),
        problem_(operation_),
        input_(scratch_.reserve<double>(problem_.has_codes ? operation_.input(0).elements() : 0)),
        states_(scratch_.reserve<double>(problem_.samples * problem_.units)),
        seen_states_(scratch_.reserve<double>(states_.size)),
        cells_(scratch_.reserve<double>(states_.size)),
        reset_state_(scratch_.reserve<double>(problem_.units)),
        floats_(scratch_.reserve<float>(std::max(input_.size, states_.size))) {
    const RecurrentSlots& slots = problem_.slots;
    for (size_t slot = 0; slot < tensors_.size(); ++slot) {
      Decoding decoding;
      if (problem_.has_codes && (slot == slots.of_input.weights || slot == slots.of_state.weights))
        decoding.axes = {1, 0};
      if (slot != slots.lengths) tensors_[slot].emplace(context, scratch_, slot, decoding);
    }
  }

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    CellTensors tensors;
    for (size_t slot = 0; slot < tensors_.size(); ++slot) {
      if (const auto& tensor = tensors_[slot]) tensors[slot] = tensor->read(run);
    }
    if (problem_.has_codes) tensors[0] = as_seen(run, tensors[0], input_);
    std::fill_n(run.output<std::byte>(), operation_.output().bytes(), std::byte{0});
    for (size_t at = 0; at < states_.size; ++at) {
      const bool is_void = problem_.has_lengths && problem_.length(run, at / problem_.units) == 0;
      states_.in(run)[at] = is_void ? 0 : tensors[problem_.slots.output_state][at];
      cells_.in(run)[at] = is_void ? 0 : element_or_zero(tensors[problem_.slots.cell_state], at);
    }
    for (size_t step = 0; step < problem_.steps; ++step)
      advance(run, tensors, problem_.time(step, problem_.steps));
    store(run, 1, 0, states_.in(run));
    if (is_lstm(problem_.layer.cell)) store(run, 2, 0, cells_.in(run));
  }

 private:
  /// A copy of the values, which are quantised together if the matrices are codes.
  std::span<const double> as_seen(const RunContext& run, std::span<const double> values,
                                  const ScratchArray<double>& room) const {
    std::ranges::copy(values, room.in(run).begin());
    if (problem_.has_codes) {
      const std::span<float> floats = floats_.in(run).first(values.size());
      std::ranges::transform(values, floats.begin(),
                             [](double x) { return static_cast<float>(x); });
      round_by_tensor(floats);
      std::ranges::copy(floats, room.in(run).begin());
    }
    return room.in(run);
  }

  void advance(const RunContext& run, const CellTensors& tensors, size_t time) const {
    const std::span<const double> seen = as_seen(run, states_.in(run), seen_states_);
    const size_t units = problem_.units;
    for (size_t sample = 0; sample < problem_.samples; ++sample) {
      if (time >= problem_.length(run, sample)) continue;
      const size_t row = problem_.row(sample, time);
      const CellStep step{problem_,
                          tensors,
                          tensors[0].subspan(row * problem_.inputs, problem_.inputs),
                          seen.subspan(sample * units, units),
                          states_.in(run).subspan(sample * units, units),
                          cells_.in(run).subspan(sample * units, units),
                          reset_state_.in(run)};
      step.advance();
      store(run, 0, row * units, step.state);
      checkpoint(problem_.sums * (problem_.inputs + units));
    }
  }

  void store(const RunContext& run, size_t slot, size_t first,
             std::span<const double> values) const {
    const ElementWriter writer(operation_.output(slot), run.output(slot));
    for (const double value : values) writer.set_real(first++, value);
  }

  Operation operation_;
  RecurrentProblem problem_;
  ScratchPlan scratch_;
  ScratchArray<double> input_;
  ScratchArray<double> states_;
  ScratchArray<double> seen_states_;
  ScratchArray<double> cells_;
  ScratchArray<double> reset_state_;
  ScratchArray<float> floats_;
  std::array<std::optional<Decoded<double>>, recurrent_slot::kCount> tensors_;
};

std::unique_ptr<Workload> make_cell_sequence(KernelContext& context) {
  return std::make_unique<CellSequence>(context);
}

void run_svdf(const Operation& operation, const RunContext& run) {
  const Source responses(operation, run, 0);
  const Source history(operation, run, 1);
  const Source weights(operation, run, 2);
  const Sink sums(operation, run, 0);
  const Sink next(operation, run, 1);
  const int64_t memory = operation.input(2).shape[1];
  const int64_t units = operation.output().shape[1];
  const int64_t terms = operation.as<Svdf>().rank * memory;
  for (int64_t index = 0; index < operation.output().shape.elements(); ++index) {
    const int64_t unit = index % units;
    double sum = operation.has_input(3) ? Source(operation, run, 3).get<double>(unit) : 0;
    for (int64_t term = 0, at = index * terms; term < terms; ++term, ++at) {
      const double value =
          (at + 1) % memory == 0 ? responses.get<double>(at / memory) : history.get<double>(at + 1);
      next.set(at, value);
      sum += value * weights.get<double>((unit * terms) + term);
    }
    sums.set(index, sum);
    checkpoint(static_cast<size_t>(terms));
  }
}

}  // namespace

void add_recurrent_cell_kernels(KernelTable& table) {
  table.add<Recurrent>("recurrent", {}, make_cell_sequence);
  table.add<CompressedLstm>("compressed lstm", {}, make_cell_sequence);
  table.add<Svdf>("svdf", {}, [](KernelContext& context) {
    return make_workload(
        [operation = context.operation()](const RunContext& run) { run_svdf(operation, run); });
  });
}

}  // namespace lamina::reference
