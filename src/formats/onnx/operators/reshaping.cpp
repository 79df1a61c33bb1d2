// Operators that only change a tensor's shape. They need no numbers, so passes see them as reshapes
// even while extents are free.

#include <algorithm>

#include "graph/dim_names.h"
#include "lamina/layers/control_flow.h"
#include "lamina/layers/movement.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

/// A target with the extents that a 0 copies filled in.
struct Target {
  Dims dims;
  /// DimNames that would copy another extent if they turned out to be 0.
  Dims doubtful{};
  /// Entries that follow from the others, or whose values are unknown and so could mean anything.
  size_t open = 0;
  bool is_computed = false;
};

Target read_target(const Operator& op) {
  const Dims own = op[0].dims();
  const bool copies = !op.flag("allowzero");
  Target target{op[1].listed()};
  for (size_t axis = 0; axis < target.dims.size(); ++axis) {
    Dim& dim = target.dims[axis];
    if (dim.is_number()) {
      if (dim == 0 && copies) dim = op[0].dim(static_cast<int64_t>(axis));
    } else if (!DimNames::of(op.graph())->is_extent(dim)) {
      dim = -1;
      target.is_computed = true;
    } else if (copies && axis < own.size() && own[axis] != dim) {
      target.doubtful.push_back(dim);
    }
    target.open += dim == -1 ? 1 : 0;
  }
  return target;
}

/// Adds a layer with no outputs, which fails for any shape at which the target does not fit.
void check_later(const Operator& op) {
  DimNames::of(op.graph())->assume();
  const auto check = [copies = !op.flag("allowzero")](Graph& graph,
                                                      std::span<const TensorId> inputs) {
    const Integers own = Value(graph, inputs[0]).integers();
    Integers target = Value(graph, inputs[1]).integers();
    for (size_t axis = 0; copies && axis < std::min(own.size(), target.size()); ++axis) {
      if (target[axis] == 0) target[axis] = own[axis];
    }
    const Operation valid(Reshape{std::move(target)}, {TensorInfo{Shape(own)}});
    return std::vector<TensorId>();
  };
  add_multi(Deferred{"Reshape", {0, 1}, {}, check}, {extents_of(op[0], op[0].dims()), op[1]});
}

Values translate_reshape(const Operator& op) {
  Target target = read_target(op);
  if (op.is_bound()) return {reshape(op[0], numbers_of(target.dims))};
  DimNames& names = *DimNames::of(op.graph());
  const auto is_lost = [&](Dim dim) {
    return !dim.is_number() && !names.witness(dim) && std::ranges::count(op[0].dims(), dim) == 0;
  };
  const bool is_proven = !target.is_computed && target.doubtful.empty();
  if ((is_proven || names.may_assume()) && target.open <= 1 &&
      !(target.is_computed && std::ranges::count(target.dims, 0) > 0) &&
      std::ranges::none_of(target.dims, is_lost)) {
    // An entry follows from the others only if none of them is 0.
    for (const Dim dim : target.is_computed ? target.dims : target.doubtful) {
      if (!dim.is_number()) names.assume_positive(dim);
    }
    if (target.is_computed) check_later(op);
    return {reshape_as(op[0], target.dims)};
  }
  for (Dim& dim : target.dims) {
    if (dim == -1 || std::ranges::count(target.doubtful, dim) != 0) dim = names.fresh();
  }
  postpone(op[0].type(), target.dims);
}

Values flatten(const Operator& op) {
  const Value x = op[0];
  const int64_t given = op.integer("axis", 1);
  const int64_t axis = given == x.rank() ? given : x.axis(given);
  const Dims dims = x.dims();
  const Dims flat{product(op.graph(), {dims.begin(), dims.begin() + axis}),
                  product(op.graph(), {dims.begin() + axis, dims.end()})};
  try {
    return {reshape_as(x, flat)};
  } catch (const NeedsNumber&) {
    postpone(x.type(), flat);
  }
}

Values translate_squeeze(const Operator& op) {
  const Value x = op[0];
  const Integers axes = resolve_axes(op.integers(1, "axes"), x.rank());
  const Dims own = x.dims();
  Dims dims;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axes.empty() ? x.extent(axis) != 1 : std::ranges::count(axes, axis) == 0) {
      dims.push_back(own[axis]);
    } else if (own[axis].is_number() && own[axis] != 1) {
      invalid("axis {} of {} is not of extent 1", axis, to_string(x.info()));
    }
  }
  return {reshape_as(x, dims)};
}

Values translate_unsqueeze(const Operator& op) {
  Integers axes = op.integers(1, "axes");
  axes = resolve_axes(axes, op[0].rank() + std::ssize(axes));
  std::ranges::sort(axes);
  Dims dims = op[0].dims();
  for (const int64_t axis : axes) dims.insert(dims.begin() + axis, 1);
  return {reshape_as(op[0], dims)};
}

constexpr Translator kReshapingTranslators[] = {
    {"Flatten", flatten, "input", "axis"},
    {"Reshape", translate_reshape, "data $shape", "allowzero"},
    {"Squeeze", translate_squeeze, "data $axes", "axes"},
    {"Unsqueeze", translate_unsqueeze, "data $axes", "axes"},
};

}  // namespace

Translators reshaping_translators() { return kReshapingTranslators; }

}  // namespace lamina::onnx
