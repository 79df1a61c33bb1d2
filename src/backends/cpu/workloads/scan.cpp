// Running sums along an axis.
#include <cstring>
#include <type_traits>

#include "cpu/simd/binary.h"
#include "cpu/simd/integers.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "lamina/layers/reduction.h"

namespace lamina::cpu {
namespace {

/// `T` is float, double or an unsigned integer, which wraps as the signed one does.
template <class T>
class RunningSum final : public Workload {
 public:
  RunningSum(const Operation& operation, InstructionSet set)
      : layer_(operation.as<CumSum>()),
        extents_(AxisExtents::along(operation.input(0).shape, layer_.axis)),
        add_(std::is_floating_point_v<T>
                 ? float_kernel(set, data_type_of<T>(), BinaryOperation::Add)
                 : integer_kernel(set, data_type_of<T>(), BinaryOperation::Add)) {}

  void run(const RunContext& run) const override {
    constexpr size_t kWideRow = 8;
    constexpr size_t kScalarWork = 8;
    const size_t inner = extents_.inner;
    const size_t slab = extents_.length * inner;
    const auto scan = [&](size_t index, Interval columns) {
      const size_t first = index * slab + (layer_.reverse ? slab - inner : 0) + columns.begin;
      const T* from = run.input<T>(0) + first;
      T* to = run.output<T>() + first;
      if (inner >= kWideRow) return add_rows(from, to, columns.size());
      for (size_t i = 0; i < columns.size(); ++i) add_elements(from + i, to + i);
    };
    if (extents_.outer == 1) {
      return share_elements(run.threads, inner, 2 * extents_.length,
                            [&](Interval columns) { scan(0, columns); });
    }
    share_out(run.threads, extents_.outer, slab * (inner >= kWideRow ? 2 : kScalarWork),
              [&](Interval slabs, size_t) {
                for (size_t i = slabs.begin; i < slabs.end; ++i) scan(i, {0, inner});
              });
  }

 private:
  /// One line may be as long as a recording, whose sum would drift in float32.
  using Sum = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

  ptrdiff_t step() const {
    return static_cast<ptrdiff_t>(extents_.inner) * (layer_.reverse ? -1 : 1);
  }

  void add_rows(const T* from, T* to, size_t width) const {
    const ptrdiff_t next = step();
    if (layer_.exclusive) {
      std::memset(to, 0, width * sizeof(T));
    } else {
      std::memcpy(to, from, width * sizeof(T));
    }
    for (size_t i = 1; i < extents_.length; ++i, from += next, to += next) {
      add_(to, layer_.exclusive ? from : from + next, to + next, width);
    }
  }

  /// Goes two elements at a time, so that only one addition in two waits for the sum so far.
  void add_elements(const T* from, T* to) const {
    const ptrdiff_t next = step();
    const ptrdiff_t lag = layer_.exclusive ? next : 0;
    if (layer_.exclusive) *to = 0;
    size_t left = extents_.length - (layer_.exclusive ? 1 : 0);
    Sum sum = 0;
    ptrdiff_t at = 0;
    for (; left >= 2; left -= 2, at += 2 * next) {
      const Sum first = from[at];
      const Sum both = first + from[at + next];
      to[at + lag] = static_cast<T>(sum + first);
      sum += both;
      to[at + next + lag] = static_cast<T>(sum);
    }
    if (left == 1) to[at + lag] = static_cast<T>(sum + from[at]);
  }

  CumSum layer_;
  AxisExtents extents_;
  PairKernel add_;
};

std::unique_ptr<Workload> make_running_sum(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const DataType type = operation.output().type;
  if (type == DataType::Float32) return std::make_unique<RunningSum<float>>(operation, set);
  if (type == DataType::Float64) return std::make_unique<RunningSum<double>>(operation, set);
  if (size_of(type) == 4) return std::make_unique<RunningSum<uint32_t>>(operation, set);
  return std::make_unique<RunningSum<uint64_t>>(operation, set);
}

}  // namespace

void add_scan_kernels(const Registrar& registrar) {
  using enum DataType;
  registrar.add<CumSum>("running sum", make_running_sum,
                        {type_in(input(0), {Float32, Float64, Int32, UInt32, Int64, UInt64}),
                         is_not_quantized(input(0))});
}

}  // namespace lamina::cpu
