#include "runtime/slice.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "numerics/run_size.h"

namespace lamina {
namespace {

/// One axis of the slice, with its step in bytes of the input.
struct Stride {
  int64_t count;
  int64_t bytes;
};

int64_t bound_at(const Argument& bounds, size_t entry) {
  return bounds.info->type == DataType::Int32 ? static_cast<const int32_t*>(bounds.data())[entry]
                                              : static_cast<const int64_t*>(bounds.data())[entry];
}

/// `strides` are outermost last. Returns the end of what it has written.
std::byte* copy_runs(std::span<const Stride> strides, size_t run_bytes, const std::byte* from,
                     std::byte* to) {
  if (strides.size() == 1) {
    with_run_size(run_bytes, [to, from, stride = strides[0]](auto bytes) {
      for (int64_t index = 0; index < stride.count; ++index)
        std::memcpy(to + (index * bytes), from + (index * stride.bytes), bytes);
    });
    return to + (strides[0].count * run_bytes);
  }
  for (int64_t index = 0; index < strides.back().count; ++index)
    to = copy_runs(strides.first(strides.size() - 1), run_bytes,
                   from + (index * strides.back().bytes), to);
  return to;
}

}  // namespace

void run_slice(const OpenSlice& layer, Arguments arguments, OutputSink& sink, HeldOutputs* views) {
  const TensorInfo& input = *arguments[0].info;
  std::array<AxisSlice, Shape::kMaxRank> axes;
  for (size_t axis = 0; axis < input.shape.rank(); ++axis) axes[axis] = {0, 1, input.shape[axis]};
  TensorInfo output = input;
  for (size_t entry = 0; entry < layer.axes.size(); ++entry) {
    const size_t axis = layer.axes[entry].axis;
    axes[axis] = layer.axes[entry].resolve(bound_at(arguments[1], entry),
                                           bound_at(arguments[2], entry), input.shape[axis]);
    output.shape[axis] = axes[axis].count;
  }
  const auto give_dense = [&](const void* data) {
    if (views != nullptr) return views->refer(0, {&output, data});
    std::copy_n(static_cast<const std::byte*>(data), output.bytes(),
                static_cast<std::byte*>(sink.place(0, output, nullptr)));
  };
  if (output.elements() == 0) return give_dense(arguments[0].data());

  const auto* first = static_cast<const std::byte*>(arguments[0].data());
  std::array<Stride, Shape::kMaxRank> strides{};
  size_t outer_axes = 0;
  auto bytes = static_cast<int64_t>(size_of(input.type));
  int64_t run_bytes = bytes;
  for (size_t axis = input.shape.rank(); axis-- > 0; bytes *= input.shape[axis]) {
    const AxisSlice& cut = axes[axis];
    first += cut.start * bytes;
    if (outer_axes == 0 && cut.step == 1 && run_bytes == bytes) {
      run_bytes *= cut.count;
    } else if (cut.count > 1) {
      strides[outer_axes++] = {cut.count, cut.step * bytes};
    }
  }
  if (outer_axes == 0) return give_dense(first);
  copy_runs(std::span(strides).first(outer_axes), static_cast<size_t>(run_bytes), first,
            static_cast<std::byte*>(sink.place(0, output, nullptr)));
}

}  // namespace lamina
