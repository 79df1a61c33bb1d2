#include "lamina/layers/pooling.h"

#include <algorithm>

#include "core/strings.h"
#include "lamina/layers/indexing.h"
#include "onnx/operators/translators.h"
#include "onnx/operators/window.h"

namespace lamina::onnx {
namespace {

Window pooling_window(const Operator& op, const Integers& image) {
  return sliding_window(op, image, op.integers("kernel_shape"));
}

struct Pooling {
  PoolingFunction function;
  bool round_up;
  bool count_padding;
};

template <class Descriptor, class Each>
Descriptor describe(const Operator& op, const Window& window, Each each, const Pooling& pooling) {
  Descriptor layer{.function = pooling.function,
                   .window = each(window, &WindowAxis::size),
                   .strides = each(window, &WindowAxis::stride),
                   .dilations = each(window, &WindowAxis::dilation),
                   .round_up = pooling.round_up,
                   .count_padding = pooling.count_padding,
                   .layout = Layout::ChannelsFirst};
  set_padding(layer, op, window, each);
  return layer;
}

Value pool(const Operator& op, Value x, const Window& window, const Pooling& pooling) {
  if (window.size() == 3) return add_layer(describe<Pooling3d>(op, window, each3, pooling), {x});
  return as_image(x, [&](Value image) {
    return add_layer(describe<Pooling2d>(op, window, each2, pooling), {image});
  });
}

Values average_pool(const Operator& op) {
  return {pool(op, op[0], pooling_window(op, image_of(op[0])),
               {PoolingFunction::Average, op.flag("ceil_mode"), op.flag("count_include_pad")})};
}

/// For each cell of a row-major image, its index in column-major order.
Value column_major_indices(Graph& graph, const Integers& image) {
  const Integers axes = axis_range(0, std::ssize(image));
  const Value indices = reshape(iota(graph, product(image)), {image.rbegin(), image.rend()});
  return reshape(transpose(indices, {axes.rbegin(), axes.rend()}), {product(image)});
}

/// Where in all of `x` each maximum was first found.
Value maxima_indices(const Operator& op, const Window& window, Value maxima) {
  const Value x = op[0];
  const Integers image = part(x.shape(), 2);
  const int64_t size = product(image);
  const int64_t planes = x.extent(0) * x.extent(1);
  const Value cells = tap_cells(op.graph(), window);
  const Value taps = gather(pad(reshape(x, {planes, size}), 1, 0, 1), cells, 1);
  const Value is_maximum = equal(taps, reshape(maxima, {planes, 1, cells.extent(1)}));
  // Taps in the padding have the highest index of all, so they never come first.
  Value first =
      reduce(ReduceOperation::Min, where(is_maximum, cells, static_cast<double>(size)), {1});
  first = minimum(first, static_cast<double>(size - 1));
  if (op.flag("storage_order")) first = gather(column_major_indices(op.graph(), image), first, 0);
  return reshape(first + (iota(op.graph(), planes, 1) * static_cast<double>(size)), maxima.shape());
}

Values max_pool(const Operator& op) {
  const Window window = pooling_window(op, image_of(op[0]));
  const Value maxima = pool(op, op[0], window, {PoolingFunction::Max, op.flag("ceil_mode"), false});
  return {maxima, op.wants(1) ? maxima_indices(op, window, maxima) : Value()};
}

Values max_unpool(const Operator& op) {
  const Value x = op[0];
  Integers shape = part(x.shape(), 0, 2);
  for (const WindowAxis& axis :
       unresolved_window(op, part(x.shape(), 2), op.integers("kernel_shape"))) {
    shape.push_back(checked_add(checked_mul(axis.input - 1, axis.stride),
                                axis.size - axis.pad_before - axis.pad_after));
  }
  if (op.has(2)) shape = op[2].integers();
  if (!Shape(shape).is_static()) invalid("the output's shape would be {}", to_string(shape));
  const Value zeros = filled(op.graph(), x.type(), {product(shape)}, 0);
  return {reshape(add_layer(ScatterElements{},
                            {zeros, reshape(op[1], {x.elements()}), reshape(x, {x.elements()})}),
                  shape)};
}

Value p_norm(const Operator& op, const std::function<Value(Value)>& sum) {
  const double p = op.opset() == 1 ? double{op.real("p", 2)} : op.count("p", 2);
  if (!(p > 0)) invalid("attribute 'p' is {}, but must be positive", p);
  const Value terms = binary(BinaryOperation::Power, unary(UnaryOperation::Abs, op[0]), p);
  return binary(BinaryOperation::Power, sum(terms), 1 / p);
}

Values lp_pool(const Operator& op) {
  // Padding a last, partial window out gives every average the same divisor.
  Window window = pooling_window(op, part(op[0].shape(), 2));
  for (WindowAxis& axis : window) {
    const int64_t reach = ((axis.output - 1) * axis.stride) + ((axis.size - 1) * axis.dilation) + 1;
    axis.pad_after = std::max(axis.pad_after, reach - axis.input - axis.pad_before);
  }
  const auto taps = static_cast<double>(product(each(window, &WindowAxis::size)));
  return {p_norm(op, [&](Value terms) {
    return pool(op, terms, window, {PoolingFunction::Average, false, true}) * taps;
  })};
}

Value over_image(ReduceOperation operation, Value x) {
  return reduce(operation, x, axis_range(2, x.rank()), true);
}

template <ReduceOperation kOperation>
Values global_pool(const Operator& op) {
  return {over_image(kOperation, op[0])};
}

Values global_lp_pool(const Operator& op) {
  return {p_norm(op, [](Value terms) { return over_image(ReduceOperation::Sum, terms); })};
}

constexpr Translator kPoolingTranslators[] = {
    {"AveragePool", average_pool, "X",
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"GlobalAveragePool", global_pool<ReduceOperation::Mean>, "X"},
    {"GlobalLpPool", global_lp_pool, "X", "p", kWidens},
    {"GlobalMaxPool", global_pool<ReduceOperation::Max>, "X"},
    {"LpPool", lp_pool, "X", "auto_pad ceil_mode dilations kernel_shape p pads strides", kWidens},
    {"MaxPool", max_pool, "X",
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxUnpool", max_unpool, "X I $output_shape", "kernel_shape pads strides"},
};

}  // namespace

Translators pooling_translators() { return kPoolingTranslators; }

}  // namespace lamina::onnx
