#include "lamina/layers/reduction.h"

#include "cpu/simd/cast.h"
#include "cpu/simd/extreme.h"
#include "cpu/workloads/copy.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/reducer.h"
#include "cpu/workloads/short_rows.h"
#include "layers/extents.h"
#include "layers/index_geometry.h"

namespace lamina::cpu {
namespace {

FoldKind fold_kind(ReduceOperation operation) {
  using enum ReduceOperation;
  if (operation == Max || operation == Any) return FoldKind::Max;
  if (operation == Min || operation == All) return FoldKind::Min;
  return operation == Prod ? FoldKind::Product : FoldKind::Sum;
}

/// The input with its reduced axes side by side, and the walk that copies it into that order.
struct Regrouping {
  AxisExtents extents;
  Walk walk;
  /// If this has several, they are the first group of reduced axes, and nothing needs copying.
  FoldTaps rows{};
};

/// The reduced axes may be two groups with long runs in the second, as for a batch's statistics.
std::optional<FoldTaps> leading_group(const Reduce& layer, const Shape& input) {
  constexpr int64_t kLongRun = 32;
  const auto reduced = reduced_axes(layer, input.rank());
  size_t axis = 0;
  const auto skip = [&](bool is_reduced) {
    while (axis < input.rank() && (reduced[axis] == is_reduced || input[axis] == 1)) ++axis;
    return axis;
  };
  const size_t kept = skip(true);
  const size_t second = skip(false);
  if (skip(true) < input.rank() || input.elements(0, kept) < 2 ||
      input.elements(second, input.rank()) < kLongRun) {
    return std::nullopt;
  }
  return FoldTaps{static_cast<size_t>(input.elements(0, kept)),
                  static_cast<size_t>(input.elements(kept, input.rank()))};
}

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
  return {AxisExtents::of(shape, static_cast<size_t>(first - order.begin()), end), walk,
          leading_group(layer, input).value_or(FoldTaps{})};
}

/// The type that is folded. Plain integers become int64 if no kernel has their own type, and for a
/// mean, whose sum must not wrap.
DataType folded_type(const Operation& operation) {
  const ReduceOperation function = operation.as<Reduce>().operation;
  const TensorInfo& input = operation.input(0);
  if (!is_integer(input.type) || input.is_quantized()) return input.type;
  const bool chooses = function == ReduceOperation::Max || function == ReduceOperation::Min;
  const bool has_kernel = input.type == DataType::Int32 || (chooses && size_of(input.type) <= 2);
  return has_kernel && function != ReduceOperation::Mean ? input.type : DataType::Int64;
}

Operation in_folded_type(const Operation& operation) {
  const DataType type = folded_type(operation);
  if (type == operation.input(0).type) return operation;
  return Operation(operation.layer(), {TensorInfo{operation.input(0).shape, type}});
}

class Reduction final : public Workload {
 public:
  Reduction(const Operation& operation, const Regrouping& regrouping, InstructionSet set)
      : extents_(regrouping.extents),
        rows_(regrouping.rows),
        is_mean_(operation.as<Reduce>().operation == ReduceOperation::Mean),
        type_(folded_type(operation)),
        copy_(regrouping.walk, size_of(operation.input(0).type), set),
        reducer_(in_folded_type(operation), fold_kind(operation.as<Reduce>().operation), set),
        short_rows_(extents_.length, size_of(type_), set),
        convert_(convert_kernels(set)) {
    const TensorInfo& input = operation.input(0);
    copies_ = rows_.count == 1 && !copy_.is_identity(input.elements());
    wide_offset_ = copies_ ? round_up(input.bytes(), sizeof(int64_t)) : 0;
    if (type_ == input.type) return;
    widen_ = cast_kernel(set, input.type, type_);
    narrow_ = cast_kernel(set, type_, input.type);
  }

  size_t scratch_bytes() const override {
    return wide_offset_ + (widen_ != nullptr ? (inputs() + outputs()) * sizeof(int64_t) : 0);
  }

  void run(const RunContext& run) const override {
    if (copies_) copy_.run(run.input(0), run.scratch, run.threads);
    const void* from = copies_ ? run.scratch : run.input(0);
    if (widen_ == nullptr) return reduce(from, run.output(), run.threads);
    auto* wide = reinterpret_cast<int64_t*>(run.scratch + wide_offset_);
    widen_(from, wide, inputs());
    reduce(wide, wide + inputs(), run.threads);
    narrow_(wide + inputs(), run.output(), outputs());
  }

 private:
  size_t outputs() const { return extents_.outer * extents_.inner; }
  size_t inputs() const { return outputs() * extents_.length; }

  void reduce(const void* from, void* to, ThreadPool& pool) const {
    const size_t length = extents_.length;
    const size_t inner = extents_.inner;
    const auto divisor = static_cast<int64_t>(is_mean_ ? length : 1);
    if (inner == 1 && short_rows_.suits(extents_.outer)) {
      share_elements(pool, extents_.outer, 2 * length, [&](Interval part) {
        short_rows_.for_columns(from, nullptr, part, [&](Interval rows, const void* columns) {
          reducer_.fold({columns, to, rows.size(), 1, 0, 0, {}, {length, ShortRows::kPitch}}, 0,
                        rows.begin, divisor);
        });
      });
    } else {
      const size_t run = length / rows_.count;
      reducer_.fold_shared(
          {from, to, inner, extents_.outer, run * inner, inner, rows_, {run, inner}}, divisor,
          pool);
    }
    finish(to, divisor);
  }

  /// What the kernels of the rarer types leave undone.
  void finish(void* results, int64_t divisor) const {
    if (type_ == DataType::Bool) {
      auto* flags = static_cast<uint8_t*>(results);
      convert_.clamp_bytes(flags, 0, 0, 1, 0, flags, outputs());
    } else if (type_ == DataType::Float64 && is_mean_) {
      for (double& sum : std::span(static_cast<double*>(results), outputs())) {
        sum /= static_cast<double>(divisor);
      }
    } else if (type_ == DataType::Int64 && divisor > 1) {
      for (int64_t& sum : std::span(static_cast<int64_t*>(results), outputs())) sum /= divisor;
    }
  }

  AxisExtents extents_;
  FoldTaps rows_;
  bool is_mean_;
  DataType type_;
  Copy copy_;
  Reducer reducer_;
  ShortRows short_rows_;
  const ConvertKernels& convert_;
  bool copies_;
  size_t wide_offset_;
  MapKernel widen_ = nullptr;
  MapKernel narrow_ = nullptr;
};

std::unique_ptr<Workload> make_reduce(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  return std::make_unique<Reduction>(
      operation, regroup(operation.as<Reduce>(), operation.input(0).shape), set);
}

/// The extreme of 16-bit codes is not requantised.
std::optional<Refusal> sums_or_keeps_codes(const Operation& operation) {
  if (fold_kind(operation.as<Reduce>().operation) == FoldKind::Sum) return std::nullopt;
  return keeps_quantization()(operation);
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
        find_(extreme_finder(set)),
        widen_(cast_kernel(set, DataType::Int32, DataType::Int64)),
        short_rows_(extents_.length, size_of(type_), set) {}

  void run(const RunContext& run) const override {
    constexpr size_t kWork = 3;
    const size_t lines = extents_.outer * extents_.inner;
    share_elements(run.threads, lines, extents_.length * kWork, [&](Interval part) {
      if (extents_.inner == 1 && short_rows_.suits(part.size())) {
        return short_rows_.for_columns(
            run.input(0), nullptr, part, [&](Interval rows, const void* columns) {
              find({columns, type_, rows.size(), extents_.length, ShortRows::kPitch}, rows.begin,
                   run);
            });
      }
      for (size_t line = part.begin; line < part.end;) line += search(run, {line, part.end});
    });
  }

 private:
  static constexpr size_t kAtOnce = 256;
  static_assert(ShortRows::kPitch <= kAtOnce);

  /// Searches the first few lines, and returns how many.
  size_t search(const RunContext& run, Interval lines) const {
    const auto [outer, length, inner] = extents_;
    const size_t column = lines.begin % inner;
    const size_t count = std::min({kAtOnce, lines.size(), inner == 1 ? outer : inner - column});
    const size_t first = (lines.begin - column) * length + column;
    find({run.input<std::byte>(0) + first * size_of(type_), type_, count, length, inner},
         lines.begin, run);
    return count;
  }

  void find(const SearchedLines& lines, size_t first_result, const RunContext& run) const {
    if (layer_.index_type == DataType::Int32) {
      return find_(lines, layer_, run.output<int32_t>() + first_result);
    }
    int32_t indices[kAtOnce];
    find_(lines, layer_, indices);
    widen_(indices, run.output<int64_t>() + first_result, lines.count);
  }

  ArgMinMax layer_;
  DataType type_;
  AxisExtents extents_;
  FindExtremes find_;
  MapKernel widen_;
  ShortRows short_rows_;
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

std::unique_ptr<Workload> make_bucketize(KernelContext& context, InstructionSet set) {
  return make_workload(
      [find = bucket_finder(set), count = context.operation().input(0).elements(),
       boundaries = context.operation().input(1).elements()](const RunContext& run) {
        share_elements(
            run.threads, count, 1 + std::min<size_t>(boundaries, 100) / 4, [&](Interval part) {
              find({run.input<float>(0) + part.begin, part.size()},
                   {run.input<float>(1), boundaries}, run.output<int32_t>() + part.begin);
            });
      });
}

}  // namespace

void add_reduction_kernels(const Registrar& registrar) {
  using enum DataType;
  const Rule operation = field_in("operation", {"Sum", "Mean", "Max", "Min"});
  registrar.add_float<Reduce>("reduce", make_reduce);
  registrar.add_bytes<Reduce>(
      "reduce", make_reduce, {operation, covers_at_most("axes", summed_elements, kMaxSummedBytes)});
  registrar.add<Reduce>("reduce 16-bit", make_reduce,
                        on_16_bit_codes({operation, sums_or_keeps_codes}));
  const Rule plain =
      type_in(input(0), {Float64, Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, Bool});
  registrar.add<Reduce>("reduce", make_reduce, {plain, is_not_quantized(input(0))});
  const Rule searchable =
      type_in(input(0), {Float32, Float64, Int8, UInt8, Int16, UInt16, Int32, Int64, Bool});
  registrar.add<ArgMinMax>("arg min max", make_arg_min_max, {searchable, has_short_axis});
  registrar.add_float<Bucketize>("bucketize", make_bucketize);
}

}  // namespace lamina::cpu
