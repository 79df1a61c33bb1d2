#include "lamina/layers/pooling.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "lamina/backend/elements.h"
#include "lamina/backend/quantized.h"
#include "layers/pooling_geometry.h"
#include "numerics/scratch_plan.h"
#include "reference/image.h"
#include "reference/kernels.h"
#include "reference/numbers.h"

namespace lamina::reference {
namespace {

/// What one output pixel pools.
class Pool {
 public:
  Pool(const Window& window, size_t pixel) : window_(window), point_(window.output_point(pixel)) {
    for (size_t i = 0; i < taps_.size(); ++i) taps_[i] = taps_on_image(window.axes[i], point_[i]);
  }

  int64_t count() const { return taps_[0].count * taps_[1].count * taps_[2].count; }

  int64_t divisor(bool count_padding) const {
    int64_t divisor = 1;
    for (size_t i = 0; i < taps_.size(); ++i) {
      divisor *= counted_taps(window_.axes[i], point_[i], count_padding);
    }
    return divisor;
  }

  /// Calls `visit(input pixel, taps)` for each cell. The taps count from the first on the image.
  template <class Visit>
  void for_each_cell(const Visit& visit) const {
    const auto cell = [&](size_t axis, int64_t tap) {
      return taps_[axis].first_cell + (tap * window_.axes[axis].dilation);
    };
    for (int64_t d = 0; d < taps_[0].count; ++d) {
      for (int64_t h = 0; h < taps_[1].count; ++h) {
        for (int64_t w = 0; w < taps_[2].count; ++w) {
          visit(window_.input_pixel({cell(0, d), cell(1, h), cell(2, w)}), Point{d, h, w});
        }
      }
    }
    checkpoint(static_cast<size_t>(count()));
  }

  int64_t number(const NumberingSteps& steps, const Point& taps) const {
    int64_t number = 0;
    for (size_t i = 0; i < taps_.size(); ++i) {
      number += steps.first(i, taps_[i]) + (taps[i] * steps.next(i, window_.axes[i].dilation));
    }
    return number;
  }

 private:
  const Window& window_;
  Point point_;
  std::array<WindowTaps, 3> taps_{};
};

class Pooling final : public Workload {
 public:
  template <class T>
  Pooling(const Operation& operation, const T& layer)
      : input_(operation.input(0)),
        output_(operation.output()),
        in_(Image::of(input_.shape, layer.layout)),
        out_(Image::of(output_.shape, layer.layout)),
        function_(layer.function),
        count_padding_(layer.count_padding),
        window_{pooled_axes(layer, input_.shape)} {}

  void run(const RunContext& run) const override {
    const ElementReader reader(input_, run.input(0));
    const ElementWriter writer(output_, run.output());
    for (size_t sample = 0; sample < out_.samples; ++sample) {
      for (size_t pixel = 0; pixel < out_.pixels; ++pixel) {
        const Pool pool(window_, pixel);
        const int64_t divisor = pool.divisor(count_padding_);
        for (size_t channel = 0; channel < out_.channels; ++channel) {
          const size_t index = out_.index(sample, pixel, channel);
          if (pool.count() == 0) {
            writer.set_real(index, 0);
          } else {
            store(writer, index, fold(reader, pool, sample, channel), divisor);
          }
        }
      }
    }
  }

 private:
  /// The maximum, the sum or the sum of squares. The first two are in stored units.
  double fold(const ElementReader& reader, const Pool& pool, size_t sample, size_t channel) const {
    double total = function_ == PoolingFunction::Max ? -std::numeric_limits<double>::infinity() : 0;
    pool.for_each_cell([&](size_t pixel, const Point&) {
      total = combine(total, reader, in_.index(sample, pixel, channel));
    });
    return total;
  }

  double combine(double total, const ElementReader& reader, size_t index) const {
    if (function_ == PoolingFunction::L2) return total + (reader.real(index) * reader.real(index));
    const double value = reader.stored(index) - input_.quantization.zero_point();
    return function_ == PoolingFunction::Max ? maximum(total, value) : total + value;
  }

  void store(const ElementWriter& writer, size_t index, double total, int64_t divisor) const {
    if (function_ == PoolingFunction::Max) divisor = 1;
    const double mean = total / static_cast<double>(divisor);
    if (function_ == PoolingFunction::L2) {
      writer.set_real(index, std::sqrt(mean));
    } else if (output_.is_quantized()) {
      const float scale =
          mean_scale(input_.quantization.scale(), output_.quantization.scale(), divisor);
      writer.set_integer(index, Store::of(output_)(static_cast<float>(total) * scale));
    } else {
      writer.set_real(index, mean);
    }
  }

  TensorInfo input_;
  TensorInfo output_;
  Image in_;
  Image out_;
  PoolingFunction function_;
  bool count_padding_;
  Window window_;
};

template <class T>
std::unique_ptr<Workload> make_pooling(KernelContext& context) {
  return std::make_unique<Pooling>(context.operation(), context.operation().as<T>());
}

void find_maxima(const Operation& operation, const RunContext& run) {
  const auto& layer = operation.as<ArgMaxPooling>();
  const Image in = Image::of(operation.input(0).shape, layer.layout);
  const Image out = Image::of(operation.output().shape, layer.layout);
  const Window window{pooled_axes(layer, operation.input(0).shape)};
  const auto steps =
      NumberingSteps::of(layer.numbering, window.axes, static_cast<int64_t>(in.channels));
  const ElementReader reader(operation.input(0), run.input(0));
  const ElementWriter writer(operation.output(), run.output());
  for (size_t plane = 0; plane < out.samples * out.channels; ++plane) {
    const size_t sample = plane / out.channels;
    const size_t channel = plane % out.channels;
    for (size_t pixel = 0; pixel < out.pixels; ++pixel) {
      const Pool pool(window, pixel);
      int64_t found = -1;
      double best = 0;
      pool.for_each_cell([&](size_t cell, const Point& taps) {
        const double value = reader.stored(in.index(sample, cell, channel));
        if (found >= 0 && (value <= best || std::isnan(best))) return;
        best = value;
        found = (static_cast<int64_t>(plane) * steps.channel) + pool.number(steps, taps);
      });
      writer.set_integer(out.index(sample, pixel, channel), found);
    }
  }
}

void unpool(const Operation& operation, const RunContext& run) {
  const Source values(operation, run, 0);
  const Source indices(operation, run, 1);
  const Sink output(operation, run);
  const int64_t size = operation.output().shape.elements();
  std::memset(run.output(), 0, operation.output().bytes());
  for (int64_t i = 0, count = operation.input(0).shape.elements(); i < count; ++i) {
    output.set(checked_index(indices.get<int64_t>(i), 0, size), values.get<double>(i));
    checkpoint(1);
  }
}

template <void (*kFunction)(const Operation&, const RunContext&)>
std::unique_ptr<Workload> make_from_operation(KernelContext& context) {
  return make_workload(
      [operation = context.operation()](const RunContext& run) { kFunction(operation, run); });
}

/// The cell that a tap of a window lies on, or -1 in the padding. Both count row by row.
int64_t unfolded_cell(std::span<const WindowAxis> axes, int64_t tap, int64_t window) {
  if (axes.empty()) return 0;
  const WindowAxis& axis = axes.back();
  const int64_t outer =
      unfolded_cell(axes.first(axes.size() - 1), tap / axis.size, window / axis.output);
  const int64_t cell =
      (window % axis.output * axis.stride) + (tap % axis.size * axis.dilation) - axis.pad_before;
  return outer < 0 || cell < 0 || cell >= axis.input ? -1 : (outer * axis.input) + cell;
}

template <class Number>
std::unique_ptr<Workload> make_col2im_as(const Operation& operation) {
  const auto& layer = operation.as<Col2Im>();
  std::vector<WindowAxis> axes;
  for (size_t axis = 0; axis < layer.image.size(); ++axis)
    axes.push_back(unfolded_axis(layer, axis));
  ScratchPlan scratch;
  const int64_t cells = Shape(layer.image).elements();
  const auto image = scratch.reserve<Number>(static_cast<size_t>(cells));
  const int64_t taps = Shape(layer.window).elements();
  const auto fold = [=](const RunContext& run) {
    const Source columns(operation, run, 0);
    const Sink output(operation, run);
    const std::span<Number> sums = image.in(run);
    const int64_t windows = operation.input(0).shape[2];
    for (int64_t plane = 0; plane < operation.output().shape.elements(0, 2); ++plane) {
      std::ranges::fill(sums, 0);
      for (int64_t i = 0; i < taps * windows; ++i) {
        checkpoint(axes.size());
        const int64_t cell = unfolded_cell(axes, i / windows, i % windows);
        if (cell < 0) continue;
        sums[cell] = plus(sums[cell], columns.get<Number>((plane * taps * windows) + i));
      }
      for (int64_t cell = 0; cell < cells; ++cell) output.set((plane * cells) + cell, sums[cell]);
    }
  };
  return make_workload(fold, scratch.bytes());
}

std::unique_ptr<Workload> make_col2im(KernelContext& context) {
  const Operation& operation = context.operation();
  return is_float(operation.output().type) ? make_col2im_as<double>(operation)
                                           : make_col2im_as<int64_t>(operation);
}

}  // namespace

void add_pooling_kernels(KernelTable& table) {
  table.add<Pooling2d>("pooling", {}, make_pooling<Pooling2d>);
  table.add<Pooling3d>("pooling", {}, make_pooling<Pooling3d>);
  table.add<ArgMaxPooling>("arg max pooling", {}, make_from_operation<find_maxima>);
  table.add<MaxUnpooling>("unpooling", {}, make_from_operation<unpool>);
  table.add<Col2Im>("col2im", {}, make_col2im);
}

}  // namespace lamina::reference
