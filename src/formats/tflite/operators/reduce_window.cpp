// Windows over any axes. PyTorch's and JAX's converters write pooling and running sums this way.

#include <algorithm>

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/pooling.h"
#include "tflite/operators/stablehlo.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

/// One entry for each axis.
struct Windows {
  Integers sizes;
  Integers strides;
  Integers dilations;
  Integers before;
  Integers after;

  int64_t span(size_t axis) const { return ((sizes[axis] - 1) * dilations[axis]) + 1; }

  /// How many fit along each axis of `x`.
  Integers counts(Value x) const {
    Integers shape = x.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t spare = shape[axis] + before[axis] + after[axis] - span(axis);
      shape[axis] = spare < 0 ? 0 : (spare / strides[axis]) + 1;
    }
    return shape;
  }

  /// The axes along which it changes anything.
  std::vector<size_t> axes() const {
    std::vector<size_t> found;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] > 1 || strides[axis] > 1 || before[axis] != 0 || after[axis] != 0)
        found.push_back(axis);
    }
    return found;
  }

  /// Whether every window has a cell that is not padding.
  bool reach_the_data() const {
    return std::ranges::all_of(axes(), [&](size_t axis) {
      const auto [least, most] = std::minmax(before[axis], after[axis]);
      return least >= 0 && most < sizes[axis] && (most == 0 || dilations[axis] == 1);
    });
  }
};

bool changes_nothing(BinaryOperation operation, Value initial) {
  if (!initial.is_constant()) return false;
  if (operation == BinaryOperation::Add) return initial.real() == 0;
  if (operation == BinaryOperation::Mul) return initial.real() == 1;
  return initial.real() == (operation == BinaryOperation::Minimum ? kInfinity : -kInfinity);
}

ReduceOperation reduction_for(BinaryOperation operation) {
  if (operation == BinaryOperation::Add) return ReduceOperation::Sum;
  if (operation == BinaryOperation::Mul) return ReduceOperation::Prod;
  return operation == BinaryOperation::Minimum ? ReduceOperation::Min : ReduceOperation::Max;
}

/// Whether a pooling layer suits: its work grows with the window, which `along_axis` avoids.
bool is_pooling(Value x, BinaryOperation operation, const Windows& windows) {
  constexpr int64_t kLongestSide = 16;
  const std::vector<size_t> axes = windows.axes();
  return x.type() == DataType::Float32 && x.rank() >= 2 && !axes.empty() &&
         (operation == BinaryOperation::Add || operation == BinaryOperation::Maximum) &&
         axes.back() - axes.front() < 2 && std::ranges::max(windows.sizes) <= kLongestSide &&
         std::ranges::all_of(axes, [&](size_t axis) { return windows.span(axis) <= INT32_MAX; });
}

Value pooled(Value x, BinaryOperation operation, const Windows& windows) {
  const auto first = static_cast<int64_t>(std::max<size_t>(windows.axes().back(), 1) - 1);
  const auto pair = [&](const Integers& list) {
    return Size2{static_cast<int32_t>(list[first]), static_cast<int32_t>(list[first + 1])};
  };
  const Integers shape = x.shape();
  const bool sums = operation == BinaryOperation::Add;
  const Pooling2d layer{.function = sums ? PoolingFunction::Average : PoolingFunction::Max,
                        .window = pair(windows.sizes),
                        .strides = pair(windows.strides),
                        .dilations = pair(windows.dilations),
                        .pad_before = pair(windows.before),
                        .pad_after = pair(windows.after),
                        .count_padding = sums};
  const Value image = reshape(x, {product(part(shape, 0, first)), shape[first], shape[first + 1],
                                  product(part(shape, first + 2))});
  const Value y = reshape(add_layer(layer, {image}), windows.counts(x));
  return sums ? y * static_cast<double>(product(windows.sizes)) : y;
}

/// `count` indices of axis 1 of three, `stride` apart.
Value every(Value x, int64_t first, int64_t stride, int64_t count) {
  if (stride == 1 || count == 1) return slice(x, 1, first, count);
  const int64_t end = first + ((count - 1) * stride) + 1;
  return add_layer(StridedSlice{{0, first, 0}, {x.extent(0), end, x.extent(2)}, {1, stride, 1}},
                   {x});
}

/// The windows along axis 1 of three. Each is put together from blocks whose lengths are powers of
/// two, so the work grows only with the logarithm of its size.
Value along_axis(Value x, BinaryOperation operation, WindowAxis window) {
  if (window.size > 1 && window.dilation == 1 &&
      (window.output == 1 || window.stride == window.size)) {
    const Value tiles = reshape(slice(x, 1, 0, window.output * window.size),
                                {x.extent(0), window.output, window.size, x.extent(2)});
    return reduce(reduction_for(operation), tiles, {2});
  }
  Value result;
  for (int64_t length = 1, covered = 0;; length *= 2) {
    if ((window.size / length) % 2 == 1) {
      const Value blocks = every(x, covered * window.dilation, window.stride, window.output);
      result = result.is_present() ? binary(operation, result, blocks) : blocks;
      covered += length;
    }
    if (covered == window.size) return result;
    const int64_t shift = length * window.dilation;
    const int64_t count = x.extent(1) - shift;
    x = binary(operation, slice(x, 1, 0, count), slice(x, 1, shift, count));
  }
}

Value axis_by_axis(Value x, BinaryOperation operation, const Windows& windows) {
  const Integers counts = windows.counts(x);
  Integers shape = x.shape();
  for (const size_t axis : windows.axes()) {
    const auto at = static_cast<int64_t>(axis);
    x = reshape(x, {product(part(shape, 0, at)), shape[axis], product(part(shape, at + 1))});
    x = along_axis(x, operation,
                   {.size = windows.sizes[axis],
                    .stride = windows.strides[axis],
                    .dilation = windows.dilations[axis],
                    .output = counts[axis]});
    shape[axis] = counts[axis];
  }
  return reshape(x, counts);
}

/// Input 1 is what each window starts from. It also fills the padding, and the gaps that `steps`
/// leave between the elements.
Values reduce_windows(Site& site, BinaryOperation operation, Windows windows,
                      const Integers& steps) {
  const DataType type = site.in(0).type();
  operation = on_numbers(operation, type);
  const Value initial = as_scalar(as_numbers(site.in(1)), "the initial value");
  Value x = as_numbers(site.in(0));
  const bool is_neutral = changes_nothing(operation, initial);
  const bool pads_itself = is_pooling(x, operation, windows) && windows.reach_the_data() &&
                           x.elements() > 0 && std::ranges::count(steps, 1) == x.rank() &&
                           (is_neutral || operation == BinaryOperation::Maximum);
  if (!pads_itself) {
    x = spaced_and_padded(x, steps, windows.before, windows.after, initial);
    windows.before = windows.after = Integers(x.rank(), 0);
  }
  const Integers counts = windows.counts(x);
  if (product(counts) == 0) return {cast(add_layer(Fill{counts}, {initial}), type)};
  x = is_pooling(x, operation, windows) ? pooled(x, operation, windows)
                                        : axis_by_axis(x, operation, windows);
  return {cast(is_neutral ? x : binary(operation, x, initial), type)};
}

Values stablehlo_reduce_window(Site& site) {
  const std::optional<BinaryOperation> operation = combiner_of(site);
  if (!operation) refuse("its subgraph does not combine its arguments");
  const int64_t rank = site.in(0).rank();
  Windows windows{per_axis_option(site, "window_dimensions", rank, 1),
                  per_axis_option(site, "window_strides", rank, 1, 1),
                  per_axis_option(site, "window_dilations", rank, 1, 1),
                  {},
                  {}};
  const Integers padding = per_axis_option(site, "padding", 2 * rank, INT32_MIN, 0);
  for (size_t entry = 0; entry < padding.size(); ++entry)
    (entry % 2 == 0 ? windows.before : windows.after).push_back(padding[entry]);
  return reduce_windows(site, *operation, windows,
                        per_axis_option(site, "base_dilations", rank, 1, 1));
}

Values reduce_window(Site& site) {
  using enum BinaryOperation;
  // The last two are ALL and ANY.
  constexpr std::array kFunctions{Add, Mul, Minimum, Maximum, Minimum, Maximum};
  const int32_t function = site.option("reduce_function");
  if (function < 1 || std::cmp_greater(function, kFunctions.size()) ||
      (function > 4 && site.in(0).type() != DataType::Bool))
    refuse("its function is {}", function);
  const int64_t rank = site.in(0).rank();
  const auto listed = [&](size_t slot) {
    Integers list = site.integers(slot);
    const auto is_bad = [](int64_t entry) { return entry < 1 || entry > INT32_MAX; };
    if (std::ssize(list) != rank || std::ranges::any_of(list, is_bad))
      invalid("input {} is {}, for {} axes", slot, to_string(list), rank);
    return list;
  };
  const Integers none(rank, 0);
  return reduce_windows(site, kFunctions[function - 1],
                        {listed(2), listed(3), listed(4), none, none}, Integers(rank, 1));
}

constexpr Translator kReduceWindowTranslators[] = {
    {"REDUCE_WINDOW", reduce_window, {{2, 3, 4}, Extents::All}},
    {.name = "STABLEHLO_REDUCE_WINDOW",
     .convert = stablehlo_reduce_window,
     .needs = {.extents = Extents::All},
     .subgraphs = {"body_subgraph_index"}},
};

}  // namespace

std::span<const Translator> reduce_window_translators() { return kReduceWindowTranslators; }

}  // namespace lamina::tflite
