#include "layers/index_geometry.h"

#include <algorithm>
#include <span>
#include <string_view>

#include "layers/extents.h"

namespace lamina {
namespace {

bool has_bit(int32_t mask, size_t entry) {
  return entry < 32 && ((static_cast<uint32_t>(mask) >> entry) & 1U) != 0;
}

void keep_axis(Slicing& slicing, const AxisSlice& slice) {
  slicing.axes.reserve(Shape::kMaxRank);
  slicing.axes.push_back(slice);
  slicing.output.push_back(slice.count);
}

AxisSlice shrunk_axis(const StridedSlice& layer, size_t entry, int64_t extent) {
  int64_t index = layer.begin[entry];
  if (has_bit(layer.begin_mask, entry)) index = layer.strides[entry] > 0 ? 0 : -1;
  if (extent == kUnknown) return {.count = 1};
  if (index < -extent || index >= extent) {
    invalid("index {} is out of range for an extent of {}", index, extent);
  }
  return {.start = index < 0 ? index + extent : index, .count = 1};
}

AxisSlice strided_axis(const StridedSlice& layer, size_t entry, int64_t extent) {
  if (extent == kUnknown) return {.count = kUnknown};
  // A stride longer than the axis takes one element, however long it is.
  const int64_t step = std::clamp(layer.strides[entry], -extent - 1, extent + 1);
  const int64_t first = step > 0 ? 0 : extent - 1;
  const int64_t past_last = step > 0 ? extent : -1;
  const auto bound = [&](int64_t index) {
    return std::clamp(index < 0 ? index + extent : index, std::min(first, past_last),
                      std::max(first, past_last));
  };
  const int64_t start = has_bit(layer.begin_mask, entry) ? first : bound(layer.begin[entry]);
  const int64_t stop = has_bit(layer.end_mask, entry) ? past_last : bound(layer.end[entry]);
  const int64_t distance = step > 0 ? stop - start : start - stop;
  if (distance <= 0) return {};
  const int64_t count = divide_rounding_up(distance, step > 0 ? step : -step);
  return {start, count > 1 ? step : 1, count};
}

/// How many axes the entries leave to the ellipsis, or to the end.
size_t unnamed_axes(const StridedSlice& layer, size_t rank) {
  const size_t entries = layer.begin.size();
  if (layer.end.size() != entries || layer.strides.size() != entries) {
    invalid("begin, end and strides have {}, {} and {} entries", entries, layer.end.size(),
            layer.strides.size());
  }
  size_t named = 0;
  size_t ellipses = 0;
  for (size_t entry = 0; entry < entries; ++entry) {
    if (has_bit(layer.ellipsis_mask, entry)) {
      ++ellipses;
    } else if (!has_bit(layer.new_axis_mask, entry)) {
      if (layer.strides[entry] == 0) invalid("the stride of entry {} is 0", entry);
      ++named;
    }
  }
  if (ellipses > 1) invalid("ellipsis_mask {} has more than one bit set", layer.ellipsis_mask);
  if (named > rank) invalid("it slices {} axes, but the input has rank {}", named, rank);
  return rank - named;
}

std::vector<size_t> distinct_axes(std::span<const int64_t> axes, size_t rank,
                                  std::string_view field) {
  std::vector<size_t> resolved;
  for (const int64_t given : axes) {
    const size_t axis = resolve_axis(given, rank);
    if (std::ranges::find(resolved, axis) != resolved.end()) {
      invalid("axis {} appears twice in {}", axis, field);
    }
    resolved.push_back(axis);
  }
  return resolved;
}

std::vector<size_t> every_axis_once(std::span<const int64_t> axes, size_t rank,
                                    std::string_view field) {
  if (axes.size() != rank) invalid("{} has {} entries for rank {}", field, axes.size(), rank);
  return distinct_axes(axes, rank, field);
}

int64_t wrap(int64_t position, int64_t period) { return ((position % period) + period) % period; }

}  // namespace

Slicing resolve_slicing(const Slice& layer, const Shape& input) {
  if (layer.begin.size() != input.rank() || layer.size.size() != input.rank()) {
    invalid("begin and size have {} and {} entries for rank {}", layer.begin.size(),
            layer.size.size(), input.rank());
  }
  Slicing slicing;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    const int64_t begin = layer.begin[axis];
    const int64_t size = layer.size[axis];
    const bool known = input[axis] != kUnknown;
    if (begin < 0 || size < -1 || (known && std::max<int64_t>(size, 0) > input[axis] - begin)) {
      invalid("begin {} and size {} do not fit axis {} of {}", begin, size, axis, to_string(input));
    }
    const int64_t rest = known ? input[axis] - begin : kUnknown;
    keep_axis(slicing, {begin, 1, size == -1 ? rest : size});
  }
  return slicing;
}

Slicing resolve_slicing(const StridedSlice& layer, const Shape& input) {
  const size_t unnamed = unnamed_axes(layer, input.rank());
  Slicing slicing;
  const auto next_extent = [&] { return input[slicing.axes.size()]; };
  for (size_t entry = 0; entry < layer.begin.size(); ++entry) {
    if (has_bit(layer.ellipsis_mask, entry)) {
      for (size_t i = 0; i < unnamed; ++i) keep_axis(slicing, {.count = next_extent()});
    } else if (has_bit(layer.new_axis_mask, entry)) {
      slicing.output.push_back(1);
    } else if (has_bit(layer.shrink_axis_mask, entry)) {
      slicing.axes.push_back(shrunk_axis(layer, entry, next_extent()));
    } else {
      keep_axis(slicing, strided_axis(layer, entry, next_extent()));
    }
  }
  while (slicing.axes.size() < input.rank()) keep_axis(slicing, {.count = next_extent()});
  return slicing;
}

Slicing resolve_slicing(const ReverseV2& layer, const Shape& input) {
  Slicing slicing;
  for (const int64_t extent : input) keep_axis(slicing, {.count = extent});
  for (const size_t axis : distinct_axes(layer.axes, input.rank(), "axes")) {
    slicing.axes[axis] = {input[axis] - 1, -1, input[axis]};
  }
  return slicing;
}

std::vector<size_t> source_axes(const Transpose& layer, size_t rank) {
  return every_axis_once(layer.permutation, rank, "permutation");
}

std::vector<size_t> source_axes(const Permute& layer, size_t rank) {
  const std::vector<size_t> targets = every_axis_once(layer.mapping, rank, "mapping");
  std::vector<size_t> sources(rank);
  for (size_t axis = 0; axis < rank; ++axis) sources[targets[axis]] = axis;
  return sources;
}

Shape with_new_axis(const Shape& shape, int64_t axis, int64_t extent) {
  const size_t place = resolve_axis(axis, shape.rank() + 1);
  Shape result(shape.extents().first(place));
  result.push_back(extent);
  for (const int64_t later : shape.extents().subspan(place)) result.push_back(later);
  return result;
}

int64_t padded_index(PadMode mode, int64_t position, int64_t extent) {
  if (mode == PadMode::Wrap) return wrap(position, extent);
  if (mode == PadMode::Symmetric) {
    const int64_t phase = wrap(position, 2 * extent);
    return phase < extent ? phase : (2 * extent) - 1 - phase;
  }
  if (mode == PadMode::Reflect && extent > 1) {
    const int64_t phase = wrap(position, (2 * extent) - 2);
    return phase < extent ? phase : (2 * extent) - 2 - phase;
  }
  return std::clamp<int64_t>(position, 0, extent - 1);
}

size_t batch_axes(const Gather& layer, size_t indices_rank) {
  const auto rank = static_cast<int64_t>(indices_rank);
  if (layer.batch_dims < -rank || layer.batch_dims > rank) {
    invalid("batch_dims {} is out of range for indices of rank {}", layer.batch_dims, rank);
  }
  return static_cast<size_t>(layer.batch_dims < 0 ? layer.batch_dims + rank : layer.batch_dims);
}

int64_t checked_index(int64_t index, size_t axis, int64_t extent) {
  if (index < -extent || index >= extent) {
    throw RunError(
        fmt::format("index {} is out of range for axis {}, of extent {}", index, axis, extent));
  }
  return index < 0 ? index + extent : index;
}

std::array<bool, Shape::kMaxRank> reduced_axes(const Reduce& layer, size_t rank) {
  std::array<bool, Shape::kMaxRank> reduced{};
  std::fill_n(reduced.begin(), rank, layer.axes.empty());
  for (const int64_t axis : layer.axes) reduced[resolve_axis(axis, rank)] = true;
  return reduced;
}

}  // namespace lamina
