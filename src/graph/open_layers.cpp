#include "graph/open_layers.h"

#include <algorithm>

#include "graph/dim_names.h"
#include "layers/define.h"

namespace lamina {
namespace {

constexpr auto kAxesPerSlot = static_cast<int64_t>(Shape::kMaxRank);

InputAxis source_of(const ExtentList& list, size_t entry) {
  return {static_cast<size_t>(list.sources[entry] / kAxesPerSlot),
          static_cast<size_t>(list.sources[entry] % kAxesPerSlot)};
}

/// `shape_at(slot)` gives an input's shape.
template <class ShapeAt>
std::vector<int64_t> resolved(const ExtentList& list, const ShapeAt& shape_at) {
  std::vector<int64_t> numbers = list.numbers;
  for (size_t entry = 0; entry < numbers.size(); ++entry) {
    if (list.sources[entry] == ExtentList::kNumber) continue;
    const auto [slot, axis] = source_of(list, entry);
    numbers[entry] = shape_at(slot)[axis];
  }
  return numbers;
}

Outputs infer(const OpenList& layer, const Operands&) { return {{Shape(layer.shape), layer.type}}; }

Outputs infer(const OpenReshape& layer, const Operands& in) {
  const auto shape_at = [&](size_t slot) -> const Shape& { return in[slot].shape; };
  return {in.moved(Shape(resolved(layer.shape, shape_at)))};
}

AxisSources reshape_sources(const Operation& operation, size_t, size_t axis) {
  const ExtentList& list = operation.as<OpenReshape>().shape;
  if (list.sources[axis] == ExtentList::kNumber) return {};
  return {source_of(list, axis)};
}

Outputs infer(const OpenSlice& layer, const Operands& in) {
  for (const size_t slot : {1, 2}) {
    in.require_type(slot, {DataType::Int32, DataType::Int64});
    in.require(in[slot].shape.elements() == std::ssize(layer.axes), slot, "a bound for each axis");
  }
  Shape shape = in[0].shape;
  for (const OpenSlice::Axis& cut : layer.axes) {
    shape[resolve_axis(static_cast<int64_t>(cut.axis), shape.rank())] =
        cut.bound == OpenSlice::Bound::Index ? 1 : kUnknown;
  }
  return {in.moved(shape)};
}

AxisSources slice_sources(const Operation& operation, size_t, size_t axis) {
  return kept_if(
      std::ranges::count(operation.as<OpenSlice>().axes, axis, &OpenSlice::Axis::axis) == 0, axis);
}

std::optional<Layer> open_slice_ahead(const Layer& layer, std::span<const int64_t> permutation) {
  OpenSlice moved = layer.as<OpenSlice>();
  for (OpenSlice::Axis& cut : moved.axes) cut.axis = static_cast<size_t>(permutation[cut.axis]);
  return moved;
}

AxisSlice clamped_range(int64_t begin, int64_t end, int64_t step, int64_t extent) {
  if (step == 0) invalid("a step is zero");
  if (extent == 0) return {};
  // Exporters write these for "to the end", in either direction, and ONNX Runtime reads them so.
  if (step < 0 && (end == INT32_MAX || end == INT64_MAX)) end = INT64_MIN;
  step = std::clamp(step, -extent, extent);
  const int64_t last = step > 0 ? extent : extent - 1;
  begin = std::clamp<int64_t>(begin < 0 ? begin + extent : begin, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + extent : end, step > 0 ? 0 : -1, last);
  const int64_t distance = std::max<int64_t>(step > 0 ? end - begin : begin - end, 0);
  const int64_t count = divide_rounding_up(distance, std::abs(step));
  return {count > 0 ? begin : 0, count > 1 ? step : 1, count};
}

}  // namespace

LAMINA_DEFINE_UNLISTED_LAYER(OpenList, .inputs = {variadic_slot("inputs")}, .takes_4_bit = true,
                             .is_pure = false, .is_control_flow = true)
LAMINA_DEFINE_UNLISTED_LAYER(OpenReshape, .inputs = {"input", variadic_slot("others")},
                             .axis_sources = reshape_sources, .only_moves = true,
                             .is_identity_if_alike = true, .takes_4_bit = true, .is_pure = false,
                             .is_control_flow = true)
LAMINA_DEFINE_UNLISTED_LAYER(OpenSlice, .inputs = {"input", "begins", "ends"},
                             .ahead_of_transpose = open_slice_ahead, .axis_sources = slice_sources,
                             .only_moves = true, .is_pure = false, .is_control_flow = true)

ExtentList ExtentList::of(const Dims& dims, const Graph& graph, std::vector<TensorId>& inputs) {
  DimNames& names = *DimNames::of(graph);
  const auto source = [&](Dim dim) {
    for (int64_t slot = 0; slot < std::ssize(inputs); ++slot) {
      const Dims own = names.dims(inputs[slot]);
      if (const auto found = std::ranges::find(own, dim); found != own.end())
        return (slot * kAxesPerSlot) + (found - own.begin());
    }
    const std::optional<TensorAxis> witness = names.witness(dim);
    if (!witness) throw NeedsNumber();
    inputs.push_back(witness->tensor);
    return ((std::ssize(inputs) - 1) * kAxesPerSlot) + static_cast<int64_t>(witness->axis);
  };
  ExtentList list;
  for (const Dim dim : dims) {
    list.numbers.push_back(dim.number_or_unknown());
    list.sources.push_back(dim.is_number() ? kNumber : source(dim));
  }
  return list;
}

Dims ExtentList::dims(const Graph& graph, std::span<const TensorId> inputs) const {
  Dims dims(numbers.begin(), numbers.end());
  for (size_t entry = 0; entry < dims.size(); ++entry) {
    if (sources[entry] == kNumber) continue;
    const auto [slot, axis] = source_of(*this, entry);
    dims[entry] = DimNames::of(graph)->dims(inputs[slot])[axis];
  }
  return dims;
}

AxisSlice OpenSlice::Axis::resolve(int64_t begin, int64_t end, int64_t extent) const {
  if (ignores_begin) begin = 0;
  if (bound == Bound::Range) return clamped_range(begin, ignores_end ? extent : end, step, extent);
  if (bound == Bound::Index) {
    if (begin < -extent || begin >= extent)
      invalid("index {} is out of range for an extent of {}", begin, extent);
    return {begin < 0 ? begin + extent : begin, 1, 1};
  }
  if (begin < 0 || end < -1 || std::max<int64_t>(end, 0) > extent - begin)
    invalid("begin {} and size {} do not fit axis {}, of extent {}", begin, end, axis, extent);
  return {begin, 1, end == -1 ? extent - begin : end};
}

bool is_open(const Layer& layer) {
  return layer.type().is_control_flow &&
         (layer.is<OpenList>() || layer.is<OpenReshape>() || layer.is<OpenSlice>());
}

Reshape closed(const OpenReshape& layer, const Graph& graph, std::span<const TensorId> inputs) {
  return {resolved(layer.shape,
                   [&](size_t slot) -> const Shape& { return graph.info(inputs[slot]).shape; })};
}

TensorId close(const Layer& layer, Graph& graph, std::span<const TensorId> inputs) {
  const auto shape_at = [&](size_t slot) -> const Shape& { return graph.info(inputs[slot]).shape; };
  if (const auto* open = layer.get_if<OpenReshape>())
    return graph.add(closed(*open, graph, inputs), {inputs[0]});
  if (const auto* open = layer.get_if<OpenList>()) {
    const Tensor list = Tensor::of<int64_t>(Shape(open->shape), resolved(open->list, shape_at));
    return graph.add_constant(open->type == DataType::Int64 ? list : list.converted(open->type));
  }
  const auto bounds = [&](size_t slot) {
    return graph.constant(inputs[slot]).value().to_integers();
  };
  return add_slice(layer.as<OpenSlice>(), bounds(1), bounds(2), graph, inputs[0]);
}

TensorId add_slice(const OpenSlice& layer, std::span<const int64_t> begins,
                   std::span<const int64_t> ends, Graph& graph, TensorId input) {
  const Shape shape = graph.info(input).shape;
  const std::vector<int64_t> extents(shape.begin(), shape.end());
  const std::vector<int64_t> ones(shape.rank(), 1);
  StridedSlice strided{std::vector<int64_t>(shape.rank()), extents, ones};
  std::vector<int64_t> sizes = extents;
  for (size_t entry = 0; entry < layer.axes.size(); ++entry) {
    const size_t axis = layer.axes[entry].axis;
    const auto [begin, step, count] =
        layer.axes[entry].resolve(begins[entry], ends[entry], shape[axis]);
    strided.begin[axis] = begin;
    strided.end[axis] = begin + (count * step);
    strided.strides[axis] = step;
    sizes[axis] = count;
  }
  if (strided.strides == ones)
    return sizes == extents ? input
                            : graph.add(Slice{std::move(strided.begin), std::move(sizes)}, {input});
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    // A negative end would count from the back.
    if (strided.end[axis] < 0) strided.end_mask |= 1 << axis;
  }
  return graph.add(std::move(strided), {input});
}

}  // namespace lamina
