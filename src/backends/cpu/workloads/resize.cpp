#include "lamina/layers/resize.h"

#include <cstring>
#include <utility>

#include "cpu/simd/convert.h"
#include "cpu/simd/interpolate.h"
#include "cpu/simd/move.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"

namespace lamina::cpu {
namespace {

/// What both methods need to know. A line is a row of an image, counted through the batch.
struct ResizeGeometry {
  std::vector<ResizeSample> rows;
  std::vector<ResizeSample> columns;
  size_t lines;
  size_t input_height;
  size_t channels;
  size_t input_line;   ///< In elements.
  size_t output_line;  ///< In elements.

  explicit ResizeGeometry(const Operation& operation) {
    const Shape& input = operation.input(0).shape;
    const Shape& output = operation.output().shape;
    const auto sample = [&](size_t axis, std::vector<ResizeSample>& samples) {
      for (int64_t i = 0; i < output[axis]; ++i) {
        samples.push_back(resize_sample(operation.as<Resize>(), i, input[axis], output[axis]));
      }
    };
    sample(1, rows);
    sample(2, columns);
    lines = static_cast<size_t>(output.elements(0, 2));
    input_height = static_cast<size_t>(input[1]);
    channels = static_cast<size_t>(input[3]);
    input_line = static_cast<size_t>(input.elements(2, 4));
    output_line = static_cast<size_t>(output.elements(2, 4));
  }

  /// A line's sample, with its cells counted as lines.
  ResizeSample sample_of(size_t line) const {
    const ResizeSample& row = rows[line % rows.size()];
    const auto first = static_cast<int64_t>(line / rows.size() * input_height);
    return {first + row.low, first + row.high, row.weight};
  }
};

class Nearest final : public Workload {
 public:
  Nearest(const Operation& operation, InstructionSet set)
      : geometry_(operation),
        element_bytes_(size_of(operation.output().type)),
        move_(move_kernels(set)) {
    find_runs();
  }

  void run(const RunContext& run) const override {
    const size_t bytes = geometry_.output_line * element_bytes_;
    share_out(run.threads, geometry_.lines, geometry_.output_line, [&](Interval lines, size_t) {
      int64_t previous = -1;
      for (size_t line = lines.begin; line < lines.end; ++line) {
        std::byte* to = run.output<std::byte>() + line * bytes;
        const int64_t source = geometry_.sample_of(line).low;
        if (std::exchange(previous, source) == source) {
          std::memcpy(to, to - bytes, bytes);
        } else {
          copy_line(run.input<std::byte>(0) +
                        static_cast<size_t>(source) * geometry_.input_line * element_bytes_,
                    to);
        }
      }
    });
  }

 private:
  /// Output pixels `first + i * period_` that read pixels `cell + i * step`.
  struct Run {
    size_t first;
    size_t count;
    int64_t cell;
    int64_t step;
  };

  /// Scaling by a whole number takes one run for each phase.
  void find_runs() {
    const std::vector<ResizeSample>& columns = geometry_.columns;
    period_ = std::max<size_t>(geometry_.output_line / geometry_.input_line, 1);
    for (size_t phase = 0; phase < period_; ++phase) {
      for (size_t x = phase; x < columns.size(); x += period_) {
        if (x != phase) {
          Run& run = runs_.back();
          const int64_t step = columns[x].low - columns[x - period_].low;
          if (run.count == 1 || step == run.step) {
            run = {run.first, run.count + 1, run.cell, step};
            continue;
          }
        }
        runs_.push_back({x, 1, columns[x].low, 0});
      }
    }
  }

  void copy_line(const std::byte* from, std::byte* to) const {
    const size_t bytes = geometry_.channels * element_bytes_;
    const auto pixel = static_cast<ptrdiff_t>(bytes);
    for (const Run& run : runs_) {
      move_.copy({from + run.cell * pixel, run.step * pixel, to + run.first * bytes,
                  static_cast<ptrdiff_t>(period_) * pixel, run.count},
                 bytes);
    }
  }

  ResizeGeometry geometry_;
  size_t element_bytes_;
  const MoveKernels& move_;
  size_t period_ = 1;
  std::vector<Run> runs_;
};

/// Each input line is resized along its length once, and then serves every output line that
/// lies next to it.
class Bilinear final : public Workload {
 public:
  Bilinear(const KernelContext& context, InstructionSet set)
      : geometry_(context.operation()),
        interpolate_(interpolate_kernels(set)),
        convert_(convert_kernels(set)),
        type_(context.operation().output().type),
        input_format_(byte_format(context.operation().input(0))),
        output_format_(byte_format(context.operation().output())),
        scale_(context.operation().input(0).quantization.scale() /
               context.operation().output().quantization.scale()),
        threads_(context.threads()) {}

  size_t scratch_bytes() const override { return threads_ * floats_per_worker() * sizeof(float); }

  void run(const RunContext& run) const override {
    share_out(run.threads, geometry_.lines, 2 * geometry_.output_line,
              [&](Interval lines, size_t worker) { resize(run, lines, worker); });
  }

 private:
  /// An input line at the output's width.
  struct Stretched {
    float* values;
    int64_t line = -1;
  };

  /// Leaves room for the vector that `along` overshoots by.
  static size_t padded(size_t floats) { return round_up(floats, 16) + 16; }
  size_t floats_per_worker() const {
    return 2 * padded(geometry_.output_line) + padded(geometry_.input_line);
  }

  void resize(const RunContext& run, Interval lines, size_t worker) const {
    const size_t width = geometry_.output_line;
    float* scratch = reinterpret_cast<float*>(run.scratch) + worker * floats_per_worker();
    Stretched top{scratch};
    Stretched bottom{scratch + padded(width)};
    float* source = scratch + 2 * padded(width);
    for (size_t line = lines.begin; line < lines.end; ++line) {
      const ResizeSample sample = geometry_.sample_of(line);
      if (bottom.line == sample.low) std::swap(top, bottom);
      stretch(run, sample.low, source, top);
      if (sample.high != sample.low) stretch(run, sample.high, source, bottom);
      const float* lower = sample.high != sample.low ? bottom.values : top.values;
      if (type_ == DataType::Int16) {
        interpolate_.between_to_shorts(top.values, lower, sample.weight, scale_,
                                       output_format_.zero_point,
                                       run.output<int16_t>() + line * width, width);
      } else if (type_ != DataType::Float32) {
        interpolate_.between_to_bytes(top.values, lower, sample.weight, scale_, output_format_,
                                      run.output<uint8_t>() + line * width, width);
      } else {
        interpolate_.between(top.values, lower, sample.weight, run.output<float>() + line * width,
                             width);
      }
    }
  }

  void stretch(const RunContext& run, int64_t line, float* source, Stretched& stretched) const {
    if (std::exchange(stretched.line, line) == line) return;
    const size_t count = geometry_.input_line;
    const size_t first = static_cast<size_t>(line) * count;
    if (type_ == DataType::Int16) {
      interpolate_.from_shorts(run.input<int16_t>(0) + first, input_format_.zero_point, source,
                               count);
    } else if (type_ != DataType::Float32) {
      convert_.dequantize(run.input<uint8_t>(0) + first, input_format_, 1, source, count);
    } else {
      std::memcpy(source, run.input<float>(0) + first, count * sizeof(float));
    }
    interpolate_.along(source, geometry_.columns, geometry_.channels, stretched.values);
  }

  ResizeGeometry geometry_;
  const InterpolateKernels& interpolate_;
  const ConvertKernels& convert_;
  DataType type_;
  ByteFormat input_format_;
  ByteFormat output_format_;
  float scale_;
  size_t threads_;
};

std::unique_ptr<Workload> make_nearest(KernelContext& context, InstructionSet set) {
  return std::make_unique<Nearest>(context.operation(), set);
}

std::unique_ptr<Workload> make_bilinear(KernelContext& context, InstructionSet set) {
  return std::make_unique<Bilinear>(context, set);
}

int64_t longer_side(const Operation& operation) {
  const Size2& size = operation.as<Resize>().size;
  return std::max(size[0], size[1]);
}

}  // namespace

void add_resize_kernels(const Registrar& registrar) {
  const Rule size = covers_at_most("size", longer_side, kMostTabulatedCells);
  registrar.add<Resize>(
      "nearest", make_nearest,
      {field_in("method", {"Nearest"}), is_channels_last(), size, keeps_quantization()});
  registrar.add<Resize>(
      "bilinear", make_bilinear,
      {field_in("method", {"Bilinear"}), is_channels_last(), size,
       type_in(input(0), {DataType::Float32, DataType::Int8, DataType::UInt8, DataType::Int16})});
}

}  // namespace lamina::cpu
