// Running sums and products along an axis.
#include <algorithm>
#include <functional>
#include <type_traits>

#include "cpu/simd/binary.h"
#include "cpu/simd/integers.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "lamina/layers/reduction.h"

namespace lamina::cpu {
namespace {

/// `T` is float, double or an unsigned integer, which wraps as the signed one does.
template <class Layer, class T>
class Scan final : public Workload {
 public:
  Scan(const Operation& operation, InstructionSet set)
      : layer_(operation.as<Layer>()),
        extents_(AxisExtents::along(operation.input(0).shape, layer_.axis)),
        step_(static_cast<ptrdiff_t>(extents_.inner) * (layer_.reverse ? -1 : 1)),
        combine_rows_(std::is_floating_point_v<T>
                          ? float_kernel(set, data_type_of<T>(), kOperation)
                          : integer_kernel(set, data_type_of<T>(), kOperation)) {}

  void run(const RunContext& run) const override {
    constexpr size_t kWideRow = 8;
    constexpr size_t kScalarWork = 8;
    const size_t inner = extents_.inner;
    const size_t slab = extents_.length * inner;
    const auto scan = [&](Interval slabs, Interval columns) {
      const size_t first = slabs.begin * slab + (layer_.reverse ? slab - inner : 0) + columns.begin;
      const T* from = run.input<T>(0) + first;
      T* to = run.output<T>() + first;
      if (inner < kWideRow) {
        for (size_t i = 0; i < inner; ++i) scan_lines(from + i, to + i, slabs.size(), slab);
        return;
      }
      for (size_t i = 0; i < slabs.size(); ++i)
        scan_rows(from + i * slab, to + i * slab, columns.size());
    };
    if (extents_.outer == 1) {
      return share_elements(run.threads, inner, 2 * extents_.length,
                            [&](Interval columns) { scan({0, 1}, columns); });
    }
    share_out(run.threads, extents_.outer, slab * (inner < kWideRow ? kScalarWork : 2),
              [&](Interval slabs, size_t) { scan(slabs, {0, inner}); });
  }

 private:
  static constexpr bool kAdds = std::is_same_v<Layer, CumSum>;
  static constexpr BinaryOperation kOperation = kAdds ? BinaryOperation::Add : BinaryOperation::Mul;
  static constexpr T kIdentity = kAdds ? 0 : 1;

  /// One line may be as long as a recording, whose sum would drift in float32.
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

  static Total combine(Total a, Total b) { return kAdds ? a + b : a * b; }

  void scan_rows(const T* from, T* to, size_t width) const {
    if (layer_.exclusive) {
      std::fill_n(to, width, kIdentity);
    } else {
      std::copy_n(from, width, to);
    }
    for (size_t i = 1; i < extents_.length; ++i, from += step_, to += step_) {
      combine_rows_(to, layer_.exclusive ? from : from + step_, to + step_, width);
    }
  }

  /// Goes two elements at a time, so that only one step in two waits for the total so far.
  void scan_lines(const T* from, T* to, size_t lines, size_t distance) const {
    const ptrdiff_t step = step_;
    const ptrdiff_t lag = layer_.exclusive ? step : 0;
    const size_t terms = extents_.length - (layer_.exclusive ? 1 : 0);
    for (size_t line = 0; line < lines; ++line) {
      auto at = static_cast<ptrdiff_t>(line * distance);
      if (lag != 0) to[at] = kIdentity;
      Total total = kIdentity;
      for (size_t pair = 0; pair < terms / 2; ++pair, at += 2 * step) {
        const Total first = from[at];
        const Total both = combine(first, from[at + step]);
        to[at + lag] = static_cast<T>(combine(total, first));
        total = combine(total, both);
        to[at + step + lag] = static_cast<T>(total);
      }
      if (terms % 2 != 0) to[at + lag] = static_cast<T>(combine(total, from[at]));
    }
  }

  Layer layer_;
  AxisExtents extents_;
  ptrdiff_t step_;
  PairKernel combine_rows_;
};

template <class Layer>
std::unique_ptr<Workload> make_scan(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const DataType type = operation.output().type;
  if (type == DataType::Float32) return std::make_unique<Scan<Layer, float>>(operation, set);
  if (type == DataType::Float64) return std::make_unique<Scan<Layer, double>>(operation, set);
  if (size_of(type) == 4) return std::make_unique<Scan<Layer, uint32_t>>(operation, set);
  return std::make_unique<Scan<Layer, uint64_t>>(operation, set);
}

}  // namespace

void add_scan_kernels(const Registrar& registrar) {
  using enum DataType;
  const std::vector rules{type_in(input(0), {Float32, Float64, Int32, UInt32, Int64, UInt64}),
                          is_not_quantized(input(0))};
  registrar.add<CumSum>("scan", make_scan<CumSum>, rules);
  registrar.add<CumProd>("scan", make_scan<CumProd>, rules);
}

}  // namespace lamina::cpu
