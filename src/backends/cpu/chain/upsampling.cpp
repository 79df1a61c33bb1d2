// The last layer of many segmentation models: a transposed convolution whose windows tile the
// output, with too few channels to fill a vector. All the outputs of an input pixel share one
// vector here.
#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "cpu/chain/method.h"
#include "cpu/products/gemm.h"
#include "cpu/simd/move.h"

namespace lamina::cpu {
namespace {

/// Whole vectors, so that the product stores no partial ones.
size_t count_columns(const Filter& filter, InstructionSet set) {
  return round_up(filter.taps() * filter.outputs(), float_lanes(set));
}

class UpsamplingOp final : public ChainOp {
 public:
  UpsamplingOp(const OpRecipe& recipe, const Filter& filter)
      : filter_(filter),
        columns_(count_columns(filter, recipe.set)),
        gemm_(recipe.set, OperandTypes::Float, columns_, filter.inputs()),
        move_(move_kernels(recipe.set)) {
    const std::string key = filter.weight_key(recipe.layer.operation().input(1));
    const std::string format = fmt::format("cpu upsampling {} {}", name_of(recipe.set), key);
    weights_ =
        recipe.layer.prepare(1, format, gemm_.packed_bytes(), [&](const void* from, std::byte* to) {
          const std::vector<float> matrix =
              by_tap(from, filter.inputs(), filter.tap_step, filter.output_step);
          gemm_.pack({matrix.data(), 1, filter.inputs()}, to);
        });
    biases_ = recipe.layer.prepare(
        2, format + " biases", columns_ * sizeof(float), [&](const void* from, std::byte* to) {
          std::ranges::copy(by_tap(from, 1, 0, 1), reinterpret_cast<float*>(to));
        });
  }

  size_t work_bytes(size_t /*rows*/) const override {
    return as_size(filter_.columns.input) * columns_ * sizeof(float);
  }

  void run(const Job& job) const override {
    const size_t stride = as_size(filter_.rows.stride);
    const size_t pixels = as_size(filter_.columns.input);
    const size_t run_bytes = as_size(filter_.columns.stride) * filter_.outputs() * sizeof(float);
    for (size_t y = job.rows.begin; y < job.rows.end; ++y) {
      if (y == job.rows.begin || y % stride == 0) {
        gemm_.multiply(job.input.at<float>(y / stride), filter_.inputs(), pixels, weights_.in(job),
                       biases_.in<float>(job), reinterpret_cast<float*>(job.work), columns_);
      }
      move_.copy(
          {job.work + y % stride * run_bytes, static_cast<ptrdiff_t>(columns_ * sizeof(float)),
           job.output.at(y), static_cast<ptrdiff_t>(run_bytes), pixels},
          run_bytes);
    }
  }

 private:
  /// `depth` values for each column, with columns in the order [tap][output channel].
  std::vector<float> by_tap(const void* values, size_t depth, size_t tap_step,
                            size_t output_step) const {
    std::vector<float> columns(columns_ * depth);
    float* to = columns.data();
    for (size_t tap = 0; tap < filter_.taps(); ++tap) {
      for (size_t output = 0; output < filter_.outputs(); ++output) {
        to = std::copy_n(static_cast<const float*>(values) + tap * tap_step + output * output_step,
                         depth, to);
      }
    }
    return columns;
  }

  Filter filter_;
  size_t columns_;
  Gemm gemm_;
  const MoveKernels& move_;
  Prepared weights_;
  Prepared biases_;
};

bool suits_upsampling(const Operation& operation, InstructionSet set) {
  const std::optional<Filter> filter = Filter::of(operation);
  const auto tiles = [](const WindowAxis& axis) {
    return axis.size == axis.stride && axis.dilation == 1 && axis.pad_before == 0 &&
           axis.pad_after == 0;
  };
  return filter && filter->transposed && filter->groups == 1 && tiles(filter->rows) &&
         tiles(filter->columns) && filter->outputs() < float_lanes(set) &&
         !operation.input(0).is_quantized() && operation.input(1).constant &&
         (!operation.has_input(2) || operation.input(2).constant);
}

void describe_upsampling(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  const Filter filter = *Filter::of(operation);
  kTransposed.describe(operation, set, tensor);
  tensor.row_cycles = vector_cycles(as_size(filter.columns.input) * (filter.inputs() + 8),
                                    count_columns(filter, set), set) /
                      static_cast<double>(filter.rows.stride);
}

std::unique_ptr<ChainOp> make_upsampling(const OpRecipe& recipe) {
  return std::make_unique<UpsamplingOp>(recipe, *Filter::of(recipe.layer.operation()));
}

}  // namespace

const Method kUpsampling{"upsampling", suits_upsampling, describe_upsampling, make_upsampling,
                         false};

}  // namespace lamina::cpu
