#include "cpu/workloads/line_pooling.h"

#include <limits>

#include "cpu/simd/pool.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/window_runs.h"

namespace lamina::cpu {
namespace {

class LinePooling final : public Workload {
 public:
  template <class Pooling>
  LinePooling(const KernelContext& context, const Pooling& layer, InstructionSet set)
      : axes_(pooled_axes(layer, context.operation().input(0).shape)),
        planes_(window_runs(axes_[0], layer.count_padding)),
        rows_(window_runs(axes_[1], layer.count_padding)),
        averages_(layer.function != PoolingFunction::Max),
        type_(context.operation().output().type),
        threads_(context.threads()),
        kernel_(pool_kernel(set, layer.function, context.operation().output().type)) {
    const TensorInfo& input = context.operation().input(0);
    const TensorInfo& output = context.operation().output();
    // With channels first, each channel is an image of its own.
    lines_.channels = layer.layout == Layout::ChannelsLast ? size(input.shape.back()) : 1;
    lines_.input_scale = input.quantization.scale();
    lines_.output_scale = output.quantization.scale();
    lines_.input_format = code_format(input);
    lines_.output_format = code_format(output);
    place_columns();
    choose_batch();
    output_rows_ = output.elements() / output_row();
    const std::vector<WindowRun> columns = window_runs(axes_[2], layer.count_padding);
    const auto has_empty = [](const std::vector<WindowRun>& runs) {
      return std::ranges::count(runs, 0U, &WindowRun::taps) > 0;
    };
    if (averages_ || output.type != DataType::Float32 || has_empty(planes_) || has_empty(rows_) ||
        has_empty(columns)) {
      tabulate_divisors(columns);
    }
  }

  size_t scratch_bytes() const override { return threads_ * totals_per_worker() * sizeof(float); }

  void run(const RunContext& run) const override {
    const auto visited = [](const WindowAxis& axis) {
      return size(std::min(axis.size, axis.input));
    };
    const size_t work = input_row() * visited(axes_[0]) * visited(axes_[1]) +
                        output_row() * (lines_.columns.count + 1);
    share_out(run.threads, output_rows_, work, [&](Interval all, size_t worker) {
      PoolLines lines = lines_;
      float* scratch = reinterpret_cast<float*>(run.scratch) + worker * totals_per_worker();
      lines.line = scratch;
      lines.totals = scratch + padded(lines.batch * lines.line_step);
      if (type_ == DataType::Float32) {
        fill_padding(scratch, averages_ ? 0 : -std::numeric_limits<float>::infinity());
      } else {
        fill_padding(static_cast<int32_t*>(lines.line), averages_ ? 0 : INT32_MIN);
      }
      for_row_parts(all, size(axes_[1].output),
                    [&](size_t plane, Interval rows) { pool_plane(run, plane, rows, lines); });
    });
  }

 private:
  static size_t size(int64_t number) { return static_cast<size_t>(number); }
  static size_t padded(size_t totals) { return round_up<size_t>(totals, 16) + kPoolSlack; }
  size_t input_row() const { return lines_.input_pixels * lines_.channels; }
  size_t output_row() const { return lines_.output_pixels * lines_.channels; }
  size_t padded_line() const { return input_row() + (lines_.before + after_) * lines_.channels; }
  size_t totals_per_worker() const {
    return padded(lines_.batch * lines_.line_step) +
           padded(lines_.batch * lines_.line_step / lines_.stride + output_row());
  }

  /// Taps that no window has on the image are dropped, and so is the padding that only they need.
  void place_columns() {
    const WindowAxis& axis = axes_[2];
    const int64_t last_start = (axis.output - 1) * axis.stride;
    const WindowTaps taps = taps_within(axis, 0, -last_start, axis.input);
    const int64_t first_cell = taps.count > 0 ? std::min<int64_t>(taps.first_cell, 0) : 0;
    const int64_t end = last_start + taps.first_cell + (taps.count - 1) * axis.dilation + 1;
    lines_.input_pixels = size(axis.input);
    lines_.output_pixels = size(axis.output);
    lines_.before = size(-first_cell);
    after_ = taps.count > 0 ? size(std::max<int64_t>(end - axis.input, 0)) : 0;
    lines_.first_tap = taps.count > 0 ? size(taps.first_cell - first_cell) * lines_.channels : 0;
    lines_.stride = taps.count > 0 ? size(axis.stride) : 1;
    lines_.columns = {size(taps.count), size(axis.dilation) * lines_.channels};
    lines_.rows.step = size(axes_[1].dilation) * input_row();
    lines_.planes.step = size(axes_[0].dilation * axes_[1].input) * input_row();
    lines_.input_step = size(axes_[1].stride) * input_row();
  }

  /// Lines share a batch where vectors run along them, as far as the nearest cache holds them.
  void choose_batch() {
    constexpr size_t kCachedTotals = 2048;
    const size_t stride = lines_.stride * lines_.channels;
    const bool is_vectorized = lines_.columns.count > 0 && (lines_.stride == 1 || stride == 2);
    lines_.line_step = is_vectorized ? round_up(padded_line(), stride) : padded_line();
    if (!is_vectorized) return;
    lines_.batch = std::clamp<size_t>(kCachedTotals / lines_.line_step, 1, size(axes_[1].output));
  }

  template <class Total>
  void fill_padding(Total* line, Total identity) const {
    for (size_t y = 0; y < lines_.batch; ++y, line += lines_.line_step) {
      Total* cells = std::fill_n(line, lines_.before * lines_.channels, identity);
      std::fill_n(cells + input_row(), after_ * lines_.channels, identity);
    }
  }

  float divisor_of(const WindowRun& run) const {
    if (run.taps == 0) return 0;
    return averages_ ? static_cast<float>(run.divisor) : 1;
  }

  void tabulate_divisors(const std::vector<WindowRun>& columns) {
    divisors_ = Tensor({{static_cast<int64_t>(padded(output_row()))}});
    float* to = divisors_.values<float>().data();
    lines_.divisors = to;
    for (const WindowRun& run : columns) {
      to = std::fill_n(to, run.outputs * lines_.channels, divisor_of(run));
    }
  }

  /// Some rows of one plane of the output, which is counted through all images.
  void pool_plane(const RunContext& run, size_t plane, Interval wanted, PoolLines& lines) const {
    const auto first_cell = [&](const WindowRun& found, size_t axis, size_t output) {
      return found.first_cell + (output - found.first_output) * size(axes_[axis].stride);
    };
    const size_t depth = size(axes_[0].output);
    const WindowRun& planes = *run_with(planes_, plane % depth);
    const size_t front =
        plane / depth * size(axes_[0].input) + first_cell(planes, 0, plane % depth);
    lines.planes.count = planes.taps;
    const WindowRun* rows = run_with(rows_, wanted.begin);
    for (size_t y = wanted.begin; y < wanted.end; y += lines.count, ++rows) {
      const size_t top = front * size(axes_[1].input) + first_cell(*rows, 1, y);
      lines.input = run.input<std::byte>(0) + top * input_row() * size_of(type_);
      lines.output = run.output<std::byte>() +
                     (plane * size(axes_[1].output) + y) * output_row() * size_of(type_);
      lines.count = std::min(wanted.end, rows->first_output + rows->outputs) - y;
      lines.rows.count = rows->taps;
      lines.divisor = divisor_of(planes) * divisor_of(*rows);
      kernel_(lines);
    }
  }

  WindowAxes axes_;
  std::vector<WindowRun> planes_;
  std::vector<WindowRun> rows_;
  bool averages_;
  DataType type_;
  size_t threads_;
  PoolKernel kernel_;
  /// All that does not change from row to row.
  PoolLines lines_;
  /// The pixels of padding at the end of a line.
  size_t after_ = 0;
  size_t output_rows_;
  Tensor divisors_;
};

}  // namespace

std::unique_ptr<Workload> make_line_pooling(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  if (const auto* flat = operation.layer().get_if<Pooling2d>()) {
    return std::make_unique<LinePooling>(context, *flat, set);
  }
  return std::make_unique<LinePooling>(context, operation.as<Pooling3d>(), set);
}

}  // namespace lamina::cpu
