// The layers that make codes and read them, apart from any product.

#include "cpu/workloads/compressed.h"

#include <array>

#include "cpu/products/row_kernels.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "lamina/layers/compressed.h"

namespace lamina::cpu {
namespace {

std::unique_ptr<Workload> make_dynamic_quantize(KernelContext& context, InstructionSet set) {
  return make_workload(
      [set, count = context.operation().input(0).elements()](const RunContext& run) {
        const DynamicRange range = find_range(set, {run.input<float>(0), count}, run.threads);
        share_elements(run.threads, count, 2, [&](Interval part) {
          row_kernels(set).quantize_to_bytes(run.input<float>(0) + part.begin, range, Format::UInt8,
                                             run.output<uint8_t>() + part.begin, part.size());
        });
        *run.output<float>(1) = range.scale;
        *run.output<uint8_t>(2) = static_cast<uint8_t>(range.zero_point);
      });
}

/// Codes are few here: rows of a table, or weights that are expanded once.
template <size_t kBits, bool kIsSigned>
class Decompression final : public Workload {
 public:
  explicit Decompression(const Operation& operation)
      : layer_(operation.as<Decompress>()),
        extents_(AxisExtents::along(operation.output().shape, layer_.axis)),
        block_(layer_.block > 0 ? static_cast<size_t>(layer_.block) : extents_.length) {}

  void run(const RunContext& run) const override {
    const size_t length = extents_.length;
    const size_t inner = extents_.inner;
    const size_t blocks = divide_rounding_up(length, block_);
    share_out(run.threads, extents_.outer * blocks, 4 * block_ * inner, [&](Interval part, size_t) {
      for (size_t block = part.begin; block < part.end; ++block) {
        const size_t begin = block % blocks * block_;
        const size_t count = std::min(block_, length - begin);
        const size_t first = (block / blocks * length + begin) * inner;
        if (inner == 1) {
          decompress<0>(run, first, count, block);
          continue;
        }
        for (size_t row = 0; row < count; ++row)
          decompress<1>(run, first + row * inner, inner, block * inner);
      }
    });
  }

 private:
  static constexpr size_t kChunk = 32;

  static int centred(int bits, size_t width) {
    const int sign = kIsSigned ? 1 << (width - 1) : 0;
    return (bits ^ sign) - sign;
  }

  /// Loops of fixed length, which the compiler turns into vectors.
  static void decompress_chunk(const uint8_t* codes, int zero, float scale, float* to) {
    std::array<uint8_t, kChunk> own;
    if constexpr (kBits == 8) {
      std::copy_n(codes, kChunk, own.begin());
    } else {
      for (size_t i = 0; i < kChunk / 2; ++i) {
        own[2 * i] = codes[i] & 15;
        own[2 * i + 1] = codes[i] >> 4;
      }
    }
    for (size_t i = 0; i < kChunk; ++i)
      to[i] = static_cast<float>(centred(own[i], kBits) - zero) * scale;
  }

  /// The scales and zero points start at `entry`, and move on by `kStep` with each code.
  template <size_t kStep>
  void decompress(const RunContext& run, size_t first, size_t count, size_t entry) const {
    const auto* const codes = run.input<uint8_t>(0);
    const auto* const scales = run.input<float>(1);
    const auto* const zeros = run.input<uint8_t>(2);
    auto* const to = run.output<float>();
    size_t i = first;
    if (kStep == 0 && first * kBits % 8 == 0) {
      const int zero = zeros != nullptr ? centred(zeros[entry], 8) : layer_.zero_point;
      const float scale = scales != nullptr ? scales[entry] : 1;
      for (; i + kChunk <= first + count; i += kChunk)
        decompress_chunk(codes + i * kBits / 8, zero, scale, to + i);
    }
    for (; i < first + count; ++i, entry += kStep) {
      const int code = centred(kBits == 8 ? codes[i] : (codes[i / 2] >> (i % 2 * 4)) & 15, kBits);
      const auto steps = static_cast<float>(
          code - (zeros != nullptr ? centred(zeros[entry], 8) : layer_.zero_point));
      to[i] = scales != nullptr ? steps * scales[entry] : steps;
    }
  }

  Decompress layer_;
  AxisExtents extents_;
  size_t block_;
};

std::unique_ptr<Workload> make_decompress(KernelContext& context, InstructionSet /*set*/) {
  const Operation& operation = context.operation();
  const DataType type = operation.input(0).type;
  if (type == DataType::Int4) return std::make_unique<Decompression<4, true>>(operation);
  if (type == DataType::UInt4) return std::make_unique<Decompression<4, false>>(operation);
  if (type == DataType::Int8) return std::make_unique<Decompression<8, true>>(operation);
  return std::make_unique<Decompression<8, false>>(operation);
}

}  // namespace

DynamicRange find_range(InstructionSet set, std::span<const float> values, ThreadPool& threads) {
  constexpr size_t kMostTasks = 16;
  const auto find_bounds = row_kernels(set).find_bounds;
  const size_t tasks = count_tasks(threads, kMostTasks, values.size() / 2);
  std::array<float, 2 * kMostTasks> ends{};
  threads.parallel_for(tasks, [&](size_t task, size_t) {
    const Interval part = Share{task, tasks}.of(values.size());
    const Bounds bounds = find_bounds(values.data() + part.begin, part.size());
    ends[2 * task] = bounds.low;
    ends[2 * task + 1] = bounds.high;
  });
  const Bounds bounds = find_bounds(ends.data(), 2 * tasks);
  return DynamicRange::of(bounds.low, bounds.high);
}

void add_compression_kernels(const Registrar& registrar) {
  registrar.add<Decompress>("decompress", make_decompress);
  registrar.add<DynamicQuantize>("dynamic quantize", make_dynamic_quantize);
}

}  // namespace lamina::cpu
