// Layers whose output follows from a few numbers, or is mostly one value.

#include <cstring>
#include <type_traits>

#include "cpu/workloads/copy.h"
#include "lamina/backend/elements.h"
#include "numerics/addressing.h"
#include "numerics/run_size.h"

namespace lamina::cpu {
namespace {

Copy filling(const TensorInfo& output, InstructionSet set) {
  return {Walk().loop(output.shape.elements(), {1, 0}), size_of(output.type), set};
}

std::unique_ptr<Workload> make_fill(KernelContext& context, InstructionSet set) {
  return make_workload([fill = filling(context.operation().output(), set)](const RunContext& run) {
    fill.run(run.input(0), run.output(), run.threads);
  });
}

std::unique_ptr<Workload> make_listing(const TensorInfo& output, std::vector<int64_t> numbers) {
  return make_workload([output, numbers = std::move(numbers)](const RunContext& run) {
    const ElementWriter writer(output, run.output());
    for (size_t i = 0; i < numbers.size(); ++i) writer.set_integer(i, numbers[i]);
  });
}

std::unique_ptr<Workload> make_shape(KernelContext& context, InstructionSet /*set*/) {
  const Shape& shape = context.operation().input(0).shape;
  return make_listing(context.operation().output(), {shape.begin(), shape.end()});
}

std::unique_ptr<Workload> make_rank(KernelContext& context, InstructionSet /*set*/) {
  const auto rank = static_cast<int64_t>(context.operation().input(0).shape.rank());
  return make_listing(context.operation().output(), std::vector{rank});
}

/// `T` is unsigned if it is an integer, so that it wraps. Floats are worked out in float64.
template <class T>
void count_up(const RunContext& run, Interval part) {
  using Number = std::conditional_t<std::is_integral_v<T>, T, double>;
  // A loop of fixed length, which the compiler turns into vectors.
  constexpr size_t kChunk = 16;
  const Number start = *run.input<T>(0);
  const Number step = *run.input<T>(1);
  std::array<Number, kChunk> lanes{};
  for (size_t i = 0; i < kChunk; ++i)
    lanes[i] = std::is_integral_v<T> ? static_cast<Number>(i) * step : static_cast<Number>(i);
  T* const to = run.output<T>();
  size_t first = part.begin;
  for (; first + kChunk <= part.end; first += kChunk) {
    const auto base = static_cast<Number>(first);
    for (size_t i = 0; i < kChunk; ++i) {
      to[first + i] = static_cast<T>(std::is_integral_v<T> ? start + base * step + lanes[i]
                                                           : start + (base + lanes[i]) * step);
    }
  }
  for (; first < part.end; ++first)
    to[first] = static_cast<T>(start + static_cast<Number>(first) * step);
}

std::unique_ptr<Workload> make_range(KernelContext& context, InstructionSet /*set*/) {
  const TensorInfo& output = context.operation().output();
  const auto count = output.type == DataType::Float32   ? count_up<float>
                     : output.type == DataType::Float64 ? count_up<double>
                     : size_of(output.type) == 4        ? count_up<uint32_t>
                                                        : count_up<uint64_t>;
  return make_workload([count, elements = output.elements()](const RunContext& run) {
    share_elements(run.threads, elements, 1, [&](Interval part) { count(run, part); });
  });
}

std::unique_ptr<Workload> make_one_hot(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const TensorInfo& output = operation.output();
  return make_workload([off = filling(output, set), size = size_of(output.type),
                        extents = AxisExtents::along(output.shape, operation.as<OneHot>().axis),
                        type = operation.input(0).type](const RunContext& run) {
    off.run(run.input(2), run.output(), run.threads);
    with_run_size(size, [&](auto bytes) {
      const auto [outer, depth, inner] = extents;
      const void* const indices = run.input(0);
      const void* const on = run.input(1);
      std::byte* const to = run.output<std::byte>();
      for (size_t line = 0; line < outer; ++line) {
        for (size_t i = 0; i < inner; ++i) {
          const auto index = static_cast<uint64_t>(index_at(indices, type, line * inner + i));
          if (index < depth)
            std::memcpy(to + ((line * depth + index) * inner + i) * bytes, on, bytes);
        }
      }
    });
  });
}

class Triangles final : public Workload {
 public:
  Triangles(const Operation& operation, InstructionSet set)
      : layer_(operation.as<Triangle>()),
        extents_(AxisExtents::along(operation.output().shape, -2)),
        size_(size_of(operation.output().type)),
        move_(move_kernels(set)) {}

  void run(const RunContext& run) const override {
    // Small matrices are taken a strip at a time, so that a call has the same row of each to do.
    constexpr size_t kStripBytes = 8192;
    const size_t height = extents_.length;
    const size_t strip = std::max<size_t>(kStripBytes / (height * extents_.inner * size_), 1);
    const size_t strips = divide_rounding_up(extents_.outer, strip);
    share_out(run.threads, strips * height, strip * extents_.inner, [&](Interval part, size_t) {
      size_t matrix = part.begin / height * strip;
      size_t row = part.begin % height;
      for (size_t left = part.size(); left > 0; --left) {
        write_row(run, {matrix, std::min(matrix + strip, extents_.outer)}, row);
        if (++row < height) continue;
        row = 0;
        matrix += strip;
      }
    });
  }

 private:
  void write_row(const RunContext& run, Interval matrices, size_t row) const {
    const size_t bytes = extents_.inner * size_;
    const auto [first, end] = kept_columns(layer_, run.input<int64_t>(1), static_cast<int64_t>(row),
                                           static_cast<int64_t>(extents_.inner));
    const Interval kept{static_cast<size_t>(first) * size_, static_cast<size_t>(end) * size_};
    const Interval zeroed = layer_.upper ? Interval{0, kept.begin} : Interval{kept.end, bytes};
    const size_t offset = (matrices.begin * extents_.length + row) * bytes;
    const std::byte* const from = run.input<std::byte>(0) + offset;
    std::byte* const to = run.output<std::byte>() + offset;
    if (matrices.size() == 1) {
      std::memcpy(to + kept.begin, from + kept.begin, kept.size());
      std::memset(to + zeroed.begin, 0, zeroed.size());
      return;
    }
    const auto step = static_cast<ptrdiff_t>(extents_.length * bytes);
    const std::byte zero{};
    if (!kept.empty())
      move_.copy({from + kept.begin, step, to + kept.begin, step, matrices.size()}, kept.size());
    if (!zeroed.empty())
      move_.fill({&zero, 0, to + zeroed.begin, step, matrices.size()}, zeroed.size(), 1);
  }

  Triangle layer_;
  AxisExtents extents_;
  size_t size_;
  const MoveKernels& move_;
};

std::unique_ptr<Workload> make_triangles(KernelContext& context, InstructionSet set) {
  return std::make_unique<Triangles>(context.operation(), set);
}

}  // namespace

void add_creation_kernels(const Registrar& registrar) {
  using enum DataType;
  registrar.add<Fill>("fill", make_fill);
  registrar.add<ShapeOf>("shape", make_shape);
  registrar.add<Rank>("rank", make_rank);
  registrar.add<Range>("range", make_range,
                       {type_in(input(0), {Float32, Float64, Int32, UInt32, Int64, UInt64}),
                        is_not_quantized(input(0))});
  registrar.add<OneHot>("one hot", make_one_hot);
  registrar.add<Triangle>("triangle", make_triangles);
}

}  // namespace lamina::cpu
