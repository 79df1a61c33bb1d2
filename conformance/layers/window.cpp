#include <algorithm>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"
#include "lamina/layers/convolution.h"
#include "lamina/layers/pooling.h"
#include "lamina/layers/resize.h"

namespace lamina::conformance {
namespace {

int32_t reach(const Window& window, size_t axis) {
  return (window.size[axis] - 1) * window.dilations[axis] + 1;
}

/// Every axis by itself, with pads that may exceed the window.
Window odd_window(Draft& draft, size_t axes) {
  Window window{.padding = draft.flip() ? Padding::Explicit : draft.any<Padding>()};
  for (size_t axis = 0; axis < axes; ++axis) {
    window.size[axis] = draft.small(1, axes == 2 ? draft.by_size(3, 5, 3) : 3);
    window.strides[axis] = draft.pick({1, 1, 2, 3});
    window.dilations[axis] = draft.pick({1, 1, 1, 2, 2, 3, axes == 2 ? 5 : 3});
    if (window.padding != Padding::Explicit) continue;
    window.before[axis] = draft.pick({0, 0, 1, 2, 4});
    window.after[axis] = draft.pick({0, 0, 1, 2, 4});
  }
  return window;
}

/// What models use, and so what backends have special paths for.
Window usual_window(Draft& draft, size_t axes) {
  const int32_t size = axes == 2 && !draft.is_large() ? draft.pick({1, 1, 2, 3, 3, 3, 3, 5, 5, 7})
                                                      : draft.pick({1, 3, 3});
  Window window = same_window(size, draft.one_in(draft.is_large() ? 5 : 3) ? 2 : 1);
  if (draft.flip()) {
    window.padding = Padding::Explicit;
    window.before.fill(draft.one_in(3) ? 0 : size / 2);
    window.after = window.before;
  }
  return window;
}

int64_t channel_count(const Shape& image, Layout layout) {
  return image[channel_axis(image.rank(), layout)];
}

/// The inputs of a layer that has weights like `Convolution2d`'s, or for a volume
/// `Convolution3d`'s.
std::vector<TensorId> with_filters(Draft& draft, TensorId image, Layout layout, const Size3& size,
                                   int64_t outputs, int64_t groups) {
  const Shape shape = draft.shape_of(image);
  const int64_t inputs = channel_count(shape, layout) / groups;
  if (shape.rank() == 5) {
    const Shape weights{size[0], size[1], size[2], inputs, outputs};
    return with_weights(draft, image, weights, 4, weights.elements(0, 4));
  }
  const Shape weights = layout == Layout::ChannelsLast ? Shape{outputs, size[0], size[1], inputs}
                                                       : Shape{outputs, inputs, size[0], size[1]};
  return with_weights(draft, image, weights, 0, weights.elements(1, 4));
}

/// Pads that leave some output; a negative one enlarges it.
Window transposed_window(Draft& draft, const Shape& image, Layout layout) {
  const size_t axes = image.rank() - 2;
  Window window = odd_window(draft, axes);
  if (draft.flip() || draft.is_large()) window = same_window(draft.small(2, axes == 2 ? 4 : 2), 2);
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t spare =
        (image[spatial_axis(axis, layout)] - 1) * window.strides[axis] + reach(window, axis) - 1;
    window.before[axis] = draft.small(draft.one_in(6) ? -2 : 0, std::min<int64_t>(spare, 2));
    window.after[axis] =
        draft.small(draft.one_in(4) ? -2 : 0, std::min<int64_t>(spare - window.before[axis], 2));
  }
  return window;
}

template <class Convolution>
void convolution(Draft& draft) {
  constexpr size_t kAxes = std::tuple_size_v<decltype(Convolution::strides)>;
  constexpr bool kIsTransposed = !requires { &Convolution::padding; };
  const Layout layout = any_layout(draft);
  const int64_t groups = draft.one_in(draft.is_large() ? 8 : 3) ? draft.between(2, 4) : 1;
  const int64_t thinning = groups * (kAxes == 3 ? 4 : 1) * (kIsTransposed ? 2 : 1);
  const int64_t inputs = groups * std::max<int64_t>(any_channels(draft) / thinning, 1);
  const int64_t outputs = groups * std::max<int64_t>(any_channels(draft) / thinning, 1);
  const Shape shape = image_shape(draft, layout, kAxes, inputs);
  const Window window = (kIsTransposed ? transposed_window : any_window)(draft, shape, layout);
  auto layer = windowed<Convolution>(window, layout);
  layer.groups = static_cast<int32_t>(groups);
  const TensorId image = draft.input(shape);
  draft.compute(layer, with_filters(draft, image, layout, window.size, outputs, groups));
}

void depthwise_convolution(Draft& draft) {
  const Layout layout = any_layout(draft);
  const Shape shape = image_shape(draft, layout);
  const Window window = any_window(draft, shape, layout);
  const int64_t multiplier = draft.pick({1, 1, 1, 1, 2, 3, 8});
  add_depthwise(draft, draft.input(shape), layout, window, multiplier);
}

template <class Pooling>
TensorId add_pooling_as(Draft& draft, TensorId image, Layout layout, const Window& window) {
  auto layer = windowed<Pooling>(window, layout);
  if (draft.kind().is_real() && !draft.one_in(3)) layer.function = draft.any<PoolingFunction>();
  layer.round_up = window.padding == Padding::Explicit && draft.one_in(3);
  layer.count_padding = draft.flip();
  return draft.flip() ? draft.add(layer, {image}) : draft.compute(layer, {image});
}

template <size_t kAxes>
void pooling(Draft& draft) {
  const Layout layout = any_layout(draft);
  const Shape shape = image_shape(draft, layout, kAxes);
  Window window = any_window(draft, shape, layout);
  if (draft.one_in(8)) {
    window = {};
    for (size_t axis = 0; axis < kAxes; ++axis) {
      window.size[axis] = static_cast<int32_t>(shape[spatial_axis(axis, layout)]);
    }
  }
  add_pooling(draft, draft.input(shape), layout, window);
}

/// For a layer that lists its window's parameters, for any number of axes.
template <class Listing>
Listing listed(const Window& window, size_t axes) {
  const auto first = [&](const Size3& values) {
    return std::vector<int64_t>(values.begin(), values.begin() + static_cast<ptrdiff_t>(axes));
  };
  return {.window = first(window.size),
          .strides = first(window.strides),
          .dilations = first(window.dilations),
          .pad_before = first(window.before),
          .pad_after = first(window.after)};
}

void arg_max_pooling(Draft& draft) {
  const Layout layout = any_layout(draft);
  const Shape shape = image_shape(draft, layout, draft.pick<size_t>({1, 2, 2, 3}));
  const Window window = any_window(draft, shape, layout);
  auto layer = listed<ArgMaxPooling>(window, shape.rank() - 2);
  layer.padding = window.padding;
  layer.round_up = window.padding == Padding::Explicit && draft.one_in(3);
  layer.numbering = draft.any<CellNumbering>();
  layer.index_type = draft.pick({DataType::Int32, DataType::Int64});
  layer.layout = layout;
  draft.add(layer, {draft.input(shape, anything())});
}

void max_unpooling(Draft& draft) {
  const Shape output = draft.filled_shape(1, 5);
  const Shape shape = draft.shape(1, 5);
  const TensorId values = draft.input(shape, anything());
  const Values places{.pattern = Values::Pattern::Indices, .extents = {output.elements()}};
  draft.add(MaxUnpooling{to_vector(output)},
            {values, draft.operand_of({shape, DataType::Int64}, places)});
}

void col2im(Draft& draft) {
  const size_t axes = draft.pick<size_t>({1, 2, 2, 3});
  const int64_t channels = draft.between(1, 4);
  const Shape image = image_shape(draft, Layout::ChannelsFirst, axes, channels);
  Window window = any_window(draft, image, Layout::ChannelsFirst);
  Shape columns{image[0], channels, 1};
  for (size_t axis = 0; axis < axes; ++axis) {
    const WindowAxis found =
        WindowAxis{image[axis + 2],        window.size[axis],   window.strides[axis],
                   window.dilations[axis], window.before[axis], window.after[axis]}
            .resolved(window.padding);
    window.before[axis] = static_cast<int32_t>(found.pad_before);
    window.after[axis] = static_cast<int32_t>(found.pad_after);
    columns[1] *= found.size;
    columns[2] *= found.output;
  }
  auto layer = listed<Col2Im>(window, axes);
  layer.image.assign(image.begin() + 2, image.end());
  draft.add(layer, {draft.input(columns)});
}

void resize(Draft& draft) {
  const Layout layout = any_layout(draft);
  add_resize(draft, draft.input(image_shape(draft, layout)), layout);
}

}  // namespace

Layout any_layout(Draft& draft) {
  return draft.one_in(4) ? Layout::ChannelsFirst : Layout::ChannelsLast;
}

int64_t any_channels(Draft& draft) {
  return draft.is_large() ? draft.pick({3, 16, 24, 32, 33, 40, 48, 64}) : draft.extent(49);
}

Shape image_shape(Draft& draft, Layout layout, size_t spatial_axes, int64_t channels) {
  if (channels == 0) channels = any_channels(draft);
  Shape shape = Shape::unknown(spatial_axes + 2);
  shape[0] = draft.pick({1, 1, 1, 1, 2, 3});
  shape[channel_axis(shape.rank(), layout)] = channels;
  // Chains are run in bands of rows only once their tensors outgrow a cache.
  const int64_t large = draft.is_chain() && draft.one_in(4) ? 60'000 : 16'000;
  int64_t room = std::max<int64_t>(draft.by_size(32, 700, large) / (shape[0] * channels), 9);
  if (!draft.is_large() && !draft.is_chain() && draft.one_in(40)) shape[0] = 0;
  const int64_t side = spatial_axes == 2 ? 1 : 0;
  for (size_t axis = 0; axis < spatial_axes; ++axis) {
    // The last spatial axis takes the room that is left, so that rows span several tiles.
    const bool is_last = axis + 1 == spatial_axes;
    const int64_t most = std::min(
        room, is_last ? draft.by_size(5, 26, 80) : draft.by_size(4, 4 + 5 * side, 7 + 23 * side));
    const int64_t extent = draft.between(draft.is_large() ? (most + 1) / 2 : 1, most);
    shape[spatial_axis(axis, layout)] = extent;
    room /= extent;
  }
  return shape;
}

Window same_window(int32_t size, int32_t stride) {
  return {
      .size = {size, size, size}, .strides = {stride, stride, stride}, .padding = Padding::Same};
}

Window any_window(Draft& draft, const Shape& image, Layout layout) {
  const size_t axes = image.rank() - 2;
  Window window =
      draft.one_in(draft.is_large() ? 5 : 2) ? odd_window(draft, axes) : usual_window(draft, axes);
  for (size_t axis = 0; axis < axes && window.padding == Padding::Explicit; ++axis) {
    const int64_t padded =
        image[spatial_axis(axis, layout)] + window.before[axis] + window.after[axis];
    const int64_t missing = std::max<int64_t>(reach(window, axis) - padded, 0);
    window.before[axis] += static_cast<int32_t>(missing / 2);
    window.after[axis] += static_cast<int32_t>(missing - missing / 2);
  }
  return window;
}

TensorId add_convolution(Draft& draft, TensorId image, Layout layout, const Window& window,
                         int64_t outputs, int64_t groups) {
  auto layer = windowed<Convolution2d>(window, layout);
  layer.groups = static_cast<int32_t>(groups);
  return draft.compute(layer, with_filters(draft, image, layout, window.size, outputs, groups));
}

TensorId add_depthwise(Draft& draft, TensorId image, Layout layout, const Window& window,
                       int64_t multiplier) {
  const int64_t outputs = channel_count(draft.shape_of(image), layout) * multiplier;
  const Shape weights{1, window.size[0], window.size[1], outputs};
  return draft.compute(windowed<DepthwiseConvolution2d>(window, layout),
                       with_weights(draft, image, weights, 3, weights.elements(0, 3)));
}

TensorId add_pooling(Draft& draft, TensorId image, Layout layout, const Window& window) {
  return draft.shape_of(image).rank() == 4
             ? add_pooling_as<Pooling2d>(draft, image, layout, window)
             : add_pooling_as<Pooling3d>(draft, image, layout, window);
}

TensorId add_resize(Draft& draft, TensorId image, Layout layout) {
  const Shape shape = draft.shape_of(image);
  Resize layer{.layout = layout};
  if (draft.kind().is_real()) layer.method = draft.any<ResizeMethod>();
  const bool doubles = draft.one_in(3);
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t extent = shape[spatial_axis(axis, layout)];
    layer.size[axis] = draft.small(doubles ? 2 * extent : 1, 2 * extent + (doubles ? 0 : 2));
  }
  layer.align_corners = draft.one_in(3);
  layer.half_pixel_centers = !layer.align_corners && draft.flip();
  return layer.method == ResizeMethod::Bilinear && draft.flip() ? draft.compute(layer, {image})
                                                                : draft.add(layer, {image});
}

void add_window_generators(GeneratorTable& table) {
  table.add<Convolution2d>(kProducts, convolution<Convolution2d>, convolution_bound, 12);
  table.add<DepthwiseConvolution2d>(kProducts, depthwise_convolution, sum_bound, 8);
  table.add<Convolution3d>(kProducts, convolution<Convolution3d>, sum_bound);
  table.add<TransposeConvolution2d>(kProducts, convolution<TransposeConvolution2d>, sum_bound, 4);
  table.add<TransposeConvolution3d>(kProducts, convolution<TransposeConvolution3d>, sum_bound);
  const Kinds pooled = kReals | kBytes | only(DataType::Int16) | only(DataType::UInt16) |
                       only(DataType::Int32) | only(DataType::UInt32);
  table.add<Pooling2d>(pooled, pooling<2>, pooling_bound, 6);
  table.add<Pooling3d>(pooled, pooling<3>, pooling_bound, 2);
  table.add<ArgMaxPooling>(pooled, arg_max_pooling, moved_bound, 2);
  table.add<MaxUnpooling>(kFloats, max_unpooling, moved_bound);
  table.add<Col2Im>(kFloats | kIntegers, col2im, col2im_bound);
  table.add<Resize>(kAll, resize, resize_bound, 4);
}

}  // namespace lamina::conformance
