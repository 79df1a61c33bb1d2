// The transforms are Toom and Cook's: polynomials are evaluated at a few small points and at
// infinity, multiplied there, and interpolated.

#include "cpu/products/line_tiles.h"

#include <algorithm>
#include <array>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/line_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

constexpr double kPoints[] = {0, 1, -1, 2, -2, 0.5, -0.5};

template <size_t kTaps>
struct LineMatrices {
  static constexpr size_t kPlanes = kTaps + kLineOutputs - 1;
  static constexpr size_t kFinite = kPlanes - 1;

  /// The coefficients of the product of `x - point`, over all points but one.
  static constexpr std::array<double, kPlanes> roots_but(size_t skipped) {
    std::array<double, kPlanes> product{1};
    for (size_t point = 0; point < kFinite; ++point) {
      for (size_t i = kPlanes; point != skipped && i-- > 0;)
        product[i] = (i > 0 ? product[i - 1] : 0) - kPoints[point] * product[i];
    }
    return product;
  }

  /// The value at a plane's point of term `exponent`, in a polynomial of `terms` terms.
  static constexpr double power(size_t plane, size_t exponent, size_t terms) {
    if (plane == kFinite) return exponent + 1 == terms ? 1 : 0;
    return exponent == 0 ? 1 : kPoints[plane] * power(plane, exponent - 1, terms);
  }

  static constexpr double weights(size_t plane, size_t tap) {
    double value = power(plane, tap, kTaps);
    for (size_t other = 0; plane < kFinite && other < kFinite; ++other) {
      if (other != plane) value /= kPoints[plane] - kPoints[other];
    }
    return value;
  }

  static constexpr double input(size_t plane, size_t pixel) { return roots_but(plane)[pixel]; }
  static constexpr double output(size_t pixel, size_t plane) {
    return power(plane, pixel, kLineOutputs);
  }
};

template <size_t kRows, size_t kColumns>
constexpr auto tabulate(double (*entry)(size_t, size_t)) {
  std::array<float, kRows * kColumns> matrix{};
  for (size_t i = 0; i < matrix.size(); ++i)
    matrix[i] = static_cast<float>(entry(i / kColumns, i % kColumns));
  return matrix;
}

/// A matrix times vectors. Unrolled, its zeros cost nothing.
template <double (*kEntry)(size_t, size_t), size_t kRows, size_t kColumns>
HWY_INLINE void apply_matrix(const Floats (&from)[kColumns], Floats (&to)[kRows]) {
  static constexpr auto kMatrix = tabulate<kRows, kColumns>(kEntry);
  LAMINA_UNROLL
  for (size_t row = 0; row < kRows; ++row) {
    bool is_first = true;
    LAMINA_UNROLL
    for (size_t column = 0; column < kColumns; ++column) {
      const float factor = kMatrix[row * kColumns + column];
      if (factor == 0) continue;
      const Floats scale = hn::Set(kFloats, factor);
      if (is_first) {
        to[row] = factor == 1 ? from[column] : hn::Mul(from[column], scale);
      } else {
        to[row] =
            factor == 1 ? hn::Add(to[row], from[column]) : hn::MulAdd(from[column], scale, to[row]);
      }
      is_first = false;
    }
  }
}

template <double (*kEntry)(size_t, size_t), size_t kPlanes, size_t kRows>
void transform_line(const LineTransform& given) {
  const LineTransform job = given;
  for (size_t next = 0; next < job.count; next += kLanes) {
    const size_t i = std::min(next, job.count - kLanes);
    Floats rows[kRows];
    LAMINA_UNROLL
    for (size_t row = 0; row < kRows; ++row)
      rows[row] = row < job.rows ? hn::LoadU(kFloats, job.from + row * job.row_step + i)
                                 : hn::Zero(kFloats);
    Floats planes[kPlanes];
    apply_matrix<kEntry>(rows, planes);
    LAMINA_UNROLL
    for (size_t plane = 0; plane < kPlanes; ++plane)
      hn::StoreU(planes[plane], kFloats, job.planes + plane * job.plane_step + i);
  }
}

HWY_NOINLINE void finish_last_pixels(const Floats* sums, const LineOutputs& job, size_t pixel,
                                     size_t channel) {
  for (; pixel < job.pixels; pixel += job.dilation) {
    Floats one[] = {*sums++};
    finish_floats(one, *job.epilogue, job.destination,
                  TilePlace<1, 1, WholeVectors>{{}, channel, pixel * job.pixel_step + channel, 0});
  }
}

template <class Matrices>
void transform_line_output(const LineOutputs& given) {
  const LineOutputs job = given;
  const Epilogue epilogue = *job.epilogue;
  const float* tile = job.planes;
  for (size_t first = 0; first < job.pixels; first += kLineOutputs * job.dilation) {
    for (size_t pixel = first; pixel < std::min(first + job.dilation, job.pixels);
         ++pixel, tile += job.channels.size()) {
      for (size_t next = job.channels.begin; next < job.channels.end; next += kLanes) {
        const size_t channel = std::min(next, job.channels.end - kLanes);
        Floats planes[Matrices::kPlanes];
        LAMINA_UNROLL
        for (size_t plane = 0; plane < Matrices::kPlanes; ++plane)
          planes[plane] =
              hn::LoadU(kFloats, tile + plane * job.plane_step + channel - job.channels.begin);
        // The point 1 counts once in every output.
        if (job.biases != nullptr)
          planes[1] = hn::Add(planes[1], hn::LoadU(kFloats, job.biases + channel));
        Floats sums[kLineOutputs];
        apply_matrix<Matrices::output>(planes, sums);
        if (pixel + (kLineOutputs - 1) * job.dilation >= job.pixels) {
          const Floats spilled[] = {sums[0], sums[1], sums[2]};
          finish_last_pixels(spilled, given, pixel, channel);
          continue;
        }
        finish_floats(
            sums, epilogue, job.destination,
            TilePlace<kLineOutputs, 1, WholeVectors>{
                {}, channel, pixel * job.pixel_step + channel, job.dilation * job.pixel_step});
      }
    }
  }
}

template <size_t kTaps>
LineKernels line_kernels_of() {
  using Matrices = LineMatrices<kTaps>;
  constexpr size_t kPlanes = Matrices::kPlanes;
  return {transform_line<Matrices::weights, kPlanes, kTaps>,
          transform_line<Matrices::input, kPlanes, kPlanes>, transform_line_output<Matrices>};
}

}  // namespace

LineKernels line_kernels(size_t taps) {
  if (taps == 3) return line_kernels_of<3>();
  return taps == 4 ? line_kernels_of<4>() : line_kernels_of<5>();
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

LineKernels line_kernels(InstructionSet set, size_t taps) {
  return LAMINA_FOR_TARGET(set, products::line_kernels)(taps);
}

}  // namespace lamina::cpu
#endif
