#include "cpu/workloads/dynamic_weights.h"

#include <fmt/core.h>

#include "cpu/products/row_kernels.h"
#include "cpu/workloads/compressed.h"
#include "cpu/workloads/parallel.h"

namespace lamina::cpu {
namespace {

/// Each step reads all of the recurrent weights, so their size decides its time.
OperandTypes smallest_operands(InstructionSet set) {
  for (const OperandTypes operands : {OperandTypes::Bytes, OperandTypes::Int16Bytes}) {
    if (product_kernel(set, operands) != nullptr) return operands;
  }
  return OperandTypes::Int16;
}

}  // namespace

DynamicWeights::DynamicWeights(KernelContext& context, InstructionSet set, ScratchPlan& scratch,
                               Slots slots, size_t rows, size_t row_step)
    : set_(set),
      scales_slot_(slots.scales),
      rows_(rows),
      depth_(static_cast<size_t>(context.operation().input(slots.codes).shape[0])),
      width_(static_cast<size_t>(context.operation().input(slots.codes).shape[1])),
      types_(smallest_operands(set)),
      gemm_(set, types_, width_, depth_),
      // Whole cache lines, so that what follows stays aligned.
      codes_(scratch.reserve<int16_t>(round_up((rows * row_step) + kMostBytesPastRun, 32))) {
  const std::string format = fmt::format("dynamic matrix {}", name_of(set));
  packed_ = context.pack(format, {slots.codes, slots.scales + 1}, [&] {
    const Tensor codes = context.constant(slots.codes).value();
    const std::vector<int64_t> given = context.constant(slots.scales + 1).value().to_integers();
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

void DynamicWeights::multiply(const RunContext& run,
                              const StackedWeights::Operands& operands) const {
  if (rows_ == 0) return;
  const auto* const rows = static_cast<const float*>(operands.input);
  int16_t* const codes = codes_.in(run).data();
  const size_t count = rows_ * operands.input_step;
  const DynamicRange range = find_range(set_, {rows, count}, run.threads);
  const ByteCoding coding = ByteCoding::of(Format::UInt8, range.zero_point);
  const bool takes_bytes = types_ == OperandTypes::Bytes;
  if (takes_bytes) {
    row_kernels(set_).quantize_to_bytes(rows, range, Format::ProductByte,
                                        reinterpret_cast<uint8_t*>(codes), count);
  } else {
    row_kernels(set_).quantize_to_int16(rows, range, codes, count);
  }
  const size_t tasks = count_tasks(run.threads, gemm_.panels(), count * width_ / 8);
  const Windows windows{kOneRun, depth_, operands.input_step};
  const Epilogue epilogue;
  run.threads.parallel_for(tasks, [&](size_t task, size_t) {
    gemm_.multiply({.windows = &windows,
                    .input = codes,
                    .pixels = rows_,
                    .weights = static_cast<const std::byte*>(packed_->data()),
                    .biases = nullptr,
                    .epilogue = &epilogue,
                    .destination = {operands.output},
                    .output_step = operands.output_step,
                    .columns = {task, tasks},
                    .input_zero_point = takes_bytes ? coding.product_zero_point() : 0,
                    .dequantization = {run.input<float>(scales_slot_),
                                       static_cast<const float*>(operands.biases), range.scale}});
  });
}

}  // namespace lamina::cpu
