#include "lamina/layers/sampling.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "layers/resampled_axis.h"
#include "numerics/regions.h"
#include "numerics/scratch_plan.h"
#include "reference/image.h"
#include "reference/kernels.h"
#include "reference/numbers.h"

namespace lamina::reference {
namespace {

/// The cells along one axis that make up a sample, without those that are zero padding.
struct GridTaps {
  int64_t extent = 0;
  size_t count = 0;
  std::array<int64_t, 4> cells{};
  std::array<double, 4> weights{};
};

template <class Real>
double grid_position(GridCoordinates coordinates, Real coordinate, Real extent) {
  constexpr Real kFar = 0x1p23;
  Real at = coordinate;
  if (coordinates == GridCoordinates::Edges) at = (((coordinate + 1) * extent) - 1) / 2;
  if (coordinates == GridCoordinates::Corners) at = (coordinate + 1) / 2 * (extent - 1);
  return at > -kFar ? std::min(at, extent + kFar) : -kFar;
}

int64_t padded_cell(const GridSample& layer, int64_t cell, int64_t extent) {
  if (layer.padding == GridPadding::Zeros) return cell;
  if (layer.padding == GridPadding::Border) return std::clamp<int64_t>(cell, 0, extent - 1);
  const bool repeats_ends = layer.coordinates != GridCoordinates::Corners;
  return padded_index(repeats_ends ? PadMode::Symmetric : PadMode::Reflect, cell, extent);
}

GridTaps grid_taps(const GridSample& layer, double at, int64_t extent) {
  GridTaps taps{extent};
  const auto add = [&](double place, double weight) {
    const int64_t cell = padded_cell(layer, static_cast<int64_t>(place), extent);
    if (cell < 0 || cell >= extent) return;
    taps.cells[taps.count] = cell;
    taps.weights[taps.count++] = weight;
  };
  if (layer.method == Interpolation::Nearest) add(std::rint(at), 1);
  const auto radius = static_cast<int>(layer.method);
  for (int offset = 1 - radius; offset <= radius; ++offset) {
    const double place = std::floor(at) + offset;
    add(place, interpolation_weight(layer.method, place - at, -0.75));
  }
  return taps;
}

/// The sum of `value(pixel)` times its weight, over every choice of one tap along each axis.
template <class Value>
double weighted_cells(std::span<const GridTaps> axes, int64_t pixel, const Value& value) {
  if (axes.empty()) return value(static_cast<size_t>(pixel));
  double sum = 0;
  for (size_t tap = 0; tap < axes[0].count; ++tap) {
    const int64_t next = (pixel * axes[0].extent) + axes[0].cells[tap];
    sum += axes[0].weights[tap] * weighted_cells(axes.subspan(1), next, value);
  }
  return sum;
}

void run_grid_sample(const Operation& operation, const RunContext& run) {
  const auto& layer = operation.as<GridSample>();
  const Shape& shape = operation.input(0).shape;
  const Image in = Image::of(shape, layer.layout);
  const Image out = Image::of(operation.output().shape, layer.layout);
  const ElementReader images(operation.input(0), run.input(0));
  const ElementReader grid(operation.input(1), run.input(1));
  const ElementWriter output(operation.output(), run.output());
  const size_t axes = shape.rank() - 2;
  std::array<GridTaps, Shape::kMaxRank> taps;
  for (size_t point = 0; point < out.samples * out.pixels; ++point) {
    for (size_t axis = 0; axis < axes; ++axis) {
      const int64_t extent = shape[first_spatial_axis(layer.layout) + axis];
      const double coordinate = grid.real((point * axes) + axes - 1 - axis);
      const double at =
          operation.input(1).type == DataType::Float64
              ? grid_position(layer.coordinates, coordinate, static_cast<double>(extent))
              : grid_position(layer.coordinates, static_cast<float>(coordinate),
                              static_cast<float>(extent));
      taps[axis] = grid_taps(layer, at, extent);
    }
    const double factor =
        operation.has_input(2) ? ElementReader(operation.input(2), run.input(2)).real(point) : 1;
    const size_t sample = point / out.pixels;
    for (size_t channel = 0; channel < out.channels; ++channel) {
      const auto value = [&](size_t pixel) {
        return images.real(in.index(sample, pixel, channel));
      };
      output.set_real(out.index(sample, point % out.pixels, channel),
                      factor * weighted_cells(std::span(taps).first(axes), 0, value));
      checkpoint(size_t{1} << (2 * axes));
    }
  }
}

std::unique_ptr<Workload> make_grid_sample(KernelContext& context) {
  return make_workload([operation = context.operation()](const RunContext& run) {
    run_grid_sample(operation, run);
  });
}

class RegionPooling final : public Workload {
 public:
  explicit RegionPooling(const Operation& operation)
      : operation_(operation),
        layer_(operation.as<RoiPooling>()),
        in_(Image::of(operation.input(0).shape, layer_.layout)),
        out_(Image::of(operation.output().shape, layer_.layout)),
        width_(
            static_cast<size_t>(operation.input(0).shape[first_spatial_axis(layer_.layout) + 1])),
        rows_(scratch_.reserve<BinTap>(RegionAxis::most_taps(operation, 0))),
        columns_(scratch_.reserve<BinTap>(RegionAxis::most_taps(operation, 1))) {}

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    const ElementReader images(operation_.input(0), run.input(0));
    const ElementWriter output(operation_.output(), run.output());
    const auto bins_across = static_cast<size_t>(layer_.size[1]);
    for (size_t region = 0; region < out_.samples; ++region) {
      const size_t image = image_of_region(operation_, run, region);
      const RegionAxis down(operation_, run, region, 0);
      const RegionAxis across(operation_, run, region, 1);
      for (size_t bin = 0; bin < out_.pixels; ++bin) {
        const BinTaps rows = down.taps(bin / bins_across, rows_.in(run).data());
        const BinTaps columns = across.taps(bin % bins_across, columns_.in(run).data());
        checkpoint(rows_.size + columns_.size);
        for (size_t channel = 0; channel < out_.channels; ++channel) {
          output.set_real(out_.index(region, bin, channel),
                          pool(images, image, channel, rows, columns));
        }
      }
    }
  }

 private:
  double pool(const ElementReader& images, size_t image, size_t channel, const BinTaps& rows,
              const BinTaps& columns) const {
    const bool averages = layer_.method == RoiMethod::Average;
    double total = averages ? 0 : least_maximum(rows, columns);
    for (const BinTap& row : std::span(rows.taps, rows.count)) {
      for (const BinTap& column : std::span(columns.taps, columns.count)) {
        const size_t cell = in_.index(image, (row.cell * width_) + column.cell, channel);
        const double term = row.weight * column.weight * images.real(cell);
        total = averages ? total + term : maximum(total, term);
      }
      checkpoint(columns.count);
    }
    return total;
  }

  Operation operation_;
  RoiPooling layer_;
  Image in_;
  Image out_;
  size_t width_;
  ScratchPlan scratch_;
  ScratchArray<BinTap> rows_;
  ScratchArray<BinTap> columns_;
};

std::unique_ptr<Workload> make_region_pooling(KernelContext& context) {
  return std::make_unique<RegionPooling>(context.operation());
}

}  // namespace

void add_sampling_kernels(KernelTable& table) {
  table.add<GridSample>("grid sample", {}, make_grid_sample);
  table.add<RoiPooling>("roi pooling", {}, make_region_pooling);
}

}  // namespace lamina::reference
