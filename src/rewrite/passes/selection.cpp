#include "rewrite/passes/selection.h"

#include <algorithm>

#include "graph/open_layers.h"
#include "graph/value.h"
#include "lamina/layer_type.h"
#include "lamina/layers/compressed.h"
#include "lamina/layers/convolution.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/pooling.h"

namespace lamina {
namespace {

/// Python's `begin:end:step`, for a positive step. Nothing if it is empty, or has no such form.
std::optional<IndexRange> range_within(int64_t extent, int64_t begin, int64_t end, int64_t step) {
  if (step < 1 || step > INT32_MAX) return std::nullopt;
  if (extent == kUnknown) {
    const bool runs_to_end = end >= INT32_MAX;
    if (begin == 0 && runs_to_end) return IndexRange{0, step};
    if ((begin == 0 && end == 1) || (begin == -1 && runs_to_end)) return IndexRange{begin, 1, 1};
    return std::nullopt;
  }
  const auto place = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + extent : index, 0, extent);
  };
  const int64_t count = (place(end) - place(begin) + step - 1) / step;
  if (count < 1) return std::nullopt;
  return count == extent ? IndexRange() : IndexRange{place(begin), count > 1 ? step : 1, count};
}

std::optional<IndexRange> one_index(int64_t extent, int64_t index) {
  if (extent != kUnknown && (index < -extent || index >= extent)) return std::nullopt;
  return range_within(extent, index, index == -1 || index == INT64_MAX ? INT64_MAX : index + 1, 1);
}

/// `range_of(axis)` gives an optional range.
template <class RangeOf>
std::optional<Discarder> discarder_by_axis(const Shape& shape, const RangeOf& range_of) {
  Discarder discarder;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    const std::optional<IndexRange> range = range_of(axis, discarder);
    if (!range) return std::nullopt;
    discarder.selection.push_back(*range);
  }
  return discarder;
}

std::optional<Discarder> slicing(const StridedSlice& layer, const Shape& shape) {
  if (layer.ellipsis_mask != 0 || layer.new_axis_mask != 0) return std::nullopt;
  return discarder_by_axis(shape, [&](size_t axis, Discarder& discarder) {
    const auto has = [&](int32_t mask) { return (static_cast<uint32_t>(mask) >> axis & 1U) != 0; };
    if (axis >= layer.begin.size()) return std::optional(IndexRange());
    const int64_t begin = has(layer.begin_mask) ? 0 : layer.begin[axis];
    if (!has(layer.shrink_axis_mask)) {
      return range_within(shape[axis], begin, has(layer.end_mask) ? INT64_MAX : layer.end[axis],
                          layer.strides[axis]);
    }
    discarder.dropped_axes.push_back(static_cast<int64_t>(axis));
    return has(layer.begin_mask) ? std::nullopt : one_index(shape[axis], begin);
  });
}

/// A slice that only waits for an extent.
std::optional<Discarder> open_slicing(const Graph& graph, const Node& node, const Shape& shape) {
  const std::vector<OpenSlice::Axis>& axes = node.layer.as<OpenSlice>().axes;
  if (!graph.constant(node.inputs[1]) || !graph.constant(node.inputs[2])) return std::nullopt;
  const Integers begins = graph.constant(node.inputs[1]).value().to_integers();
  const Integers ends = graph.constant(node.inputs[2]).value().to_integers();
  return discarder_by_axis(shape, [&](size_t axis, Discarder& /*discarder*/) {
    const auto own = std::ranges::find(axes, axis, &OpenSlice::Axis::axis);
    if (own == axes.end()) return std::optional(IndexRange());
    const auto i = static_cast<size_t>(own - axes.begin());
    return own->bound != OpenSlice::Bound::Range
               ? std::nullopt
               : range_within(shape[axis], own->ignores_begin ? 0 : begins.at(i),
                              own->ignores_end ? INT64_MAX : ends.at(i), own->step);
  });
}

template <class Windowed>
std::optional<Discarder> striding(Windowed layer, const Shape& shape) {
  if (layer.layout != Layout::ChannelsLast || layer.pad_before != Size2{} ||
      layer.pad_after != Size2{})
    return std::nullopt;
  const Size2 strides = std::exchange(layer.strides, {1, 1});
  return discarder_by_axis(shape, [&](size_t axis, Discarder& discarder) {
    discarder.rest = layer;
    return range_within(shape[axis], 0, INT64_MAX, axis == 1 || axis == 2 ? strides[axis - 1] : 1);
  });
}

/// The stride goes into the layer, and a crop goes on to its input.
template <class Windowed>
std::optional<PartialLayer> partial_windows(const Graph& graph, const Node& node,
                                            const Selection& wanted) {
  const auto& whole = node.layer.as<Windowed>();
  if (whole.layout != Layout::ChannelsLast || !wanted[3].is_whole()) return std::nullopt;
  const Shape image = graph.info(node.inputs[0]).shape;
  const Shape filter = graph.info(node.inputs[1]).shape;
  if (!filter.is_static()) return std::nullopt;
  if (filter.elements(1, 3) == 1 && whole.strides == Size2{1, 1} && whole.pad_before == Size2{} &&
      whole.pad_after == Size2{})
    return PartialLayer{whole, {wanted}};
  Windowed layer = whole;
  layer.padding = Padding::Explicit;
  Selection read = wanted;
  for (size_t axis = 0; axis < 2; ++axis) {
    const IndexRange range = wanted[axis + 1];
    WindowAxis window = window_axis(whole, axis, image[axis + 1], filter[axis + 1]);
    if (window.pad_before == kUnknown || window.stride * range.step > INT32_MAX)
      return std::nullopt;
    read[axis + 1] = {};
    if (range.count != IndexRange::kToEnd) {
      if (window.input == kUnknown) return std::nullopt;
      const int64_t first = range.begin * window.stride - window.pad_before;
      const int64_t end = first + (range.count - 1) * range.step * window.stride +
                          (window.size - 1) * window.dilation + 1;
      if (end <= 0 || first >= window.input) return std::nullopt;
      // A few cells at the end are not worth a copy, and the stride leaves them out.
      const bool crops = first > 0 || window.input - end >= window.stride * range.step;
      if (crops) read[axis + 1] = *range_within(window.input, std::max<int64_t>(first, 0), end, 1);
      window.pad_before = std::max<int64_t>(-first, 0);
      window.pad_after = std::max<int64_t>(end - window.input, 0);
    }
    if (std::max(window.pad_before, window.pad_after) > INT32_MAX) return std::nullopt;
    layer.strides[axis] = static_cast<int32_t>(window.stride * range.step);
    layer.pad_before[axis] = static_cast<int32_t>(window.pad_before);
    layer.pad_after[axis] = static_cast<int32_t>(window.pad_after);
  }
  return PartialLayer{layer, {read}};
}

std::optional<PartialLayer> partial_elements(Graph& graph, const Node& node,
                                             const Selection& wanted) {
  const Dims output = Value(graph, node.outputs[0]).dims();
  PartialLayer partial{node.layer, {}};
  for (const TensorId input : node.inputs) {
    Selection& own = partial.inputs.emplace_back();
    if (input == kAbsent) continue;
    const Dims dims = Value(graph, input).dims();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const size_t outer = axis + output.size() - dims.size();
      own.push_back(dims[axis] == 1 ? IndexRange() : wanted[outer]);
      // An axis that is not known may turn out to be broadcast, and has only its ends for sure.
      if (!own.back().is_whole() && dims[axis] != output[outer] &&
          (dims[axis].is_number() || output[outer].is_number()))
        return std::nullopt;
    }
  }
  return partial;
}

/// The first of the axes that a layer mixes, if it treats those before it one index at a time.
std::optional<int64_t> first_mixed_axis(const Layer& layer) {
  if (layer.is<FullyConnected>()) return -1;
  if (const auto* dense = layer.get_if<CompressedFullyConnected>())
    return dense->input_quantization != InputQuantization::ByTensor ? std::optional(-1)
                                                                    : std::nullopt;
  if (const auto* norm = layer.get_if<LayerNormalization>()) return norm->axis;
  if (const auto* norm = layer.get_if<RmsNormalization>()) return norm->axis;
  return std::nullopt;
}

}  // namespace

double kept_share(const Selection& selection, const Shape& shape) {
  constexpr int64_t kLong = 100;
  double share = 1;
  for (size_t axis = 0; axis < selection.size(); ++axis) {
    const IndexRange& range = selection[axis];
    share *= range.count == IndexRange::kToEnd
                 ? 1 / static_cast<double>(range.step)
                 : static_cast<double>(range.count) /
                       static_cast<double>(shape[axis] == kUnknown ? kLong : shape[axis]);
  }
  return share;
}

std::optional<Discarder> discarder_of(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.inputs[0] == kAbsent || node.outputs.size() != 1)
    return std::nullopt;
  const Shape& shape = graph.info(node.inputs[0]).shape;
  if (!shape.is_ranked()) return std::nullopt;
  if (const auto* layer = node.layer.get_if<StridedSlice>()) return slicing(*layer, shape);
  if (node.layer.is<OpenSlice>()) return open_slicing(graph, node, shape);
  if (const auto* layer = node.layer.get_if<Slice>()) {
    return discarder_by_axis(shape, [&](size_t axis, Discarder& /*discarder*/) {
      const int64_t size = layer->size[axis];
      const int64_t begin = layer->begin[axis];
      return range_within(shape[axis], begin,
                          size < 0 || size > INT64_MAX - begin ? INT64_MAX : begin + size, 1);
    });
  }
  if (const auto* layer = node.layer.get_if<Gather>()) {
    const ConstantData& index = graph.constant(node.inputs[1]);
    if (layer->batch_dims != 0 || !index || index.info().elements() != 1 ||
        index.info().shape.rank() > 1)
      return std::nullopt;
    const auto rank = static_cast<int64_t>(shape.rank());
    const int64_t own = (layer->axis + rank) % rank;
    return discarder_by_axis(shape, [&](size_t axis, Discarder& discarder) {
      if (static_cast<int64_t>(axis) != own) return std::optional(IndexRange());
      if (index.info().shape.rank() == 0) discarder.dropped_axes = {own};
      return one_index(shape[axis], index.value().to_integers()[0]);
    });
  }
  const auto* pool = node.layer.get_if<Pooling2d>();
  if (pool != nullptr && pool->window == Size2{1, 1} && !pool->round_up)
    return striding(*pool, shape);
  const auto* convolution = node.layer.get_if<Convolution2d>();
  if (convolution == nullptr) return std::nullopt;
  const Shape& filter = graph.info(node.inputs[1]).shape;
  return filter.is_static() && filter.elements(1, 3) == 1 ? striding(*convolution, shape)
                                                          : std::nullopt;
}

std::optional<PartialLayer> partial_layer(Graph& graph, const Node& node, const Selection& wanted) {
  const auto is_sliceable = [&](TensorId tensor) {
    return tensor == kAbsent ||
           (graph.info(tensor).shape.is_ranked() && !graph.info(tensor).quantization.is_per_axis());
  };
  if (node.outputs.size() != 1 || node.inputs.empty() || !is_sliceable(node.outputs[0]) ||
      !is_sliceable(node.inputs[0]))
    return std::nullopt;
  if (node.layer.is<Convolution2d>()) return partial_windows<Convolution2d>(graph, node, wanted);
  if (node.layer.is<DepthwiseConvolution2d>())
    return partial_windows<DepthwiseConvolution2d>(graph, node, wanted);
  if (node.layer.type().is_elementwise) {
    return std::ranges::all_of(node.inputs, is_sliceable) ? partial_elements(graph, node, wanted)
                                                          : std::nullopt;
  }
  const std::optional<int64_t> axis = first_mixed_axis(node.layer);
  const auto rank = std::ssize(wanted);
  if (!axis || graph.info(node.inputs[0]).shape.rank() != wanted.size() ||
      !std::all_of(wanted.begin() + (*axis + rank) % rank, wanted.end(),
                   std::mem_fn(&IndexRange::is_whole)))
    return std::nullopt;
  return PartialLayer{node.layer, {wanted}};
}

}  // namespace lamina
