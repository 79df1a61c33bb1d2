// Padding and resizing. The host works out which cells each output cell reads, so that they are the
// same as on every other backend.

#include <functional>

#include "lamina/backend/quantized.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/resize.h"
#include "layers/index_geometry.h"
#include "opencl/layers/table.h"

namespace lamina::opencl {
namespace {

/// Keeps the tables within the smallest allocation that a device may have.
constexpr int64_t kLongestAxis = int64_t{1} << 21;

/// `source(axis, cell)` is the input cell that an output cell reads, or -1 for `filler`.
void select_cells(Builder& builder, ValueId input, ValueId filler,
                  const std::function<int64_t(size_t axis, int64_t cell)>& source) {
  const TensorInfo& output = builder.operation().output();
  SelectArguments arguments{};
  std::vector<int32_t> offsets;
  for (size_t axis = output.shape.rank(); axis-- > 0;) {
    arguments.extents[arguments.rank++] = static_cast<int>(output.shape[axis]);
    const int64_t stride = stride_of(builder.operation().input(0).shape, axis);
    for (int64_t cell = 0; cell < output.shape[axis]; ++cell) {
      const int64_t from = source(axis, cell);
      offsets.push_back(static_cast<int32_t>(from < 0 ? -1 : from * stride));
    }
  }
  builder.launch("select_cells", output.type, output.shape.elements(), arguments,
                 {builder.output(), input, builder.table(offsets), filler});
}

void lower_pad(Builder& builder) {
  const Operation& operation = builder.operation();
  const auto& layer = operation.as<Pad>();
  const std::array<uint8_t, 4> zero{
      static_cast<uint8_t>(operation.output().quantization.zero_point())};
  const ValueId filler = operation.has_input(1) ? builder.input(1) : builder.table(zero);
  select_cells(builder, builder.input(0), filler, [&](size_t axis, int64_t cell) {
    const int64_t position = cell - layer.before[axis];
    const int64_t extent = operation.input(0).shape[axis];
    if (position >= 0 && position < extent) return position;
    return layer.mode == PadMode::Constant ? -1 : padded_index(layer.mode, position, extent);
  });
}

ResizeSample sample_at(const Operation& operation, size_t axis, int64_t cell) {
  return resize_sample(operation.as<Resize>(), cell, operation.input(0).shape[axis],
                       operation.output().shape[axis]);
}

void lower_nearest(Builder& builder) {
  const Operation& operation = builder.operation();
  const TensorInfo& from = operation.input(0);
  const Quantization& wanted = operation.output().quantization;
  ValueId input = builder.input(0);
  if (from.quantization != wanted) {
    const Operation by_real_value(Activation{ActivationFunction::Linear, 1, 0}, {from},
                                  {&wanted, 1});
    input = builder.temporary(from.bytes());
    builder.look_up(lookup_table(by_real_value), from.shape.elements(), builder.input(0), input);
  }
  select_cells(builder, input, kNoValue, [&](size_t axis, int64_t cell) {
    return axis == 1 || axis == 2 ? sample_at(operation, axis, cell).low : cell;
  });
}

void lower_bilinear(Builder& builder) {
  const Operation& operation = builder.operation();
  const TensorInfo& input = operation.input(0);
  const TensorInfo& output = operation.output();
  std::vector<Sample> samples;
  for (const size_t axis : {1U, 2U}) {
    for (int64_t cell = 0; cell < output.shape[axis]; ++cell) {
      const auto [low, high, weight] = sample_at(operation, axis, cell);
      samples.push_back({static_cast<int>(low), static_cast<int>(high), weight});
    }
  }
  const BilinearArguments arguments{
      .input_height = static_cast<int>(input.shape[1]),
      .input_width = static_cast<int>(input.shape[2]),
      .height = static_cast<int>(output.shape[1]),
      .width = static_cast<int>(output.shape[2]),
      .channels = static_cast<int>(output.shape[3]),
      .factor = input.quantization.scale() / output.quantization.scale(),
      .input = format_of(input),
      .output = format_of(output)};
  builder.launch({by_channel_tiles("bilinear", output)}, arguments,
                 {builder.output(), builder.in_vectors(builder.input(0), output.shape[3]),
                  builder.table(samples)});
}

void lower_resize(Builder& builder) {
  const bool nearest = builder.operation().as<Resize>().method == ResizeMethod::Nearest;
  nearest ? lower_nearest(builder) : lower_bilinear(builder);
}

std::optional<Refusal> tables_fit(const Operation& operation) {
  if (!operation.is_static()) return std::nullopt;  // The rule on sizes refuses that.
  for (size_t axis = 0; axis < operation.output().shape.rank(); ++axis) {
    const Rule rule = extent_at_most(output(0), static_cast<int>(axis), kLongestAxis);
    if (std::optional<Refusal> refusal = rule(operation)) return refusal;
  }
  return std::nullopt;
}

}  // namespace

void add_resampling_layers(LayerTable& table) {
  table.add<Pad>(takes_elements() + std::vector<Rule>{is_per_tensor(input(0)), tables_fit},
                 lower_pad);
  table.add<Resize>(takes_reals() + std::vector<Rule>{channels_last(), tables_fit}, lower_resize);
}

}  // namespace lamina::opencl
