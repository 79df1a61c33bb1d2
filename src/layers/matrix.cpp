#include "lamina/layers/matrix.h"

#include <utility>

#include <cmath>
#include "layers/arithmetic.h"
#include "layers/define.h"

namespace lamina {
namespace {

/// A tensor seen as a stack of matrices.
struct Matrices {
  Shape batch;
  int64_t rows;
  int64_t columns;

  Shape shape() const {
    Shape result = batch;
    result.push_back(rows);
    result.push_back(columns);
    return result;
  }
};

Matrices as_matrices(const Operands& in, size_t slot, bool transposed = false) {
  in.require_rank_at_least(slot, 2);
  const Shape& shape = in[slot].shape;
  const size_t batch_rank = shape.rank() - 2;
  Matrices matrices{Shape(shape.extents().first(batch_rank)), shape[batch_rank], shape.back()};
  if (transposed) std::swap(matrices.rows, matrices.columns);
  return matrices;
}

Matrices product(const Matrices& a, const Matrices& b) {
  merge_extents(a.columns, b.rows, "the columns of a and the rows of b");
  return {broadcast(a.batch, b.batch), a.rows, b.columns};
}

Outputs infer(const FullyConnected& layer, const Operands& in) {
  const size_t output_axis = layer.inputs_major ? 1 : 0;
  require_product_types(in, output_axis);
  return {in.computed(dense_shape(in, output_axis))};
}

Matrices as_factor(const Operands& in, size_t slot, bool transpose, bool adjoint) {
  Matrices matrices = as_matrices(in, slot, transpose);
  if (!adjoint) return matrices;
  if (transpose) invalid("{} is both transposed and replaced by its adjugate", in.name(slot));
  require_real_data(in, slot);
  matrices.rows = matrices.columns =
      merge_extents(matrices.rows, matrices.columns, "an adjugate's rows and columns");
  return matrices;
}

Outputs infer(const BatchMatMul& layer, const Operands& in) {
  const Matrices a = as_factor(in, 0, layer.transpose_a, layer.adjoint_a);
  const Matrices b = as_factor(in, 1, layer.transpose_b, layer.adjoint_b);
  require_product_types(in, b.batch.rank() + (layer.transpose_b ? 0 : 1));
  return {in.computed(product(a, b).shape())};
}

void check_integer_factor(const Operands& in, size_t slot, int64_t zero_points) {
  in.require(is_8_bit(in[slot].type) && !in[slot].is_quantized(), slot, "plain int8 or uint8");
  const size_t zero_slot = slot + 2;
  if (!in.has(zero_slot)) return;
  in.require_same_type(zero_slot, slot);
  if (in[zero_slot].shape.rank() == 1 && in[zero_slot].shape[0] != 1) {
    in.require_shape(zero_slot, {zero_points});
  } else {
    in.require_one_element(zero_slot);
  }
}

Outputs infer(const MatMulInteger&, const Operands& in) {
  const Matrices result = product(as_matrices(in, 0), as_matrices(in, 1));
  check_integer_factor(in, 0, result.rows);
  check_integer_factor(in, 1, result.columns);
  return {{result.shape(), DataType::Int32}};
}

Outputs infer(const Determinant&, const Operands& in) {
  in.require_float(0);
  const Matrices matrices = as_matrices(in, 0);
  merge_extents(matrices.rows, matrices.columns, "the rows and the columns");
  return {in[0].with_shape(matrices.batch)};
}

double elimination_work(const Operation& operation) {
  const TensorInfo& matrices = operation.input(0);
  return static_cast<double>(matrices.elements()) * static_cast<double>(matrices.shape.back()) / 3;
}

/// For a product whose first factor has its depth last, unless the layer transposes it.
int64_t product_macs(const Operation& operation) {
  const Shape& a = operation.input(0).shape;
  const auto* layer = operation.layer().get_if<BatchMatMul>();
  const int64_t depth = layer != nullptr && layer->transpose_a ? a[a.rank() - 2] : a.back();
  return checked_mul(operation.output().shape.elements(), depth);
}

/// Each element of an adjugate is a determinant.
double adjugate_work(const Operation& operation) {
  const auto& layer = operation.as<BatchMatMul>();
  const auto work = [](const TensorInfo& matrices) {
    return static_cast<double>(matrices.elements()) * std::pow(matrices.shape.back(), 3);
  };
  return (layer.adjoint_a ? work(operation.input(0)) : 0) +
         (layer.adjoint_b ? work(operation.input(1)) : 0);
}

std::optional<ChannelAxes> dense_axes(const Operation& operation) {
  return {
      {operation.as<FullyConnected>().inputs_major ? 1U : 0U, operation.output().shape.rank() - 1}};
}

std::optional<ChannelAxes> matmul_axes(const Operation& operation) {
  const auto& layer = operation.as<BatchMatMul>();
  if (layer.adjoint_a || layer.adjoint_b) return std::nullopt;
  return {{operation.input(1).shape.rank() - (layer.transpose_b ? 2 : 1),
           operation.output().shape.rank() - 1}};
}

AxisSources product_sources(const Operation& operation, size_t, size_t axis) {
  const size_t from_end = operation.output().shape.rank() - axis;
  if (from_end > 2) return aligned_axes(operation, 2, axis);
  const size_t slot = from_end == 2 ? 0 : 1;
  const auto* layer = operation.layer().get_if<BatchMatMul>();
  const bool is_transposed =
      layer != nullptr && (slot == 0 ? layer->transpose_a : layer->transpose_b);
  return {{slot, operation.input(slot).shape.rank() - (is_transposed ? 3 - from_end : from_end)}};
}

}  // namespace

LAMINA_DEFINE_LAYER(FullyConnected,
                    .inputs = {"input", weight_slot("weights"), optional_weight_slot("bias")},
                    .macs = product_macs, .channel_axes = dense_axes, .axis_sources = keeps_rows);
LAMINA_DEFINE_LAYER(BatchMatMul, .inputs = {"a", "b"}, .macs = product_macs,
                    .extra_work = adjugate_work, .channel_axes = matmul_axes,
                    .axis_sources = product_sources);
LAMINA_DEFINE_LAYER(MatMulInteger,
                    .inputs = {"a", "b", optional_slot("a_zero"), optional_slot("b_zero")},
                    .macs = product_macs, .axis_sources = product_sources);
LAMINA_DEFINE_LAYER(Determinant, .extra_work = elimination_work);

}  // namespace lamina
