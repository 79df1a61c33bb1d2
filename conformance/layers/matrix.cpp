#include "lamina/layers/matrix.h"

#include <cmath>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"

namespace lamina::conformance {
namespace {

Values weight_values(const Draft& draft, int64_t depth) {
  if (!draft.kind().is_real()) return {};
  const double limit = 2 / std::sqrt(static_cast<double>(depth) + 1);
  return {-limit, limit};
}

TensorInfo quantized_weights(Draft& draft, DataType data, const Shape& shape, size_t channel_axis,
                             const Values& values) {
  if (!is_8_bit(data) && draft.one_in(5)) return draft.describe({data, true}, shape, values);
  const bool is_unsigned = data == DataType::UInt8 ? !draft.one_in(4) : draft.one_in(8);
  const DataType type = is_unsigned ? DataType::UInt8 : DataType::Int8;
  const bool is_symmetric = is_unsigned ? draft.one_in(4) : !draft.one_in(4);
  const int64_t count = draft.one_in(is_unsigned ? 4 : 2) ? shape[channel_axis] : 1;
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  for (int64_t channel = 0; channel < count; ++channel) {
    const Quantization one = input_quantization(type, values, draft.style(), draft);
    scales.push_back(one.scale() * (count > 1 ? draft.pick({0.5F, 1.0F, 1.0F}) : 1));
    zero_points.push_back(is_symmetric ? (is_unsigned ? 128 : 0) : one.zero_point());
  }
  return {shape, type, Quantization(scales, zero_points, channel_axis)};
}

TensorInfo bias_for(Draft& draft, const TensorInfo& data, const TensorInfo& weights,
                    int64_t channels) {
  if (!data.quantization) return {{channels}, data.type};
  std::vector<float> scales;
  for (const float scale : weights.quantization.scales()) {
    scales.push_back(data.quantization.scale() * scale);
  }
  const bool is_wide = !is_8_bit(data.type) && (draft.flip() || !is_8_bit(weights.type));
  return {{channels}, is_wide ? DataType::Int64 : DataType::Int32, Quantization(scales, {}, 0)};
}

int64_t any_depth(Draft& draft) {
  if (draft.is_large()) return draft.between(200, 700);
  return draft.one_in(40) ? 0 : draft.extent();
}

int64_t any_width(Draft& draft) {
  return draft.is_large() ? draft.between(30, 130) : draft.extent(65);
}

void fully_connected(Draft& draft) {
  Shape shape = Shape::unknown(draft.pick<size_t>({0, 1, 1, 1, 2, 3, 5}));
  int64_t room = draft.by_size(4, 14, 40);
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    shape[axis] = draft.one_in(3) ? 1 : draft.between(1, room);
    room /= shape[axis];
    if (draft.one_in(50)) shape[axis] = 0;
  }
  shape.push_back(any_depth(draft));
  const TensorId input = draft.input(shape);
  add_fully_connected(draft, input, any_width(draft));
}

Shape matrices(Shape batch, int64_t rows, int64_t columns, bool transposed = false) {
  batch.push_back(transposed ? columns : rows);
  batch.push_back(transposed ? rows : columns);
  return batch;
}

struct Product {
  Shape batch{};
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
};

Product any_product(Draft& draft) {
  Product product{.rows = draft.is_large() ? draft.between(5, 40) : draft.extent(17),
                  .depth = any_depth(draft) / draft.by_size(1, 1, 2),
                  .columns = any_width(draft)};
  if (!draft.is_large() && draft.one_in(40)) product.rows = 0;
  const int64_t macs = product.rows * product.depth * product.columns;
  int64_t room = draft.by_size(60, 12'000, 1'500'000) / (macs + 1) + 1;
  for (size_t axis = draft.pick<size_t>({0, 0, 1, 1, 2, 2, 4}); axis > 0; --axis) {
    product.batch.push_back(draft.between(1, std::min<int64_t>(room, 3)));
    room /= product.batch.back();
  }
  return product;
}

void batch_matmul(Draft& draft) {
  Product product = any_product(draft);
  BatchMatMul layer{.transpose_a = draft.one_in(3), .transpose_b = draft.one_in(3)};
  if (is_float(draft.kind().type) && !draft.is_large() && draft.one_in(10)) {
    layer = {.adjoint_a = draft.flip(), .adjoint_b = draft.flip()};
    product.rows = product.depth = product.columns = draft.between(1, 4);
  }
  const TensorId a = draft.input(
      matrices(draft.part_of(product.batch), product.rows, product.depth, layer.transpose_a));
  const TensorId b = draft.operand(
      matrices(draft.part_of(product.batch), product.depth, product.columns, layer.transpose_b),
      weight_values(draft, product.depth));
  draft.compute(layer, {a, b});
}

void matmul_integer(Draft& draft) {
  const Product product = any_product(draft);
  const DataType b_type = draft.any_kind(kBytes).type;
  const Values bytes = anything(-13, 13);
  const auto zero_points = [&](DataType type, int64_t count) {
    if (draft.one_in(4)) return kAbsent;
    const Shape shape = draft.pick({Shape{}, Shape{1}, Shape{count}});
    return draft.operand_of({shape, type}, bytes);
  };
  draft.add(
      MatMulInteger{},
      {draft.input(matrices(draft.part_of(product.batch), product.rows, product.depth), bytes),
       draft.operand_of(
           {matrices(draft.part_of(product.batch), product.depth, product.columns), b_type}, bytes),
       zero_points(draft.kind().type, product.rows), zero_points(b_type, product.columns)});
}

void determinant(Draft& draft) {
  const int64_t order = draft.one_in(30) ? 0 : draft.between(1, draft.by_size(2, 5, 7));
  const Shape batch = draft.pick({Shape{}, Shape{3}, Shape{2, 1, 2}});
  draft.add(Determinant{}, {draft.input(matrices(batch, order, order), {-1, 1})});
}

}  // namespace

std::vector<TensorId> with_weights(Draft& draft, TensorId input, const Shape& weights,
                                   size_t channel_axis, int64_t depth) {
  const TensorInfo data = draft.info(input);
  const Values values = weight_values(draft, depth);
  const TensorInfo info = data.quantization
                              ? quantized_weights(draft, data.type, weights, channel_axis, values)
                              : data.with_shape(weights);
  std::vector<TensorId> inputs{input, draft.weight_of(info, values)};
  if (!draft.one_in(4)) {
    inputs.push_back(draft.weight_of(bias_for(draft, data, info, weights[channel_axis]), {-1, 1}));
  }
  return inputs;
}

TensorId add_fully_connected(Draft& draft, TensorId input, int64_t outputs) {
  const FullyConnected layer{.inputs_major = draft.one_in(3)};
  const int64_t depth = draft.shape_of(input).back();
  const Shape weights = matrices({}, outputs, depth, layer.inputs_major);
  return draft.compute(layer,
                       with_weights(draft, input, weights, layer.inputs_major ? 1 : 0, depth));
}

void add_matrix_generators(GeneratorTable& table) {
  table.add<FullyConnected>(kProducts, fully_connected, sum_bound, 8);
  table.add<BatchMatMul>(kProducts, batch_matmul, matmul_bound, 6);
  table.add<MatMulInteger>(kBytes, matmul_integer, moved_bound, 4);
  table.add<Determinant>(kFloats, determinant, sensitivity_bound);
}

}  // namespace lamina::conformance
