#include "lamina/layers/reduction.h"

#include "layers/define.h"
#include "layers/index_geometry.h"
#include "layers/type_checks.h"

namespace lamina {
namespace {

Outputs infer(const Reduce& layer, const Operands& in) {
  switch (layer.operation) {
    case ReduceOperation::Any:
    case ReduceOperation::All:
      in.require_type(0, {DataType::Bool});
      break;
    case ReduceOperation::Max:
    case ReduceOperation::Min:
      require_computable(in, 0);
      break;
    default:
      require_number(in, 0);
  }
  const Shape& input = in[0].shape;
  const auto reduced = reduced_axes(layer, input.rank());
  Shape shape;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    if (!reduced[axis] || layer.keep_dims) shape.push_back(reduced[axis] ? 1 : input[axis]);
  }
  return {in.computed(shape)};
}

Outputs infer(const ArgMinMax& layer, const Operands& in) {
  in.require_per_tensor(0);
  const Shape& input = in[0].shape;
  const size_t searched = resolve_axis(layer.axis, input.rank());
  if (input[searched] == 0) invalid("axis {} is empty, so it has no extreme", searched);
  check_index_type(layer.index_type, input[searched] - 1);
  Shape shape;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    if (axis != searched) shape.push_back(input[axis]);
  }
  return {{shape, layer.index_type}};
}

Outputs infer(const TopK& layer, const Operands& in) {
  Shape shape = in[0].shape;
  const size_t axis = resolve_axis(layer.axis, shape.rank());
  if (layer.k < 0 || (shape[axis] != kUnknown && layer.k > shape[axis])) {
    invalid("k is {}, which is out of range for axis {} of {}", layer.k, axis, to_string(shape));
  }
  check_index_type(layer.index_type, shape[axis] - 1);
  shape[axis] = layer.k;
  return {in.moved(shape), {shape, layer.index_type}};
}

Outputs infer(const CumSum& layer, const Operands& in) {
  require_number(in, 0);
  resolve_axis(layer.axis, in[0].shape.rank());
  return {in.computed(in[0].shape)};
}

Outputs infer(const CumProd& layer, const Operands& in) { return infer(CumSum{layer.axis}, in); }

Outputs infer(const Bucketize&, const Operands& in) {
  in.require_float(0);
  in.require_same_type(1);
  in.require_rank(1, 1);
  check_index_type(DataType::Int32, in[1].shape[0]);
  return {{in[0].shape, DataType::Int32}};
}

/// It keeps the reduced axes, so that the transpose can follow.
std::optional<Layer> reduce_ahead(const Layer& layer, std::span<const int64_t> permutation) {
  Reduce moved = layer.as<Reduce>();
  if (moved.axes.empty()) return std::nullopt;
  for (int64_t& axis : moved.axes) axis = permutation[resolve_axis(axis, permutation.size())];
  moved.keep_dims = true;
  return moved;
}

bool is_mean(const Layer& layer) { return layer.as<Reduce>().operation == ReduceOperation::Mean; }

AxisSources unreduced_axes(const Operation& operation, size_t, size_t axis) {
  const auto& layer = operation.as<Reduce>();
  const auto reduced = reduced_axes(layer, operation.input(0).shape.rank());
  if (layer.keep_dims) return kept_if(!reduced[axis], axis);
  for (size_t source = 0; source <= axis; ++source) axis += reduced[source] ? 1 : 0;
  return kept_if(true, axis);
}

AxisSources unsearched_axes(const Operation& operation, size_t, size_t axis) {
  const size_t searched =
      resolve_axis(operation.as<ArgMinMax>().axis, operation.input(0).shape.rank());
  return kept_if(true, axis < searched ? axis : axis + 1);
}

}  // namespace

LAMINA_DEFINE_LAYER(Reduce, .ahead_of_transpose = reduce_ahead, .axis_sources = unreduced_axes,
                    .has_quantized_form = is_mean);
LAMINA_DEFINE_LAYER(ArgMinMax, .axis_sources = unsearched_axes);
LAMINA_DEFINE_LAYER(TopK, .outputs = {"values", "indices"}, .axis_sources = keeps_other_axes<TopK>);
LAMINA_DEFINE_LAYER(CumSum, .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(CumProd, .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(Bucketize, .inputs = {"input", "boundaries"}, .axis_sources = keeps_shape);

}  // namespace lamina
