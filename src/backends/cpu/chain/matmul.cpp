// Batches of matrix products. A product with a single right operand is a filter instead, and fuses.
#include "cpu/chain/matmul.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "cpu/chain/assembler.h"
#include "cpu/products/gemm.h"
#include "cpu/products/row_kernels.h"
#include "lamina/layers/matrix.h"

namespace lamina::cpu {
namespace {

/// Below this many multiply-adds, a second thread costs more than it saves.
constexpr size_t kFewestThreadedMacs = size_t{1} << 17;

/// One operand: a batch of matrices.
struct Factor {
  Format format;
  size_t rows;
  size_t columns;
  size_t row_step;
  size_t column_step;
  size_t count;
  /// For each leading axis of the output, the matrices between neighbours: 0 if it is broadcast.
  std::array<size_t, Shape::kMaxRank> batch_steps{};
  /// The tensor's own zero points, unless they are an input.
  std::vector<int32_t> zero_points;
  size_t zero_slot;
  size_t zero_inputs;

  Factor(const Operation& operation, size_t slot, bool transposed)
      : format(format_of(operation.input(slot))), zero_slot(slot + 2) {
    const TensorInfo& info = operation.input(slot);
    const size_t rank = info.shape.rank();
    const auto height = static_cast<size_t>(info.shape[rank - 2]);
    const auto width = static_cast<size_t>(info.shape[rank - 1]);
    rows = transposed ? width : height;
    columns = transposed ? height : width;
    row_step = transposed ? 1 : width;
    column_step = transposed ? width : 1;
    count = 1;
    const size_t missing = operation.output().shape.rank() - rank;
    for (size_t axis = rank - 2; axis-- > 0;) {
      if (info.shape[axis] != 1) batch_steps[missing + axis] = count;
      count *= static_cast<size_t>(info.shape[axis]);
    }
    zero_points.assign(info.quantization.zero_points().begin(),
                       info.quantization.zero_points().end());
    zero_inputs = operation.has_input(zero_slot) ? operation.input(zero_slot).elements() : 0;
  }

  size_t matrix_for(size_t batch, const Shape& output) const {
    size_t matrix = 0;
    for (size_t axis = output.rank() - 2; axis-- > 0;) {
      matrix += batch % static_cast<size_t>(output[axis]) * batch_steps[axis];
      batch /= static_cast<size_t>(output[axis]);
    }
    return matrix;
  }

  const std::byte* matrix(const void* tensor, size_t index) const {
    return static_cast<const std::byte*>(tensor) + index * rows * columns * size_of(format);
  }

  int32_t integer(const void* data, size_t index) const {
    return format == Format::Int8 ? static_cast<const int8_t*>(data)[index]
                                  : static_cast<const uint8_t*>(data)[index];
  }

  /// `input` is the zero points' input, if there is one, and `room` has space for it as int32.
  std::span<const int32_t> read_zero_points(const void* input, int32_t* room) const {
    if (zero_inputs == 0) return zero_points;
    for (size_t i = 0; i < zero_inputs; ++i) room[i] = integer(input, i);
    return {room, zero_inputs};
  }
};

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
  MatMul(KernelContext& context, InstructionSet set)
      : output_(context.operation().output()),
        a_(context.operation(), 0, transposes_of(context.operation()).transpose_a),
        b_(context.operation(), 1, transposes_of(context.operation()).transpose_b),
        operands_(operands_of(a_, set)),
        gemm_(set, operands_, b_.columns, b_.rows),
        rows_(row_kernels(set)),
        fused_(context.operation()),
        epilogue_(fused_.epilogue(format_of(output_))),
        batches_(output_.elements() / (a_.rows * b_.columns)) {
    if (static_cast<size_t>(context.operation().macs()) >= kFewestThreadedMacs) {
      workers_ = context.threads();
      shares_ = batches_ >= 4 * workers_ || batches_ % workers_ == 0
                    ? 1
                    : std::min(workers_, gemm_.panels());
    }
    if (context.constant(1) && (b_.zero_inputs == 0 || context.constant(b_.zero_slot))) {
      pack_constant(context, set);
    }
    const auto reserve = [&](size_t bytes) {
      return std::exchange(worker_bytes_, worker_bytes_ + round_up(bytes, 64));
    };
    const bool copies_a = operands_ != OperandTypes::Float || a_.column_step != 1;
    a_offset_ =
        reserve(copies_a ? a_.rows * a_.columns * input_bytes(operands_) + kMostBytesPastRun : 0);
    b_offset_ = reserve(packed_ ? 0 : gemm_.packed_bytes());
    zeros_offset_ = reserve(std::max(a_.zero_inputs, b_.zero_inputs) * sizeof(int32_t));
  }

  size_t scratch_bytes() const override { return workers_ * worker_bytes_; }
  bool flushes_denormals() const override { return operands_ == OperandTypes::Float; }

  void run(const RunContext& context) const override {
    const auto task = [&](size_t index, size_t worker) {
      multiply(context, index / shares_, {index % shares_, shares_},
               context.scratch + worker * worker_bytes_);
      checkpoint(a_.rows * b_.rows * b_.columns);
    };
    if (workers_ > 1) {
      context.threads.parallel_for(batches_ * shares_, task);
    } else {
      for (size_t batch = 0; batch < batches_; ++batch) task(batch, 0);
    }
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
    packed_ = context.pack_bytes(format, {1, b_.zero_slot}, b_.count * bytes, [&](std::byte* to) {
      const Tensor b = context.constant(1).value();
      const Tensor zeros = b_.zero_inputs > 0 ? context.constant(b_.zero_slot).value() : Tensor();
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
    pack_b(context.input(1), matrix, b_.read_zero_points(context.input(b_.zero_slot), room),
           scratch + b_offset_, columns);
    return scratch + b_offset_;
  }

  std::span<const int32_t> left_zero_points(const RunContext& context, std::byte* scratch) const {
    auto* room = reinterpret_cast<int32_t*>(scratch + zeros_offset_);
    return a_.read_zero_points(context.input(a_.zero_slot), room);
  }

  /// Dense rows of the product's operands.
  const void* left_operand(const RunContext& context, size_t batch, std::byte* scratch) const {
    const std::byte* a = a_.matrix(context.input(0), a_.matrix_for(batch, output_.shape));
    if (operands_ == OperandTypes::Float && a_.column_step == 1) return a;
    const auto zero_points = left_zero_points(context, scratch);
    for (size_t row = 0; row < a_.rows; ++row) {
      const int32_t zero = zero_point_of(zero_points, row);
      copy_row(a + row * a_.row_step * size_of(a_.format), zero, scratch + a_offset_,
               row * a_.columns);
    }
    return scratch + a_offset_;
  }

  void copy_row(const void* from, int32_t zero_point, void* matrix, size_t first) const {
    const size_t step = a_.column_step;
    if (operands_ == OperandTypes::Float) {
      float* to = static_cast<float*>(matrix) + first;
      for (size_t k = 0; k < a_.columns; ++k) to[k] = static_cast<const float*>(from)[k * step];
      return;
    }
    const ByteCoding coding = ByteCoding::of(a_.format, zero_point);
    const auto* bytes = static_cast<const uint8_t*>(from);
    if (operands_ == OperandTypes::Bytes) {
      uint8_t* to = static_cast<uint8_t*>(matrix) + first;
      const uint8_t flip = coding.product_flip();
      if (step == 1) return rows_.flip(bytes, flip, to, a_.columns);
      for (size_t k = 0; k < a_.columns; ++k) to[k] = bytes[k * step] ^ flip;
      return;
    }
    int16_t* to = static_cast<int16_t*>(matrix) + first;
    if (step == 1) return rows_.widen(bytes, coding, to, a_.columns);
    for (size_t k = 0; k < a_.columns; ++k)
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
  size_t batches_;
  size_t workers_ = 1;
  size_t shares_ = 1;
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
  return std::make_unique<MatMul>(context, set);
}

}  // namespace lamina::cpu
