#include "opencl/layers/filter_launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lamina/backend/elements.h"
#include "lamina/backend/quantized.h"
#include "opencl/layers/fusion.h"
#include "opencl/layers/table.h"
#include "opencl/layers/tiles.h"

namespace lamina::opencl {
namespace {

struct ChannelTables {
  ValueId zeros = kNoValue;
  ValueId scales = kNoValue;
  std::string_view staging_macros{};
};

/// For each output channel, the weights' zero point and the factor to the output's units.
ChannelTables quantized_tables(Builder& builder, int64_t depth) {
  const Operation& operation = builder.operation();
  const Quantization& weights = operation.input(1).quantization;
  const int flip = format_of(operation.input(1)).flip;
  std::vector<int16_t> zeros;
  std::vector<float> scales;
  for (size_t channel = 0; std::cmp_less(channel, operation.output().shape.back()); ++channel) {
    zeros.push_back(static_cast<int16_t>(weights.zero_point(channel) + flip));
    scales.push_back(product_scale(operation.input(0).quantization.scale(), weights.scale(channel),
                                   operation.output().quantization.scale()));
  }
  // The four bytes of a dot product must lie in one tap.
  const bool uses_dots = builder.device().has_dot_product && depth % 4 == 0;
  return {builder.table(zeros), builder.table(scales), uses_dots ? kDotProductMacro : ""};
}

/// For each channel, the power of two at or below its largest weight. In these units, small weights
/// survive in half precision.
std::vector<float> weight_units(const Tensor& weights, size_t axis) {
  const Shape& shape = weights.info().shape;
  const auto inner = static_cast<size_t>(shape.elements(axis + 1, shape.rank()));
  const ElementReader reader(weights.info(), weights.data());
  std::vector<float> units(static_cast<size_t>(shape[axis]));
  for (size_t index = 0, count = weights.info().elements(); index < count; ++index) {
    float& peak = units[index / inner % units.size()];
    const auto size = static_cast<float>(std::abs(reader.stored(index)));
    if (std::isfinite(size)) peak = std::max(peak, size);
  }
  for (float& unit : units) unit = std::ldexp(1.0F, std::clamp(std::ilogb(unit), -126, 126));
  return units;
}

ChannelTables channel_tables(Builder& builder, const Filter& filter) {
  if (filter.coding) return {filter.coding->zeros, filter.coding->scales};
  if (builder.operation().output().is_quantized()) return quantized_tables(builder, filter.depth);
  const ConstantData weights = builder.constant(1);
  if (!builder.options().multiplies_halves || !weights || !filter.weight_channel_axis) return {};
  const size_t axis = *filter.weight_channel_axis;
  const std::string format =
      fmt::format("units {} {}", axis, to_string(builder.operation().input(1).shape));
  return {
      .scales = builder.packed(format, {1}, [&] { return weight_units(weights.value(), axis); }),
      .staging_macros = " -DHALVES"};
}

std::string macros_of(const Filter& filter, int64_t columns) {
  // Where weights have blocks, each block starts its own vectors of the input.
  const bool has_blocks = filter.coding && filter.coding->bits < 16;
  return (filter.coding ? fmt::format(" -DCODE_BITS={}", filter.coding->bits) : "") +
         aligned_macro(4, std::gcd(filter.depth, has_blocks ? filter.coding->block : 0)) +
         aligned_macro(kTileChannels, columns);
}

bool is_one_to_one(const WindowAxis& axis) {
  return axis.size == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.input == axis.output;
}

}  // namespace

void launch_filter(Builder& builder, const Filter& filter) {
  const Operation& operation = builder.operation();
  const TensorInfo& output = operation.output();
  const int64_t columns = output.shape.back() / filter.groups;
  const int64_t pixels = output.shape.elements() / output.shape.back() / filter.batch_count;
  const FusedEpilogue fused = fuse_epilogue(builder);
  const Coding coding = filter.coding.value_or(Coding{0});
  const FilterArguments arguments{
      .y = axis_of(filter.axes[0]),
      .x = axis_of(filter.axes[1]),
      .transposed = filter.transposed ? 1 : 0,
      .is_pointwise = std::ranges::all_of(filter.axes, is_one_to_one) ? 1 : 0,
      .pixels = static_cast<int>(pixels),
      .input_channels = static_cast<int>(filter.input_channels),
      .groups = static_cast<int>(filter.groups),
      .depth = static_cast<int>(filter.depth),
      .columns = static_cast<int>(columns),
      .batches = loops_of(filter.batches),
      .input = format_of(operation.input(0)),
      .weight_flip = filter.coding ? 0 : format_of(operation.input(1)).flip,
      .block = static_cast<int>(coding.block),
      .is_bfloat = coding.is_bfloat ? 1 : 0,
      .epilogue = fused.epilogue};
  const ChannelTables tables = channel_tables(builder, filter);
  const Products products{.count = filter.batch_count * filter.groups,
                          .pixels = pixels,
                          .columns = columns,
                          .depth = filter.depth,
                          .taps = filter.axes[0].size * filter.axes[1].size,
                          .is_depthwise = filter.is_depthwise,
                          .element_size = size_of(output.type),
                          .macros = fused.macros + macros_of(filter, columns),
                          .staging_macros = std::string(tables.staging_macros)};
  const auto by_channel = [&](ValueId value) { return builder.in_vectors(value, columns); };
  builder.launch(
      tile_variants(products, builder.device(), builder.options()), arguments,
      {builder.output(), filter.is_depthwise ? by_channel(filter.input) : filter.input,
       by_channel(filter.weights), by_channel(builder.input(2)), by_channel(fused.residual),
       by_channel(fused.slopes), tables.zeros, tables.scales});
}

}  // namespace lamina::opencl
