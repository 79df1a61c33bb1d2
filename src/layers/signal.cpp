#include "lamina/layers/signal.h"

#include <algorithm>
#include <cmath>

#include "layers/arithmetic.h"
#include "layers/define.h"

namespace lamina {
namespace {

Outputs infer(const FourierTransform& layer, const Operands& in) {
  in.require_float(0);
  in.require_rank_at_least(0, 2);
  require_at_least(layer.length, 1, "the length");
  require_at_least(layer.frame_step, 0, "the frame step");
  if (layer.inverse && (layer.frame_step != 0 || in.has(1))) {
    invalid("an inverse transform has a window or frames");
  }
  in.require_same_type(1);
  in.require_shape(1, {layer.length});
  const Shape& signal = in[0].shape;
  in.require(signal.back() == 1 || signal.back() == 2 || signal.back() == kUnknown, 0,
             "a last axis of 1 or 2 parts");
  const int64_t samples = signal[signal.rank() - 2];
  Shape shape(signal.extents().first(signal.rank() - 2));
  if (layer.frame_step != 0) {
    if (samples != kUnknown && samples < layer.length) {
      invalid("a frame of {} samples does not fit in {}", layer.length, samples);
    }
    shape.push_back(samples == kUnknown ? kUnknown
                                        : ((samples - layer.length) / layer.frame_step) + 1);
  }
  shape.push_back(layer.one_sided && !layer.inverse ? (layer.length / 2) + 1 : layer.length);
  shape.push_back(layer.one_sided && layer.inverse ? 1 : 2);
  return {in.computed(shape)};
}

double butterfly_work(const Operation& operation) {
  const auto length = static_cast<double>(operation.as<FourierTransform>().length);
  return 4 * std::log2(length) * static_cast<double>(operation.output().elements());
}

AxisSources signal_batch(const Operation& operation, size_t, size_t axis) {
  return kept_if(axis + 2 < operation.input(0).shape.rank(), axis);
}

Outputs infer(const ComplexAbs&, const Operands& in) {
  in.require_float(0);
  in.require_rank_at_least(0, 1);
  const Shape& shape = in[0].shape;
  in.require(shape.back() == 2 || shape.back() == kUnknown, 0, "a last axis of 2 parts");
  return {in.computed(Shape(shape.extents().first(shape.rank() - 1)))};
}

}  // namespace

LAMINA_DEFINE_LAYER(FourierTransform, .inputs = {"input", optional_slot("window")},
                    .extra_work = butterfly_work, .axis_sources = signal_batch);
LAMINA_DEFINE_LAYER(ComplexAbs, .axis_sources = keeps_shape);

}  // namespace lamina
