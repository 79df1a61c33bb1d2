// The runs of layers that backends fuse and that simplification rewrites in convolutional nets.

#include <algorithm>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/reduction.h"
#include "lamina/layers/resize.h"

namespace lamina::conformance {
namespace {

using enum ActivationFunction;
using enum BinaryOperation;

/// Adds layers to a batch of images, one after another.
class Net {
 public:
  Net(Draft& draft, Layout layout)
      : draft_(draft), layout_(layout), tip_(draft.input(image_shape(draft, layout))) {}

  TensorId tip() const { return tip_; }
  int64_t channels() const { return shape()[axis()]; }

  /// Goes on from `tensor`. Now and then the old tip is an output too, so cannot be fused away.
  void advance(TensorId tensor) {
    if (layers_++ > 0 && draft_.one_in(14)) draft_.expose(tip_);
    tip_ = tensor;
  }
  void return_to(TensorId tensor) { tip_ = tensor; }

  Window window() { return any_window(draft_, shape(), layout_); }
  void convolve(const Window& window, int64_t outputs) {
    advance(add_convolution(draft_, tip_, layout_, window, outputs));
  }
  void depthwise(const Window& window) { advance(add_depthwise(draft_, tip_, layout_, window)); }
  void any_convolution() {
    const Window any = window();
    if (draft_.one_in(3)) return depthwise(any);
    // ONNX spells a depthwise convolution as a group for each channel.
    if (draft_.one_in(6))
      return advance(add_convolution(draft_, tip_, layout_, any, channels(), channels()));
    convolve(any, any_channels(draft_));
  }
  void pool() { advance(add_pooling(draft_, tip_, layout_, window())); }
  void resize() { advance(add_resize(draft_, tip_, layout_)); }
  void upsample() {
    const Shape small = shape();
    Resize layer{.method = draft_.one_in(3) ? ResizeMethod::Bilinear : ResizeMethod::Nearest,
                 .half_pixel_centers = draft_.flip(),
                 .layout = layout_};
    layer.align_corners = !layer.half_pixel_centers && draft_.one_in(4);
    const bool by_axis = is_float(draft_.kind().type) && draft_.flip();
    for (size_t axis = 0; axis < 2; ++axis) {
      const int32_t factor = draft_.pick({1, 2, 2, 2, 3, 4});
      layer.size[axis] = static_cast<int32_t>(small[spatial_axis(axis, layout_)]) * factor;
      if (!by_axis) continue;
      const Resample one{
          .axis = draft_.spelled(spatial_axis(axis, layout_), 4),
          .scale = static_cast<float>(factor),
          .method = draft_.flip() ? Interpolation::Nearest : draft_.any<Interpolation>(),
          .coordinates =
              draft_.pick({ResampleCoordinates::HalfPixel, ResampleCoordinates::Asymmetric}),
          .rounding = draft_.any<ResampleRounding>()};
      advance(draft_.add(one, {tip_}));
    }
    if (!by_axis) advance(draft_.add(layer, {tip_}));
  }
  /// Keeps a part of the image, in one of the ways in which models do.
  void discard() {
    const size_t along = spatial_axis(draft_.below(2), layout_);
    const int64_t extent = shape()[along];
    if (draft_.one_in(3)) {
      const TensorId root = tip_;
      const Window strided = same_window(1, draft_.small(2, 3));
      draft_.one_in(4) ? advance(add_pooling(draft_, tip_, layout_, strided))
                       : convolve(strided, channels());
      if (draft_.flip()) add_convolution(draft_, root, layout_, strided, 3);
    } else if (draft_.one_in(3)) {
      const Tensor index = Tensor::of<int64_t>(draft_.flip() ? Shape{} : Shape{1},
                                               {draft_.pick<int64_t>({0, -1, extent / 2})});
      advance(draft_.add(Gather{draft_.spelled(along, 4)}, {tip_, draft_.literal(index)}));
    } else {
      StridedSlice layer{{0, 0, 0, 0}, {0, 0, 0, 0}, {1, 1, 1, 1}, 0, 15 - (1 << along)};
      layer.begin[along] = draft_.between(0, extent - 1);
      layer.end[along] = draft_.between(layer.begin[along] + 1, extent + 1);
      layer.strides[along] = draft_.small(1, 3);
      advance(draft_.add(layer, {tip_}));
    }
  }
  void normalize() { advance(add_batch_normalization(draft_, tip_, layout_)); }

  void pad() {
    std::vector<size_t> axes{spatial_axis(0, layout_), spatial_axis(1, layout_)};
    if (draft_.one_in(6)) axes.push_back(axis());
    advance(add_pad(draft_, tip_, axes));
  }

  /// TFLite's fused clamps keep the quantisation; separate activations have their own.
  void activate(ActivationFunction function) {
    const Activation layer = any_activation(draft_, function);
    const bool keeps = (function == Relu || function == Clamp) && !draft_.one_in(3);
    advance(keeps ? draft_.add(layer, {tip_}) : draft_.compute(layer, {tip_}));
  }
  void clamp() { activate(draft_.pick({Relu, Clamp})); }

  void combine(BinaryOperation operation, TensorId other) {
    const ElementwiseBinary layer{operation};
    advance(draft_.flip() ? draft_.compute(layer, {tip_, other})
                          : draft_.compute(layer, {other, tip_}));
  }
  void scale_or_shift() {
    const BinaryOperation operation = draft_.pick({Add, Add, Mul, Mul, Sub});
    combine(operation, channel_constant());
  }

  /// Anything that can ride on the layer before.
  void any_epilogue() {
    switch (draft_.below(8)) {
      case 0:
      case 1:
        return clamp();
      case 2:
        return activate(draft_.pick({HardSwish, HardSwish, LeakyRelu, Gelu, Swish}));
      case 3:
        return activate(draft_.any<ActivationFunction>());
      case 4:
        return advance(draft_.compute(Prelu{}, {tip_, channel_constant()}));
      case 5:
        return scale_or_shift();
      default:
        return combine(Add, draft_.input(draft_.one_in(5) ? draft_.part_of(shape()) : shape()));
    }
  }

  void concat(std::vector<TensorId> parts) {
    const Concat layer{draft_.spelled(axis(), 4)};
    advance(draft_.flip() ? draft_.add(layer, parts) : draft_.compute(layer, parts));
  }
  void split() {
    const Splitter layer{static_cast<int32_t>(axis()), {(channels() + 1) / 2, -1}};
    advance(draft_.add(layer, {tip_}));
  }
  void change_layout() {
    const bool is_last = layout_ == Layout::ChannelsLast;
    advance(draft_.add(is_last ? Transpose{{0, 3, 1, 2}} : Transpose{{0, 2, 3, 1}}, {tip_}));
    layout_ = is_last ? Layout::ChannelsFirst : Layout::ChannelsLast;
  }
  void average(bool keep_dims) {
    const auto height = static_cast<int64_t>(spatial_axis(0, layout_));
    advance(draft_.compute(Reduce{ReduceOperation::Mean, {height, height + 1}, keep_dims}, {tip_}));
  }
  void softmax() { advance(draft_.compute(Softmax{.axis = draft_.small(-3, 3)}, {tip_})); }

  /// A squeeze-and-excitation gate.
  void excite() {
    const TensorId features = tip_;
    const int64_t width = channels();
    average(true);
    convolve({}, width);
    activate(draft_.pick({Sigmoid, HardSigmoid}));
    combine(Mul, features);
  }

  /// Two paths that part and meet again.
  void fan_out() {
    const TensorId root = tip_;
    depthwise(same_window(3));
    const TensorId first = tip_;
    return_to(root);
    draft_.flip() ? clamp() : convolve({}, channels());
    draft_.flip() ? combine(Add, first) : concat({first, tip_});
  }

  void any_layer() {
    static constexpr void (Net::* kSteps[])() = {&Net::any_convolution,
                                                 &Net::any_convolution,
                                                 &Net::any_epilogue,
                                                 &Net::any_epilogue,
                                                 &Net::any_epilogue,
                                                 &Net::pool,
                                                 &Net::pad,
                                                 &Net::normalize,
                                                 &Net::change_layout,
                                                 &Net::fan_out,
                                                 &Net::split,
                                                 &Net::excite,
                                                 &Net::resize,
                                                 &Net::softmax};
    const auto step = kSteps[draft_.below(std::size(kSteps))];
    const bool grows = step == &Net::resize || step == &Net::fan_out || step == &Net::pad;
    const bool is_big = shape().elements() > draft_.by_size(200, 2000, 30'000);
    grows&& is_big ? pool() : (this->*step)();
  }

 private:
  Shape shape() const { return draft_.shape_of(tip_); }
  size_t axis() const { return channel_axis(4, layout_); }

  /// Mostly one value for each channel; sometimes a shape that only looks like it.
  TensorId channel_constant() {
    if (draft_.one_in(4)) return draft_.constant(draft_.part_of(shape()));
    Shape each{1, 1, 1, 1};
    each[axis()] = channels();
    return draft_.constant(Shape(each.extents().subspan(draft_.below(axis() + 1))));
  }

  Draft& draft_;
  Layout layout_;
  TensorId tip_;
  int layers_ = 0;
};

void convolution_epilogue(Draft& draft) {
  Net net(draft, Layout::ChannelsLast);
  net.any_convolution();
  for (int64_t count = draft.between(1, 3); count > 0; --count) net.any_epilogue();
}

void convolution_affine(Draft& draft) {
  Net net(draft, any_layout(draft));
  net.any_convolution();
  for (int64_t count = draft.between(1, 3); count > 0; --count) {
    draft.flip() ? net.normalize() : net.scale_or_shift();
  }
  if (draft.flip()) net.clamp();
}

/// MobileNet's blocks: expand, depthwise, project and add.
void inverted_residuals(Draft& draft) {
  Net net(draft, any_layout(draft));
  for (int64_t blocks = draft.between(1, 2); blocks > 0; --blocks) {
    const TensorId shortcut = net.tip();
    const int64_t channels = net.channels();
    const int32_t stride = draft.pick({1, 1, 2});
    if (!draft.one_in(4)) {
      net.convolve({}, std::min(channels * draft.between(2, 6), draft.by_size(12, 56, 144)));
      net.activate(draft.pick({Clamp, Relu, HardSwish}));
    }
    net.depthwise(same_window(draft.pick({3, 3, 5}), stride));
    if (!draft.one_in(4)) net.activate(draft.pick({Clamp, Relu, HardSwish}));
    if (draft.one_in(6)) net.excite();
    net.convolve({}, channels);
    if (stride == 1) net.combine(Add, shortcut);
    if (draft.one_in(3)) net.any_epilogue();
  }
}

/// ResNet's block, with a shortcut that may be projected.
void residual_block(Draft& draft) {
  Net net(draft, any_layout(draft));
  const TensorId root = net.tip();
  const int32_t stride = draft.pick({1, 1, 2});
  const int64_t channels = stride == 1 ? net.channels() : any_channels(draft);
  if (stride != 1) net.convolve(same_window(1, stride), channels);
  const TensorId shortcut = net.tip();
  net.return_to(root);
  net.convolve(same_window(3, stride), channels);
  net.clamp();
  net.convolve(same_window(draft.pick({1, 3})), channels);
  net.combine(Add, shortcut);
  net.clamp();
}

void padded_window(Draft& draft) {
  Net net(draft, any_layout(draft));
  net.pad();
  if (draft.one_in(6)) net.pad();
  draft.one_in(3) ? net.pool() : net.any_convolution();
}

void concatenated_branches(Draft& draft) {
  Net net(draft, any_layout(draft));
  const TensorId root = net.tip();
  std::vector<TensorId> parts;
  for (int64_t count = draft.between(2, 3); count > 0; --count) {
    net.return_to(root);
    const Window window = same_window(draft.pick({1, 3}));
    if (!draft.one_in(4)) net.convolve(window, draft.extent(17));
    if (draft.flip()) net.clamp();
    parts.push_back(net.tip());
  }
  net.concat(parts);
  if (draft.flip()) net.any_layer();
}

void channels_first_region(Draft& draft) {
  const bool starts_last = draft.one_in(3);
  Net net(draft, starts_last ? Layout::ChannelsLast : Layout::ChannelsFirst);
  if (starts_last) net.change_layout();
  net.any_convolution();
  for (int64_t count = draft.between(1, 3); count > 0; --count) net.any_layer();
  if (draft.one_in(3)) return;
  if (draft.one_in(3)) return net.change_layout();
  if (draft.flip()) net.average(draft.flip());
  const Shape shape = draft.shape_of(net.tip());
  const TensorId rows = draft.add(Reshape{{-1, shape.elements(1, shape.rank())}}, {net.tip()});
  add_fully_connected(draft, rows, draft.between(1, 9));
}

/// Runs of these become one lookup table, which must keep every rounding on the way.
void unary_run(Draft& draft) {
  TensorId x = draft.input(draft.shape(), {-4, 4});
  for (int64_t count = draft.between(2, 4); count > 0; --count) {
    if (draft.one_in(10)) draft.expose(x);
    if (draft.kind().quantized && draft.one_in(4)) {
      const DataType type = draft.any_kind(kQuantized8).type;
      x = draft.add(Quantize{type, draft.fit(x, type)}, {x});
    } else if (draft.one_in(4)) {
      using enum UnaryOperation;
      x = draft.compute(ElementwiseUnary{draft.pick({Abs, Neg, Sin, Erf})}, {x});
    } else {
      x = draft.compute(any_activation(draft, draft.any<ActivationFunction>()), {x});
    }
  }
}

/// As in a vocoder: dilated filters along one long row, each with a residual.
void line_convolutions(Draft& draft) {
  const int64_t channels = draft.pick({16, 16, 19, 32, 70});
  const int64_t length = draft.between(1, draft.by_size(60, 200, 1600) * 16 / channels);
  const bool is_line = draft.flip();
  const int64_t batch = draft.by_size(1, 2, 1);
  const Reshape as_image{{batch, 1, length, channels}};
  const Reshape as_line{{batch, length, channels}};
  TensorId x = draft.input(Shape(is_line ? as_line.shape : as_image.shape));
  for (int64_t count = draft.between(1, 2); count > 0; --count) {
    const int32_t taps = draft.pick({3, 3, 4, 5, 6, 7, 11});
    const int32_t dilation = draft.pick({1, 1, 2, 3, 12});
    const int32_t reach = (taps - 1) * dilation;
    const int32_t before = draft.pick({reach / 2, reach / 2, reach, 0});
    const Window window{.size = {1, taps, 1},
                        .dilations = {1, dilation, 1},
                        .before = {0, before, 0},
                        .after = {0, reach - before, 0}};
    TensorId y = draft.add(any_activation(draft, LeakyRelu), {x});
    y = add_convolution(draft, is_line ? draft.add(as_image, {y}) : y, Layout::ChannelsLast, window,
                        channels);
    x = draft.add(ElementwiseBinary{Add}, {x, is_line ? draft.add(as_line, {y}) : y});
  }
}

/// Any layers along a line, which in a large case is too long for a cache.
void long_lines(Draft& draft) {
  const int64_t channels = draft.pick({5, 16, 18});
  TensorId x =
      draft.input({1, 1, draft.between(3, 5) * draft.by_size(8, 40, 50'000 / channels), channels});
  for (int64_t count = draft.between(1, 2); count > 0; --count) {
    const int64_t outputs = draft.pick({1, 3, 16});
    const int32_t taps = draft.small(1, 5);
    const Window window{.size = {1, taps, 1},
                        .strides = {1, draft.pick({1, 1, 2, 3}), 1},
                        .dilations = {1, draft.pick({1, 1, 2}), 1},
                        .before = {0, draft.small(0, taps - 1), 0},
                        .after = {0, draft.small(0, taps - 1), 0}};
    if (draft.one_in(3)) {
      const int64_t inputs = draft.shape_of(x).back();
      x = draft.add(windowed<TransposeConvolution2d>(window, Layout::ChannelsLast),
                    with_weights(draft, x, {outputs, 1, taps, inputs}, 0, taps * inputs));
    } else {
      x = draft.one_in(4) ? add_depthwise(draft, x, Layout::ChannelsLast, window)
                          : add_convolution(draft, x, Layout::ChannelsLast, window, outputs);
    }
    if (draft.flip()) x = draft.add(any_activation(draft, Tanh), {x});
  }
}

/// Arithmetic that no convolution before it can take, between two that are chained.
void arithmetic_between(Draft& draft) {
  const int64_t channels = draft.pick({16, 21, 32});
  const int64_t side = draft.by_size(3, 33, 40);
  const TensorId x = draft.input({1, side, side, channels});
  TensorId y = add_depthwise(draft, x, Layout::ChannelsLast, same_window(3));
  y = draft.add(ElementwiseBinary{Add}, {y, x});
  for (int64_t count = draft.between(1, 3); count > 0; --count) {
    const TensorId each = draft.constant(draft.flip() ? Shape{channels} : Shape{}, positive());
    y = draft.flip()   ? draft.add(ElementwiseBinary{draft.pick({Add, Mul, Div})}, {y, each})
        : draft.flip() ? draft.add(Prelu{}, {y, each})
                       : draft.add(ElementwiseBinary{Add}, {x, y});
  }
  add_depthwise(draft, y, Layout::ChannelsLast, same_window(3));
}

/// Square filters of stride 1 on enough channels for Winograd's method.
void square_filters(Draft& draft) {
  const int32_t taps = draft.pick({3, 3, 5});
  Window window{.size = {taps, taps, 1}};
  Shape image{1, 0, 0, draft.pick({16, 19, 32})};
  for (size_t axis = 0; axis < 2; ++axis) {
    window.dilations[axis] = draft.pick({1, 1, 2, 3});
    const int32_t reach = (taps - 1) * window.dilations[axis];
    window.before[axis] = draft.pick({reach / 2, reach / 2, reach, 0});
    window.after[axis] = reach - window.before[axis];
    image[axis + 1] = draft.between(4, draft.by_size(8, 13, 26));
  }
  const TensorId y = add_convolution(draft, draft.input(image), Layout::ChannelsLast, window,
                                     draft.pick({16, 21, 32}));
  if (draft.flip()) draft.compute(ElementwiseBinary{Add}, {y, draft.input(draft.shape_of(y))});
}

/// As in a decoder or a feature pyramid.
void upsampled_convolution(Draft& draft) {
  Net net(draft, any_layout(draft));
  if (draft.shape_of(net.tip()).elements() > draft.by_size(100, 600, 6000)) net.pool();
  net.upsample();
  if (draft.flip()) {
    const TensorId other = draft.flip() ? net.tip() : draft.input(draft.shape_of(net.tip()));
    net.concat(draft.flip() ? std::vector{net.tip(), other} : std::vector{other, net.tip()});
  }
  net.convolve(draft.flip()   ? Window{}
               : draft.flip() ? same_window(draft.pick({3, 3, 5}))
                              : net.window(),
               draft.extent(33));
  if (draft.flip()) net.any_epilogue();
}

/// A block of whose results only a part is kept.
void discarded_results(Draft& draft) {
  Net net(draft, any_layout(draft));
  const TensorId root = net.tip();
  const int64_t channels = net.channels();
  if (draft.flip()) {
    net.any_convolution();
  } else {
    net.convolve(same_window(3), draft.extent(33));
    net.clamp();
    net.convolve({}, channels);
    net.combine(Add, root);
  }
  for (int64_t count = draft.between(0, 2); count > 0; --count) net.any_epilogue();
  net.discard();
}

void random_layers(Draft& draft) {
  Net net(draft, draft.flip() ? Layout::ChannelsLast : Layout::ChannelsFirst);
  for (int64_t count = draft.between(2, 5); count > 0; --count) net.any_layer();
}

}  // namespace

void add_vision_chains(GeneratorTable& table) {
  table.add_chain("convolution-epilogue", kCommon, convolution_epilogue, 6);
  table.add_chain("convolution-affine", kCommon, convolution_affine);
  table.add_chain("inverted-residuals", kCommon, inverted_residuals, 3);
  table.add_chain("residual-block", kCommon, residual_block);
  table.add_chain("padded-window", kCommon, padded_window, 3);
  table.add_chain("concatenated-branches", kCommon, concatenated_branches);
  table.add_chain("channels-first-region", kCommon, channels_first_region, 3);
  table.add_chain("line-convolutions", kFloat32, line_convolutions, 3);
  table.add_chain("long-lines", kFloat32, long_lines, 2);
  table.add_chain("arithmetic-between", kFloat32, arithmetic_between);
  table.add_chain("square-filters", kCommon, square_filters);
  table.add_chain("upsampled-convolution", kCommon, upsampled_convolution, 2);
  table.add_chain("discarded-results", kCommon, discarded_results, 2);
  table.add_chain("unary-run", kCommon, unary_run, 3);
  table.add_chain("random-layers", kCommon | only(DataType::Int16, true), random_layers, 4);
  table.add_chain("float16-fallback", kFloat16, random_layers, 3);
}

}  // namespace lamina::conformance
