// Layers that fold lines or windows of elements.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "lamina/backend/quantized.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/pooling.h"
#include "lamina/layers/reduction.h"
#include "layers/extents.h"
#include "layers/index_geometry.h"
#include "opencl/layers/table.h"

namespace lamina::opencl {
namespace {

using AxisSet = std::array<bool, Shape::kMaxRank>;

/// The lines that run through the `folded` axes.
Teams lines_of(const Shape& shape, const AxisSet& folded) {
  Shape kept = shape;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (folded[axis]) kept[axis] = 1;
  }
  Walk lines;
  Walk elements;
  int64_t length = 1;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    const int64_t stride = stride_of(shape, axis);
    lines.loop(kept[axis], {stride_of(kept, axis), stride});
    if (!folded[axis]) continue;
    elements.loop(shape[axis], {stride});
    length *= shape[axis];
  }
  return {static_cast<int>(kept.elements()), elements.row().strides[0] != 1 ? 1 : 0,
          static_cast<int>(length), loops_of(lines), loops_of(elements)};
}

/// A kernel on the frame of kernels/teams.cl, for each size of work-group from the largest down.
std::vector<Variant> in_teams(std::string_view kernel, const Teams& teams, const Builder& builder) {
  // Larger teams spend longer pooling, so they are only as large as it takes to fill the device.
  // A team also reads memory in one piece, unless it is the lines that lie side by side.
  const int64_t wanted =
      std::max<int64_t>(builder.device().resident_items() / std::max(teams.count, 1),
                        teams.across != 0 ? 1 : kSmallestGroup);
  const auto size = std::bit_floor<size_t>(std::clamp<int64_t>(teams.length / 2, 1, wanted));
  std::vector<Variant> variants;
  for (size_t group = kLargestGroup; group >= kSmallestGroup; group /= 2) {
    variants.push_back({{kernel, size_of(builder.operation().output().type)},
                        static_cast<size_t>(teams.count) * std::min(size, group),
                        group});
  }
  return variants;
}

AxisSet axes_between(size_t first, size_t end) {
  AxisSet axes{};
  std::fill(axes.begin() + first, axes.begin() + end, true);
  return axes;
}

void launch_reduce(Builder& builder, ReduceOperation function, const AxisSet& folded) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const TensorInfo& input = builder.operation().input(0);
  const TensorInfo& output = builder.operation().output();
  const Teams teams = lines_of(input.shape, folded);
  const ReduceArguments arguments{
      .teams = teams,
      .operation = static_cast<int>(function),
      .identity = function == ReduceOperation::Max    ? -kInfinity
                  : function == ReduceOperation::Min  ? kInfinity
                  : function == ReduceOperation::Mean ? std::numeric_limits<float>::quiet_NaN()
                                                      : 0,
      .factor = mean_scale(input.quantization.scale(), output.quantization.scale(),
                           function == ReduceOperation::Mean ? teams.length : 1),
      .input = format_of(input),
      .output = format_of(output)};
  builder.launch(in_teams("reduce", teams, builder), arguments,
                 {builder.output(), builder.input(0)});
}

void lower_reduce(Builder& builder) {
  const auto& layer = builder.operation().as<Reduce>();
  launch_reduce(builder, layer.operation,
                reduced_axes(layer, builder.operation().input(0).shape.rank()));
}

std::array<WindowAxis, 2> pooling_axes(const Operation& operation) {
  const auto& layer = operation.as<Pooling2d>();
  const size_t first = layer.layout == Layout::ChannelsLast ? 1 : 2;
  const Shape& shape = operation.input(0).shape;
  return {window_axis(layer, 0, shape[first], layer.window[0]),
          window_axis(layer, 1, shape[first + 1], layer.window[1])};
}

bool covers_whole(const WindowAxis& axis) {
  return axis.output == 1 && axis.size == axis.input && axis.dilation == 1 && axis.pad_before == 0;
}

void lower_pooling(Builder& builder) {
  const Operation& operation = builder.operation();
  const auto& layer = operation.as<Pooling2d>();
  const bool averages = layer.function == PoolingFunction::Average;
  const std::array<WindowAxis, 2> axes = pooling_axes(operation);
  // With one window, a work-item for each pixel would leave the device idle.
  if (std::ranges::all_of(axes, covers_whole)) {
    return launch_reduce(builder, averages ? ReduceOperation::Mean : ReduceOperation::Max,
                         axes_between(1, 3));
  }
  const TensorInfo& output = operation.output();
  const PoolingArguments arguments{.y = axis_of(axes[0]),
                                   .x = axis_of(axes[1]),
                                   .channels = static_cast<int>(output.shape.back()),
                                   .averages = averages ? 1 : 0,
                                   .count_padding = layer.count_padding ? 1 : 0,
                                   .input_scale = operation.input(0).quantization.scale(),
                                   .output_scale = output.quantization.scale(),
                                   .input = format_of(operation.input(0)),
                                   .output = format_of(output)};
  builder.launch({by_channel_tiles("pooling", output)}, arguments,
                 {builder.output(), builder.in_vectors(builder.input(0), output.shape.back())});
}

/// The sum of this many bytes fits in 32 bits.
std::optional<Refusal> window_can_be_summed(const Operation& operation) {
  constexpr int64_t kMostCells = int64_t{1} << 23;
  const Size2& window = operation.as<Pooling2d>().window;
  if (int64_t{window[0]} * window[1] <= kMostCells) return std::nullopt;
  return Refusal{"field",
                 "window",
                 fmt::format("[{}, {}]", window[0], window[1]),
                 {fmt::format("up to {} cells", kMostCells)}};
}

ValueId softmax_weights(Builder& builder, float beta) {
  const TensorInfo& input = builder.operation().input(0);
  if (!input.is_quantized()) return kNoValue;
  std::array<uint32_t, 256> weights{};
  for (size_t steps = 0; steps < weights.size(); ++steps) {
    weights[steps] = softmax_weight(beta, input.quantization.scale(), static_cast<int64_t>(steps));
  }
  return builder.table(weights);
}

template <class T>
void lower_softmax(Builder& builder) {
  const T& layer = builder.operation().as<T>();
  const TensorInfo& output = builder.operation().output();
  const size_t axis = resolve_axis(layer.axis, output.shape.rank());
  const Teams teams = lines_of(output.shape, axes_between(axis, axis + 1));
  const SoftmaxArguments arguments{.teams = teams,
                                   .logarithmic = std::is_same_v<T, LogSoftmax> ? 1 : 0,
                                   .beta = layer.beta,
                                   .output_scale = output.quantization.scale(),
                                   .input = format_of(builder.operation().input(0)),
                                   .output = format_of(output)};
  builder.launch(in_teams("softmax", teams, builder), arguments,
                 {builder.output(), builder.input(0), softmax_weights(builder, layer.beta)});
}

void lower_layer_norm(Builder& builder) {
  const auto& layer = builder.operation().as<LayerNormalization>();
  const TensorInfo& output = builder.operation().output();
  const size_t rank = output.shape.rank();
  const Teams teams = lines_of(output.shape, axes_between(resolve_axis(layer.axis, rank), rank));
  builder.launch(in_teams("layer_norm", teams, builder), LayerNormArguments{teams, layer.epsilon},
                 {builder.output(), builder.input(0), builder.input(1), builder.input(2)});
}

}  // namespace

void add_reduction_layers(LayerTable& table) {
  table.add<Reduce>(
      takes_reals() + std::vector{field_in("operation", {"Sum", "Mean", "Max", "Min"})},
      lower_reduce);
  table.add<Pooling2d>(
      takes_reals() + std::vector<Rule>{field_in("function", {"Max", "Average"}), channels_last(),
                                        window_fits(pooling_axes), window_can_be_summed},
      lower_pooling);
  table.add<Softmax>(takes_reals(), lower_softmax<Softmax>);
  table.add<LogSoftmax>(takes_floats(), lower_softmax<LogSoftmax>);
  table.add<LayerNormalization>(takes_floats(), lower_layer_norm);
}

}  // namespace lamina::opencl
