#include "lamina/layers/reduction.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "layers/extents.h"
#include "layers/index_geometry.h"
#include "reference/kernels.h"
#include "reference/loops.h"
#include "reference/numbers.h"

namespace lamina::reference {
namespace {

struct Groups {
  /// Over the output, and the first input element of each group.
  Walk starts;
  /// Over one group.
  Walk members;
  int64_t size = 1;
};

template <class Number>
Number identity(ReduceOperation operation, DataType type) {
  const bool lowest = operation == ReduceOperation::Max || operation == ReduceOperation::Any;
  if (operation == ReduceOperation::Sum || operation == ReduceOperation::Mean) return 0;
  if (operation == ReduceOperation::Prod || operation == ReduceOperation::All) return 1;
  using Limits = std::numeric_limits<Number>;
  if constexpr (Limits::has_infinity) {
    return lowest ? -Limits::infinity() : Limits::infinity();
  } else if constexpr (Limits::is_signed) {
    return lowest ? range_of(type).min : range_of(type).max;
  } else {
    return lowest ? 0 : Limits::max();
  }
}

template <class Number>
Number combine(ReduceOperation operation, Number a, Number b) {
  switch (operation) {
    case ReduceOperation::Sum:
    case ReduceOperation::Mean:
      return plus(a, b);
    case ReduceOperation::Prod:
      return times(a, b);
    case ReduceOperation::Max:
    case ReduceOperation::Any:
      return maximum(a, b);
    default:
      return minimum(a, b);
  }
}

void run_reduce(const Operation& operation, const Groups& groups, const RunContext& run) {
  const ReduceOperation function = operation.as<Reduce>().operation;
  const Source x(operation, run, 0);
  const Sink y(operation, run);
  visit_number(operation.output(), [&]<class Number>(Number) {
    groups.starts.for_each([&](const Offsets& at) {
      auto result = identity<Number>(function, operation.output().type);
      groups.members.for_each([&](const Offsets& member) {
        result = combine(function, result, x.get<Number>(at[1] + member[0]));
      });
      if (function == ReduceOperation::Mean && (groups.size > 0 || !std::is_integral_v<Number>)) {
        result /= static_cast<Number>(groups.size);
      }
      y.set(at[0], result);
    });
  });
}

/// Sums and extremes of the stored integers, which a double holds exactly.
void run_quantized_reduce(const Operation& operation, const Groups& groups, const RunContext& run) {
  const ReduceOperation function = operation.as<Reduce>().operation;
  const Source x(operation, run, 0);
  const Sink y(operation, run);
  const float scale =
      mean_scale(x.scale(), y.scale(), function == ReduceOperation::Mean ? groups.size : 1);
  groups.starts.for_each([&](const Offsets& at) {
    auto result = identity<double>(function, operation.output().type);
    groups.members.for_each([&](const Offsets& member) {
      result = combine(function, result, static_cast<double>(x.steps(at[1] + member[0])));
    });
    // The extreme of nothing is infinite, and stays so even if the scale has underflowed to zero.
    y.store(at[0], static_cast<float>(result) * (groups.size > 0 ? scale : 1));
  });
}

std::unique_ptr<Workload> make_reduce(KernelContext& context) {
  const auto& layer = context.operation().as<Reduce>();
  const TensorInfo& input = context.operation().input(0);
  const auto reduced = reduced_axes(layer, input.shape.rank());
  Shape kept = input.shape;
  for (size_t axis = 0; axis < kept.rank(); ++axis) {
    if (reduced[axis]) kept[axis] = 1;
  }
  Groups groups;
  for (size_t axis = 0; axis < kept.rank(); ++axis) {
    const int64_t stride = stride_of(input.shape, axis);
    const int64_t members = reduced[axis] ? input.shape[axis] : 1;
    groups.starts.loop(kept[axis], {stride_of(kept, axis), stride});
    groups.members.loop(members, {stride});
    groups.size *= members;
  }
  const bool on_integers = input.is_quantized() && layer.operation != ReduceOperation::Prod;
  return make_loops(context, groups, on_integers ? run_quantized_reduce : run_reduce);
}

/// The lines of elements that run along one axis.
struct Lines {
  /// Over the first element of each line, in the output and in the input.
  Walk starts;
  int64_t length;
  /// The same in both.
  int64_t stride;
};

Lines lines_along(const Operation& operation, int32_t along, int64_t output_length) {
  const Shape& shape = operation.input(0).shape;
  const size_t axis = resolve_axis(along, shape.rank());
  const int64_t stride = stride_of(shape, axis);
  Walk starts;
  starts.loop(shape.elements(0, axis), {output_length * stride, shape[axis] * stride});
  starts.loop(stride, {1, 1});
  return {starts, shape[axis], stride};
}

/// NaN sorts above every number, as in NumPy.
template <class Number>
bool is_more_extreme(Extreme function, Number a, Number b) {
  if (function == Extreme::Min) std::swap(a, b);
  return a > b || (std::isnan(a) && !std::isnan(b));
}

/// A NaN is the extreme in both directions, as it is for `Reduce`.
template <class Number>
bool beats(Extreme function, Number a, Number b) {
  return !std::isnan(b) && (std::isnan(a) || is_more_extreme(function, a, b));
}

void run_arg_min_max(const Operation& operation, const Lines& lines, const RunContext& run) {
  const auto& layer = operation.as<ArgMinMax>();
  const Source x(operation, run, 0);
  const Sink y(operation, run);
  visit_stored_number(operation.input(0).type, [&]<class Number>(Number) {
    lines.starts.for_each([&](const Offsets& at) {
      const auto value = [&](int64_t i) { return x.get<Number>(at[1] + (i * lines.stride)); };
      checkpoint(static_cast<size_t>(lines.length));
      int64_t best = 0;
      for (int64_t i = 1; i < lines.length; ++i) {
        const bool wins = layer.last_index ? !beats(layer.function, value(best), value(i))
                                           : beats(layer.function, value(i), value(best));
        if (wins) best = i;
      }
      y.set(at[0], best);
    });
  });
}

std::unique_ptr<Workload> make_arg_min_max(KernelContext& context) {
  const Operation& operation = context.operation();
  return make_loops(context, lines_along(operation, operation.as<ArgMinMax>().axis, 1),
                    run_arg_min_max);
}

void run_top_k(const Operation& operation, const Lines& lines, const RunContext& run) {
  const auto& layer = operation.as<TopK>();
  const Source x(operation, run, 0);
  const Sink values(operation, run, 0);
  const Sink indices(operation, run, 1);
  auto* order = reinterpret_cast<int64_t*>(run.scratch);
  lines.starts.for_each([&](const Offsets& at) {
    const auto element = [&](int64_t i) { return at[1] + (i * lines.stride); };
    std::iota(order, order + lines.length, int64_t{0});
    std::partial_sort(order, order + layer.k, order + lines.length, [&](int64_t i, int64_t j) {
      checkpoint(1);
      return visit_stored_number(operation.input(0).type, [&]<class Number>(Number) {
        const auto a = x.get<Number>(element(i));
        const auto b = x.get<Number>(element(j));
        return i < j ? !is_more_extreme(layer.function, b, a)
                     : is_more_extreme(layer.function, a, b);
      });
    });
    for (int64_t i = 0; i < layer.k; ++i) {
      values.copy(at[0] + (i * lines.stride), x, element(order[i]));
      indices.set(at[0] + (i * lines.stride), order[i]);
    }
  });
}

std::unique_ptr<Workload> make_top_k(KernelContext& context) {
  const auto& layer = context.operation().as<TopK>();
  const Lines lines = lines_along(context.operation(), layer.axis, layer.k);
  return make_loops(context, lines, run_top_k, lines.length * sizeof(int64_t));
}

template <class Scan, ReduceOperation kFunction>
void run_scan(const Operation& operation, const Lines& lines, const RunContext& run) {
  const auto& layer = operation.as<Scan>();
  const Source x(operation, run, 0);
  const Sink y(operation, run);
  visit_number(operation.output(), [&]<class Number>(Number) {
    lines.starts.for_each([&](const Offsets& at) {
      checkpoint(static_cast<size_t>(lines.length));
      auto total = identity<Number>(kFunction, operation.output().type);
      for (int64_t i = 0; i < lines.length; ++i) {
        const int64_t index = at[0] + ((layer.reverse ? lines.length - 1 - i : i) * lines.stride);
        const Number next = combine(kFunction, total, x.get<Number>(index));
        y.set(index, layer.exclusive ? total : next);
        total = next;
      }
    });
  });
}

template <class Scan, ReduceOperation kFunction>
std::unique_ptr<Workload> make_scan(KernelContext& context) {
  const Operation& operation = context.operation();
  const Shape& shape = operation.output().shape;
  const int32_t axis = operation.as<Scan>().axis;
  return make_loops(context, lines_along(operation, axis, shape[resolve_axis(axis, shape.rank())]),
                    run_scan<Scan, kFunction>);
}

void run_bucketize(const Operation& operation, const Walk& walk, const RunContext& run) {
  const Source x(operation, run, 0);
  const Source boundaries(operation, run, 1);
  const Sink y(operation, run);
  walk.for_each([&](const Offsets& at) {
    int64_t reached = 0;
    for (int64_t beyond = operation.input(1).shape[0]; reached < beyond;) {
      const int64_t middle = std::midpoint(reached, beyond);
      if (boundaries.get<double>(middle) <= x.get<double>(at[0])) {
        reached = middle + 1;
      } else {
        beyond = middle;
      }
    }
    y.set(at[0], reached);
  });
}

std::unique_ptr<Workload> make_bucketize(KernelContext& context) {
  return make_loops(context, Walk().loop(context.operation().output().shape.elements(), {1}),
                    run_bucketize);
}

}  // namespace

void add_reduction_kernels(KernelTable& table) {
  table.add<Reduce>("reduce", {}, make_reduce);
  table.add<ArgMinMax>("arg_min_max", {}, make_arg_min_max);
  table.add<TopK>("top_k", {}, make_top_k);
  table.add<CumSum>("cum_sum", {}, make_scan<CumSum, ReduceOperation::Sum>);
  table.add<CumProd>("cum_prod", {}, make_scan<CumProd, ReduceOperation::Prod>);
  table.add<Bucketize>("bucketize", {}, make_bucketize);
}

}  // namespace lamina::reference
