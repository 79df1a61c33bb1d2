#include "lamina/layers/reduction.h"

#include "cpu/simd/extreme.h"
#include "cpu/workloads/copy.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/reducer.h"
#include "layers/extents.h"
#include "layers/index_geometry.h"

namespace lamina::cpu {
namespace {

FoldKind fold_kind(ReduceOperation operation) {
  if (operation == ReduceOperation::Max) return FoldKind::Max;
  return operation == ReduceOperation::Min ? FoldKind::Min : FoldKind::Sum;
}

/// The input with its reduced axes side by side, and the walk that copies it into that order.
struct Regrouping {
  AxisExtents extents;
  Walk walk;
};

Regrouping regroup(const Reduce& layer, const Shape& input) {
  const auto reduced = reduced_axes(layer, input.rank());
  size_t end = input.rank();
  while (end > 0 && !reduced[end - 1]) --end;
  std::vector<size_t> order;
  for (size_t axis = 0; axis < input.rank(); ++axis) order.push_back(axis);
  const auto first =
      std::stable_partition(order.begin(), order.begin() + static_cast<ptrdiff_t>(end),
                            [&](size_t axis) { return !reduced[axis]; });
  Shape shape;
  for (const size_t axis : order) shape.push_back(input[axis]);
  Walk walk;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    walk.loop(shape[axis], {stride_of(shape, axis), stride_of(input, order[axis])});
  }
  return {AxisExtents::of(shape, static_cast<size_t>(first - order.begin()), end), walk};
}

std::unique_ptr<Workload> make_reduce(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const auto& layer = operation.as<Reduce>();
  const TensorInfo& input = operation.input(0);
  const Regrouping regrouping = regroup(layer, input.shape);
  const Copy copy(regrouping.walk, size_of(input.type), set);
  const bool copies = !copy.is_identity(input.elements());
  const auto [outer, length, inner] = regrouping.extents;
  const FoldBlock whole{.channels = inner,
                        .pixels = outer,
                        .input_step = length * inner,
                        .output_step = inner,
                        .columns = {length, inner}};
  const auto divisor = static_cast<int64_t>(layer.operation == ReduceOperation::Mean ? length : 1);
  return make_workload(
      [copy, copies, whole, divisor,
       folder = Reducer(operation, fold_kind(layer.operation), set)](const RunContext& run) {
        if (copies) copy.run(run.input(0), run.scratch, run.threads);
        FoldBlock block = whole;
        block.input = copies ? run.scratch : run.input(0);
        block.output = run.output();
        folder.fold_shared(block, divisor, run.threads);
      },
      copies ? input.bytes() : 0);
}

int64_t summed_elements(const Operation& operation) {
  const auto& layer = operation.as<Reduce>();
  const Shape& input = operation.input(0).shape;
  const auto reduced = reduced_axes(layer, input.rank());
  int64_t count = 1;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    if (reduced[axis]) count = multiply_extents(count, input[axis]);
  }
  return fold_kind(layer.operation) == FoldKind::Sum ? count : 0;
}

class ExtremeSearch final : public Workload {
 public:
  ExtremeSearch(const Operation& operation, InstructionSet set)
      : layer_(operation.as<ArgMinMax>()),
        type_(operation.input(0).type),
        extents_(AxisExtents::along(operation.input(0).shape, layer_.axis)),
        find_(extreme_finder(set)) {}

  void run(const RunContext& run) const override {
    constexpr size_t kWork = 3;
    const size_t lines = extents_.outer * extents_.inner;
    share_elements(run.threads, lines, extents_.length * kWork, [&](Interval part) {
      for (size_t line = part.begin; line < part.end;) line += search(run, {line, part.end});
    });
  }

 private:
  /// Searches the first few lines, and returns how many.
  size_t search(const RunContext& run, Interval lines) const {
    constexpr size_t kAtOnce = 256;
    const auto [outer, length, inner] = extents_;
    const size_t column = lines.begin % inner;
    const size_t count = std::min({kAtOnce, lines.size(), inner == 1 ? outer : inner - column});
    const size_t first = (lines.begin - column) * length + column;
    int32_t indices[kAtOnce];
    find_({run.input<std::byte>(0) + first * size_of(type_), type_, count, length, inner}, layer_,
          indices);
    if (layer_.index_type == DataType::Int32) {
      std::copy_n(indices, count, run.output<int32_t>() + lines.begin);
    } else {
      std::copy_n(indices, count, run.output<int64_t>() + lines.begin);
    }
    return count;
  }

  ArgMinMax layer_;
  DataType type_;
  AxisExtents extents_;
  FindExtremes find_;
};

std::unique_ptr<Workload> make_arg_min_max(KernelContext& context, InstructionSet set) {
  return std::make_unique<ExtremeSearch>(context.operation(), set);
}

std::optional<Refusal> has_short_axis(const Operation& operation) {
  const auto& layer = operation.as<ArgMinMax>();
  // Int32 indices already bound the axis, even where its extent is not known yet.
  if (layer.index_type == DataType::Int32) return std::nullopt;
  return extent_at_most(input(0), layer.axis, INT32_MAX)(operation);
}

}  // namespace

void add_reduction_kernels(const Registrar& registrar) {
  using enum DataType;
  const Rule operation = field_in("operation", {"Sum", "Mean", "Max", "Min"});
  registrar.add_float<Reduce>("reduce", make_reduce, {operation});
  registrar.add_bytes<Reduce>(
      "reduce", make_reduce, {operation, covers_at_most("axes", summed_elements, kMaxSummedBytes)});
  registrar.add<ArgMinMax>("arg min max", make_arg_min_max,
                           {type_in(input(0), {Float32, Int32, Int8, UInt8}), has_short_axis});
}

}  // namespace lamina::cpu
