// Fully connected layers that quantise each row of their input, and multiply bytes.

#include <algorithm>
#include <cmath>

#include "cpu/chain/filter_op.h"
#include "lamina/backend/checkpoint.h"

namespace lamina::cpu {
namespace {

/// They are quantised and multiplied while they are in cache.
constexpr size_t kRowsAtOnce = 96;
/// Symmetric values, as the uint8 that a dynamic product reads.
constexpr int32_t kMiddleByte = 128;

class QuantizedRowsOp final : public FilterOp {
 public:
  QuantizedRowsOp(const OpRecipe& recipe, const Filter& filter)
      : FilterOp(recipe, filter),
        kernels_(row_kernels(recipe.set)),
        windows_{kOneRun, filter.inputs(), filter.inputs()} {
    add_phase({0}, {0});
    pack(recipe, "runs of 1");
  }

  size_t work_bytes(size_t rows) const override {
    return (kRowsAtOnce * sizeof(float)) +
           (std::min(rows * as_size(filter_.columns.output), kRowsAtOnce) * row_bytes());
  }

  void run(const Job& job) const override {
    auto* const scales = reinterpret_cast<float*>(job.work);
    std::byte* const codes = job.work + (kRowsAtOnce * sizeof(float));
    const float* input = job.input.at<float>(job.rows.begin);
    Job symmetric = job;
    symmetric.range = {1, kMiddleByte};
    Product product{};
    product.windows = &windows_;
    product.input = codes;
    product.output_step = filter_.outputs();
    product.dequantization.pixel_factors = scales;
    const size_t pixels = job.pixels(filter_.outputs() * sizeof(float));
    const size_t blocks = divide_rounding_up(pixels, kRowsAtOnce);
    for (size_t block = 0; block < blocks; ++block) {
      const Interval rows = Share{block, blocks}.of(pixels);
      for (size_t row = 0; row < rows.size(); ++row, input += filter_.inputs())
        scales[row] = quantize(input, codes + (row * row_bytes()));
      product.pixels = rows.size();
      product.destination =
          job.destination(job.rows.begin).advanced(rows.begin * filter_.outputs(), Format::Float);
      multiply(symmetric, phases_[0], product);
      checkpoint(rows.size() * filter_.inputs() * filter_.outputs());
    }
  }

 private:
  size_t row_bytes() const { return filter_.inputs() * input_bytes(operands_); }

  /// Returns the scale.
  float quantize(const float* row, std::byte* to) const {
    const size_t count = filter_.inputs();
    const Bounds bounds = kernels_.find_bounds(row, count);
    const float peak = std::isnan(bounds.high) ? bounds.high : std::max(-bounds.low, bounds.high);
    const DynamicRange range{scale_spanning(peak, INT8_MAX), kMiddleByte};
    if (operands_ == OperandTypes::Bytes) {
      kernels_.quantize_to_bytes(row, range, Format::ProductByte, reinterpret_cast<uint8_t*>(to),
                                 count);
    } else {
      kernels_.quantize_to_int16(row, range, reinterpret_cast<int16_t*>(to), count);
    }
    return range.scale;
  }

  const RowKernels& kernels_;
  Windows windows_;
};

bool quantizes_rows(const Operation& operation, InstructionSet /*set*/) {
  const auto* layer = operation.layer().get_if<CompressedFullyConnected>();
  return layer != nullptr && layer->input_quantization == InputQuantization::ByRow;
}

void describe_quantized_rows(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  describe_filter(operation, set, tensor);
  tensor.repeated_cycles = vector_cycles(16, operation.input(0).elements(), set);
}

std::unique_ptr<ChainOp> make_quantized_rows(const OpRecipe& recipe) {
  return std::make_unique<QuantizedRowsOp>(recipe, *Filter::of(recipe.layer.operation()));
}

}  // namespace

const Method kQuantizedRows{"hybrid gemm", quantizes_rows, describe_quantized_rows,
                            make_quantized_rows};

}  // namespace lamina::cpu
