#include "lamina/layers/conversion.h"

#include "conformance/generators.h"

namespace lamina::conformance {
namespace {

constexpr Kinds kAnyQuantized = kQuantized | only(DataType::UInt16, true);

/// Now and then with a scale for each index along an axis.
Quantization any_quantization(Draft& draft, DataType type, const Shape& shape) {
  const size_t axis = shape.rank() > 0 ? draft.below(shape.rank()) : 0;
  const bool is_per_axis = shape.rank() > 0 && shape[axis] > 0 && draft.one_in(4);
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  for (int64_t channel = 0; channel < (is_per_axis ? shape[axis] : 1); ++channel) {
    const Quantization one = input_quantization(type, {}, draft.style(), draft);
    scales.push_back(one.scale());
    zero_points.push_back(one.zero_point());
  }
  return {scales, zero_points, axis};
}

void quantize(Draft& draft) {
  const Shape shape = draft.shape();
  const DataType type = draft.any_kind(draft.flip() ? kQuantized8 : kAnyQuantized).type;
  const TensorId input = draft.input(shape, anything());
  draft.add(
      Quantize{type, draft.flip() ? draft.fit(input, type) : any_quantization(draft, type, shape)},
      {input});
}

void dequantize(Draft& draft) {
  TensorInfo info{draft.shape(), draft.kind().type};
  if (draft.kind().quantized) info.quantization = any_quantization(draft, info.type, info.shape);
  const Dequantize layer{draft.one_in(4) ? draft.any_kind(kFloats).type : DataType::Float32};
  draft.add(layer, {draft.input_of(info, draft.kind().quantized ? Values{} : anything())});
}

void cast(Draft& draft) {
  const Kinds usual = kFloat32 | kIndices;
  const Cast layer{draft.any_kind(draft.flip() ? usual : kFloats | kIntegers | kBool).type};
  draft.add(layer, {draft.input(draft.shape(), anything(-300, 300))});
}

/// Only to integers, whose every bit pattern can be compared.
void bitcast(Draft& draft) {
  const Kind to = draft.any_kind(kIntegers | kQuantized);
  Shape shape = draft.shape(0, 5);
  const size_t parts = size_of(to.type) / size_of(draft.kind().type);
  if (parts > 1) shape.push_back(static_cast<int64_t>(parts));
  const Bitcast layer{to.type, draft.describe(to, {}).quantization};
  draft.add(layer, {draft.input(shape, anything())});
}

template <class Conversion>
void convert(Draft& draft) {
  draft.add(Conversion{}, {draft.input(draft.shape(), anything())});
}

void fake_quantization(Draft& draft) {
  const FakeQuantization layer{.min = draft.pick({-6.0F, 0.0F, draft.real(-3, 0.5)}),
                               .max = draft.pick({6.0F, draft.real(1, 3)}),
                               .bits = draft.pick({8, 8, 2, 4, 16}),
                               .narrow_range = draft.flip()};
  draft.add(layer, {draft.input(draft.shape(), {-7, 7})});
}

}  // namespace

void add_conversion_generators(GeneratorTable& table) {
  table.add<Quantize>(kFloats | kAnyQuantized, quantize, conversion_bound, 4);
  table.add<Dequantize>(kAnyQuantized | only(DataType::Int32, true) | kFloat16, dequantize,
                        conversion_bound, 3);
  table.add<Cast>(kAll, cast, conversion_bound, 2);
  table.add<Bitcast>(kNumbers, bitcast, moved_bound);
  table.add<ConvertFp16ToFp32>(kFloat16, convert<ConvertFp16ToFp32>, conversion_bound);
  table.add<ConvertFp32ToFp16>(kFloat32, convert<ConvertFp32ToFp16>, conversion_bound);
  table.add<FakeQuantization>(kFloats, fake_quantization, staircase_bound);
}

}  // namespace lamina::conformance
