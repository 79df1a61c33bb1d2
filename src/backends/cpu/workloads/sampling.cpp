#include "lamina/layers/sampling.h"

#include "cpu/simd/sample.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "numerics/regions.h"
#include "numerics/scratch_plan.h"

namespace lamina::cpu {
namespace {

class GridSampling final : public Workload {
 public:
  GridSampling(const Operation& operation, InstructionSet set)
      : input_(AxisExtents::of(operation.input(0).shape, 1, operation.input(0).shape.rank() - 1)),
        output_(AxisExtents::of(operation.output().shape, 1, operation.output().shape.rank() - 1)),
        points_{operation.as<GridSample>(), operation.output().shape.rank() - 2, {}, input_.inner},
        zeros_({{static_cast<int64_t>(input_.inner)}}),
        sample_(sample_kernels(set).grid) {
    for (size_t axis = 0; axis < points_.axes; ++axis) {
      points_.extents[axis] = static_cast<size_t>(operation.input(0).shape[points_.axes - axis]);
    }
    points_.zeros = zeros_.values<float>().data();
  }

  void run(const RunContext& run) const override {
    const size_t taps = size_t{1} << (static_cast<size_t>(points_.layer.method) * points_.axes);
    const size_t work = taps * (points_.channels + 8);
    share_elements(run.threads, output_.outer * output_.length, work, [&](Interval all) {
      for_row_parts(all, output_.length, [&](size_t image, Interval part) {
        const size_t first = image * output_.length + part.begin;
        GridPoints points = points_;
        points.count = part.size();
        points.image = run.input<float>(0) + image * input_.length * points.channels;
        points.coordinates = run.input<float>(1) + first * points.axes;
        if (run.input(2) != nullptr) points.factors = run.input<float>(2) + first;
        points.output = run.output<float>() + first * points.channels;
        sample_(points);
      });
    });
  }

 private:
  /// Each as [images, pixels, channels].
  AxisExtents input_;
  AxisExtents output_;
  GridPoints points_;
  Tensor zeros_;
  decltype(SampleKernels::grid) sample_;
};

class RegionPooling final : public Workload {
 public:
  RegionPooling(const KernelContext& context, InstructionSet set)
      : operation_(context.operation()),
        input_(AxisExtents::of(operation_.input(0).shape, 1, 3)),
        bins_down_(static_cast<size_t>(operation_.output().shape[1])),
        bins_across_(static_cast<size_t>(operation_.output().shape[2])),
        most_down_(RegionAxis::most_taps(operation_, 0)),
        most_across_(RegionAxis::most_taps(operation_, 1)),
        taps_per_worker_(static_cast<size_t>(checked_mul(operation_.output().shape[2],
                                                         static_cast<int64_t>(most_across_))) +
                         most_down_),
        taps_(scratch_.reserve<BinTap>(static_cast<size_t>(checked_mul(
            static_cast<int64_t>(context.threads()), static_cast<int64_t>(taps_per_worker_))))),
        columns_(scratch_.reserve<BinTaps>(context.threads() * bins_across_)),
        pool_(operation_.as<RoiPooling>().method == RoiMethod::Average
                  ? sample_kernels(set).average_bins
                  : sample_kernels(set).maximize_bins) {}

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    const auto regions = static_cast<size_t>(operation_.output().shape[0]);
    const size_t work = bins_down_ * bins_across_ * 8 * (input_.inner + 8);
    share_out(run.threads, regions, work, [&](Interval part, size_t worker) {
      for (size_t region = part.begin; region < part.end; ++region) pool(run, region, worker);
    });
  }

 private:
  void pool(const RunContext& run, size_t region, size_t worker) const {
    const size_t channels = input_.inner;
    const size_t image = image_of_region(operation_, run, region);
    BinTap* taps = taps_.in(run).data() + worker * taps_per_worker_;
    BinTaps* columns = columns_.in(run).data() + worker * bins_across_;
    const RegionAxis across(operation_, run, region, 1);
    size_t used = 0;
    for (size_t bin = 0; bin < bins_across_; ++bin) {
      columns[bin] = across.taps(bin, taps + used);
      used += columns[bin].count;
    }
    const RegionAxis down(operation_, run, region, 0);
    for (size_t bin = 0; bin < bins_down_; ++bin) {
      const BinTaps rows = down.taps(bin, taps + used);
      pool_({run.input<float>(0) + image * input_.length * channels,
             static_cast<size_t>(operation_.input(0).shape[2]), channels, rows, columns,
             bins_across_,
             run.output<float>() + (region * bins_down_ + bin) * bins_across_ * channels});
      checkpoint(most_down_ + rows.count * used * channels);
    }
  }

  Operation operation_;
  /// As [images, pixels, channels].
  AxisExtents input_;
  size_t bins_down_;
  size_t bins_across_;
  size_t most_down_;
  size_t most_across_;
  size_t taps_per_worker_;
  ScratchPlan scratch_;
  ScratchArray<BinTap> taps_;
  ScratchArray<BinTaps> columns_;
  decltype(SampleKernels::average_bins) pool_;
};

std::unique_ptr<Workload> make_grid_sampling(KernelContext& context, InstructionSet set) {
  return std::make_unique<GridSampling>(context.operation(), set);
}

std::unique_ptr<Workload> make_region_pooling(KernelContext& context, InstructionSet set) {
  return std::make_unique<RegionPooling>(context, set);
}

int64_t elements_of_image(const Operation& operation) {
  return operation.input(0).shape.elements(1, operation.input(0).shape.rank());
}

int64_t longest_image_side(const Operation& operation) {
  const std::span<const int64_t> extents = operation.input(0).shape.extents();
  const std::span<const int64_t> sides = extents.subspan(1, extents.size() - 2);
  return std::ranges::min(sides) == kUnknown ? kUnknown : std::ranges::max(sides);
}

int64_t samples_of_bin(const Operation& operation) {
  const auto [down, across] = operation.as<RoiPooling>().samples;
  return int64_t{std::max(down, 1)} * std::max(across, 1);
}

}  // namespace

void add_sampling_kernels(const Registrar& registrar) {
  registrar.add_float<GridSample>(
      "grid sample", make_grid_sampling,
      {type_in(input(1), {DataType::Float32}), is_channels_last(), rank_at_most(input(0), 5),
       covers_at_most("an image", elements_of_image, INT32_MAX),
       covers_at_most("an image's side", longest_image_side, int64_t{1} << 20)});
  registrar.add_float<RoiPooling>(
      "roi pooling", make_region_pooling,
      {is_channels_last(), covers_at_most("samples", samples_of_bin, int64_t{1} << 12)});
}

}  // namespace lamina::cpu
