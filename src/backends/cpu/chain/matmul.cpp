// Batches of matrix products. A product with a single right operand is a filter instead, and fuses.
#include "cpu/chain/matmul.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "cpu/chain/assembler.h"
#include "cpu/chain/matrix_batch.h"
#include "cpu/products/gemm.h"
#include "cpu/products/row_kernels.h"
#include "cpu/products/unpacked_tiles.h"
#include "lamina/layers/matrix.h"

namespace lamina::cpu {
namespace {

BatchMatMul transposes_of(const Operation& operation) {
  const auto* layer = operation.layer().get_if<BatchMatMul>();
  return layer != nullptr ? *layer : BatchMatMul{};
}

OperandTypes operands_of(const Factor& a, InstructionSet set) {
  if (a.format == Format::Float) return OperandTypes::Float;
  const bool one_zero_point = std::max(a.zero_inputs, a.zero_points.size()) <= 1;
  return one_zero_point ? quantized_operands(set) : OperandTypes::Int16;
}

class MatMul final : public Workload {
 public:
  MatMul(KernelContext& context, Factor a, Factor b, InstructionSet set)
      : output_(context.operation().output()),
        a_(std::move(a)),
        b_(std::move(b)),
        operands_(operands_of(a_, set)),
        gemm_(set, operands_, b_.columns, b_.rows, 1,
              operands_ == OperandTypes::Float ? fastest_form(set, operands_, b_.columns, b_.rows)
                                               : ProductForm::Matrix),
        rows_(row_kernels(set)),
        fused_(context.operation()),
        epilogue_(fused_.epilogue(format_of(output_))),
        tasks_(context, gemm_.panels()) {
    if (context.constant(b_.slot) && (b_.zero_inputs == 0 || context.constant(b_.zero_slot))) {
      pack_constant(context, set);
    }
    const auto reserve = [&](size_t bytes) {
      return std::exchange(worker_bytes_, worker_bytes_ + round_up(bytes, 64));
    };
    const bool copies_a =
        operands_ == OperandTypes::Float ? a_.column_step != 1 : !reads_bytes_in_place();
    a_offset_ =
        reserve(copies_a ? a_.rows * a_.columns * input_bytes(operands_) + kMostBytesPastRun : 0);
    b_offset_ = reserve(packed_ ? 0 : gemm_.packed_bytes());
    zeros_offset_ = reserve(std::max(a_.zero_inputs, b_.zero_inputs) * sizeof(int32_t));
  }

  size_t scratch_bytes() const override { return tasks_.workers * worker_bytes_; }
  bool flushes_denormals() const override { return operands_ == OperandTypes::Float; }

  void run(const RunContext& context) const override {
    tasks_.run(context, a_.rows * (b_.rows + 1) * b_.columns,
               [&](size_t batch, Share columns, size_t worker) {
                 multiply(context, batch, columns, context.scratch + worker * worker_bytes_);
               });
  }

 private:
  void pack_b(const void* tensor, size_t matrix, std::span<const int32_t> zero_points,
              std::byte* to, Share columns) const {
    gemm_.pack(
        {b_.matrix(tensor, matrix), b_.row_step, b_.column_step, b_.format, kOneRun, zero_points},
        to, columns);
  }

  void pack_constant(KernelContext& context, InstructionSet set) {
    std::string format =
        fmt::format("cpu matrices {} {} {} {} {}x{} {}", name_of(set), static_cast<int>(operands_),
                    static_cast<int>(b_.format), b_.count, b_.rows, b_.columns, b_.row_step);
    for (const int32_t zero_point : b_.zero_points) format += fmt::format(" {}", zero_point);
    const size_t bytes = gemm_.packed_bytes();
    packed_ =
        context.pack_bytes(format, {b_.slot, b_.zero_slot}, b_.count * bytes, [&](std::byte* to) {
          const Tensor b = context.constant(b_.slot).value();
          const Tensor zeros =
              b_.zero_inputs > 0 ? context.constant(b_.zero_slot).value() : Tensor();
          std::vector<int32_t> room(b_.zero_inputs);
          const auto zero_points = b_.read_zero_points(zeros.data(), room.data());
          for (size_t matrix = 0; matrix < b_.count; ++matrix) {
            pack_b(b.data(), matrix, zero_points, to + matrix * bytes, {});
          }
        });
  }

  const std::byte* right_operand(const RunContext& context, size_t batch, Share columns,
                                 std::byte* scratch) const {
    const size_t matrix = b_.matrix_for(batch, output_.shape);
    if (packed_)
      return static_cast<const std::byte*>(packed_->data()) + matrix * gemm_.packed_bytes();
    auto* room = reinterpret_cast<int32_t*>(scratch + zeros_offset_);
    pack_b(context.input(b_.slot), matrix, b_.read_zero_points(context.input(b_.zero_slot), room),
           scratch + b_offset_, columns);
    return scratch + b_offset_;
  }

  std::span<const int32_t> left_zero_points(const RunContext& context, std::byte* scratch) const {
    auto* room = reinterpret_cast<int32_t*>(scratch + zeros_offset_);
    return a_.read_zero_points(context.input(a_.zero_slot), room);
  }

  /// A product may read past a row that is not whole steps.
  bool reads_bytes_in_place() const {
    return operands_ == OperandTypes::Bytes && a_.column_step == 1 &&
           ByteCoding::of(a_.format, 0).product_flip() == 0 &&
           a_.columns % (kMostBytesPastRun + 1) == 0;
  }

  /// Dense rows of the product's operands.
  const void* left_operand(const RunContext& context, size_t batch, std::byte* scratch) const {
    const std::byte* a = a_.matrix(context.input(a_.slot), a_.matrix_for(batch, output_.shape));
    if (operands_ == OperandTypes::Float && a_.column_step == 1) return a;
    if (reads_bytes_in_place()) return a;
    const auto zero_points = left_zero_points(context, scratch);
    if (a_.column_step == 1 && zero_points.size() <= 1) {
      copy_values(a, zero_point_of(zero_points, 0), scratch + a_offset_, {0, a_.rows * a_.columns});
      return scratch + a_offset_;
    }
    for (size_t row = 0; row < a_.rows; ++row) {
      const int32_t zero = zero_point_of(zero_points, row);
      copy_values(a + row * a_.row_step * a_.element_bytes, zero, scratch + a_offset_,
                  {row * a_.columns, (row + 1) * a_.columns});
    }
    return scratch + a_offset_;
  }

  void copy_values(const void* from, int32_t zero_point, void* matrix, Interval place) const {
    const size_t step = a_.column_step;
    if (operands_ == OperandTypes::Float) {
      float* to = static_cast<float*>(matrix) + place.begin;
      for (size_t k = 0; k < place.size(); ++k) to[k] = static_cast<const float*>(from)[k * step];
      return;
    }
    const ByteCoding coding = ByteCoding::of(a_.format, zero_point);
    const auto* bytes = static_cast<const uint8_t*>(from);
    if (operands_ == OperandTypes::Bytes) {
      uint8_t* to = static_cast<uint8_t*>(matrix) + place.begin;
      const uint8_t flip = coding.product_flip();
      if (step == 1) return rows_.flip(bytes, flip, to, place.size());
      for (size_t k = 0; k < place.size(); ++k) to[k] = bytes[k * step] ^ flip;
      return;
    }
    int16_t* to = static_cast<int16_t*>(matrix) + place.begin;
    if (step == 1) return rows_.widen(bytes, coding, to, place.size());
    for (size_t k = 0; k < place.size(); ++k)
      to[k] = static_cast<int16_t>((bytes[k * step] ^ coding.flip) - coding.offset);
  }

  void multiply(const RunContext& context, size_t batch, Share columns, std::byte* scratch) const {
    const size_t width = b_.columns;
    std::byte* output =
        context.output<std::byte>() + batch * a_.rows * width * size_of(output_.type);
    const Windows windows{kOneRun, a_.columns, a_.columns};
    const int32_t zero_point = zero_point_of(left_zero_points(context, scratch), 0);
    gemm_.multiply({&windows,
                    left_operand(context, batch, scratch),
                    a_.rows,
                    right_operand(context, batch, columns, scratch),
                    nullptr,
                    &epilogue_,
                    {output},
                    width,
                    0,
                    columns,
                    nullptr,
                    ByteCoding::of(a_.format, zero_point).product_zero_point()});
  }

  TensorInfo output_;
  Factor a_;
  Factor b_;
  OperandTypes operands_;
  Gemm gemm_;
  const RowKernels& rows_;
  FusedEpilogue fused_;
  Epilogue epilogue_;
  BatchTasks tasks_;
  std::shared_ptr<const Tensor> packed_;

  // Each worker's scratch.
  size_t worker_bytes_ = 0;
  size_t a_offset_;
  size_t b_offset_;
  size_t zeros_offset_;
};

}  // namespace

std::unique_ptr<Workload> make_matmul(KernelContext& context, InstructionSet set) {
  if (Filter::of(context.operation())) return make_filter(context, set);
  const Operation& operation = context.operation();
  const BatchMatMul layer = transposes_of(operation);
  const DataType type = operation.input(0).type;
  Factor a(operation, 0, layer.transpose_a);
  Factor b(operation, 1, layer.transpose_b);
  if (is_8_bit(type)) return std::make_unique<MatMul>(context, std::move(a), std::move(b), set);
  if (type == DataType::Int16) return make_16_bit_matmul(context, std::move(a), std::move(b), set);
  const bool is_short = !context.constant(1) && a.rows <= kUnpackedTileRows;
  if (is_short && a.rows == 1 && b.row_step == 1 && type == DataType::Float32) {
    // The transposed product has the same result, and reads the large operand where it lies.
    return std::make_unique<MatMul>(context, Factor(operation, 1, !layer.transpose_b),
                                    Factor(operation, 0, !layer.transpose_a), set);
  }
  if (type != DataType::Float32 || (is_short && a.column_step == 1 && b.column_step == 1))
    return make_unpacked_matmul(context, std::move(a), std::move(b), set);
  return std::make_unique<MatMul>(context, std::move(a), std::move(b), set);
}

}  // namespace lamina::cpu
