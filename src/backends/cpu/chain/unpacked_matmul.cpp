// Batches of matrix products whose right operand is not worth packing.
#include <utility>

#include "cpu/chain/fused_epilogue.h"
#include "cpu/chain/matrix_batch.h"
#include "cpu/products/unpacked_tiles.h"

namespace lamina::cpu {
namespace {

class UnpackedMatMul final : public Workload {
 public:
  UnpackedMatMul(const KernelContext& context, Factor a, Factor b, InstructionSet set)
      : output_(context.operation().output()),
        a_(std::move(a)),
        b_(std::move(b)),
        tasks_(context, divide_rounding_up(b_.columns, kStrip)),
        multiply_(unpacked_kernel(set, output_.type)) {}

  bool flushes_denormals() const override { return output_.type == DataType::Float32; }

  void run(const RunContext& context) const override {
    const size_t width = b_.columns;
    tasks_.run(
        context, a_.rows * (b_.rows + 1) * width,
        [&](size_t batch, Share columns, size_t /*worker*/) {
          const Interval strips = columns.of(divide_rounding_up(width, kStrip));
          multiply_({a_.matrix(context.input(0), a_.matrix_for(batch, output_.shape)),
                     b_.matrix(context.input(1), b_.matrix_for(batch, output_.shape)),
                     context.output<std::byte>() + batch * a_.rows * width * a_.element_bytes,
                     a_.rows,
                     b_.rows,
                     width,
                     {strips.begin * kStrip, std::min(strips.end * kStrip, width)}});
        });
  }

 private:
  /// Threads share the columns in whole tiles.
  static constexpr size_t kStrip = 128;

  TensorInfo output_;
  Factor a_;
  Factor b_;
  BatchTasks tasks_;
  MultiplyUnpacked multiply_;
};

/// Float64 holds every sum of 16-bit products exactly, up to a depth of 2^23.
class MatMul16 final : public Workload {
 public:
  MatMul16(const KernelContext& context, Factor a, Factor b, InstructionSet set)
      : output_(context.operation().output()),
        a_(std::move(a)),
        b_(std::move(b)),
        tasks_(context, 1),
        epilogue_(context.operation()),
        kernels_(unpacked_16_bit_kernels(set)),
        multiply_(unpacked_kernel(set, DataType::Float64)) {}

  size_t scratch_bytes() const override {
    return tasks_.workers * worker_values() * sizeof(double);
  }

  void run(const RunContext& context) const override {
    const size_t results = a_.rows * b_.columns;
    const Epilogue epilogue = epilogue_.epilogue(Format::CentredInt16);
    tasks_.run(
        context, results * (b_.rows + 1), [&](size_t batch, Share /*columns*/, size_t worker) {
          double* const a = reinterpret_cast<double*>(context.scratch) + worker * worker_values();
          double* const b = widen(context, a_, batch, a);
          double* const sums = widen(context, b_, batch, b);
          multiply_({a, b, sums, a_.rows, b_.rows, b_.columns, {0, b_.columns}});
          kernels_.requantize(sums, epilogue.scales[0], context.output<int16_t>() + batch * results,
                              results);
        });
  }

 private:
  size_t worker_values() const { return (a_.rows + b_.columns) * b_.rows + a_.rows * b_.columns; }

  /// Returns the end of the matrix.
  double* widen(const RunContext& context, const Factor& factor, size_t batch, double* to) const {
    const auto* const from = reinterpret_cast<const int16_t*>(
        factor.matrix(context.input(factor.slot), factor.matrix_for(batch, output_.shape)));
    const size_t count = factor.rows * factor.columns;
    if (factor.column_step == 1) {
      kernels_.widen(from, to, count);
      return to + count;
    }
    for (size_t row = 0; row < factor.rows; ++row) {
      for (size_t column = 0; column < factor.columns; ++column)
        *to++ = from[row + column * factor.column_step];
    }
    return to;
  }

  TensorInfo output_;
  Factor a_;
  Factor b_;
  BatchTasks tasks_;
  FusedEpilogue epilogue_;
  const Unpacked16BitKernels& kernels_;
  MultiplyUnpacked multiply_;
};

}  // namespace

std::unique_ptr<Workload> make_unpacked_matmul(const KernelContext& context, Factor a, Factor b,
                                               InstructionSet set) {
  return std::make_unique<UnpackedMatMul>(context, std::move(a), std::move(b), set);
}

std::unique_ptr<Workload> make_16_bit_matmul(const KernelContext& context, Factor a, Factor b,
                                             InstructionSet set) {
  return std::make_unique<MatMul16>(context, std::move(a), std::move(b), set);
}

}  // namespace lamina::cpu
