#include "cpu/workloads/stacked_weights.h"

#include <cstring>
#include <numeric>
#include <string>

#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"

namespace lamina::cpu {
namespace {

std::vector<size_t> slots_from(size_t first, size_t count) {
  std::vector<size_t> slots(count);
  std::iota(slots.begin(), slots.end(), first);
  return slots;
}

Tensor bytes(size_t count) {
  return Tensor::uninitialized({{static_cast<int64_t>(count)}, DataType::UInt8});
}

Tensor joined(const KernelContext& context, std::span<const size_t> slots) {
  size_t total = 0;
  for (const size_t slot : slots) {
    if (const ConstantData constant = context.constant(slot)) total += constant.info().bytes();
  }
  Tensor result = bytes(total);
  std::byte* to = result.bytes().data();
  for (const size_t slot : slots) {
    if (const ConstantData constant = context.constant(slot)) {
      const Tensor value = constant.value();
      to = std::copy(value.bytes().begin(), value.bytes().end(), to);
    }
  }
  return result;
}

size_t total_height(const Operation& operation, StackedWeights::Slots slots) {
  int64_t height = 0;
  for (size_t slot = slots.first; slot < slots.first + slots.count; ++slot) {
    if (operation.has_input(slot)) height += operation.input(slot).shape[0];
  }
  return static_cast<size_t>(height);
}

OperandTypes operands_for(const Operation& operation, size_t rows) {
  if (operation.input(0).type == DataType::Float32) return OperandTypes::Float;
  return rows == 1 ? OperandTypes::Int16Int8 : OperandTypes::Int16;
}

}  // namespace

std::shared_ptr<const Tensor> join_constants(KernelContext& context, size_t first, size_t count) {
  const std::vector<size_t> slots = slots_from(first, count);
  return context.pack("joined", slots, [&] { return joined(context, slots); });
}

StackedWeights::StackedWeights(KernelContext& context, InstructionSet set, Slots slots,
                               size_t depth, size_t rows)
    : depth_(depth),
      rows_(rows),
      width_(total_height(context.operation(), slots)),
      operands_(operands_for(context.operation(), rows)),
      gemm_(set, operands_, width_, depth),
      epilogue_{.format = operands_ == OperandTypes::Float ? Format::Float : Format::Int32} {
  const std::vector<size_t> matrices = slots_from(slots.first, slots.count);
  const std::string format = "stacked " + std::string(name_of(set)) + " " +
                             std::to_string(static_cast<int>(operands_)) + " " +
                             std::to_string(depth);
  packed_ = context.pack_bytes(format, matrices, gemm_.packed_bytes(), [&](std::byte* to) {
    const Tensor matrix = joined(context, matrices);
    gemm_.pack(
        {matrix.data(), 1, depth, operands_ == OperandTypes::Float ? Format::Float : Format::Int8},
        to);
  });
}

void StackedWeights::multiply(const void* input, size_t input_step, const void* biases,
                              void* output, size_t output_step, ThreadPool& pool) const {
  if (rows_ == 0 || width_ == 0) return;
  // Four multiply-adds take about as long as copying an element.
  const size_t tasks = count_tasks(pool, gemm_.panels(), rows_ * width_ * depth_ / 4);
  const Windows windows{kOneRun, depth_, input_step};
  pool.parallel_for(tasks, [&](size_t task, size_t) {
    gemm_.multiply({.windows = &windows,
                    .input = input,
                    .pixels = rows_,
                    .weights = static_cast<const std::byte*>(packed_->data()),
                    .biases = biases,
                    .epilogue = &epilogue_,
                    .destination = {output},
                    .output_step = output_step,
                    .columns = {task, tasks}});
  });
}

}  // namespace lamina::cpu
