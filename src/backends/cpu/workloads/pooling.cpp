#include "lamina/layers/pooling.h"

#include "core/checked.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/reducer.h"

namespace lamina::cpu {
namespace {

/// Consecutive outputs along one axis whose windows cover equally many cells.
struct WindowRun {
  size_t first_output;
  size_t outputs;
  size_t first_cell;
  size_t taps;
  int64_t divisor;
};

std::vector<WindowRun> window_runs(const WindowAxis& axis, bool count_padding) {
  std::vector<WindowRun> runs;
  for (int64_t output = 0; output < axis.output;) {
    const int64_t start = output * axis.stride - axis.pad_before;
    const auto taps_before = [&](int64_t cell) {
      return std::min(divide_rounding_up(std::max<int64_t>(cell - start, 0), axis.dilation),
                      axis.size);
    };
    const int64_t skipped = taps_before(0);
    const int64_t taps = taps_before(axis.input) - skipped;
    // The windows that lie wholly inside the image make one run.
    const int64_t room = axis.input - 1 - (start + (axis.size - 1) * axis.dilation);
    const int64_t outputs = taps == axis.size ? room / axis.stride + 1 : 1;
    runs.push_back({static_cast<size_t>(output), static_cast<size_t>(outputs),
                    static_cast<size_t>(taps == 0 ? 0 : start + skipped * axis.dilation),
                    static_cast<size_t>(taps),
                    count_padding ? taps_before(axis.input + axis.pad_after) : taps});
    output += outputs;
  }
  return runs;
}

class Pooling final : public Workload {
 public:
  Pooling(const Operation& operation, InstructionSet set)
      : Pooling(operation, operation.as<Pooling2d>(), operation.input(0).shape, set) {}

  void run(const RunContext& run) const override {
    const auto height = static_cast<size_t>(down_.output);
    if (batch_ * height == 1 && across_.output == 1) {
      return fold_windows(run, 0, rows_[0], 0, columns_[0], &run.threads);
    }
    const size_t work = static_cast<size_t>(across_.output) * channels_ * taps_;
    share_out(run.threads, batch_ * height, work, [&](Interval lines, size_t) {
      const WindowRun* rows = rows_.data();
      for (size_t line = lines.begin; line < lines.end; ++line) {
        const size_t y = line % height;
        if (y == 0) rows = rows_.data();
        while (y >= rows->first_output + rows->outputs) ++rows;
        for (const WindowRun& columns : columns_) {
          fold_windows(run, line / height, *rows, y, columns, nullptr);
        }
      }
    });
  }

 private:
  Pooling(const Operation& operation, const Pooling2d& layer, const Shape& input,
          InstructionSet set)
      : reducer_(operation, layer.function == PoolingFunction::Max ? FoldKind::Max : FoldKind::Sum,
                 set),
        zeros_(operation, FoldKind::Sum, set),
        down_(window_axis(layer, 0, input[1], layer.window[0])),
        across_(window_axis(layer, 1, input[2], layer.window[1])),
        batch_(static_cast<size_t>(input[0])),
        channels_(static_cast<size_t>(input[3])),
        taps_(
            static_cast<size_t>(std::min(down_.size, input[1]) * std::min(across_.size, input[2]))),
        rows_(window_runs(down_, layer.count_padding)),
        columns_(window_runs(across_, layer.count_padding)) {}

  /// Part of output row `y`. A `pool` shares the work, which is then the whole layer's.
  void fold_windows(const RunContext& run, size_t image, const WindowRun& rows, size_t y,
                    const WindowRun& columns, ThreadPool* pool) const {
    const auto size = [](int64_t extent) { return static_cast<size_t>(extent); };
    const size_t line = size(across_.input) * channels_;
    FoldBlock block{run.input(0),
                    run.output(),
                    channels_,
                    columns.outputs,
                    size(across_.stride) * channels_,
                    channels_,
                    {rows.taps, size(down_.dilation) * line},
                    {columns.taps, size(across_.dilation) * channels_}};
    const size_t to =
        ((image * size(down_.output) + y) * size(across_.output) + columns.first_output) *
        channels_;
    // A window that lies wholly in padding gives the sum of nothing.
    if (rows.taps * columns.taps == 0) {
      block.rows = block.columns = {0, 0};
      return zeros_.fold(block, 0, to, 1);
    }
    const size_t top =
        image * size(down_.input) + rows.first_cell + (y - rows.first_output) * size(down_.stride);
    const size_t from = top * line + columns.first_cell * channels_;
    if (block.rows.step == block.columns.count * block.columns.step) {
      block.columns.count *= std::exchange(block.rows.count, 1);
    }
    const int64_t divisor = rows.divisor * columns.divisor;
    if (pool != nullptr && from == 0) return reducer_.fold_shared(block, divisor, *pool);
    reducer_.fold(block, from, to, divisor);
  }

  Reducer reducer_;
  Reducer zeros_;
  WindowAxis down_;
  WindowAxis across_;
  size_t batch_;
  size_t channels_;
  size_t taps_;
  std::vector<WindowRun> rows_;
  std::vector<WindowRun> columns_;
};

std::unique_ptr<Workload> make_pooling(KernelContext& context, InstructionSet set) {
  return std::make_unique<Pooling>(context.operation(), set);
}

int64_t summed_cells(const Operation& operation) {
  const auto& layer = operation.as<Pooling2d>();
  return layer.function == PoolingFunction::Max ? 0 : int64_t{layer.window[0]} * layer.window[1];
}

/// Only outputs this near to an edge need a WindowRun of their own.
int64_t widest_border(const Operation& operation) {
  const auto& layer = operation.as<Pooling2d>();
  const auto border = [&](size_t axis) {
    return int64_t{layer.window[axis] - 1} * layer.dilations[axis] +
           std::max(layer.pad_before[axis], layer.pad_after[axis]);
  };
  return std::max(border(0), border(1));
}

}  // namespace

void add_pooling_kernels(const Registrar& registrar) {
  const Rule function = field_in("function", {"Max", "Average"});
  const Rule border =
      covers_at_most("the window with its padding", widest_border, kMostTabulatedCells);
  registrar.add_float<Pooling2d>("pooling", make_pooling, {is_channels_last(), function, border});
  registrar.add<Pooling2d>("pooling 8-bit", make_pooling,
                           {is_8_bit(input(0)), is_channels_last(), function, border,
                            covers_at_most("window", summed_cells, kMaxSummedBytes)});
}

}  // namespace lamina::cpu
