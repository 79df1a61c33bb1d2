#include "lamina/layers/signal.h"

#include "conformance/generators.h"

namespace lamina::conformance {
namespace {

/// Powers of two, products of the other radices, and lengths with larger prime factors.
int64_t any_transform_length(Draft& draft) {
  if (draft.is_large()) return draft.pick({400, 441, 512, 1000, 1009, 2048});
  return draft.flip() ? draft.between(1, draft.by_size(12, 130, 0))
                      : draft.pick({2, 8, 16, 20, 64, 75, 96, 128, 200, 256});
}

void fourier_transform(Draft& draft) {
  FourierTransform layer{any_transform_length(draft), draft.one_in(3), draft.flip()};
  int64_t samples = draft.one_in(3) ? draft.between(0, layer.length + 3) : layer.length;
  if (!layer.inverse && draft.one_in(3)) {
    layer.frame_step = draft.between(1, layer.length + 1);
    samples = layer.length + draft.between(0, 4 * layer.frame_step);
  }
  Shape shape;
  for (int64_t axes = draft.between(0, 2); axes > 0; --axes) {
    shape.push_back(draft.between(draft.one_in(20) ? 0 : 1, draft.by_size(2, 3, 6)));
  }
  shape.push_back(samples);
  shape.push_back(draft.between(1, 2));
  const TensorId signal = draft.input(shape);
  draft.add(layer,
            {signal, !layer.inverse && draft.flip() ? draft.operand({layer.length}) : kAbsent});
}

void complex_abs(Draft& draft) {
  Shape shape = draft.shape(0, 5);
  shape.push_back(2);
  draft.add(ComplexAbs{}, {draft.input(shape, anything())});
}

}  // namespace

void add_signal_generators(GeneratorTable& table) {
  table.add<FourierTransform>(kFloats, fourier_transform, fourier_bound, 3);
  table.add<ComplexAbs>(kFloats, complex_abs, complex_abs_bound);
}

}  // namespace lamina::conformance
