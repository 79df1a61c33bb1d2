// Layers that fold lines or windows of elements.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "core/checked.h"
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

/// Enough work-items to keep a GPU busy.
constexpr int64_t kPlentyOfItems = 16384;

struct Lines {
  Teams teams;
  int64_t items;
};

/// The lines that run through the `folded` axes.
Lines lines_of(const Shape& shape, const AxisSet& folded) {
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
  // Where it is the lines that lie side by side, small teams read more of memory in one piece.
  const bool across = elements.row().strides[0] != 1;
  const int64_t wanted = across ? std::min(length, kPlentyOfItems / kept.elements()) : length;
  const auto size =
      static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(wanted, 1, kLargestTeam)));
  return {{size, across ? 1 : 0, static_cast<int>(length), loops_of(lines), loops_of(elements)},
          kept.elements() * size};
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
  const Lines lines = lines_of(input.shape, folded);
  const ReduceArguments arguments{
      .teams = lines.teams,
      .operation = static_cast<int>(function),
      .identity = function == ReduceOperation::Max    ? -kInfinity
                  : function == ReduceOperation::Min  ? kInfinity
                  : function == ReduceOperation::Mean ? std::numeric_limits<float>::quiet_NaN()
                                                      : 0,
      .factor = mean_scale(input.quantization.scale(), output.quantization.scale(),
                           function == ReduceOperation::Mean ? lines.teams.length : 1),
      .input = format_of(input),
      .output = format_of(output)};
  builder.launch("reduce", output.type, lines.items, arguments,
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
  const int64_t tiles = divide_rounding_up<int64_t>(output.shape.back(), kTileChannels);
  builder.launch("pooling", output.type, output.shape.elements(0, 3) * tiles, arguments,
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
  const Lines lines = lines_of(output.shape, axes_between(axis, axis + 1));
  const SoftmaxArguments arguments{.teams = lines.teams,
                                   .logarithmic = std::is_same_v<T, LogSoftmax> ? 1 : 0,
                                   .beta = layer.beta,
                                   .output_scale = output.quantization.scale(),
                                   .input = format_of(builder.operation().input(0)),
                                   .output = format_of(output)};
  builder.launch("softmax", output.type, lines.items, arguments,
                 {builder.output(), builder.input(0), softmax_weights(builder, layer.beta)});
}

void lower_layer_norm(Builder& builder) {
  const auto& layer = builder.operation().as<LayerNormalization>();
  const TensorInfo& output = builder.operation().output();
  const size_t rank = output.shape.rank();
  const Lines lines = lines_of(output.shape, axes_between(resolve_axis(layer.axis, rank), rank));
  builder.launch("layer_norm", output.type, lines.items,
                 LayerNormArguments{lines.teams, layer.epsilon},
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
