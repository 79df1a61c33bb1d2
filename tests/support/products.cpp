#include "support/products.h"

#include <random>

#include "lamina/backend/elements.h"

namespace lamina::test {
namespace {

using cpu::OperandTypes;

constexpr int32_t kInputZeroPoint = 3;
constexpr int32_t kCodeZeroPoint = -2;

bool has_codes(OperandTypes operands) {
  return cpu::is_compressed(operands) && cpu::weight_bits(operands) < 16;
}

DataType input_type(OperandTypes operands) {
  if (operands == OperandTypes::Int32) return DataType::Int32;
  if (operands == OperandTypes::Bytes) return cpu::kNeon ? DataType::Int8 : DataType::UInt8;
  return cpu::input_bytes(operands) == 2 ? DataType::Int16 : DataType::Float32;
}

DataType weight_type(OperandTypes operands) {
  if (operands == OperandTypes::Float || operands == OperandTypes::InHalves)
    return DataType::Float32;
  if (operands == OperandTypes::Int32) return DataType::Int32;
  if (operands == OperandTypes::Halves) return DataType::Float16;
  if (operands == OperandTypes::BFloats) return DataType::BFloat16;
  return cpu::weight_bits(operands) == 4 ? DataType::Int4 : DataType::Int8;
}

/// Half precision holds whole numbers up to 2,048, which is 64 times 4 times 8.
int largest_input(OperandTypes operands) { return operands == OperandTypes::InHalves ? 4 : 127; }

Tensor room_for(size_t count, DataType type) {
  return Tensor({{static_cast<int64_t>(count)}, type});
}

/// Whole numbers from `low` to `high`, as far as the type holds them.
Tensor whole_numbers(size_t count, DataType type, int low, int high) {
  Tensor tensor = room_for(count, type);
  const ElementWriter writer(tensor.info(), tensor.data());
  std::minstd_rand random(count);
  for (size_t i = 0; i < count; ++i)
    writer.set_real(i, low + static_cast<int>(random() % (high - low + 1)));
  return tensor;
}

cpu::Gemm gemm_for(const cpu::ProductKernel& kernel, const ProductShape& shape) {
  if (kernel.form == cpu::ProductForm::ByChannel)
    return {kernel.needs, kernel.operands, shape.columns, 1, shape.depth, kernel.form};
  if (!cpu::is_compressed(kernel.operands))
    return {kernel.needs, kernel.operands, shape.columns, shape.depth, 1, kernel.form};
  if (!has_codes(kernel.operands))
    return {kernel.needs, kernel.operands, shape.columns, shape.depth, cpu::CodeBlocks{}};
  const int32_t middle = 1 << (cpu::weight_bits(kernel.operands) - 1);
  return {kernel.needs, kernel.operands, shape.columns, shape.depth,
          cpu::CodeBlocks{shape.block, shape.has_zero_points, kCodeZeroPoint + middle}};
}

}  // namespace

ProductProblem::ProductProblem(const cpu::ProductKernel& kernel, const ProductShape& shape)
    : operands_(kernel.operands),
      shape_(shape),
      blocks_(shape.block > 0 ? divide_rounding_up(shape.depth, shape.block) : 1),
      gemm_(gemm_for(kernel, shape)),
      channels_(kernel.form == cpu::ProductForm::ByChannel ? shape.columns : 1),
      run_length_(kernel.form == cpu::ProductForm::ByChannel ? 1 : shape.depth),
      input_(whole_numbers(shape.pixels * shape.depth * channels_ + cpu::kMostBytesPastRun,
                           input_type(operands_), -largest_input(operands_),
                           largest_input(operands_))),
      packed_(room_for(gemm_.packed_bytes(), DataType::UInt8)),
      work_(room_for(gemm_.work_bytes(shape.pixels), DataType::UInt8)),
      output_(room_for(shape.pixels * shape.columns,
                       is_float(input_.type()) ? DataType::Float32 : DataType::Int32)) {
  for (size_t k = 0; k < shape.depth; k += run_length_) {
    input_runs_.push_back(k * channels_);
    weight_runs_.push_back(weight_index(0, k, shape.depth));
  }
  const int largest =
      cpu::weight_bits(operands_) == 4 || operands_ == OperandTypes::InHalves ? 7 : 127;
  weights_ =
      whole_numbers(shape.columns * shape.depth, weight_type(operands_), -largest - 1, largest);
  if (has_codes(operands_)) {
    scales_ = whole_numbers(shape.columns * blocks_, DataType::Float32, -2, 2);
    if (shape.has_zero_points)
      block_zero_points_ = whole_numbers(shape.columns * blocks_, DataType::Int8, -8, 7);
  } else if (shape.has_zero_points && weights_.type() == DataType::Int8 &&
             operands_ != OperandTypes::Int16Int8) {
    for (size_t column = 0; column < shape.columns; ++column)
      zero_points_.push_back(static_cast<int32_t>(column % 7) - 3);
  }
  // With this in each block, quantising changes nothing.
  for (size_t i = 0; cpu::quantizes_blocks(operands_) && i < shape.pixels * shape.depth; ++i) {
    if (i % shape.depth % kInputBlock == 0) input_.values<float>()[i] = 127;
  }
  pack_to(packed_.bytes().data());
}

cpu::WeightSource ProductProblem::source() const {
  return {weights_.data(),
          weight_index(0, 1, shape_.depth),
          weight_index(1, 0, shape_.depth),
          is_float(weights_.type()) ? cpu::Format::Float : cpu::Format::Int8,
          weight_runs_,
          zero_points_,
          static_cast<const float*>(scales_.data()),
          static_cast<const uint8_t*>(block_zero_points_.data())};
}

void ProductProblem::run(const std::byte* weights) {
  const cpu::Windows windows{input_runs_, run_length_, shape_.depth * channels_};
  const cpu::Epilogue plain{is_float(output_.type()) ? cpu::Format::Float : cpu::Format::Int32};
  gemm_.multiply({.windows = &windows,
                  .input = input_.data(),
                  .pixels = shape_.pixels,
                  .weights = weights != nullptr ? weights : packed_.bytes().data(),
                  .biases = nullptr,
                  .epilogue = &plain,
                  .destination = {output_.data()},
                  .output_step = shape_.columns,
                  .input_zero_point = operands_ == OperandTypes::Bytes ? kInputZeroPoint : 0,
                  .work = work_.bytes().data()});
}

size_t ProductProblem::weight_index(size_t column, size_t k, size_t length) const {
  return shape_.inputs_major ? k * shape_.columns + column : column * length + k;
}

double ProductProblem::weight(size_t column, size_t k) const {
  const auto at = [](const Tensor& tensor, size_t index) {
    return ElementReader(tensor.info(), tensor.data()).real(index);
  };
  const double stored = at(weights_, weight_index(column, k, shape_.depth));
  if (!scales_) return stored - cpu::zero_point_of(zero_points_, column);
  const size_t entry = weight_index(column, shape_.block > 0 ? k / shape_.block : 0, blocks_);
  return (stored - (block_zero_points_ ? at(block_zero_points_, entry) : kCodeZeroPoint)) *
         at(scales_, entry);
}

std::vector<double> ProductProblem::expected() const {
  const std::vector<double> input = input_.to_reals();
  const double zero_point = operands_ == OperandTypes::Bytes ? kInputZeroPoint : 0;
  std::vector<double> sums(shape_.pixels * shape_.columns);
  for (size_t column = 0; column < shape_.columns; ++column) {
    for (size_t k = 0; k < shape_.depth; ++k) {
      const double factor = weight(column, k);
      for (size_t pixel = 0; pixel < shape_.pixels; ++pixel)
        sums[pixel * shape_.columns + column] +=
            (input[(pixel * shape_.depth + k) * channels_ + column % channels_] - zero_point) *
            factor;
    }
  }
  return sums;
}

std::vector<const cpu::ProductKernel*> runnable_product_kernels() {
  std::vector<const cpu::ProductKernel*> kernels;
  for (const cpu::InstructionSet set : cpu::runnable_instruction_sets()) {
    for (const cpu::ProductKernel& row : cpu::product_table(set)) {
      if (row.needs == set) kernels.push_back(&row);
    }
  }
  return kernels;
}

}  // namespace lamina::test
