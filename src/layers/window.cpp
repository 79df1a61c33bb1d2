#include "lamina/layers/window.h"

#include <algorithm>

#include "layers/arithmetic.h"

namespace lamina {
namespace {

WindowAxis with_same_padding(WindowAxis axis, int64_t span, bool odd_cell_first) {
  const bool is_known = axis.input != kUnknown;
  axis.output = is_known ? divide_rounding_up(axis.input, axis.stride) : kUnknown;
  if (span == kUnknown || (!is_known && axis.stride > 1)) {
    axis.pad_before = axis.pad_after = kUnknown;
    return axis;
  }
  // How much of the input lies at or after the start of the last window.
  const int64_t rest = is_known ? axis.input - ((axis.output - 1) * axis.stride) : 1;
  const int64_t total = std::max<int64_t>(span - rest, 0);
  axis.pad_before = odd_cell_first ? total - (total / 2) : total / 2;
  axis.pad_after = total - axis.pad_before;
  return axis;
}

int64_t count_windows(const WindowAxis& axis, int64_t span, bool round_up) {
  if (axis.input == kUnknown || span == kUnknown) return kUnknown;
  const int64_t input_end = checked_add(axis.pad_before, axis.input);
  const int64_t room = checked_add(input_end, axis.pad_after) - span;
  const int64_t whole = room < 0 ? 0 : (room / axis.stride) + 1;
  const int64_t next_start = whole * axis.stride;
  const bool has_partial = round_up && next_start < room + axis.stride && next_start < input_end;
  if (whole == 0 && !has_partial && axis.input > 0) {
    invalid("a window that spans {} cells does not fit in {} cells with {} of padding", span,
            axis.input, axis.pad_before + axis.pad_after);
  }
  return whole + (has_partial ? 1 : 0);
}

}  // namespace

WindowAxis WindowAxis::resolved(Padding padding, bool round_up) const {
  require_at_least(stride, 1, "a stride");
  require_at_least(pad_before, 0, "a leading pad");
  require_at_least(pad_after, 0, "a trailing pad");
  const int64_t span = window_span(size, dilation);
  if (padding != Padding::Explicit) {
    return with_same_padding(*this, span, padding == Padding::SameLower);
  }
  WindowAxis axis = *this;
  axis.output = count_windows(axis, span, round_up);
  return axis;
}

}  // namespace lamina
