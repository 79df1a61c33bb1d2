#include "lamina/layers/convolution.h"

#include <optional>
#include <utility>

#include "layers/convolution_axes.h"
#include "reference/decoded.h"
#include "reference/image.h"
#include "reference/kernels.h"

namespace lamina::reference {
namespace {

/// Any of the five layers, as a grouped convolution in three dimensions.
struct Geometry {
  Image input;
  Image output;
  size_t groups;
  bool transposed;
  /// A transposed layer's is that of the convolution which it undoes, from its output to its input.
  Window window{};
  /// These put the input in the order [sample, pixel, channel], and the weights in the order
  /// [tap, output channel, input channel of the group].
  std::vector<size_t> input_axes{};
  std::vector<size_t> weight_axes{};

  /// The cell that tap `tap` of window `cell` lies on, along one axis.
  std::optional<int64_t> reach(size_t index, int64_t cell, int64_t tap) const {
    const WindowAxis& axis = window.axes[index];
    const int64_t reached = (cell * axis.stride) + (tap * axis.dilation) - axis.pad_before;
    if (reached < 0 || reached >= axis.input) return std::nullopt;
    return reached;
  }

  /// Calls `visit(tap, pixel)` for each tap of a pixel's window that lies on the other image.
  template <class Visit>
  void for_each_tap(size_t pixel, const Visit& visit) const {
    if (input.channels == 0) return;
    const Point point = window.output_point(pixel);
    size_t tap = 0;
    for (int64_t d = 0; d < window.axes[0].size; ++d) {
      for (int64_t h = 0; h < window.axes[1].size; ++h) {
        for (int64_t w = 0; w < window.axes[2].size; ++w, ++tap) {
          const std::optional<int64_t> z = reach(0, point[0], d);
          const std::optional<int64_t> y = reach(1, point[1], h);
          const std::optional<int64_t> x = reach(2, point[2], w);
          if (z && y && x) visit(tap, window.input_pixel({*z, *y, *x}));
        }
      }
    }
  }
};

template <class T>
Geometry geometry_of(const Operation& operation) {
  const T& layer = operation.as<T>();
  const Shape& input = operation.input(0).shape;
  const Shape& output = operation.output().shape;
  Geometry geometry{Image::of(input, layer.layout), Image::of(output, layer.layout), 1,
                    TransposedConvolution<T>};
  if constexpr (std::is_same_v<T, DepthwiseConvolution2d>) {
    geometry.groups = geometry.input.channels;
  } else {
    geometry.groups = static_cast<size_t>(layer.groups);
  }

  const WeightAxes weights = weight_axes(layer);
  geometry.input_axes = {0};
  for (size_t i = 0; i < layer.strides.size(); ++i) {
    const size_t image_axis = first_spatial_axis(layer.layout) + i;
    WindowAxis& axis = geometry.window.spatial(i, layer.strides.size());
    axis = {input[image_axis],   operation.input(1).shape[weights.first_tap + i],
            layer.strides[i],    layer.dilations[i],
            layer.pad_before[i], layer.pad_after[i],
            output[image_axis]};
    if constexpr (TransposedConvolution<T>) {
      std::swap(axis.input, axis.output);
    } else {
      axis = axis.resolved(layer.padding);
    }
    geometry.input_axes.push_back(image_axis);
    geometry.weight_axes.push_back(weights.first_tap + i);
  }
  geometry.input_axes.push_back(channel_axis(layer.layout, input.rank()));
  geometry.weight_axes.push_back(weights.outputs);
  geometry.weight_axes.push_back(weights.inputs);
  return geometry;
}

template <class Number>
class Convolution final : public Workload {
 public:
  Convolution(KernelContext& context, const Geometry& geometry, Rounding rounding)
      : operation_(context.operation()),
        rounding_(rounding),
        geometry_(geometry),
        input_(context, scratch_, 0, {.axes = geometry.input_axes}),
        weights_(context, scratch_, 1, {.axes = geometry.weight_axes}),
        bias_(context, scratch_, 2, {.as_stored = true}),
        sums_(scratch_.reserve<Number>(geometry.output.pixels * geometry.output.channels)) {}

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    const Number* input = input_.read(run).data();
    const Number* weights = weights_.read(run).data();
    const std::span<const Number> bias = bias_.read(run);
    const std::span<Number> sums = sums_.in(run);
    const SumWriter writer(operation_, run, rounding_);
    const Image& in = geometry_.input;
    const Image& out = geometry_.output;
    const size_t weights_per_tap = out.channels * (in.channels / geometry_.groups);
    const bool transposed = geometry_.transposed;

    for (size_t sample = 0; sample < out.samples; ++sample) {
      for (size_t i = 0; i < sums.size(); ++i) sums[i] = element_or_zero(bias, i % out.channels);
      // An output pixel collects from its window; if transposed, an input pixel spreads over its.
      for (size_t pixel = 0; pixel < (transposed ? in : out).pixels; ++pixel) {
        geometry_.for_each_tap(pixel, [&](size_t tap, size_t reached) {
          const size_t from = transposed ? pixel : reached;
          const size_t to = transposed ? reached : pixel;
          add_tap(input + (((sample * in.pixels) + from) * in.channels),
                  weights + (tap * weights_per_tap), &sums[to * out.channels]);
          checkpoint(weights_per_tap);
        });
      }
      for (size_t i = 0; i < sums.size(); ++i) {
        const size_t channel = i % out.channels;
        writer.set(out.index(sample, i / out.channels, channel), channel, sums[i]);
      }
    }
  }

 private:
  /// Adds one input pixel, times one tap's weights, to every output channel's sum.
  void add_tap(const Number* pixel, const Number* weights, Number* sums) const {
    const size_t groups = geometry_.groups;
    const size_t inputs = geometry_.input.channels / groups;
    const size_t outputs = geometry_.output.channels / groups;
    for (size_t group = 0; group < groups; ++group) {
      for (size_t o = group * outputs; o < (group + 1) * outputs; ++o) {
        sums[o] = dot(pixel + (group * inputs), weights + (o * inputs), inputs, sums[o]);
      }
    }
  }

  Operation operation_;
  Rounding rounding_;
  Geometry geometry_;
  ScratchPlan scratch_;
  Decoded<Number> input_;
  Decoded<Number> weights_;
  Decoded<Number> bias_;
  ScratchArray<Number> sums_;
};

template <class T>
std::unique_ptr<Workload> make_convolution(Rounding rounding, KernelContext& context) {
  const Geometry geometry = geometry_of<T>(context.operation());
  if (is_float(context.operation().input(0).type)) {
    return std::make_unique<Convolution<double>>(context, geometry, rounding);
  }
  return std::make_unique<Convolution<int64_t>>(context, geometry, rounding);
}

template <class... Layers>
void add_convolutions(KernelTable& table, Rounding rounding) {
  (table.add<Layers>("convolution", {}, std::bind_front(make_convolution<Layers>, rounding)), ...);
}

}  // namespace

void add_convolution_kernels(KernelTable& table, Rounding rounding) {
  add_convolutions<Convolution2d, DepthwiseConvolution2d, Convolution3d, TransposeConvolution2d,
                   TransposeConvolution3d>(table, rounding);
}

}  // namespace lamina::reference
