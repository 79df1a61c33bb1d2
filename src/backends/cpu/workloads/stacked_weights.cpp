#include "cpu/workloads/stacked_weights.h"

#include <fmt/core.h>

#include <cstring>
#include <numeric>
#include <string>

#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"

namespace lamina::cpu {
namespace {

/// Weights of this size stay in any processor's first cache, in whatever order they are read.
constexpr size_t kLevel1Bytes = size_t{32} * 1024;
/// Going backwards takes a call for each piece.
constexpr size_t kMostPieces = 8;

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

StackedWeights::StackedWeights(KernelContext& context, InstructionSet set, ScratchPlan& scratch,
                               Slots slots, size_t depth, size_t rows)
    : slot_(slots.first),
      depth_(depth),
      rows_(rows),
      part_(slots.part.empty() ? Interval{0, total_height(context.operation(), slots)}
                               : slots.part),
      types_(operands_for(context.operation(), rows)),
      gemm_(set, types_, part_.size(), depth),
      epilogue_{.format = types_ == OperandTypes::Float ? Format::Float : Format::Int32} {
  if (slots.count == 1 && !context.constant(slot_)) {
    packed_in_run_ = scratch.reserve<CacheLine>(gemm_.packed_bytes() / sizeof(CacheLine));
    return;
  }
  const std::vector<size_t> matrices = slots_from(slots.first, slots.count);
  const std::string format = fmt::format("stacked {} {} {} {} {}", name_of(set),
                                         static_cast<int>(types_), depth, part_.begin, part_.end);
  packed_ = context.pack_bytes(format, matrices, gemm_.packed_bytes(),
                               [&](std::byte* to) { pack(joined(context, matrices).data(), to); });
}

void StackedWeights::pack(const void* stack, std::byte* to) const {
  const bool is_float = types_ == OperandTypes::Float;
  const size_t skipped = part_.begin * depth_ * (is_float ? sizeof(float) : 1);
  gemm_.pack({static_cast<const std::byte*>(stack) + skipped, 1, depth_,
              is_float ? Format::Float : Format::Int8},
             to);
}

void StackedWeights::pack(const RunContext& run) const {
  if (!packed_) pack(run.input(slot_), run.scratch + packed_in_run_.offset);
}

void StackedWeights::multiply(const RunContext& run, const Operands& operands, size_t step) const {
  if (rows_ == 0 || width() == 0) return;
  // Four multiply-adds take about as long as copying an element.
  const size_t tasks = count_tasks(run.threads, gemm_.panels(), rows_ * width() * depth_ / 4);
  const size_t pieces = step % 2 == 1 && gemm_.packed_bytes() > tasks * kLevel1Bytes
                            ? std::min(gemm_.panels() / tasks, kMostPieces)
                            : 1;
  const Windows windows{kOneRun, depth_, operands.input_step};
  const auto multiply_share = [&](size_t task, size_t) {
    Product product{.windows = &windows,
                    .input = operands.input,
                    .pixels = rows_,
                    .weights = packed_ ? static_cast<const std::byte*>(packed_->data())
                                       : run.scratch + packed_in_run_.offset,
                    .biases = operands.biases,
                    .epilogue = &epilogue_,
                    .destination = {operands.output},
                    .output_step = operands.output_step};
    for (size_t piece = pieces; piece-- > 0;) {
      product.columns = {task * pieces + piece, tasks * pieces};
      gemm_.multiply(product);
    }
  };
  if (tasks == 1) return multiply_share(0, 0);
  run.threads.parallel_for(tasks, multiply_share);
}

}  // namespace lamina::cpu
