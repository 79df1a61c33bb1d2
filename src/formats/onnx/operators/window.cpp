#include "onnx/operators/window.h"

#include "core/strings.h"

namespace lamina::onnx {
namespace {

Integers per_axis(const Operator& op, std::string_view name, size_t length, int64_t least) {
  Integers values = op.integers(name);
  if (values.empty()) values.assign(length, least);
  bool fits = values.size() == length;
  for (const int64_t value : values) fits = fits && value >= least && value <= INT32_MAX;
  if (!fits)
    invalid("attribute {} is {}; {} values from {} are expected", quote(name), to_string(values),
            length, least);
  return values;
}

template <size_t kRank>
std::array<int32_t, kRank> descriptor_values(const Window& window, int64_t WindowAxis::* member) {
  if (window.size() > kRank)
    throw Untranslatable{fmt::format("it has {} spatial axes", window.size())};
  std::array<int32_t, kRank> values{};
  values.fill(static_cast<int32_t>(WindowAxis{}.*member));
  for (size_t axis = 0; axis < window.size(); ++axis) {
    values[kRank - window.size() + axis] =
        checked_cast<int32_t>(window[axis].*member, "a window's parameter");
  }
  return values;
}

}  // namespace

Integers image_of(Value x) {
  const Shape shape = x.info().shape;
  return part({shape.begin(), shape.end()}, 2);
}

Window unresolved_window(const Operator& op, const Integers& image, const Integers& kernel) {
  const size_t rank = image.size();

  if (rank == 0 || kernel.size() != rank) {
    invalid("kernel {} does not fit spatial extents {}", to_string(kernel), to_string(image));
  }
  if (op.has("kernel_shape") && per_axis(op, "kernel_shape", rank, 1) != kernel) {
    invalid("kernel_shape is {}, but the kernel is {}", to_string(op.integers("kernel_shape")),
            to_string(kernel));
  }
  const Integers strides = per_axis(op, "strides", rank, 1);
  const Integers dilations = per_axis(op, "dilations", rank, 1);
  const Integers pads = per_axis(op, "pads", 2 * rank, 0);
  Window window;
  for (size_t axis = 0; axis < rank; ++axis) {
    window.push_back(
        {image[axis], kernel[axis], strides[axis], dilations[axis], pads[axis], pads[rank + axis]});
  }
  return window;
}

Padding auto_pad(const Operator& op) {
  using enum Padding;
  constexpr std::array kPaddings = {Explicit, Explicit, Explicit, Same, SameLower};
  return kPaddings[op.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"})];
}

Window sliding_window(const Operator& op, const Integers& image, const Integers& kernel) {
  Window window = unresolved_window(op, image, kernel);
  for (WindowAxis& axis : window) axis = axis.resolved(auto_pad(op), op.flag("ceil_mode"));
  return window;
}

Integers each(const Window& window, int64_t WindowAxis::* member) {
  Integers values;
  for (const WindowAxis& axis : window) values.push_back(axis.*member);
  return values;
}

Size2 each2(const Window& window, int64_t WindowAxis::* member) {
  return descriptor_values<2>(window, member);
}

Size3 each3(const Window& window, int64_t WindowAxis::* member) {
  return descriptor_values<3>(window, member);
}

Value as_image(Value x, const std::function<Value(Value)>& layer) {
  return x.rank() == 3 ? squeeze(layer(unsqueeze(x, 2)), 2) : layer(x);
}

}  // namespace lamina::onnx
