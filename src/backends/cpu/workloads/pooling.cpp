#include "lamina/layers/pooling.h"

#include "core/checked.h"
#include "cpu/workloads/line_pooling.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/reducer.h"
#include "cpu/workloads/window_runs.h"

namespace lamina::cpu {
namespace {

/// Reads each window where it lies, with vectors along the channels.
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

/// Whether the channels fill vectors, and windows share too few cells for lines to pay.
bool suits_whole_windows(const Operation& operation, InstructionSet set) {
  const auto* layer = operation.layer().get_if<Pooling2d>();
  if (layer == nullptr || layer->layout != Layout::ChannelsLast ||
      layer->function == PoolingFunction::L2 || operation.output().type == DataType::Int16) {
    return false;
  }
  const Shape& output = operation.output().shape;
  const auto readers = [&](size_t axis) {
    return std::min<int64_t>(divide_rounding_up(layer->window[axis], layer->strides[axis]),
                             output[axis + 1]);
  };
  const bool has_floats = operation.output().type == DataType::Float32;
  // A maximum that keeps NaN takes three instructions, so saving some pays sooner.
  const int64_t most_readers = has_floats && layer->function == PoolingFunction::Max ? 8 : 9;
  return static_cast<size_t>(output[3]) >= (has_floats ? float_lanes(set) : 16) &&
         readers(0) * readers(1) <= most_readers;
}

std::unique_ptr<Workload> make_pooling(KernelContext& context, InstructionSet set) {
  if (!suits_whole_windows(context.operation(), set)) return make_line_pooling(context, set);
  return std::make_unique<Pooling>(context.operation(), set);
}

template <class T>
int64_t summed_cells(const Operation& operation) {
  const auto& layer = operation.as<T>();
  int64_t cells = layer.function == PoolingFunction::Max ? 0 : 1;
  for (const int32_t size : layer.window) cells *= size;
  return cells;
}

template <class T>
void add_pooling_of(const Registrar& registrar) {
  // So many 16-bit values, less their zero point, cannot overflow an int32 sum.
  constexpr int64_t kMaxSummedShorts = int64_t{1} << 15;
  const Rule function = field_in("function", {"Max", "Average"});
  const Rule border = has_few_window_runs<T>();
  registrar.add_float<T>("pooling", make_pooling, {border});
  registrar.add<T>("pooling 8-bit", make_pooling,
                   {is_8_bit(input(0)), function, border,
                    covers_at_most("window", summed_cells<T>, kMaxSummedBytes)});
  registrar.add<T>("pooling 16-bit", make_pooling,
                   {type_in(input(0), {DataType::Int16}), function, border,
                    covers_at_most("window", summed_cells<T>, kMaxSummedShorts)});
}

}  // namespace

void add_pooling_kernels(const Registrar& registrar) {
  add_pooling_of<Pooling2d>(registrar);
  add_pooling_of<Pooling3d>(registrar);
}

}  // namespace lamina::cpu
