#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "cpu/products/gemm.h"
#include "cpu/products/row_kernels.h"
#include "cpu/simd/lstm.h"
#include "cpu/workloads/compressed.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "lamina/backend/checkpoint.h"
#include "lamina/layers/compressed.h"
#include "numerics/scratch_plan.h"

namespace lamina::cpu {
namespace {

namespace slots = compressed_lstm_slot;

/// Rows of floats, quantised by their common range, times one of the layer's two matrices.
class DynamicMatrix {
 public:
  DynamicMatrix(KernelContext& context, InstructionSet set, size_t slot, size_t rows)
      : set_(set),
        slot_(slot),
        rows_(rows),
        depth_(static_cast<size_t>(context.operation().input(slot).shape[0])),
        width_(static_cast<size_t>(context.operation().input(slot).shape[1])),
        operands_(smallest_operands(set)),
        gemm_(set, operands_, width_, depth_) {
    const std::string format = fmt::format("dynamic matrix {}", name_of(set));
    packed_ = context.pack(format, {slot, slot + 2}, [&] {
      const Tensor codes = context.constant(slot).value();
      const std::vector<int64_t> given = context.constant(slot + 2).value().to_integers();
      const std::vector<int32_t> zero_points(given.begin(), given.end());
      Tensor packed =
          Tensor::uninitialized({{static_cast<int64_t>(gemm_.packed_bytes())}, DataType::UInt8});
      gemm_.pack({.data = codes.data(),
                  .depth_step = width_,
                  .column_step = 1,
                  .format = codes.type() == DataType::Int8 ? Format::Int8 : Format::UInt8,
                  .zero_points = zero_points},
                 packed.bytes().data());
      return packed;
    });
  }

  /// The room that `multiply` needs for the quantised rows.
  size_t code_count() const { return (rows_ * depth_) + kMostBytesPastRun; }

  void multiply(const RunContext& run, const float* rows, const float* biases, int16_t* codes,
                float* sums) const {
    if (rows_ == 0) return;
    const size_t count = rows_ * depth_;
    const DynamicRange range = find_range(set_, {rows, count}, run.threads);
    const ByteCoding coding = ByteCoding::of(Format::UInt8, range.zero_point);
    const bool takes_bytes = operands_ == OperandTypes::Bytes;
    if (takes_bytes) {
      row_kernels(set_).quantize_to_bytes(rows, range, coding.product_flip(),
                                          reinterpret_cast<uint8_t*>(codes), count);
    } else {
      row_kernels(set_).quantize_to_int16(rows, range, codes, count);
    }
    const size_t tasks = count_tasks(run.threads, gemm_.panels(), count * width_ / 8);
    const Windows windows{kOneRun, depth_, depth_};
    const Epilogue epilogue;
    run.threads.parallel_for(tasks, [&](size_t task, size_t) {
      gemm_.multiply({.windows = &windows,
                      .input = codes,
                      .pixels = rows_,
                      .weights = static_cast<const std::byte*>(packed_->data()),
                      .biases = nullptr,
                      .epilogue = &epilogue,
                      .destination = {sums},
                      .output_step = width_,
                      .columns = {task, tasks},
                      .input_zero_point = takes_bytes ? coding.product_zero_point() : 0,
                      .dequantization = {run.input<float>(slot_ + 1), biases, range.scale}});
    });
  }

 private:
  /// Each step reads all of the recurrent weights, so their size decides its time.
  static OperandTypes smallest_operands(InstructionSet set) {
    for (const OperandTypes operands : {OperandTypes::Bytes, OperandTypes::Int16Bytes}) {
      if (product_kernel(set, operands) != nullptr) return operands;
    }
    return OperandTypes::Int16;
  }

  InstructionSet set_;
  size_t slot_;
  size_t rows_;
  size_t depth_;
  size_t width_;
  OperandTypes operands_;
  Gemm gemm_;
  std::shared_ptr<const Tensor> packed_;
};

class CompressedRecurrence final : public Workload {
 public:
  CompressedRecurrence(KernelContext& context, InstructionSet set)
      : kernels_(float_lstm_kernels(set)),
        is_reversed_(context.operation().as<CompressedLstm>().reverse),
        extents_(AxisExtents::along(context.operation().output().shape, 1)),
        input_weights_(context, set, slots::kInputWeights, steps() * samples()),
        recurrent_weights_(context, set, slots::kRecurrentWeights, samples()),
        pitch_(round_up(cells(), kLstmSlack)),
        codes_(reserve<int16_t>(
            std::max(input_weights_.code_count(), recurrent_weights_.code_count()))),
        input_sums_(reserve<float>(steps() * samples() * kGates * cells())),
        recurrent_sums_(reserve<float>(samples() * kGates * cells())),
        cell_states_(reserve<float>(samples() * pitch_)),
        gates_(reserve<float>((kGates + 1) * pitch_)) {}

  size_t scratch_bytes() const override { return scratch_.bytes(); }
  bool flushes_denormals() const override { return true; }

  void run(const RunContext& run) const override {
    float* const cell_states = cell_states_.in(run).data();
    for (size_t sample = 0; sample < samples(); ++sample) {
      std::copy_n(run.input<float>(slots::kCellState) + (sample * cells()), cells(),
                  cell_states + (sample * pitch_));
    }
    input_weights_.multiply(run, run.input<float>(slots::kInput), run.input<float>(slots::kBias),
                            codes_.in(run).data(), input_sums_.in(run).data());
    const float* states = run.input<float>(slots::kOutputState);
    for (size_t step = 0; step < steps(); ++step) {
      const size_t time = is_reversed_ ? steps() - 1 - step : step;
      recurrent_weights_.multiply(run, states, nullptr, codes_.in(run).data(),
                                  recurrent_sums_.in(run).data());
      for (size_t sample = 0; sample < samples(); ++sample) advance(run, time, sample);
      states = run.output<float>() + (time * samples() * cells());
      checkpoint(samples() * cells() * cells());
    }
    std::copy_n(states, samples() * cells(), run.output<float>(1));
    for (size_t sample = 0; sample < samples(); ++sample) {
      std::copy_n(cell_states + (sample * pitch_), cells(),
                  run.output<float>(2) + (sample * cells()));
    }
  }

 private:
  enum Gate : uint8_t { kIn, kOut, kForget, kCandidate, kGates };

  size_t steps() const { return extents_.outer; }
  size_t samples() const { return extents_.length; }
  size_t cells() const { return extents_.inner; }

  template <class T>
  ScratchArray<T> reserve(size_t count) {
    return scratch_.reserve<T>(round_up(count, kLstmSlack) + kLstmSlack);
  }

  void advance(const RunContext& run, size_t time, size_t sample) const {
    const size_t row = (time * samples()) + sample;
    const float* const input_sums = input_sums_.in(run).data() + (row * kGates * cells());
    const float* const recurrent_sums =
        recurrent_sums_.in(run).data() + (sample * kGates * cells());
    float* const cell = cell_states_.in(run).data() + (sample * pitch_);
    const auto open = [&](Gate gate) {
      float* const values = gates_.in(run).data() + (gate * pitch_);
      kernels_.sum(
          {input_sums + (gate * cells()), recurrent_sums + (gate * cells()), nullptr, cell}, values,
          cells());
      return values;
    };
    kernels_.update({open(kIn), open(kForget), open(kCandidate)}, CellActivation::Tanh,
                    std::numeric_limits<float>::infinity(), cell, cells());
    // The kernels write whole vectors, for which the output has no room.
    float* const hidden = gates_.in(run).data() + (kGates * pitch_);
    kernels_.emit(open(kOut), cell, CellActivation::Tanh, hidden, cells());
    std::copy_n(hidden, cells(), run.output<float>() + (row * cells()));
  }

  const FloatLstmKernels& kernels_;
  bool is_reversed_;
  AxisExtents extents_;
  DynamicMatrix input_weights_;
  DynamicMatrix recurrent_weights_;
  /// From one sample's cell state, or one gate, to the next.
  size_t pitch_;
  ScratchPlan scratch_;
  ScratchArray<int16_t> codes_;
  ScratchArray<float> input_sums_;
  ScratchArray<float> recurrent_sums_;
  ScratchArray<float> cell_states_;
  ScratchArray<float> gates_;
};

std::unique_ptr<Workload> make_compressed_recurrence(KernelContext& context, InstructionSet set) {
  return std::make_unique<CompressedRecurrence>(context, set);
}

int64_t deeper_matrix(const Operation& operation) {
  const int64_t inputs = operation.input(slots::kInputWeights).shape[0];
  const int64_t cells = operation.input(slots::kRecurrentWeights).shape[0];
  return inputs == kUnknown || cells == kUnknown ? kUnknown : std::max(inputs, cells);
}

}  // namespace

void add_compressed_lstm_kernels(const Registrar& registrar) {
  std::vector<Rule> rules{covers_at_most("a sum of products", deeper_matrix, kMostDynamicTerms)};
  for (const size_t slot : {slots::kInputWeights, slots::kRecurrentWeights})
    rules.insert(rules.end(), {is_constant(input(slot)), is_constant(input(slot + 2))});
  registrar.add<CompressedLstm>("compressed lstm", make_compressed_recurrence, std::move(rules));
}

}  // namespace lamina::cpu
