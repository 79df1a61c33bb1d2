#include <cstring>
#include <utility>

#include "cpu/simd/interpolate.h"
#include "cpu/simd/move.h"
#include "cpu/workloads/nearest_cells.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "lamina/backend/elements.h"
#include "layers/resampled_axis.h"

namespace lamina::cpu {
namespace {

std::unique_ptr<Workload> make_nearest_resample(const Operation& operation,
                                                const AxisExtents& extents,
                                                const ResampledAxis& axis, InstructionSet set) {
  const auto outputs = static_cast<size_t>(axis.outputs());
  const size_t bytes = extents.inner * size_of(operation.output().type);
  const NearestCells row(extents.length, outputs, bytes, [&](int64_t output) {
    const auto [first, count] = axis.nearest(output);
    return count > 0 ? first : -1;
  });
  if (auto repeating = row.repeating_workload(extents.outer, 1, set)) return repeating;
  Tensor outside;
  if (std::ranges::min(row.cells()) < 0) {
    outside = Tensor(operation.output().with_shape({static_cast<int64_t>(extents.inner)}));
    const ElementWriter writer(outside.info(), outside.data());
    for (size_t i = 0; i < extents.inner; ++i)
      writer.set_real(i, operation.as<Resample>().outside_value);
  }
  return make_workload([=](const RunContext& run) {
    share_out(run.threads, extents.outer * outputs, extents.inner + 4, [&](Interval items, size_t) {
      for_row_parts(items, outputs, [&](size_t outer, Interval part) {
        std::byte* to = run.output<std::byte>() + outer * outputs * bytes;
        row.copy(run.input<std::byte>(0) + outer * extents.length * bytes, part, to);
        for (size_t i = part.begin; outside && i < part.end; ++i) {
          if (row.cells()[i] < 0) std::memcpy(to + i * bytes, outside.data(), bytes);
        }
      });
    });
  });
}

/// Vectors run along the axes inside the resampled one. Where those are too short, a band of rows
/// is transposed into scratch space, so that vectors run across the rows.
class WeightedCells final : public Workload {
 public:
  WeightedCells(const KernelContext& context, const AxisExtents& extents, const ResampledAxis& axis,
                InstructionSet set)
      : extents_(extents),
        outputs_(static_cast<size_t>(axis.outputs())),
        most_cells_(axis.most_cells()),
        outside_(context.operation().as<Resample>().outside_value),
        cells_(Tensor::uninitialized({{axis.outputs(), 2}, DataType::Int64})),
        weights_(Tensor::uninitialized({{axis.outputs(), static_cast<int64_t>(most_cells_)}})),
        weigh_(interpolate_kernels(set).weigh),
        transpose_(move_kernels(set).transpose),
        threads_(context.threads()) {
    tabulate(axis);
    if (extents.inner >= 8 || extents.outer < 8) return;
    band_ = std::min<size_t>(extents.outer, extents.inner == 1 ? 64 : 16);
    for (size_t first = 0; first < outputs_; first += kTile) {
      longest_span_ = std::max(longest_span_, span_of(tile_at(first)).size());
    }
  }

  size_t scratch_bytes() const override { return threads_ * floats_per_worker() * sizeof(float); }

  void run(const RunContext& run) const override {
    const size_t work = extents_.inner * (most_cells_ + 1);
    if (band_ == 0) {
      return share_out(run.threads, extents_.outer * outputs_, work, [&](Interval items, size_t) {
        for_row_parts(items, outputs_, [&](size_t outer, Interval outputs) {
          weigh_(taps_of(outputs, 0), input_at(run, outer, 0), extents_.inner,
                 output_at(run, outer, outputs.begin));
        });
      });
    }
    const size_t tiles = divide_rounding_up(outputs_, kTile);
    const size_t bands = divide_rounding_up(extents_.outer, band_);
    share_out(run.threads, bands * tiles, band_ * std::min(outputs_, kTile) * work,
              [&](Interval items, size_t worker) {
                float* scratch =
                    reinterpret_cast<float*>(run.scratch) + worker * floats_per_worker();
                for (size_t item = items.begin; item < items.end; ++item) {
                  weigh_band(run, item / tiles * band_, tile_at(item % tiles * kTile), scratch);
                }
              });
  }

 private:
  /// So many outputs of a band fit in the nearest cache, with their inputs.
  static constexpr size_t kTile = 64;

  void tabulate(const ResampledAxis& axis) {
    Tensor exact = Tensor::uninitialized({{static_cast<int64_t>(most_cells_)}, DataType::Float64});
    const std::span<double> weights = exact.values<double>();
    const std::span<int64_t> cells = cells_.values<int64_t>();
    const std::span<float> table = weights_.values<float>();
    for (size_t i = 0; i < outputs_; ++i) {
      const auto [first, count] = axis.weigh(static_cast<int64_t>(i), weights);
      cells[2 * i] = first;
      cells[2 * i + 1] = count;
      std::copy_n(weights.begin(), count, &table[i * most_cells_]);
    }
  }

  size_t floats_per_worker() const { return band_ * extents_.inner * (longest_span_ + kTile); }
  Interval tile_at(size_t first) const { return {first, std::min(first + kTile, outputs_)}; }

  const float* input_at(const RunContext& run, size_t outer, size_t cell) const {
    return run.input<float>(0) + (outer * extents_.length + cell) * extents_.inner;
  }
  float* output_at(const RunContext& run, size_t outer, size_t cell) const {
    return run.output<float>() + (outer * outputs_ + cell) * extents_.inner;
  }

  WeightedTaps taps_of(Interval outputs, size_t origin) const {
    return {outputs.size(),
            static_cast<const int64_t*>(cells_.data()) + 2 * outputs.begin,
            static_cast<const float*>(weights_.data()) + outputs.begin * most_cells_,
            most_cells_,
            origin,
            outside_};
  }

  /// The cells that these outputs read; at least one.
  Interval span_of(Interval outputs) const {
    const auto* cells = static_cast<const int64_t*>(cells_.data());
    Interval span{extents_.length, 0};
    for (size_t i = outputs.begin; i < outputs.end; ++i) {
      if (cells[2 * i + 1] == 0) continue;
      span.begin = std::min(span.begin, static_cast<size_t>(cells[2 * i]));
      span.end = std::max(span.end, static_cast<size_t>(cells[2 * i] + cells[2 * i + 1]));
    }
    return span.empty() ? Interval{0, 1} : span;
  }

  void transpose(const float* from, size_t from_step, float* to, size_t to_step, size_t rows,
                 size_t columns) const {
    const auto bytes = [](size_t floats) { return static_cast<ptrdiff_t>(floats * sizeof(float)); };
    transpose_({reinterpret_cast<const std::byte*>(from), bytes(from_step),
                reinterpret_cast<std::byte*>(to), bytes(to_step), rows},
               columns, sizeof(float));
  }

  void weigh_band(const RunContext& run, size_t first_row, Interval outputs, float* scratch) const {
    const size_t inner = extents_.inner;
    const size_t rows = std::min(band_, extents_.outer - first_row);
    const Interval span = span_of(outputs);
    float* results = scratch + band_ * inner * longest_span_;
    transpose(input_at(run, first_row, span.begin), extents_.length * inner, scratch, rows, rows,
              span.size() * inner);
    weigh_(taps_of(outputs, span.begin), scratch, inner * rows, results);
    transpose(results, rows, output_at(run, first_row, outputs.begin), outputs_ * inner,
              outputs.size() * inner, rows);
  }

  AxisExtents extents_;
  size_t outputs_;
  size_t most_cells_;
  float outside_;
  Tensor cells_;
  Tensor weights_;
  decltype(InterpolateKernels::weigh) weigh_;
  decltype(MoveKernels::transpose) transpose_;
  size_t threads_;
  /// How many rows are transposed at a time, if any.
  size_t band_ = 0;
  size_t longest_span_ = 0;
};

std::unique_ptr<Workload> make_resample(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const auto& layer = operation.as<Resample>();
  const AxisExtents extents = AxisExtents::along(operation.input(0).shape, layer.axis);
  const ResampledAxis axis(layer, static_cast<int64_t>(extents.length));
  if (!axis.changes()) return make_view(operation.output().bytes());
  if (layer.method == Interpolation::Nearest) {
    return make_nearest_resample(operation, extents, axis, set);
  }
  return std::make_unique<WeightedCells>(context, extents, axis, set);
}

}  // namespace

void add_resample_kernels(const Registrar& registrar) {
  registrar.add<Resample>("resample nearest", make_resample, {field_in("method", {"Nearest"})});
  registrar.add_float<Resample>("resample", make_resample);
}

}  // namespace lamina::cpu
