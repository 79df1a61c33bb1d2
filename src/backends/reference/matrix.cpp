#include "lamina/layers/matrix.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "numerics/attention.h"
#include "numerics/determinant.h"
#include "reference/adjugate.h"
#include "reference/decoded.h"
#include "reference/kernels.h"

namespace lamina::reference {
namespace {

Shape batch_of(const Shape& shape) { return Shape(shape.extents().first(shape.rank() - 2)); }
size_t rows_of(const Shape& shape) { return static_cast<size_t>(shape[shape.rank() - 2]); }
size_t columns_of(const Shape& shape) { return static_cast<size_t>(shape.back()); }

Decoding transposed_if(bool transpose, size_t rank) {
  if (!transpose) return {};
  std::vector<size_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[rank - 2], axes[rank - 1]);
  return {axes};
}

/// Stacks of matrices a [rows, depth] and b [columns, depth], so that each result is a dot product.
struct Factors {
  Shape a_batch;
  Shape b_batch;
  Shape batch;
  size_t rows;
  size_t columns;
  size_t depth;
  Decoding a;
  Decoding b;

  static Factors of(const Operation& operation, const FullyConnected& layer) {
    const Shape& input = operation.input(0).shape;
    const auto rows = static_cast<size_t>(input.elements(0, input.rank() - 1));
    return {{},
            {},
            {},
            rows,
            columns_of(operation.output().shape),
            columns_of(input),
            {},
            transposed_if(layer.inputs_major, 2)};
  }

  static Factors of(const Operation& operation, const BatchMatMul& layer) {
    const Shape& a = operation.input(0).shape;
    const Shape& b = operation.input(1).shape;
    const Shape& output = operation.output().shape;
    return {batch_of(a),
            batch_of(b),
            batch_of(output),
            rows_of(output),
            columns_of(output),
            layer.transpose_a ? rows_of(a) : columns_of(a),
            transposed_if(layer.transpose_a, a.rank()),
            transposed_if(!layer.transpose_b, b.rank())};
  }

  /// Calls `visit(output index, row, column, start in a, start in b)` for each result.
  template <class Visit>
  void for_each_result(const Visit& visit) const {
    const auto matrices = static_cast<size_t>(batch.elements());
    size_t index = 0;
    for (size_t matrix = 0; matrix < matrices; ++matrix) {
      const size_t a_first = broadcast_source(matrix, a_batch, batch) * rows;
      const size_t b_first = broadcast_source(matrix, b_batch, batch) * columns;
      for (size_t row = 0; row < rows; ++row) {
        for (size_t column = 0; column < columns; ++column) {
          visit(index++, row, column, (a_first + row) * depth, (b_first + column) * depth);
          checkpoint(1 + depth);
        }
      }
    }
  }
};

template <class Number>
void multiply(const Factors& factors, std::span<const Number> a, std::span<const Number> b,
              std::span<const Number> bias, const SumWriter& writer) {
  factors.for_each_result([&](size_t index, size_t, size_t column, size_t in_a, size_t in_b) {
    const Number start = element_or_zero(bias, column);
    writer.set(index, column, dot(a.data() + in_a, b.data() + in_b, factors.depth, start));
  });
}

template <class Number>
std::unique_ptr<Workload> make_product_of(KernelContext& context, const Factors& factors,
                                          Rounding rounding) {
  ScratchPlan scratch;
  const Decoded<Number> a(context, scratch, 0, factors.a);
  const Decoded<Number> b(context, scratch, 1, factors.b);
  const Decoded<Number> bias(context, scratch, 2, {.as_stored = true});
  return make_workload(
      [=, operation = context.operation()](const RunContext& run) {
        multiply(factors, a.read(run), b.read(run), bias.read(run),
                 SumWriter(operation, run, rounding));
      },
      scratch.bytes());
}

template <class T>
std::unique_ptr<Workload> make_product(Rounding rounding, KernelContext& context) {
  const Operation& operation = context.operation();
  const Factors factors = Factors::of(operation, operation.as<T>());
  return is_float(operation.input(0).type) ? make_product_of<double>(context, factors, rounding)
                                           : make_product_of<int64_t>(context, factors, rounding);
}

/// A transpose's adjugate is the adjugate's transpose, so b needs no special care.
std::unique_ptr<Workload> make_product_of_adjugates(KernelContext& context) {
  const Operation& operation = context.operation();
  const BatchMatMul layer = operation.as<BatchMatMul>();
  const Factors factors = Factors::of(operation, layer);
  ScratchPlan scratch;
  const Decoded<double> a(context, scratch, 0, factors.a);
  const Decoded<double> b(context, scratch, 1, factors.b);
  const auto a_result =
      scratch.reserve<double>(layer.adjoint_a ? operation.input(0).elements() : 0);
  const auto b_result =
      scratch.reserve<double>(layer.adjoint_b ? operation.input(1).elements() : 0);
  const auto work = scratch.reserve<double>(std::max(a_result.size, b_result.size));
  return make_workload(
      [=](const RunContext& run) {
        const auto factor = [&](const Decoded<double>& input, std::span<double> result) {
          if (result.empty()) return input.read(run);
          adjugates(input.read(run), factors.depth, result, work.in(run));
          return std::span<const double>(result);
        };
        multiply<double>(factors, factor(a, a_result.in(run)), factor(b, b_result.in(run)), {},
                         SumWriter(operation, run, Rounding::Lamina));
      },
      scratch.bytes());
}

std::unique_ptr<Workload> make_batch_mat_mul(Rounding rounding, KernelContext& context) {
  const BatchMatMul& layer = context.operation().as<BatchMatMul>();
  return layer.adjoint_a || layer.adjoint_b ? make_product_of_adjugates(context)
                                            : make_product<BatchMatMul>(rounding, context);
}

/// An adjugate takes time in the fifth power of its order.
std::optional<Refusal> has_small_adjugates(const Operation& operation) {
  constexpr int64_t kLargestOrder = 32;
  const BatchMatMul& layer = operation.as<BatchMatMul>();
  if (!layer.adjoint_a && !layer.adjoint_b) return std::nullopt;
  // If both are adjugates, they have one order.
  return extent_at_most(input(layer.adjoint_a ? 0 : 1), -1, kLargestOrder)(operation);
}

int64_t zero_point_at(std::span<const int64_t> zero_points, size_t index) {
  return element_or_zero(zero_points, zero_points.size() == 1 ? 0 : index);
}

std::unique_ptr<Workload> make_mat_mul_integer(KernelContext& context) {
  const Factors factors = Factors::of(context.operation(), BatchMatMul{});
  ScratchPlan scratch;
  const Decoded<int64_t> a_input(context, scratch, 0, factors.a);
  const Decoded<int64_t> b_input(context, scratch, 1, factors.b);
  const Decoded<int64_t> a_zero_input(context, scratch, 2);
  const Decoded<int64_t> b_zero_input(context, scratch, 3);
  return make_workload(
      [=](const RunContext& run) {
        const std::span<const int64_t> a = a_input.read(run);
        const std::span<const int64_t> b = b_input.read(run);
        const std::span<const int64_t> a_zeros = a_zero_input.read(run);
        const std::span<const int64_t> b_zeros = b_zero_input.read(run);
        factors.for_each_result(
            [&](size_t index, size_t row, size_t column, size_t in_a, size_t in_b) {
              const int64_t a_zero = zero_point_at(a_zeros, row);
              const int64_t b_zero = zero_point_at(b_zeros, column);
              int64_t sum = 0;
              for (size_t k = 0; k < factors.depth; ++k) {
                sum = plus(sum, (a[in_a + k] - a_zero) * (b[in_b + k] - b_zero));
              }
              run.output<int32_t>()[index] = static_cast<int32_t>(sum);
            });
      },
      scratch.bytes());
}

std::unique_ptr<Workload> make_determinant(KernelContext& context) {
  const size_t order = columns_of(context.operation().input(0).shape);
  ScratchPlan scratch;
  const Decoded<double> input(context, scratch, 0);
  const ScratchArray<double> work =
      scratch.reserve<double>(context.operation().input(0).elements() > 0 ? order * order : 0);
  return make_workload(
      [=, output = context.operation().output()](const RunContext& run) {
        const std::span<const double> matrices = input.read(run);
        const ElementWriter writer(output, run.output());
        for (size_t i = 0; i < output.elements(); ++i) {
          std::ranges::copy(matrices.subspan(i * work.size, work.size), work.in(run).begin());
          writer.set_real(i, determinant(work.in(run).data(), order));
          checkpoint(work.size + 1);
        }
      },
      scratch.bytes());
}

}  // namespace

void add_matrix_kernels(KernelTable& table, Rounding rounding) {
  table.add<FullyConnected>("product", {}, std::bind_front(make_product<FullyConnected>, rounding));
  table.add<BatchMatMul>("product", {has_small_adjugates},
                         std::bind_front(make_batch_mat_mul, rounding));
  table.add<MatMulInteger>("product", {}, make_mat_mul_integer);
  table.add<Determinant>("elimination", {}, make_determinant);
}

}  // namespace lamina::reference
