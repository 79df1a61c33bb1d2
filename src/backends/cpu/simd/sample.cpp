#include "cpu/simd/sample.h"

#include <algorithm>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/sample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/taps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

/// The roundings are those of CpuRef, so that both pick the same cells.
HWY_INLINE Floats grid_positions(GridCoordinates coordinates, Floats given, float extent) {
  constexpr float kFar = 0x1p23F;
  const Floats one = splat(1);
  Floats at = given;
  if (coordinates == GridCoordinates::Edges) {
    at = hn::Mul(hn::Sub(hn::Mul(hn::Add(given, one), splat(extent)), one), splat(0.5F));
  } else if (coordinates == GridCoordinates::Corners) {
    at = hn::Mul(hn::Mul(hn::Add(given, one), splat(0.5F)), splat(extent - 1));
  }
  return hn::IfThenElse(hn::Gt(at, splat(-kFar)), hn::Min(at, splat(extent + kFar)), splat(-kFar));
}

/// Every number here is whole and under 2^24, and so exact.
HWY_INLINE Floats padded_cells(const GridSample& layer, Floats cells, float extent) {
  const Floats last = splat(extent - 1);
  if (layer.padding != GridPadding::Reflection) return hn::Min(hn::ZeroIfNegative(cells), last);
  const float repeat = layer.coordinates == GridCoordinates::Corners && extent > 1 ? 0 : 1;
  const Floats period = splat(2 * (extent - 1 + repeat));
  // The quotient's rounding can only make it one too large.
  Floats phase = hn::NegMulAdd(hn::Floor(hn::Div(cells, period)), period, cells);
  phase = hn::Add(phase, hn::IfThenElseZero(hn::Lt(phase, hn::Zero(kF32)), period));
  return hn::Min(phase, hn::Sub(hn::Sub(period, splat(repeat)), phase));
}

/// Of tap `tap` of `side`, for a point that lies `fraction` past the cell before it.
HWY_INLINE Floats tap_weights(size_t side, size_t tap, Floats fraction) {
  const Floats one = splat(1);
  if (side == 1) return one;
  const Floats rest = hn::Sub(one, fraction);
  const Floats near = 2 * tap < side ? fraction : rest;
  const Floats far = 2 * tap < side ? rest : fraction;
  if (side == 2) return far;
  if (tap == 0 || tap == 3) return hn::Mul(hn::Mul(splat(-0.75F), near), hn::Mul(far, far));
  return hn::MulAdd(hn::MulAdd(splat(1.25F), near, splat(-2.25F)), hn::Mul(near, near), one);
}

/// For a vector of points: each tap's weight and its offset in the image, negative in zero padding.
struct PointTaps {
  static constexpr size_t kMost = 64;

  size_t count = 1;
  HWY_ALIGN int32_t offsets[kMost][kLanes];
  HWY_ALIGN float weights[kMost][kLanes];

  /// Replaces each tap with several along one more axis, whose cells are `step` elements apart.
  HWY_INLINE void spread(const GridSample& layer, Floats coordinates, size_t cells, size_t step) {
    const auto extent = static_cast<float>(cells);
    const size_t side = size_t{1} << static_cast<size_t>(layer.method);
    const Floats at = grid_positions(layer.coordinates, coordinates, extent);
    const Floats before = side == 1 ? hn::Round(at) : hn::Floor(at);
    // The old taps come first among the new ones, so those are written last.
    for (size_t tap = side; tap-- > 0;) {
      const float shift = static_cast<float>(tap) - (side == 4 ? 1.0F : 0.0F);
      const Floats wanted = hn::Add(before, splat(shift));
      const Floats found = padded_cells(layer, wanted, extent);
      const Floats weight = tap_weights(side, tap, hn::Sub(at, before));
      const Ints offset = hn::Mul(round_in_range(found), hn::Set(kI32, static_cast<int32_t>(step)));
      const Ints sign =
          hn::IfThenZeroElse(hn::RebindMask(kI32, hn::Eq(wanted, found)),
                             hn::Set(kI32, layer.padding == GridPadding::Zeros ? INT32_MIN : 0));
      for (size_t old = 0; old < count; ++old) {
        hn::Store(hn::Or(hn::Add(hn::Load(kI32, offsets[old]), offset), sign), kI32,
                  offsets[tap * count + old]);
        hn::Store(hn::Mul(hn::Load(kF32, weights[old]), weight), kF32, weights[tap * count + old]);
      }
    }
    count *= side;
  }
};

HWY_INLINE void find_taps(const GridPoints& points, size_t first, size_t count, PointTaps& taps) {
  const float* given = points.coordinates + first * points.axes;
  float padded[3 * kLanes];
  if (count < kLanes) {
    std::fill(std::copy_n(given, count * points.axes, padded), padded + 3 * kLanes, 0.0F);
    given = padded;
  }
  Floats coordinates[3] = {hn::LoadU(kF32, given), hn::Zero(kF32), hn::Zero(kF32)};
  if (points.axes == 2) hn::LoadInterleaved2(kF32, given, coordinates[0], coordinates[1]);
  if (points.axes == 3) {
    hn::LoadInterleaved3(kF32, given, coordinates[0], coordinates[1], coordinates[2]);
  }
  Floats factors = splat(1);
  if (points.factors != nullptr) {
    factors = count < kLanes ? load_first(kF32, points.factors + first, count)
                             : hn::LoadU(kF32, points.factors + first);
  }
  taps.count = 1;
  hn::Store(hn::Zero(kI32), kI32, taps.offsets[0]);
  hn::Store(factors, kF32, taps.weights[0]);
  size_t step = points.channels;
  for (size_t axis = 0; axis < points.axes; step *= points.extents[axis++]) {
    taps.spread(points.layer, coordinates[axis], points.extents[axis], step);
  }
}

/// With one channel, a vector's lanes are points.
HWY_INLINE Floats gather_taps(const float* image, const PointTaps& taps) {
  Floats sum = hn::Zero(kF32);
  for (size_t tap = 0; tap < taps.count; ++tap) {
    const Ints offsets = hn::Load(kI32, taps.offsets[tap]);
    const Floats cells = hn::GatherIndex(kF32, image, hn::And(offsets, hn::Set(kI32, INT32_MAX)));
    const auto is_padding = hn::RebindMask(kF32, hn::Lt(offsets, hn::Zero(kI32)));
    sum = hn::MulAdd(hn::IfThenZeroElse(is_padding, cells), hn::Load(kF32, taps.weights[tap]), sum);
  }
  return sum;
}

void sample_grid(const GridPoints& given) {
  const GridPoints points = given;
  PointTaps taps;
  for (size_t first = 0; first < points.count; first += kLanes) {
    const size_t count = HWY_MIN(kLanes, points.count - first);
    find_taps(points, first, count, taps);
    if (points.channels == 1 && count == kLanes) {
      hn::StoreU(gather_taps(points.image, taps), kF32, points.output + first);
      continue;
    }
    for (size_t point = 0; point < count; ++point) {
      const auto each_tap = [&](const auto& visit) LAMINA_INLINE_LAMBDA {
        for (size_t tap = 0; tap < taps.count; ++tap) {
          const int32_t offset = taps.offsets[tap][point];
          visit(offset < 0 ? points.zeros : points.image + offset, taps.weights[tap][point]);
        }
      };
      fold_taps(points.channels, 0.0F, each_tap, WeightedSum{},
                points.output + (first + point) * points.channels);
    }
  }
}

struct WeightedMaximum {
  template <class D>
  HWY_INLINE hn::Vec<D> operator()(D d, hn::Vec<D> best, size_t i, const float* row,
                                   float weight) const {
    return greater_of(best, hn::Mul(hn::LoadU(d, row + i), hn::Set(d, weight)));
  }
};

template <class Fold>
void pool_bins(const BinRow& given) {
  const BinRow row = given;
  for (size_t bin = 0; bin < row.bins; ++bin) {
    const BinTaps columns = row.columns[bin];
    const auto each_tap = [&](const auto& visit) LAMINA_INLINE_LAMBDA {
      for (size_t y = 0; y < row.rows.count; ++y) {
        const BinTap down = row.rows.taps[y];
        const float* line = row.image + down.cell * row.width * row.channels;
        for (size_t x = 0; x < columns.count; ++x) {
          const BinTap across = columns.taps[x];
          visit(line + across.cell * row.channels, static_cast<float>(down.weight * across.weight));
        }
      }
    };
    const double start = std::is_same_v<Fold, WeightedSum> ? 0 : least_maximum(row.rows, columns);
    fold_taps(row.channels, static_cast<float>(start), each_tap, Fold{},
              row.output + bin * row.channels);
  }
}

}  // namespace

const SampleKernels& sample_kernels() {
  static constexpr SampleKernels kKernels{sample_grid, pool_bins<WeightedSum>,
                                          pool_bins<WeightedMaximum>};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const SampleKernels& sample_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::sample_kernels)();
}

}  // namespace lamina::cpu
#endif
