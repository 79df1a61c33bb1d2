#include "lamina/layers/pooling.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lamina/backend/elements.h"
#include "lamina/backend/quantized.h"
#include "reference/image.h"
#include "reference/kernels.h"
#include "reference/numbers.h"

namespace lamina::reference {
namespace {

/// Input cells along one axis, a dilation apart.
struct Cells {
  int64_t first;
  int64_t count;
};

/// The cells of an output's window from `begin` up to `end`. A window may be far larger than the
/// image, so they are worked out rather than searched for.
Cells cells_within(const WindowAxis& axis, int64_t output, int64_t begin, int64_t end) {
  const int64_t start = (output * axis.stride) - axis.pad_before;
  const auto taps_before = [&](int64_t cell) {
    const int64_t distance = std::max<int64_t>(cell - start, 0);
    return std::min(divide_rounding_up(distance, axis.dilation), axis.size);
  };
  return {start + (taps_before(begin) * axis.dilation), taps_before(end) - taps_before(begin)};
}

/// What one output pixel pools.
struct Pool {
  std::array<Cells, 3> cells{};
  int64_t count = 1;
  int64_t divisor = 1;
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
        count_padding_(layer.count_padding) {
    for (size_t axis = 0; axis < layer.window.size(); ++axis) {
      const int64_t extent = input_.shape[first_spatial_axis(layer.layout) + axis];
      window_.spatial(axis, layer.window.size()) =
          window_axis(layer, axis, extent, layer.window[axis]);
    }
  }

  void run(const RunContext& run) const override {
    const ElementReader reader(input_, run.input(0));
    const ElementWriter writer(output_, run.output());
    for (size_t sample = 0; sample < out_.samples; ++sample) {
      for (size_t pixel = 0; pixel < out_.pixels; ++pixel) {
        const Pool pool = pool_at(pixel);
        for (size_t channel = 0; channel < out_.channels; ++channel) {
          const size_t index = out_.index(sample, pixel, channel);
          if (pool.count == 0) {
            writer.set_real(index, 0);
          } else {
            store(writer, index, fold(reader, pool, sample, channel), pool.divisor);
            checkpoint(static_cast<size_t>(pool.count));
          }
        }
      }
    }
  }

 private:
  Pool pool_at(size_t pixel) const {
    const Point point = window_.output_point(pixel);
    Pool pool;
    for (size_t i = 0; i < point.size(); ++i) {
      const WindowAxis& axis = window_.axes[i];
      pool.cells[i] = cells_within(axis, point[i], 0, axis.input);
      const Cells padded =
          cells_within(axis, point[i], -axis.pad_before, axis.input + axis.pad_after);
      pool.count *= pool.cells[i].count;
      pool.divisor *= count_padding_ ? padded.count : pool.cells[i].count;
    }
    return pool;
  }

  /// The maximum, the sum or the sum of squares. The first two are in stored units.
  double fold(const ElementReader& reader, const Pool& pool, size_t sample, size_t channel) const {
    const auto cell = [&](size_t axis, int64_t tap) {
      return pool.cells[axis].first + (tap * window_.axes[axis].dilation);
    };
    double total = function_ == PoolingFunction::Max ? -std::numeric_limits<double>::infinity() : 0;
    for (int64_t d = 0; d < pool.cells[0].count; ++d) {
      for (int64_t h = 0; h < pool.cells[1].count; ++h) {
        for (int64_t w = 0; w < pool.cells[2].count; ++w) {
          const size_t pixel = window_.input_pixel({cell(0, d), cell(1, h), cell(2, w)});
          total = combine(total, reader, in_.index(sample, pixel, channel));
        }
      }
    }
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

}  // namespace

void add_pooling_kernels(KernelTable& table) {
  table.add<Pooling2d>("pooling", {}, make_pooling<Pooling2d>);
  table.add<Pooling3d>("pooling", {}, make_pooling<Pooling3d>);
}

}  // namespace lamina::reference
