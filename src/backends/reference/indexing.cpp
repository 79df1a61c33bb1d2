#include "lamina/layers/indexing.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "layers/extents.h"
#include "layers/index_geometry.h"
#include "numerics/addressing.h"
#include "numerics/movement_walks.h"
#include "reference/kernels.h"
#include "reference/loops.h"
#include "reference/numbers.h"

namespace lamina::reference {
namespace {

/// Calls `visit` with where each run starts in the dense tensor and in the data.
template <class Visit>
void for_each_run(const Operation& operation, const Addressing& addressing, const RunContext& run,
                  const Visit& visit) {
  const Shape& data = addressing.data;
  const Source indices(operation, run, 1);
  const int64_t stride = data.elements(addressing.last_axis, data.rank());
  addressing.walk.for_each([&](const Offsets& at) {
    int64_t next = at[2];
    if (addressing.skips_negative && indices.get<int64_t>(next) < 0) return;
    int64_t position = 0;
    for (size_t axis = addressing.first_axis; axis < addressing.last_axis; ++axis) {
      position =
          (position * data[axis]) + checked_index(indices.get<int64_t>(next++), axis, data[axis]);
    }
    visit(at[0], at[1] + (position * stride));
  });
}

void run_gather(const Operation& operation, const Addressing& addressing, const RunContext& run) {
  const Source data(operation, run, 0);
  const size_t size = size_of(operation.output().type);
  for_each_run(operation, addressing, run, [&](int64_t dense, int64_t addressed) {
    std::memcpy(run.output<std::byte>() + (dense * size), data.address(addressed),
                addressing.length * size);
  });
}

std::unique_ptr<Workload> make_gather(KernelContext& context) {
  return make_loops(context, addressing_of(context.operation()), run_gather);
}

template <class Number>
Number updated(ScatterFunction function, Number value, Number update) {
  switch (function) {
    case ScatterFunction::Add:
      return plus(value, update);
    case ScatterFunction::Sub:
      return minus(value, update);
    case ScatterFunction::Mul:
      return times(value, update);
    case ScatterFunction::Max:
      return maximum(value, update);
    case ScatterFunction::Min:
      return minimum(value, update);
    default:
      return update;
  }
}

/// Accumulates in scratch memory, so that an element is rounded once however often it is updated.
void run_scatter(const Operation& operation, const Addressing& addressing, const RunContext& run) {
  const ScatterFunction function = scatter_function(operation.layer());
  const int64_t elements = operation.output().shape.elements();
  const Source data(operation, run, 0);
  const Source updates(operation, run, 2);
  const Sink y(operation, run);
  visit_number(operation.output(), [&]<class Number>(Number) {
    auto* values = reinterpret_cast<Number*>(run.scratch);
    const bool repeats_one = operation.layer().is<SegmentReduce>();
    for (int64_t i = 0; i < elements; ++i) values[i] = data.get<Number>(repeats_one ? 0 : i);
    for_each_run(operation, addressing, run, [&](int64_t dense, int64_t addressed) {
      for (int64_t i = 0; i < addressing.length; ++i) {
        Number& value = values[addressed + i];
        value = updated(function, value, updates.get<Number>(dense + i));
      }
    });
    for (int64_t i = 0; i < elements; ++i) y.set(i, values[i]);
  });
}

void run_overwrite(const Operation& operation, const Addressing& addressing,
                   const RunContext& run) {
  const Source updates(operation, run, 2);
  const size_t size = size_of(operation.output().type);
  const int64_t step = operation.layer().is<SegmentReduce>() ? 0 : 1;
  run_copy(operation, Walk().loop(operation.output().shape.elements(), {1, step}), run);
  for_each_run(operation, addressing, run, [&](int64_t dense, int64_t addressed) {
    std::memcpy(run.output<std::byte>() + (addressed * size), updates.address(dense),
                addressing.length * size);
  });
}

std::unique_ptr<Workload> make_scatter(KernelContext& context) {
  const Operation& operation = context.operation();
  const Addressing addressing = addressing_of(operation);
  const TensorInfo& output = operation.output();
  if (scatter_function(operation.layer()) == ScatterFunction::Update &&
      operation.input(0).quantization == output.quantization &&
      operation.input(2).quantization == output.quantization) {
    return make_loops(context, addressing, run_overwrite);
  }
  return make_loops(context, addressing, run_scatter, output.elements() * sizeof(double));
}

void run_update_slice(const Operation& operation, const Walk& update, const RunContext& run) {
  const size_t size = size_of(operation.output().type);
  std::memcpy(run.output(), run.input(0), operation.output().bytes());
  if (update.is_empty()) return;
  copy_elements(update, size, run.input(1),
                run.output<std::byte>() + (update_origin(operation, run.input(2)) * size));
}

std::unique_ptr<Workload> make_update_slice(KernelContext& context) {
  return make_loops(context, update_walk(context.operation()), run_update_slice);
}

void run_reverse_sequences(const Operation& operation, const RunContext& run) {
  const auto& layer = operation.as<ReverseSequences>();
  const Shape& shape = operation.output().shape;
  const size_t time = resolve_axis(layer.time_axis, shape.rank());
  const size_t batch = resolve_axis(layer.batch_axis, shape.rank());
  const Source x(operation, run, 0);
  const Sink y(operation, run);
  for (int64_t i = 0; i < shape.elements(); ++i) {
    const int64_t step = i / stride_of(shape, time) % shape[time];
    const int64_t sample = i / stride_of(shape, batch) % shape[batch];
    const int64_t length = reversed_steps(operation, run.input(1), static_cast<size_t>(sample));
    const int64_t source = step < length ? length - 1 - step : step;
    y.copy(i, x, i + ((source - step) * stride_of(shape, time)));
  }
}

void run_triangle(const Operation& operation, const RunContext& run) {
  const Shape& shape = operation.output().shape;
  const size_t size = size_of(operation.output().type);
  std::memset(run.output(), 0, operation.output().bytes());
  for (int64_t row = 0; row < shape.elements(0, shape.rank() - 1); ++row) {
    const auto [first, end] = kept_columns(operation.as<Triangle>(), run.input<int64_t>(1),
                                           row % shape[shape.rank() - 2], shape.back());
    const size_t offset = static_cast<size_t>((row * shape.back()) + first) * size;
    std::memcpy(run.output<std::byte>() + offset, run.input<std::byte>(0) + offset,
                static_cast<size_t>(end - first) * size);
  }
}

/// The walk gives the output's element, its index, and its position along the new axis.
void run_one_hot(const Operation& operation, const Walk& walk, const RunContext& run) {
  const Source indices(operation, run, 0);
  const Source on(operation, run, 1);
  const Source off(operation, run, 2);
  const Sink y(operation, run);
  walk.for_each([&](const Offsets& at) {
    y.copy(at[0], indices.get<int64_t>(at[1]) == at[2] ? on : off, 0);
  });
}

std::unique_ptr<Workload> make_one_hot(KernelContext& context) {
  const Shape& shape = context.operation().output().shape;
  const size_t axis = resolve_axis(context.operation().as<OneHot>().axis, shape.rank());
  const int64_t inner = stride_of(shape, axis);
  Walk walk;
  walk.loop(shape.elements(0, axis), {shape[axis] * inner, inner, 0});
  walk.loop(shape[axis], {inner, 0, 1});
  walk.loop(inner, {1, 1, 0});
  return make_loops(context, walk, run_one_hot);
}

void run_non_zero(const Operation& operation, const RunContext& run) {
  const Shape& shape = operation.input(0).shape;
  const int64_t elements = shape.elements();
  const Source x(operation, run, 0);
  auto* coordinates = run.output<int64_t>(0);
  std::fill_n(coordinates, operation.output().elements(), 0);
  int64_t count = 0;
  for (int64_t i = 0; i < elements; ++i) {
    if (x.get<double>(i) == 0) continue;
    int64_t rest = i;
    for (size_t axis = shape.rank(); axis-- > 0; rest /= shape[axis]) {
      coordinates[(count * shape.rank()) + axis] = rest % shape[axis];
    }
    ++count;
  }
  *run.output<int64_t>(1) = count;
}

/// As `memcmp` answers, but by the values of the rows' elements.
int compare_rows(const Source& x, DataType type, int64_t width, int64_t first, int64_t second) {
  return visit_stored_number(type, [&]<class Number>(Number) {
    checkpoint(static_cast<size_t>(width) + 1);
    for (int64_t i = 0; i < width; ++i) {
      const auto a = x.get<Number>((first * width) + i);
      const auto b = x.get<Number>((second * width) + i);
      if (a < b || (std::isnan(b) && !std::isnan(a))) return -1;
      if (b < a || (std::isnan(a) && !std::isnan(b))) return 1;
    }
    return 0;
  });
}

void run_unique(const Operation& operation, const RunContext& run) {
  const TensorInfo& input = operation.input(0);
  const int64_t rows = input.shape[0];
  const int64_t width = stride_of(input.shape, 0);
  const Source x(operation, run, 0);
  const auto compare = [&](int64_t a, int64_t b) {
    return compare_rows(x, input.type, width, a, b);
  };
  // Equal rows end up side by side in `order`, and `starts` lists where each such run begins.
  auto* const order = reinterpret_cast<int64_t*>(run.scratch);
  int64_t* const starts = order + rows;
  std::iota(order, order + rows, int64_t{0});
  std::sort(order, order + rows, [&](int64_t a, int64_t b) {
    const int relation = compare(a, b);
    return relation != 0 ? relation < 0 : a < b;
  });
  int64_t count = 0;
  for (int64_t i = 0; i < rows; ++i) {
    if (i == 0 || compare(order[i - 1], order[i]) != 0) starts[count++] = i;
  }
  if (!operation.as<Unique>().sorted)
    std::sort(starts, starts + count, [&](int64_t a, int64_t b) { return order[a] < order[b]; });

  for (size_t slot = 0; slot < 4; ++slot)
    std::fill_n(run.output<std::byte>(slot), operation.output(slot).bytes(), std::byte{0});
  const Sink distinct(operation, run, 0);
  const Sink firsts(operation, run, 1);
  const Sink inverse(operation, run, 2);
  const Sink occurrences(operation, run, 3);
  for (int64_t group = 0; group < count; ++group) {
    const int64_t first = order[starts[group]];
    for (int64_t i = 0; i < width; ++i) distinct.copy((group * width) + i, x, (first * width) + i);
    firsts.set(group, first);
    int64_t end = starts[group];
    while (end < rows && compare(first, order[end]) == 0) inverse.set(order[end++], group);
    occurrences.set(group, end - starts[group]);
  }
  *run.output<int64_t>(4) = count;
}

std::unique_ptr<Workload> make_unique_rows(KernelContext& context) {
  const int64_t rows = context.operation().input(0).shape[0];
  return make_workload(
      [operation = context.operation()](const RunContext& run) { run_unique(operation, run); },
      static_cast<size_t>(checked_mul(rows, 2 * sizeof(int64_t))));
}

void run_shape_of(const Operation& operation, const RunContext& run) {
  const Sink y(operation, run);
  int64_t axis = 0;
  for (const int64_t extent : operation.input(0).shape) y.set(axis++, extent);
}

void run_rank(const Operation& operation, const RunContext& run) {
  *run.output<int32_t>() = static_cast<int32_t>(operation.input(0).shape.rank());
}

std::unique_ptr<Workload> make_fill(KernelContext& context) {
  const int64_t elements = context.operation().output().shape.elements();
  return make_loops(context, Walk().loop(elements, {1, 0}), run_copy);
}

void run_range(const Operation& operation, const RunContext& run) {
  const int64_t count = operation.as<Range>().count;
  const Sink y(operation, run);
  visit_number(operation.output(), [&]<class Number>(Number) {
    const auto start = Source(operation, run, 0).get<Number>(0);
    const auto step = Source(operation, run, 1).get<Number>(0);
    for (int64_t i = 0; i < count; ++i) y.set(i, plus(start, times(static_cast<Number>(i), step)));
  });
}

template <void (*kFunction)(const Operation&, const RunContext&)>
std::unique_ptr<Workload> make_direct(KernelContext& context) {
  return make_workload(
      [operation = context.operation()](const RunContext& run) { kFunction(operation, run); });
}

}  // namespace

void add_indexing_kernels(KernelTable& table) {
  table.add<Gather>("gather", {}, make_gather);
  table.add<GatherNd>("gather", {}, make_gather);
  table.add<GatherElements>("gather", {}, make_gather);
  table.add<ScatterNd>("scatter", {}, make_scatter);
  table.add<ScatterElements>("scatter", {}, make_scatter);
  table.add<SegmentReduce>("scatter", {}, make_scatter);
  table.add<UpdateSlice>("update_slice", {}, make_update_slice);
  table.add<ReverseSequences>("reverse_sequences", {}, make_direct<run_reverse_sequences>);
  table.add<Triangle>("triangle", {}, make_direct<run_triangle>);
  table.add<OneHot>("one_hot", {}, make_one_hot);
  table.add<NonZero>("non_zero", {}, make_direct<run_non_zero>);
  table.add<Unique>("unique", {}, make_unique_rows);
  table.add<ShapeOf>("shape", {}, make_direct<run_shape_of>);
  table.add<Rank>("rank", {}, make_direct<run_rank>);
  table.add<Fill>("fill", {}, make_fill);
  table.add<Range>("range", {}, make_direct<run_range>);
}

}  // namespace lamina::reference
