#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "lamina/layers/window.h"
#include "onnx/operator.h"

namespace lamina::onnx {

/// A window over any number of spatial axes.
using Window = std::vector<WindowAxis>;

/// The extents after the batch and the channels. Those that are not known yet are `kUnknown`.
Integers image_of(Value x);

/// The node's strides, dilations and pads for a kernel on an image, with no output extents yet.
Window unresolved_window(const Operator& op, const Integers& image, const Integers& kernel);
Padding auto_pad(const Operator& op);
/// All of it, with `auto_pad` and `ceil_mode` applied.
Window sliding_window(const Operator& op, const Integers& image, const Integers& kernel);

/// One member of each axis.
Integers each(const Window& window, int64_t WindowAxis::* member);
/// The same for a descriptor, where a line is an image of height one.
Size2 each2(const Window& window, int64_t WindowAxis::* member);
Size3 each3(const Window& window, int64_t WindowAxis::* member);

/// Gives a descriptor the window's padding, or the rule for it if that depends on an unknown
/// extent.
template <class Descriptor, class Each>
void set_padding(Descriptor& layer, const Operator& op, const Window& window, Each each) {
  if (std::ranges::find(window, kUnknown, &WindowAxis::pad_before) == window.end()) {
    layer.pad_before = each(window, &WindowAxis::pad_before);
    layer.pad_after = each(window, &WindowAxis::pad_after);
  } else if constexpr (requires { layer.padding; }) {
    if (op.flag("ceil_mode")) throw NeedsNumber();
    layer.padding = auto_pad(op);
  }
}

/// Calls `layer` on `x`, which is seen as an image of height one if it is a line.
Value as_image(Value x, const std::function<Value(Value)>& layer);

}  // namespace lamina::onnx
