// Fully connected layers whose weights stay 16-bit floats, or codes in blocks.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "cpu/chain/method.h"
#include "cpu/products/gemm.h"
#include "lamina/half.h"

namespace lamina::cpu {
namespace {

OperandTypes compressed_operands(const Operation& operation) {
  using enum OperandTypes;
  const DataType type = operation.input(1).type;
  if (is_float(type)) return type == DataType::Float16 ? Halves : BFloats;
  if (operation.as<CompressedFullyConnected>().input_quantization == InputQuantization::Never)
    return is_4_bit(type) ? Codes4 : Codes8;
  return is_4_bit(type) ? BlocksByCodes4 : BlocksByCodes8;
}

/// Most models are trained in 16 bits, and a block's scale is one of its weights over a power of
/// two. Kept so, 4-bit weights are a tenth smaller, and a single row is that much faster.
ScaleType narrowest_type(std::span<const float> scales) {
  uint32_t bits = 0;
  for (const float scale : scales) bits |= std::bit_cast<uint32_t>(scale);
  if ((bits & 0xFFFFU) == 0) return ScaleType::BFloat;
  const auto is_half = [](float scale) { return static_cast<float>(Half(scale)) == scale; };
  return std::ranges::all_of(scales, is_half) ? ScaleType::Half : ScaleType::Float;
}

std::shared_ptr<const ScaleType> scale_type_of(KernelContext& context) {
  const bool has_blocks =
      context.constant(3) && context.operation().as<CompressedFullyConnected>().block != 0;
  if (!has_blocks) return std::make_shared<const ScaleType>(ScaleType::Float);
  return context.pack("cpu scale type", {3},
                      [&] { return narrowest_type(context.constant(3).value().values<float>()); });
}

Gemm compressed_gemm(const Operation& operation, const Filter& filter, InstructionSet set,
                     ScaleType scale_type) {
  const auto& layer = operation.as<CompressedFullyConnected>();
  const DataType type = operation.input(1).type;
  const auto lowest = static_cast<int32_t>(is_float(type) ? 0 : range_of(type).min);
  return {set, compressed_operands(operation), filter.outputs(), filter.inputs(),
          CodeBlocks{as_size(layer.block), operation.has_input(4), layer.zero_point - lowest,
                     scale_type}};
}

class CompressedOp final : public ChainOp {
 public:
  CompressedOp(const OpRecipe& recipe, const Filter& filter)
      : width_(as_size(filter.columns.output)),
        outputs_(filter.outputs()),
        windows_{kOneRun, filter.inputs(), filter.inputs()},
        scale_type_(scale_type_of(recipe.layer.context)),
        gemm_(compressed_gemm(recipe.layer.operation(), filter, recipe.set, *scale_type_)),
        fused_(recipe.epilogue),
        epilogue_(fused_.epilogue(recipe.output)),
        biases_(recipe.layer.copy(2)),
        weights_(pack(recipe, filter)) {}

  size_t work_bytes(size_t rows) const override { return gemm_.work_bytes(rows * width_); }

  void run(const Job& job) const override {
    gemm_.multiply({.windows = &windows_,
                    .input = job.input.at(job.rows.begin),
                    .pixels = job.pixels(gemm_.columns() * sizeof(float)),
                    .weights = weights_.in(job),
                    .biases = biases_.in(job),
                    .epilogue = &epilogue_,
                    .destination = job.destination(job.rows.begin),
                    .output_step = outputs_,
                    .columns = job.channels,
                    .work = job.work});
  }

 private:
  Prepared pack(const OpRecipe& recipe, const Filter& filter) const {
    const KernelContext& context = recipe.layer.context;
    const TensorInfo& info = context.operation().input(1);
    const std::string format = fmt::format("cpu compressed {} {} {}", float_lanes(recipe.set),
                                           context.operation().as<CompressedFullyConnected>().block,
                                           filter.weight_key(info));
    return recipe.layer.pack({1, 3, 4}, format, gemm_.packed_bytes(), [&](std::byte* to) {
      const auto value = [&](size_t slot) {
        return context.constant(slot) ? context.constant(slot).value() : Tensor();
      };
      const Tensor codes = value(1);
      const Tensor scales = value(3);
      const Tensor zeros = value(4);
      gemm_.pack({.data = codes.data(),
                  .depth_step = filter.input_step,
                  .column_step = filter.output_step,
                  .format = format_of(info),
                  .block_scales = static_cast<const float*>(scales.data()),
                  .block_zero_points = static_cast<const uint8_t*>(zeros.data())},
                 to);
    });
  }

  size_t width_;
  size_t outputs_;
  Windows windows_;
  /// Held so that later plans need not read the scales.
  std::shared_ptr<const ScaleType> scale_type_;
  Gemm gemm_;
  FusedEpilogue fused_;
  Epilogue epilogue_;
  Prepared biases_;
  Prepared weights_;
};

bool keeps_blocks(const Operation& operation, InstructionSet /*set*/) {
  const auto* layer = operation.layer().get_if<CompressedFullyConnected>();
  return layer != nullptr && !sums_whole_rows(layer->input_quantization);
}

void describe_compressed(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  const Filter filter = *Filter::of(operation);
  const Gemm gemm = compressed_gemm(operation, filter, set, ScaleType::Float);
  const bool quantizes = quantizes_blocks(gemm.kernel().operands);
  tensor.row_cycles = vector_cycles(tensor.shape.width * static_cast<size_t>(gemm.cost() + 4),
                                    filter.outputs(), set);
  tensor.weight_bytes = gemm.packed_bytes();
  // Each call expands the weights again, or each share quantises the input again.
  tensor.fewest_pixels = quantizes ? 48 : 192;
  tensor.repeated_cycles = quantizes ? vector_cycles(16, operation.input(0).elements(), set) : 0;
  tensor.channel_shares = gemm.panels();
}

std::unique_ptr<ChainOp> make_compressed(const OpRecipe& recipe) {
  return std::make_unique<CompressedOp>(recipe, *Filter::of(recipe.layer.operation()));
}

}  // namespace

const Method kCompressed{"compressed gemm", keeps_blocks, describe_compressed, make_compressed};

}  // namespace lamina::cpu
