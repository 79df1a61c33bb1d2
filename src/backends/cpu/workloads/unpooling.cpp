// Finding where a pool's maxima lie, and the layers that put values back in their places.

#include <cstring>

#include "cpu/simd/pool.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/window_runs.h"

namespace lamina::cpu {
namespace {

class MaximaFinder final : public Workload {
 public:
  MaximaFinder(const Operation& operation, InstructionSet set)
      : axes_(pooled_axes(operation.as<ArgMaxPooling>(), operation.input(0).shape)),
        runs_{window_runs(axes_[0], false), window_runs(axes_[1], false),
              window_runs(axes_[2], false)},
        steps_(NumberingSteps::of(operation.as<ArgMaxPooling>().numbering, axes_,
                                  operation.input(0).shape.back())),
        input_(operation.input(0)),
        index_bytes_(size_of(operation.output().type)),
        channels_(size(input_.shape.back())),
        kernel_(maxima_kernel(set, input_.type, operation.output().type)) {}

  void run(const RunContext& run) const override {
    size_t work = 2 * size(axes_[2].output) * channels_;
    for (const WindowAxis& axis : axes_) work *= size(std::min(axis.size, axis.input));
    const size_t rows = size(input_.shape[0] * axes_[0].output * axes_[1].output);
    share_out(run.threads, rows, work, [&](Interval part, size_t) {
      for (size_t row = part.begin; row < part.end; ++row) {
        for (const WindowRun& columns : runs_[2]) search(run, row, columns);
      }
    });
  }

 private:
  static size_t size(int64_t number) { return static_cast<size_t>(number); }

  void search(const RunContext& run, size_t row, const WindowRun& columns) const {
    const size_t plane = row / size(axes_[1].output);
    const size_t image = plane / size(axes_[0].output);
    const std::array outputs{plane % size(axes_[0].output), row % size(axes_[1].output),
                             columns.first_output};
    std::byte* to = run.output<std::byte>() +
                    (row * size(axes_[2].output) + outputs[2]) * channels_ * index_bytes_;
    // A step that overflows belongs to an axis with one tap or one window, and is never taken.
    const auto narrowed = [](int64_t number) { return static_cast<int32_t>(number); };
    MaximaSearch search{.output = to,
                        .channels = channels_,
                        .pixels = columns.outputs,
                        .input_step = size(axes_[2].stride) * channels_,
                        .per_pixel = narrowed(axes_[2].stride * steps_.cell[2]),
                        .per_channel = narrowed(steps_.channel),
                        .format = byte_format(input_)};
    int64_t first = static_cast<int64_t>(image) * steps_.sample;
    size_t offset = 0;
    size_t step = channels_;
    for (size_t i = axes_.size(); i-- > 0; step *= size(axes_[i].input)) {
      const WindowRun& found = i == 2 ? columns : *run_with(runs_[i], outputs[i]);
      if (found.taps == 0) {
        std::memset(to, 0xFF, columns.outputs * channels_ * index_bytes_);
        return;
      }
      const size_t cell =
          found.first_cell + (outputs[i] - found.first_output) * size(axes_[i].stride);
      offset += cell * step;
      first +=
          steps_.first(i, {static_cast<int64_t>(found.first_tap), static_cast<int64_t>(cell), 0});
      search.taps[i] = {found.taps, size(axes_[i].dilation) * step};
      search.per_tap[i] = narrowed(steps_.next(i, axes_[i].dilation));
    }
    search.input = run.input<std::byte>(0) + (image * step + offset) * size_of(input_.type);
    search.first = narrowed(first);
    kernel_(search);
  }

  WindowAxes axes_;
  std::array<std::vector<WindowRun>, 3> runs_;
  NumberingSteps steps_;
  TensorInfo input_;
  size_t index_bytes_;
  size_t channels_;
  MaximaKernel kernel_;
};

std::unique_ptr<Workload> make_maxima_finder(KernelContext& context, InstructionSet set) {
  return std::make_unique<MaximaFinder>(context.operation(), set);
}

int64_t numbered_cells(const Operation& operation) {
  const auto& layer = operation.as<ArgMaxPooling>();
  const bool is_local = layer.numbering == CellNumbering::InWindow;
  return (is_local ? Shape(layer.window) : operation.input(0).shape).elements();
}

std::unique_ptr<Workload> make_unpooling(KernelContext& context, InstructionSet) {
  return make_workload([count = context.operation().input(0).elements(),
                        size = context.operation().output().elements()](const RunContext& run) {
    float* to = run.output<float>();
    share_elements(run.threads, size, 1, [&](Interval part) {
      std::memset(to + part.begin, 0, part.size() * sizeof(float));
    });
    const float* values = run.input<float>(0);
    const int64_t* indices = run.input<int64_t>(1);
    for (size_t i = 0; i < count; ++i) {
      const bool is_plain = static_cast<size_t>(indices[i]) < size;
      to[is_plain ? indices[i] : checked_index(indices[i], 0, static_cast<int64_t>(size))] =
          values[i];
    }
  });
}

/// Adds one tap of all windows at a time, which is a run of the input.
class ColumnFolder final : public Workload {
 public:
  ColumnFolder(const Operation& operation, InstructionSet set)
      : image_(AxisExtents::of(operation.output().shape, 2, operation.output().shape.rank())),
        columns_(operation.input(0).elements() / image_.outer),
        add_(add_rows_kernel(set)) {
    const auto& layer = operation.as<Col2Im>();
    for (size_t axis = 0; axis < layer.image.size(); ++axis) {
      axes_[axes_.size() - layer.image.size() + axis] = unfolded_axis(layer, axis);
    }
  }

  void run(const RunContext& run) const override {
    share_out(run.threads, image_.outer, columns_ + image_.length, [&](Interval planes, size_t) {
      for (size_t plane = planes.begin; plane < planes.end; ++plane) {
        fold(run.input<float>(0) + plane * columns_, run.output<float>() + plane * image_.length);
      }
    });
  }

 private:
  /// The windows that have this tap on the image. Taps and windows trade places to find them.
  static WindowTaps windows_with(const WindowAxis& axis, int64_t tap) {
    return taps_on_image({axis.input, axis.output, axis.dilation, axis.stride, axis.pad_before},
                         tap);
  }

  void fold(const float* from, float* to) const {
    const auto size = [](int64_t number) { return static_cast<size_t>(number); };
    const auto& [depth, height, width] = axes_;
    std::memset(to, 0, image_.length * sizeof(float));
    const int64_t windows = depth.output * height.output * width.output;
    for (int64_t tap_row = 0; tap_row < depth.size * height.size; ++tap_row) {
      const WindowTaps planes = windows_with(depth, tap_row / height.size);
      const WindowTaps rows = windows_with(height, tap_row % height.size);
      for (int64_t tap = 0; tap < width.size; ++tap, from += windows) {
        const WindowTaps columns = windows_with(width, tap);
        for (int64_t z = 0; z < planes.count && rows.count * columns.count > 0; ++z) {
          const int64_t source = (planes.first_tap + z) * height.output + rows.first_tap;
          const int64_t target =
              (planes.first_cell + z * depth.stride) * height.input + rows.first_cell;
          add_({from + source * width.output + columns.first_tap, size(width.output),
                to + target * width.input + columns.first_cell, size(height.stride * width.input),
                size(rows.count), size(columns.count), size(width.stride)});
        }
      }
    }
  }

  WindowAxes axes_{kAxisOfOneCell, kAxisOfOneCell, kAxisOfOneCell};
  /// As [planes, cells].
  AxisExtents image_;
  /// The input's elements for each plane.
  size_t columns_;
  AddRowsKernel add_;
};

std::unique_ptr<Workload> make_column_folder(KernelContext& context, InstructionSet set) {
  return std::make_unique<ColumnFolder>(context.operation(), set);
}

}  // namespace

void add_unpooling_kernels(const Registrar& registrar) {
  registrar.add<ArgMaxPooling>(
      "arg max pooling", make_maxima_finder,
      {type_in(input(0), {DataType::Float32, DataType::Int8, DataType::UInt8}), is_channels_last(),
       has_few_window_runs<ArgMaxPooling>(),
       covers_at_most("the numbering", numbered_cells, INT32_MAX)});
  registrar.add_float<MaxUnpooling>("unpooling", make_unpooling);
  registrar.add_float<Col2Im>("col2im", make_column_folder, {rank_at_most(output(0), 5)});
}

}  // namespace lamina::cpu
