#include "numerics/recurrent.h"

#include <algorithm>
#include <optional>

#include "cpu/simd/cells.h"
#include "cpu/workloads/dynamic_weights.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "lamina/layers/compressed.h"

namespace lamina::cpu {
namespace {

/// Some of the sums, from the input or from the state.
class SumMatrix {
 public:
  struct Rows {
    size_t count;
    size_t depth;
    size_t step;
  };

  SumMatrix(KernelContext& context, InstructionSet set, ScratchPlan& scratch,
            const RecurrentSlots::Matrix& slots, Rows rows, Interval sums)
      : bias_slot_(slots.bias), row_step_(rows.step), first_sum_(sums.begin) {
    if (context.operation().has_input(slots.scales)) {
      codes_.emplace(context, set, scratch, DynamicWeights::Slots{slots.weights, slots.scales},
                     rows.count, rows.step);
    } else {
      floats_.emplace(context, set, scratch, StackedWeights::Slots{slots.weights, 1, sums},
                      rows.depth, rows.count);
    }
  }

  void pack(const RunContext& run) const {
    if (floats_) floats_->pack(run);
  }

  /// `sums` has rows of all `width` sums.
  void multiply(const RunContext& run, const float* rows, float* sums, size_t width,
                size_t step = 0) const {
    const auto* const biases = run.input<float>(bias_slot_);
    const StackedWeights::Operands operands{rows, row_step_,
                                            biases != nullptr ? biases + first_sum_ : nullptr,
                                            sums + first_sum_, width};
    if (floats_) floats_->multiply(run, operands, step);
    if (codes_) codes_->multiply(run, operands);
  }

 private:
  size_t bias_slot_;
  size_t row_step_;
  size_t first_sum_;
  std::optional<StackedWeights> floats_;
  std::optional<DynamicWeights> codes_;
};

/// One matrix product gives the input's part of every sum at every step. Each step then needs one
/// more for all samples, or two for a GRU whose reset gate comes first.
class CellSequence final : public Workload {
 public:
  CellSequence(KernelContext& context, InstructionSet set)
      : problem_(context.operation()),
        kernels_(cell_kernels(set, problem_.layer.cell, problem_.gates)),
        pitch_(round_up(problem_.units, kLineFloats)),
        gate_sums_(problem_.sums - (kernels_.reset != nullptr ? problem_.units : 0)),
        input_weights_(context, set, scratch_, problem_.slots.of_input,
                       {problem_.samples * problem_.steps, problem_.inputs, problem_.inputs},
                       {0, problem_.sums}),
        state_weights_(recurrent_rows(context, set, {0, gate_sums_})),
        input_sums_(reserve(checked_mul(problem_.samples * problem_.steps, problem_.sums))),
        recurrent_sums_(reserve(problem_.samples * problem_.sums)),
        states_(reserve(problem_.samples * pitch_)),
        cells_(reserve(problem_.samples * pitch_)) {
    if (kernels_.reset != nullptr)
      reset_weights_ = recurrent_rows(context, set, {gate_sums_, problem_.sums});
  }

  size_t scratch_bytes() const override { return scratch_.bytes(); }
  bool flushes_denormals() const override { return true; }

  void run(const RunContext& run) const override {
    input_weights_.pack(run);
    state_weights_.pack(run);
    if (reset_weights_) reset_weights_->pack(run);
    size_t steps = 0;
    for (size_t sample = 0; sample < problem_.samples; ++sample) {
      begin(run, sample);
      steps = std::max(steps, problem_.length(run, sample));
    }
    input_weights_.multiply(run, run.input<float>(0), input_sums_.in(run).data(), problem_.sums);
    for (size_t step = 0; step < steps; ++step) {
      advance(run, step, problem_.time(step, steps));
      checkpoint(problem_.samples * problem_.sums * problem_.units);
    }
    for (size_t sample = 0; sample < problem_.samples; ++sample) {
      for (size_t slot = 1; slot < run.outputs.size(); ++slot) {
        std::copy_n((slot == 1 ? states_ : cells_).in(run).data() + sample * pitch_, problem_.units,
                    run.output<float>(slot) + sample * problem_.units);
      }
    }
  }

 private:
  static constexpr size_t kLineFloats = 16;

  /// Whole cache lines, and one more for the last vector to reach into.
  ScratchArray<float> reserve(size_t count) {
    return scratch_.reserve<float>(round_up(count, kLineFloats) + kLineFloats);
  }

  SumMatrix recurrent_rows(KernelContext& context, InstructionSet set, Interval sums) {
    return {
        context, set, scratch_, problem_.slots.of_state, {problem_.samples, problem_.units, pitch_},
        sums};
  }

  void begin(const RunContext& run, size_t sample) const {
    const size_t units = problem_.units;
    const size_t length = problem_.length(run, sample);
    const auto read = [&](size_t slot, const ScratchArray<float>& array) {
      float* const to = array.in(run).data() + sample * pitch_;
      std::fill_n(to, pitch_, 0.0F);
      if (run.input(slot) != nullptr && (length > 0 || !problem_.has_lengths))
        std::copy_n(run.input<float>(slot) + sample * units, units, to);
    };
    read(problem_.slots.output_state, states_);
    read(problem_.slots.cell_state, cells_);
    for (size_t time = length; time < problem_.steps; ++time)
      std::fill_n(run.output<float>() + problem_.row(sample, time) * units, units, 0.0F);
  }

  void advance(const RunContext& run, size_t step, size_t time) const {
    float* const sums = recurrent_sums_.in(run).data();
    state_weights_.multiply(run, states_.in(run).data(), sums, problem_.sums, step);
    if (reset_weights_) {
      for_each_sample(run, time, kernels_.reset);
      reset_weights_->multiply(run, cells_.in(run).data(), sums, problem_.sums, step);
    }
    for_each_sample(run, time, kernels_.advance);
  }

  void for_each_sample(const RunContext& run, size_t time, CellKernel kernel) const {
    const auto* const lengths = run.input<int32_t>(problem_.slots.lengths);
    for (size_t sample = 0; sample < problem_.samples; ++sample) {
      if (lengths != nullptr && time >= static_cast<size_t>(lengths[sample])) continue;
      const size_t row = problem_.row(sample, time);
      kernel({.input_sums = input_sums_.in(run).data() + row * problem_.sums,
              .recurrent_sums = recurrent_sums_.in(run).data() + sample * problem_.sums,
              .peepholes = run.input<float>(problem_.slots.peepholes),
              .state = states_.in(run).data() + sample * pitch_,
              .cell = cells_.in(run).data() + sample * pitch_,
              .output = run.output<float>() + row * problem_.units,
              .units = problem_.units},
             problem_.gates);
    }
  }

  RecurrentProblem problem_;
  CellKernels kernels_;
  /// From one sample's state to the next.
  size_t pitch_;
  /// Those that take the state as it is.
  size_t gate_sums_;
  ScratchPlan scratch_;
  SumMatrix input_weights_;
  SumMatrix state_weights_;
  std::optional<SumMatrix> reset_weights_;
  ScratchArray<float> input_sums_;
  ScratchArray<float> recurrent_sums_;
  ScratchArray<float> states_;
  ScratchArray<float> cells_;
};

std::unique_ptr<Workload> make_cell_sequence(KernelContext& context, InstructionSet set) {
  return std::make_unique<CellSequence>(context, set);
}

int64_t deeper_matrix(const Operation& operation) {
  const RecurrentSlots slots = RecurrentSlots::of(operation.layer());
  const int64_t inputs = operation.input(slots.of_input.weights).shape[0];
  const int64_t units = operation.input(slots.of_state.weights).shape[0];
  return inputs == kUnknown || units == kUnknown ? kUnknown : std::max(inputs, units);
}

/// They hold for a layer whose matrices are floats.
std::vector<Rule> rules_for_codes(const Layer& layer) {
  const RecurrentSlots slots = RecurrentSlots::of(layer);
  std::vector<Rule> rules{covers_at_most("a sum of products", deeper_matrix, kMostDynamicTerms)};
  for (const RecurrentSlots::Matrix& matrix : {slots.of_input, slots.of_state})
    rules.insert(rules.end(),
                 {is_constant(input(matrix.weights)), is_constant(input(matrix.scales + 1))});
  for (Rule& rule : rules) {
    rule = [own = rule, scales = slots.of_input.scales](const Operation& operation) {
      return operation.has_input(scales) ? own(operation) : std::nullopt;
    };
  }
  return rules;
}

class SvdfWorkload final : public Workload {
 public:
  SvdfWorkload(const Operation& operation, InstructionSet set)
      : products_(row_products_kernel(set)),
        samples_(static_cast<size_t>(operation.output().shape[0])),
        units_(static_cast<size_t>(operation.output().shape[1])),
        rank_(static_cast<size_t>(operation.as<Svdf>().rank)),
        memory_(static_cast<size_t>(operation.input(2).shape[1])) {}

  bool flushes_denormals() const override { return true; }

  void run(const RunContext& run) const override {
    const size_t terms = rank_ * memory_;
    share_out(run.threads, units_, samples_ * terms, [&](Interval units, size_t) {
      const auto* const biases = run.input<float>(3);
      for (size_t sample = 0; sample < samples_ && !units.empty(); ++sample) {
        const size_t first = sample * units_ + units.begin;
        float* const history = run.output<float>(1) + first * terms;
        // One copy moves every filter's history, and leaves only the newest entries wrong.
        std::copy_n(run.input<float>(1) + first * terms + 1, units.size() * terms - 1, history);
        const float* const responses = run.input<float>(0) + first * rank_;
        for (size_t filter = 0; filter < units.size() * rank_; ++filter)
          history[(filter + 1) * memory_ - 1] = responses[filter];
        products_(history, run.input<float>(2) + units.begin * terms, terms,
                  biases != nullptr ? biases + units.begin : nullptr, run.output<float>() + first,
                  units.size());
      }
    });
  }

 private:
  RowProducts products_;
  size_t samples_;
  size_t units_;
  size_t rank_;
  size_t memory_;
};

}  // namespace

void add_recurrent_kernels(const Registrar& registrar) {
  registrar.add_float<Recurrent>("recurrent", make_cell_sequence, rules_for_codes(Recurrent{}));
  registrar.add<CompressedLstm>("compressed lstm", make_cell_sequence,
                                rules_for_codes(CompressedLstm{}));
  registrar.add_float<Svdf>(
      "svdf", [](KernelContext& context, InstructionSet set) -> std::unique_ptr<Workload> {
        return std::make_unique<SvdfWorkload>(context.operation(), set);
      });
}

}  // namespace lamina::cpu
