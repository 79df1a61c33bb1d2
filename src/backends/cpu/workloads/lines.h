#pragma once

// What softmaxes and normalisations share: going through the lines of floats along an axis.

#include <cstddef>

#include "cpu/simd/convert.h"
#include "cpu/simd/normalize.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "cpu/workloads/short_rows.h"

namespace lamina::cpu {

/// Against a copy's one, in the units of `kWorkPerTask`.
inline constexpr size_t kNormalizeWork = 5;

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

/// Calls `normalize(lines)`, on columns instead if the lines are short rows.
template <class Normalize>
void in_best_direction(const AxisLines& lines, const ShortRows& short_rows,
                       const Normalize& normalize) {
  if (lines.step > 1 || !short_rows.suits(lines.count)) return normalize(lines);
  short_rows.for_columns(
      lines.input, lines.output, {0, lines.count}, [&](Interval rows, void* columns) {
        auto* values = static_cast<float*>(columns);
        normalize(AxisLines{values, values, rows.size(), lines.length, ShortRows::kPitch});
      });
}

/// The workload of a layer whose kernel needs nothing but one number.
inline std::unique_ptr<Workload> make_lines(const KernelContext& context, InstructionSet set,
                                            int32_t axis, void (*kernel)(const AxisLines&, float),
                                            float parameter) {
  const AxisExtents extents = AxisExtents::along(context.operation().input(0).shape, axis);
  return make_workload([=, short_rows = ShortRows(extents.length, sizeof(float), set)](
                           const RunContext& run) {
    for_lines(run, extents, [&](const AxisLines& lines, size_t) {
      in_best_direction(lines, short_rows, [&](const AxisLines& best) { kernel(best, parameter); });
    });
  });
}

/// Takes a few slabs of quantised data at a time to floats in scratch, lets `normalize(lines)` work
/// on them there, and quantises its results.
template <class Normalize>
std::unique_ptr<Workload> make_on_codes(const KernelContext& context, InstructionSet set,
                                        const AxisExtents& extents, float scale,
                                        Normalize normalize) {
  constexpr size_t kBatchElements = 2048;
  constexpr size_t kWork = 12;
  const TensorInfo& output = context.operation().output();
  const size_t bytes = size_of(output.type);
  const size_t slab = std::max<size_t>(extents.length * extents.inner, 1);
  const size_t batch = std::min(divide_rounding_up(kBatchElements, slab), extents.outer);
  const auto run_slabs = [=, kernels = &code_kernels(set, bytes),
                          from = code_format(context.operation().input(0)),
                          to = code_format(output), output_scale = output.quantization.scale()](
                             const RunContext& run, Interval slabs, float* values) {
    for (size_t first = slabs.begin; first < slabs.end; first += batch) {
      const size_t count = std::min(batch, slabs.end - first);
      const auto* codes = run.input<uint8_t>(0) + first * slab * bytes;
      kernels->dequantize(codes, from, scale, values, count * slab);
      if (extents.inner == 1) {
        in_best_direction({values, values, count, extents.length, 1},
                          ShortRows(extents.length, sizeof(float), set), normalize);
      }
      for (size_t i = 0; extents.inner > 1 && i < count * slab; i += slab) {
        normalize(AxisLines{values + i, values + i, extents.inner, extents.length, extents.inner});
      }
      kernels->quantize(values, output_scale, to, run.output<uint8_t>() + first * slab * bytes,
                        count * slab);
    }
  };
  return make_workload(
      [=](const RunContext& run) {
        share_out(run.threads, extents.outer, slab * kWork, [&](Interval slabs, size_t worker) {
          run_slabs(run, slabs, reinterpret_cast<float*>(run.scratch) + worker * batch * slab);
        });
      },
      context.threads() * batch * slab * sizeof(float));
}

}  // namespace lamina::cpu
