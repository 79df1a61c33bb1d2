#include "lamina/layers/pooling.h"

#include <algorithm>
#include <cmath>

#include "core/strings.h"
#include "onnx/operators/translators.h"
#include "onnx/operators/window.h"

namespace lamina::onnx {
namespace {

/// ONNX Runtime gives one output for a window that passes the padded input's end by less than a
/// stride. It pools the part that fits.
void cut_overhang(WindowAxis& axis) {
  const int64_t room = axis.pad_before + axis.input + axis.pad_after;
  const int64_t overhang = checked_mul(axis.size - 1, axis.dilation) + 1 - room;
  if (overhang <= 0 || overhang >= axis.stride) return;
  axis.size = divide_rounding_up(room, axis.dilation);
  axis.stride = room;
}

Window pooling_window(const Operator& op, const Integers& image) {
  Window window = unresolved_window(op, image, op.integers("kernel_shape"));
  const Padding padding = auto_pad(op);
  const bool ignores_pads = op.has("auto_pad") && op.text("auto_pad") == "VALID";
  for (WindowAxis& axis : window) {
    if (ignores_pads) axis.pad_before = axis.pad_after = 0;
    if (padding == Padding::Explicit && axis.input > 0) cut_overhang(axis);
    axis = axis.resolved(padding, op.flag("ceil_mode"));
  }
  return window;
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

Value maxima_indices(const Operator& op, const Window& window) {
  const size_t axes = window.size();
  ArgMaxPooling layer{
      .window = each(window, &WindowAxis::size),
      .strides = each(window, &WindowAxis::stride),
      .dilations = each(window, &WindowAxis::dilation),
      .pad_before = Integers(axes),
      .pad_after = Integers(axes),
      .round_up = op.flag("ceil_mode"),
      .numbering = op.flag("storage_order") ? CellNumbering::ColumnMajor : CellNumbering::RowMajor,
      .layout = Layout::ChannelsFirst};
  set_padding(layer, op, window, each);
  return add_layer(layer, {op[0]});
}

Values max_pool(const Operator& op) {
  const Window window = pooling_window(op, image_of(op[0]));
  const Value maxima = pool(op, op[0], window, {PoolingFunction::Max, op.flag("ceil_mode"), false});
  return {maxima, op.wants(1) ? maxima_indices(op, window) : Value()};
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
  return {add_layer(MaxUnpooling{shape}, {x, op[1]})};
}

Values col2im(const Operator& op) {
  const Integers image = op[1].integers();
  const Window window = unresolved_window(op, image, op[2].integers());
  const Col2Im layer{image,
                     each(window, &WindowAxis::size),
                     each(window, &WindowAxis::stride),
                     each(window, &WindowAxis::dilation),
                     each(window, &WindowAxis::pad_before),
                     each(window, &WindowAxis::pad_after)};
  return {add_layer(layer, {op[0]})};
}

double norm_order(const Operator& op) {
  const double p = op.opset() == 1 ? double{op.real("p", 2)} : op.count("p", 2);
  if (!(p > 0)) invalid("attribute 'p' is {}, but must be positive", p);
  return p;
}

Value p_norm(Value x, double p, const std::function<Value(Value)>& sum) {
  if (p == 2) return unary(UnaryOperation::Sqrt, sum(x * x));
  const Value magnitudes = unary(UnaryOperation::Abs, x);
  if (p == 1) return sum(magnitudes);
  return binary(BinaryOperation::Power, sum(binary(BinaryOperation::Power, magnitudes, p)), 1 / p);
}

Values lp_pool(const Operator& op) {
  // Padding a last, partial window out gives every average the same divisor.
  Window window = pooling_window(op, part(op[0].shape(), 2));
  for (WindowAxis& axis : window) {
    const int64_t reach = ((axis.output - 1) * axis.stride) + ((axis.size - 1) * axis.dilation) + 1;
    axis.pad_after = std::max(axis.pad_after, reach - axis.input - axis.pad_before);
  }
  const auto taps = static_cast<double>(product(each(window, &WindowAxis::size)));
  const double p = norm_order(op);
  if (p == 2)
    return {pool(op, op[0], window, {PoolingFunction::L2, false, true}) * std::sqrt(taps)};
  return {p_norm(op[0], p, [&](Value terms) {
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
  return {p_norm(op[0], norm_order(op),
                 [](Value terms) { return over_image(ReduceOperation::Sum, terms); })};
}

constexpr Translator kPoolingTranslators[] = {
    {"AveragePool", average_pool, "X",
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"Col2Im", col2im, "input $image_shape $block_shape", "dilations pads strides"},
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
