#include "lamina/layers/resize.h"

#include <cstring>
#include <utility>

#include "cpu/simd/convert.h"
#include "cpu/simd/interpolate.h"
#include "cpu/workloads/nearest_cells.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"

namespace lamina::cpu {
namespace {

/// A line is a row of an image, counted through the batch.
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
      samples.reserve(static_cast<size_t>(output[axis]));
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
};

/// Each input line is resized along its length once, and then serves every output line that
/// lies next to it.
class Bilinear final : public Workload {
 public:
  Bilinear(const KernelContext& context, InstructionSet set)
      : geometry_(context.operation()),
        interpolate_(interpolate_kernels(set)),
        codes_(code_kernels(set, size_of(context.operation().output().type))),
        type_(context.operation().output().type),
        input_elements_(context.operation().input(0).elements()),
        input_format_(code_format(context.operation().input(0))),
        output_format_(code_format(context.operation().output())),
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
    const size_t height = geometry_.rows.size();
    for_row_parts(lines, height, [&](size_t image, Interval rows) {
      const auto first = static_cast<int64_t>(image * geometry_.input_height);
      for (size_t y = rows.begin; y < rows.end; ++y) {
        const auto [low, high, weight] = geometry_.rows[y];
        if (blends_first_) {
          const float* upper = run.input<float>(0) + (first + low) * geometry_.input_line;
          interpolate_.between(upper, upper + (high - low) * geometry_.input_line, weight, source,
                               geometry_.input_line);
          interpolate_.along(source, geometry_.columns, geometry_.channels, top.values);
          std::copy_n(top.values, width, run.output<float>() + (image * height + y) * width);
          continue;
        }
        if (bottom.line == first + low) std::swap(top, bottom);
        stretch(run, first + low, source, top);
        if (high != low) stretch(run, first + high, source, bottom);
        blend(run, top.values, high != low ? bottom.values : top.values, weight,
              image * height + y);
      }
    });
  }

  void blend(const RunContext& run, const float* top, const float* bottom, float weight,
             size_t line) const {
    const size_t width = geometry_.output_line;
    if (type_ == DataType::Float32) {
      interpolate_.between(top, bottom, weight, run.output<float>() + line * width, width);
    } else if (type_ == DataType::Int16) {
      interpolate_.between_to_shorts(top, bottom, weight, scale_, output_format_,
                                     run.output<uint16_t>() + line * width, width);
    } else {
      interpolate_.between_to_bytes(top, bottom, weight, scale_, output_format_,
                                    run.output<uint8_t>() + line * width, width);
    }
  }

  void stretch(const RunContext& run, int64_t line, float* source, Stretched& stretched) const {
    if (std::exchange(stretched.line, line) == line) return;
    const size_t count = geometry_.input_line;
    const size_t first = static_cast<size_t>(line) * count;
    const float* from = source;
    if (type_ != DataType::Float32) {
      codes_.dequantize(run.input<std::byte>(0) + first * size_of(type_), input_format_, 1, source,
                        count);
    } else if (first + padded(count) <= input_elements_) {
      from = run.input<float>(0) + first;
    } else {
      std::memcpy(source, run.input<float>(0) + first, count * sizeof(float));
    }
    interpolate_.along(from, geometry_.columns, geometry_.channels, stretched.values);
  }

  ResizeGeometry geometry_;
  const InterpolateKernels& interpolate_;
  const CodeKernels& codes_;
  DataType type_;
  size_t input_elements_;
  /// Narrow pixels are slow to stretch, so floats whose height shrinks blend their two lines first.
  bool blends_first_ = type_ == DataType::Float32 && geometry_.channels <= 4 &&
                       geometry_.input_height > geometry_.rows.size();
  CodeFormat input_format_;
  CodeFormat output_format_;
  float scale_;
  size_t threads_;
};

std::unique_ptr<Workload> make_nearest(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const Shape& input = operation.input(0).shape;
  const Shape& output = operation.output().shape;
  const size_t pixel = static_cast<size_t>(input[3]) * size_of(operation.output().type);
  const auto cells_along = [&](size_t axis) {
    return NearestCells(
        static_cast<size_t>(input[axis]), static_cast<size_t>(output[axis]), pixel, [&](int64_t i) {
          return resize_sample(operation.as<Resize>(), i, input[axis], output[axis]).low;
        });
  };
  const NearestCells rows = cells_along(1);
  const NearestCells columns = cells_along(2);
  const AxisExtents from = AxisExtents::along(input, 1);
  if (auto repeating = columns.repeating_workload(from.outer * from.length, rows.repeats(), set)) {
    return repeating;
  }
  return make_workload(
      [=, input_line = static_cast<size_t>(input[2]) * pixel](const RunContext& run) {
        const std::span<const int64_t> sources = rows.cells();
        const size_t width = columns.cells().size();
        share_out(run.threads, from.outer * sources.size(), width * pixel / 4,
                  [&](Interval lines, size_t) {
                    for_row_parts(lines, sources.size(), [&](size_t image, Interval part) {
                      for (size_t y = part.begin; y < part.end; ++y) {
                        std::byte* to =
                            run.output<std::byte>() + (image * sources.size() + y) * width * pixel;
                        const size_t line = image * from.length + static_cast<size_t>(sources[y]);
                        if (y > part.begin && sources[y] == sources[y - 1]) {
                          std::memcpy(to, to - width * pixel, width * pixel);
                        } else {
                          columns.copy(run.input<std::byte>(0) + line * input_line, {0, width}, to);
                        }
                      }
                    });
                  });
      });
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
