#include <cstring>

#include "cpu/simd/move.h"
#include "cpu/simd/pool.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/window_runs.h"

namespace lamina::cpu {
namespace {

/// Adds one tap of a row of windows at a time, which is a run of the input. Wide windows that lie
/// apart are transposed first, so that each adds a run of the image.
class ColumnFolder final : public Workload {
 public:
  ColumnFolder(const KernelContext& context, InstructionSet set)
      : add_(add_rows_kernel(set)),
        transpose_(move_kernels(set).transpose),
        threads_(context.threads()) {
    const Operation& operation = context.operation();
    const auto& layer = operation.as<Col2Im>();
    image_ = AxisExtents::of(operation.output().shape, 2, operation.output().shape.rank());
    windows_ = operation.input(0).shape[2];
    columns_ = operation.input(0).elements() / image_.outer;
    for (size_t axis = 0; axis < layer.image.size(); ++axis) {
      axes_[axes_.size() - layer.image.size() + axis] = unfolded_axis(layer, axis);
    }
    const WindowAxis& width = axes_[2];
    if (width.size >= 8 && width.stride > 1 && width.dilation == 1 &&
        width.output <= kMostTabulatedCells) {
      runs_ = window_runs(width, false);
      transposed_ = size(width.size * width.output);
    }
  }

  size_t scratch_bytes() const override { return threads_ * transposed_ * sizeof(float); }

  void run(const RunContext& run) const override {
    share_out(run.threads, image_.outer, columns_ + image_.length,
              [&](Interval planes, size_t worker) {
                for (size_t plane = planes.begin; plane < planes.end; ++plane) {
                  fold(run.input<float>(0) + plane * columns_,
                       run.output<float>() + plane * image_.length,
                       reinterpret_cast<float*>(run.scratch) + worker * transposed_);
                }
              });
  }

 private:
  static size_t size(int64_t number) { return static_cast<size_t>(number); }

  /// The windows that have this tap on the image. Taps and windows trade places to find them.
  static WindowTaps windows_with(const WindowAxis& axis, int64_t tap) {
    return taps_on_image({axis.input, axis.output, axis.dilation, axis.stride, axis.pad_before},
                         tap);
  }

  void fold(const float* from, float* to, float* scratch) const {
    const auto& [depth, height, width] = axes_;
    std::memset(to, 0, image_.length * sizeof(float));
    for (int64_t tap = 0; tap < depth.size * height.size; ++tap, from += width.size * windows_) {
      const WindowTaps planes = windows_with(depth, tap / height.size);
      const WindowTaps rows = windows_with(height, tap % height.size);
      for (int64_t z = 0; z < planes.count && rows.count > 0; ++z) {
        const int64_t source = (planes.first_tap + z) * height.output + rows.first_tap;
        const int64_t target =
            (planes.first_cell + z * depth.stride) * height.input + rows.first_cell;
        if (transposed_ == 0) {
          add_by_taps(from + source * width.output, rows.count, to + target * width.input);
          continue;
        }
        for (int64_t y = 0; y < rows.count; ++y) {
          add_by_windows(from + (source + y) * width.output, scratch,
                         to + (target + y * height.stride) * width.input);
        }
      }
    }
  }

  void add_by_taps(const float* from, int64_t rows, float* to) const {
    const WindowAxis& width = axes_[2];
    for (int64_t tap = 0; tap < width.size; ++tap) {
      const WindowTaps columns = windows_with(width, tap);
      if (columns.count == 0) continue;
      add_({from + tap * windows_ + columns.first_tap, size(width.output), to + columns.first_cell,
            size(axes_[1].stride * width.input), size(rows), size(columns.count),
            size(width.stride)});
    }
  }

  void add_by_windows(const float* from, float* scratch, float* to) const {
    constexpr ptrdiff_t kBytes = sizeof(float);
    const WindowAxis& width = axes_[2];
    transpose_({reinterpret_cast<const std::byte*>(from), windows_ * kBytes,
                reinterpret_cast<std::byte*>(scratch), width.size * kBytes, size(width.size)},
               size(width.output), sizeof(float));
    for (const WindowRun& run : runs_) {
      add_({scratch + run.first_output * size(width.size) + run.first_tap, size(width.size),
            to + run.first_cell, size(width.stride), run.outputs, run.taps, 1});
    }
  }

  AddRowsKernel add_;
  decltype(MoveKernels::transpose) transpose_;
  size_t threads_;
  WindowAxes axes_{kAxisOfOneCell, kAxisOfOneCell, kAxisOfOneCell};
  /// As [planes, cells].
  AxisExtents image_{};
  int64_t windows_ = 0;
  /// The input's elements for each plane.
  size_t columns_ = 0;
  /// The floats of a transposed row of windows, if that is the method.
  size_t transposed_ = 0;
  std::vector<WindowRun> runs_;
};

std::unique_ptr<Workload> make_column_folder(KernelContext& context, InstructionSet set) {
  return std::make_unique<ColumnFolder>(context, set);
}

}  // namespace

void add_col2im_kernels(const Registrar& registrar) {
  registrar.add_float<Col2Im>("col2im", make_column_folder, {rank_at_most(output(0), 5)});
}

}  // namespace lamina::cpu
