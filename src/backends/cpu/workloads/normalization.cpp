// Layers that normalise along an axis.
#include "lamina/layers/normalization.h"

#include <array>
#include <cmath>

#include "cpu/simd/convert.h"
#include "cpu/simd/move.h"
#include "cpu/simd/normalize.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "lamina/backend/quantized.h"
#include "layers/extents.h"

namespace lamina::cpu {
namespace {

// Against a copy's one, in the units of `kWorkPerTask`.
constexpr size_t kNormalizeWork = 5;
constexpr size_t kByteSoftmaxWork = 20;

/// Calls `normalize(lines, first_column)` until every line of the layer's input is done.
template <class Normalize>
void for_lines(const RunContext& run, const AxisExtents& extents, const Normalize& normalize) {
  const size_t slab = extents.length * extents.inner;
  const auto lines_at = [&](size_t first, size_t count) {
    return AxisLines{run.input<float>(0) + first, run.output<float>() + first, count,
                     extents.length, extents.inner};
  };
  if (extents.inner > 1 && extents.outer == 1) {
    return share_elements(
        run.threads, extents.inner, extents.length * kNormalizeWork,
        [&](Interval part) { normalize(lines_at(part.begin, part.size()), part.begin); });
  }
  share_out(run.threads, extents.outer, slab * kNormalizeWork, [&](Interval part, size_t) {
    if (extents.inner == 1) return normalize(lines_at(part.begin * slab, part.size()), 0);
    for (size_t i = part.begin; i < part.end; ++i) normalize(lines_at(i * slab, extents.inner), 0);
  });
}

using LineKernel = void (*)(const AxisLines&, float);

/// Rows that fill few lanes, such as a detector's two classes, are turned into columns and back.
void normalize_short_rows(const AxisLines& rows, LineKernel kernel, float parameter,
                          const MoveKernels& move, float* columns, size_t capacity) {
  const auto bytes = [](size_t floats) { return static_cast<ptrdiff_t>(floats * sizeof(float)); };
  auto* turned = reinterpret_cast<std::byte*>(columns);
  for (size_t first = 0; first < rows.count; first += capacity) {
    const size_t count = std::min(capacity, rows.count - first);
    move.transpose({reinterpret_cast<const std::byte*>(rows.input + first * rows.length),
                    bytes(rows.length), turned, bytes(capacity), count},
                   rows.length, sizeof(float));
    kernel({columns, columns, count, rows.length, capacity}, parameter);
    move.transpose(
        {turned, bytes(capacity), reinterpret_cast<std::byte*>(rows.output + first * rows.length),
         bytes(rows.length), rows.length},
        count, sizeof(float));
  }
}

std::unique_ptr<Workload> make_lines(const KernelContext& context, InstructionSet set, int32_t axis,
                                     LineKernel kernel, float parameter) {
  return make_workload([kernel, parameter, move = &move_kernels(set),
                        extents = AxisExtents::along(context.operation().input(0).shape, axis)](
                           const RunContext& run) {
    constexpr size_t kShortRow = 24;
    constexpr size_t kManyRows = 16;
    constexpr size_t kRowsAtOnce = 80;  // No power of two, so that columns spread over the cache.
    for_lines(run, extents, [&](const AxisLines& lines, size_t) {
      if (lines.step > 1 || lines.length > kShortRow || lines.count < kManyRows) {
        return kernel(lines, parameter);
      }
      alignas(64) float columns[kShortRow * kRowsAtOnce];
      normalize_short_rows(lines, kernel, parameter, *move, columns, kRowsAtOnce);
    });
  });
}

std::unique_ptr<Workload> make_softmax(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<Softmax>();
  return make_lines(context, set, layer.axis, normalize_kernels(set).softmax, layer.beta);
}

std::unique_ptr<Workload> make_log_softmax(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<LogSoftmax>();
  return make_lines(context, set, layer.axis, normalize_kernels(set).log_softmax, layer.beta);
}

std::unique_ptr<Workload> make_unit_length(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<L2Normalization>();
  return make_lines(context, set, layer.axis, normalize_kernels(set).unit_length, layer.epsilon);
}

std::unique_ptr<Workload> make_layer_normalization(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<LayerNormalization>();
  const Shape& shape = context.operation().input(0).shape;
  return make_workload([kernel = normalize_kernels(set).standardize, epsilon = layer.epsilon,
                        extents = AxisExtents::of(shape, resolve_axis(layer.axis, shape.rank()),
                                                  shape.rank())](const RunContext& run) {
    for_lines(run, extents, [&](const AxisLines& lines, size_t) {
      kernel(lines, epsilon, {{run.input<float>(1)}, {run.input<float>(2)}});
    });
  });
}

std::unique_ptr<Workload> make_rms_normalization(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<RmsNormalization>();
  const Shape& shape = context.operation().input(0).shape;
  return make_workload([kernel = normalize_kernels(set).unit_power, epsilon = layer.epsilon,
                        extents = AxisExtents::of(shape, resolve_axis(layer.axis, shape.rank()),
                                                  shape.rank())](const RunContext& run) {
    for_lines(run, extents,
              [&](const AxisLines& lines, size_t) { kernel(lines, epsilon, run.input<float>(1)); });
  });
}

std::unique_ptr<Workload> make_instance_normalization(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const auto& layer = operation.as<InstanceNormalization>();
  const Shape& shape = operation.input(0).shape;
  const bool planar = layer.layout == Layout::ChannelsFirst;
  const auto is_scalar = [&](size_t slot) {
    return operation.has_input(slot) && operation.input(slot).elements() == 1;
  };
  return make_workload(
      [kernel = normalize_kernels(set).standardize, epsilon = layer.epsilon, planar,
       scalars = std::array{is_scalar(1), is_scalar(2)}, planes = static_cast<size_t>(shape[1]),
       extents = planar ? AxisExtents::of(shape, 2, shape.rank())
                        : AxisExtents::of(shape, 1, shape.rank() - 1)](const RunContext& run) {
        const auto standardize = [&](const AxisLines& lines, size_t channel) {
          const auto parameter = [&](size_t i) -> AffineTerm {
            const float* values = run.input<float>(i + 1);
            return {values == nullptr || scalars[i] ? values : values + channel,
                    scalars[i] || planar};
          };
          kernel(lines, epsilon, {parameter(0), parameter(1)});
        };
        if (!planar) return for_lines(run, extents, standardize);
        share_out(run.threads, extents.outer, extents.length * kNormalizeWork,
                  [&](Interval part, size_t) {
                    for (size_t i = part.begin; i < part.end; ++i) {
                      const size_t first = i * extents.length;
                      standardize({run.input<float>(0) + first, run.output<float>() + first, 1,
                                   extents.length, 1},
                                  i % planes);
                    }
                  });
      });
}

/// Works out the probabilities of a few slabs at a time in scratch, and then quantises them.
class ByteSoftmax final : public Workload {
 public:
  ByteSoftmax(const KernelContext& context, InstructionSet set)
      : rows_(convert_kernels(set)),
        flip_(static_cast<uint8_t>(byte_format(context.operation().input(0)).flip)),
        output_format_(byte_format(context.operation().output())),
        output_scale_(context.operation().output().quantization.scale()),
        threads_(context.threads()) {
    constexpr size_t kBatchElements = 1024;
    const auto& layer = context.operation().as<Softmax>();
    const TensorInfo& input = context.operation().input(0);
    extents_ = AxisExtents::along(input.shape, layer.axis);
    slab_ = extents_.length * extents_.inner;
    batch_ = std::min(divide_rounding_up(kBatchElements, slab_), extents_.outer);
    for (size_t steps = 0; steps < weights_.size(); ++steps) {
      weights_[steps] =
          softmax_weight(layer.beta, input.quantization.scale(), static_cast<int64_t>(steps));
    }
  }

  size_t scratch_bytes() const override { return threads_ * batch_ * slab_ * sizeof(float); }

  void run(const RunContext& run) const override {
    const auto normalize = [&](Interval slabs, size_t worker) {
      float* shares = reinterpret_cast<float*>(run.scratch) + worker * batch_ * slab_;
      for (size_t first = slabs.begin; first < slabs.end; first += batch_) {
        const size_t count = std::min(batch_, slabs.end - first) * slab_;
        const uint8_t* from = run.input<uint8_t>(0) + first * slab_;
        for (size_t slab = 0; slab < count; slab += slab_) {
          for (size_t i = slab; i < slab + extents_.inner; ++i) share(from + i, shares + i);
        }
        rows_.quantize(shares, output_scale_, output_format_, run.output<uint8_t>() + first * slab_,
                       count);
      }
    };
    share_out(run.threads, extents_.outer, slab_ * kByteSoftmaxWork, normalize);
  }

 private:
  /// Each element's share of its line's weight.
  void share(const uint8_t* line, float* shares) const {
    const size_t step = extents_.inner;
    int top = 0;
    for (size_t i = 0; i < slab_; i += step) top = std::max(top, line[i] ^ flip_);
    const auto weight = [&](size_t i) {
      return weights_[static_cast<size_t>(top - (line[i] ^ flip_))];
    };
    int64_t sum = 0;
    for (size_t i = 0; i < slab_; i += step) sum += weight(i);
    const auto total = static_cast<float>(sum);
    for (size_t i = 0; i < slab_; i += step) shares[i] = static_cast<float>(weight(i)) / total;
  }

  const ConvertKernels& rows_;
  uint8_t flip_;
  ByteFormat output_format_;
  float output_scale_;
  size_t threads_;
  AxisExtents extents_{};
  size_t slab_;
  size_t batch_;
  std::array<uint32_t, 256> weights_{};
};

std::unique_ptr<Workload> make_byte_softmax(KernelContext& context, InstructionSet set) {
  return std::make_unique<ByteSoftmax>(context, set);
}

/// Follows the float64 formula of docs/numerics.md to the letter, since it must give the same bits.
std::unique_ptr<Workload> make_byte_unit_length(KernelContext& context, InstructionSet set) {
  const TensorInfo& input = context.operation().input(0);
  const TensorInfo& output = context.operation().output();
  const auto& layer = context.operation().as<L2Normalization>();
  const AxisExtents extents = AxisExtents::along(input.shape, layer.axis);
  const size_t slab = extents.length * extents.inner;
  return make_workload(
      [=, rows = &convert_kernels(set), epsilon = double{layer.epsilon}](const RunContext& run) {
        auto* values = reinterpret_cast<float*>(run.scratch);
        for (size_t first = 0; first < extents.outer * slab; first += slab) {
          rows->dequantize(run.input<uint8_t>(0) + first, byte_format(input),
                           input.quantization.scale(), values, slab);
          for (float* line = values; line < values + extents.inner; ++line) {
            double squares = 0;
            for (size_t i = 0; i < slab; i += extents.inner) squares += double{line[i]} * line[i];
            const double norm = std::sqrt(std::max(squares, epsilon));
            for (size_t i = 0; i < slab; i += extents.inner) {
              line[i] = static_cast<float>(line[i] / norm);
            }
          }
          rows->quantize(values, output.quantization.scale(), byte_format(output),
                         run.output<uint8_t>() + first, slab);
        }
      },
      slab * sizeof(float));
}

}  // namespace

void add_normalization_kernels(const Registrar& registrar) {
  registrar.add_float<Softmax>("softmax", make_softmax);
  registrar.add_bytes<Softmax>("softmax", make_byte_softmax);
  registrar.add_float<LogSoftmax>("log softmax", make_log_softmax);
  registrar.add_float<L2Normalization>("l2 normalization", make_unit_length);
  registrar.add_bytes<L2Normalization>("l2 normalization", make_byte_unit_length);
  registrar.add_float<LayerNormalization>("layer normalization", make_layer_normalization);
  registrar.add_float<RmsNormalization>("rms normalization", make_rms_normalization);
  registrar.add_float<InstanceNormalization>("instance normalization", make_instance_normalization);
}

}  // namespace lamina::cpu
