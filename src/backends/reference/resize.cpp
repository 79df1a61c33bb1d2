#include "lamina/layers/resize.h"

#include <cstring>

#include "lamina/backend/elements.h"
#include "lamina/backend/quantized.h"
#include "layers/extents.h"
#include "layers/resampled_axis.h"
#include "numerics/scratch_plan.h"
#include "reference/image.h"
#include "reference/kernels.h"
#include "reference/numbers.h"

namespace lamina::reference {
namespace {

/// The input's elements around one output element, and the weights of the right and bottom ones.
struct Corners {
  size_t top_left;
  size_t top_right;
  size_t bottom_left;
  size_t bottom_right;
  float across;
  float down;

  /// Interpolates in the type that `value(index)` returns.
  template <class Value>
  auto blend(const Value& value) const {
    using Number = decltype(value(top_left));
    // A cell without weight takes no part, even if it is infinite.
    const auto mix = [](Number a, Number b, Number weight) {
      return weight == 0 ? a : a + ((b - a) * weight);
    };
    return mix(mix(value(top_left), value(top_right), across),
               mix(value(bottom_left), value(bottom_right), across), down);
  }
};

/// Calls `visit(output index, corners)` for each output element.
template <class Visit>
void for_each_output(const Operation& operation, const Visit& visit) {
  const Resize& layer = operation.as<Resize>();
  const Shape& shape = operation.input(0).shape;
  const Image in = Image::of(shape, layer.layout);
  const Image out = Image::of(operation.output().shape, layer.layout);
  const int64_t height = shape[first_spatial_axis(layer.layout)];
  const int64_t width = shape[first_spatial_axis(layer.layout) + 1];
  const auto [rows, columns] = layer.size;
  for (size_t sample = 0; sample < out.samples; ++sample) {
    for (size_t pixel = 0; pixel < out.pixels; ++pixel) {
      checkpoint(out.channels);
      const auto position = static_cast<int64_t>(pixel);
      const ResizeSample y = resize_sample(layer, position / columns, height, rows);
      const ResizeSample x = resize_sample(layer, position % columns, width, columns);
      for (size_t channel = 0; channel < out.channels; ++channel) {
        const auto at = [&](int64_t row, int64_t column) {
          return in.index(sample, static_cast<size_t>((row * width) + column), channel);
        };
        visit(out.index(sample, pixel, channel),
              Corners{at(y.low, x.low), at(y.low, x.high), at(y.high, x.low), at(y.high, x.high),
                      x.weight, y.weight});
      }
    }
  }
}

void copy_nearest(const Operation& operation, const RunContext& run) {
  const size_t size = size_of(operation.output().type);
  for_each_output(operation, [&](size_t index, const Corners& corners) {
    std::memcpy(run.output<std::byte>() + (index * size),
                run.input<std::byte>(0) + (corners.top_left * size), size);
  });
}

void blend_reals(const Operation& operation, const RunContext& run) {
  const ElementReader reader(operation.input(0), run.input(0));
  const ElementWriter writer(operation.output(), run.output());
  for_each_output(operation, [&](size_t index, const Corners& corners) {
    writer.set_real(index, corners.blend([&](size_t at) { return reader.real(at); }));
  });
}

void blend_quantized(const Operation& operation, const RunContext& run) {
  const Quantization& input = operation.input(0).quantization;
  const ElementReader reader(operation.input(0), run.input(0));
  const ElementWriter writer(operation.output(), run.output());
  const Store store = Store::of(operation.output());
  const float scale = input.scale() / operation.output().quantization.scale();
  const auto value = [&](size_t at) {
    return static_cast<float>(reader.integer(at) - input.zero_point());
  };
  for_each_output(operation, [&](size_t index, const Corners& corners) {
    writer.set_integer(index, store(corners.blend(value) * scale));
  });
}

std::unique_ptr<Workload> make_resize(KernelContext& context) {
  const Operation& operation = context.operation();
  const Quantization& quantization = operation.input(0).quantization;
  auto* resize = blend_reals;
  if (operation.as<Resize>().method == ResizeMethod::Bilinear) {
    if (quantization) resize = blend_quantized;
  } else if (quantization == operation.output().quantization) {
    resize = copy_nearest;
  }
  return make_workload([operation, resize](const RunContext& run) { resize(operation, run); });
}

void resample(const Operation& operation, std::span<double> weights, const RunContext& run) {
  const auto& layer = operation.as<Resample>();
  const Shape& shape = operation.input(0).shape;
  const size_t index = resolve_axis(layer.axis, shape.rank());
  const ResampledAxis axis(layer, shape[index]);
  const int64_t outer = shape.elements(0, index);
  const int64_t inner = shape.elements(index + 1, shape.rank());
  const Source input(operation, run, 0);
  const Sink output(operation, run);
  const bool blends = layer.method != Interpolation::Nearest && axis.changes();
  for (int64_t place = 0; place < axis.outputs(); ++place) {
    const auto [first, count] = blends ? axis.weigh(place, weights) : axis.nearest(place);
    for (int64_t i = 0; i < outer * inner; ++i) {
      const int64_t from = (((i / inner * axis.inputs()) + first) * inner) + (i % inner);
      const int64_t to = (((i / inner * axis.outputs()) + place) * inner) + (i % inner);
      if (count == 0) {
        output.set(to, double{layer.outside_value});
      } else if (blends) {
        double sum = 0;
        for (int64_t k = 0; k < count; ++k)
          sum += weights[k] * input.get<double>(from + (k * inner));
        output.set(to, sum);
      } else {
        output.copy(to, input, from);
      }
      checkpoint(weights.size());
    }
  }
}

std::unique_ptr<Workload> make_resample(KernelContext& context) {
  const Operation& operation = context.operation();
  const auto& layer = operation.as<Resample>();
  const Shape& shape = operation.input(0).shape;
  const ResampledAxis axis(layer, shape[resolve_axis(layer.axis, shape.rank())]);
  ScratchPlan scratch;
  const auto weights = scratch.reserve<double>(axis.most_cells());
  return make_workload([=](const RunContext& run) { resample(operation, weights.in(run), run); },
                       scratch.bytes());
}

}  // namespace

void add_resize_kernels(KernelTable& table) {
  table.add<Resize>("resize", {}, make_resize);
  table.add<Resample>("resample", {}, make_resample);
}

}  // namespace lamina::reference
