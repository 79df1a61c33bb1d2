#include "lamina/layers/compressed.h"

#include <cmath>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"

namespace lamina::conformance {
namespace {

DataType zero_point_type(DataType codes) {
  return range_of(codes).min < 0 ? DataType::Int8 : DataType::UInt8;
}

Values any_code(DataType type) { return whole(range_of(type).min, range_of(type).max); }

/// Sums of like extremes are what overflows a narrow accumulator.
Values data_values(Draft& draft) {
  if (draft.style() != Style::Extreme || draft.flip())
    return draft.one_in(6) ? positive() : Values{};
  return draft.flip() ? Values{1.99, 2} : Values{-2, -1.99};
}

void decompress(Draft& draft) {
  const bool is_signed = draft.kind().type == DataType::Int8;
  const DataType narrow = is_signed ? DataType::Int4 : DataType::UInt4;
  const DataType type = draft.flip() ? narrow : draft.kind().type;
  const Shape shape = draft.shape(1, 4);
  Decompress layer{.axis = draft.spelled(
                       draft.flip() ? shape.rank() - 1 : draft.below(shape.rank()), shape.rank()),
                   .block = draft.pick({0, 0, 1, 3, 8, 16, 32, 32})};
  const std::vector<TensorId> inputs = any_codes(draft, type, shape, layer);
  draft.add(layer, inputs);
}

void dynamic_quantize(Draft& draft) {
  const Values values = draft.pick({Values{}, Values{}, anything(), positive(), Values{-3, -1},
                                    Values{0, draft.is_chain() ? 1.0 : 0.0}, Values{-0.01, 90}});
  draft.add(DynamicQuantize{}, {draft.input(draft.shape(), values)});
}

void compressed_dense(Draft& draft) {
  Shape shape = Shape::unknown(draft.pick<size_t>({0, 1, 1, 1, 1, 2, 3}));
  int64_t room = draft.by_size(4, 50, 50);
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    shape[axis] = draft.one_in(3) ? 1 : draft.between(1, draft.flip() ? room : (room + 5) / 6);
    room /= shape[axis];
    if (draft.one_in(50)) shape[axis] = 0;
  }
  const int64_t blocks = draft.between(1, draft.by_size(2, 5, 20));
  const int64_t ragged = draft.is_large() ? draft.between(200, 700) : draft.extent();
  shape.push_back(draft.flip() ? 32 * blocks : ragged);
  if (draft.one_in(60)) shape[shape.rank() - 1] = 0;
  const TensorId input = draft.input(shape, data_values(draft));
  add_compressed_dense(draft, input, draft.is_large() ? draft.between(30, 130) : draft.extent(65));
}

void compressed_convolution(Draft& draft) {
  const Layout layout = any_layout(draft);
  const int64_t groups = draft.one_in(5) ? draft.between(2, 4) : 1;
  const int64_t inputs = groups * std::max<int64_t>(any_channels(draft) / groups, 1);
  const int64_t outputs = groups * std::max<int64_t>(any_channels(draft) / groups, 1);
  const Shape shape = image_shape(draft, layout, 2, inputs);
  const Window window = any_window(draft, shape, layout);
  add_compressed_convolution(draft, draft.input(shape, data_values(draft)), layout, window, outputs,
                             groups);
}

void compressed_lstm(Draft& draft) {
  const int64_t steps = draft.pick({1, 1, 1, 2, 2, 3});
  const int64_t samples = draft.pick({1, 1, 2, 5});
  const int64_t depth = draft.is_large() ? draft.between(60, 300) : draft.extent();
  const int64_t units = draft.is_large() ? draft.between(30, 70) : draft.extent(33);
  std::vector<TensorId> inputs{
      draft.input({steps, samples, depth}), draft.operand({samples, units}, {-1, 1}),
      draft.operand({samples, units}), draft.weight_of({{4 * units}}, {-1, 1})};
  for (const int64_t rows : {depth, units}) {
    const DataType type = draft.any_kind(kBytes).type;
    // With larger weights, the bound would say nothing after the second step.
    const Values scales = scale_values(draft, type, 16 * rows * rows);
    inputs.insert(inputs.end(), {draft.weight_of({{rows, 4 * units}, type}, any_code(type)),
                                 draft.weight_of({{4 * units}}, scales),
                                 draft.weight_of({{4 * units}, type}, code_values(draft, type))});
  }
  draft.add(CompressedLstm{draft.flip()}, inputs);
}

/// Some are exact in 16 bits, as those of a model that was trained so are.
TensorId any_scales(Draft& draft, const Shape& shape, const Values& values) {
  if (!draft.one_in(3)) return draft.weight_of({shape}, values);
  const TensorInfo halves{shape, draft.pick({DataType::Float16, DataType::BFloat16})};
  return draft.literal(draw_tensor(halves, values, draft.style(),
                                   Random(static_cast<uint64_t>(draft.between(0, INT32_MAX))))
                           .converted(DataType::Float32));
}

}  // namespace

Values code_values(Draft& draft, DataType type) {
  if (draft.style() != Style::Extreme || draft.one_in(3)) return any_code(type);
  const int64_t end = draft.flip() ? range_of(type).min : range_of(type).max;
  return whole(end, end);
}

Values scale_values(Draft& draft, DataType type, int64_t depth) {
  const double limit = (is_4_bit(type) ? 0.25 : 0x1p-6) / std::sqrt(static_cast<double>(depth) + 1);
  return {draft.one_in(3) ? -limit : limit / 4, limit};
}

std::vector<TensorId> any_codes(Draft& draft, DataType type, const Shape& shape,
                                Decompress& layer) {
  Shape blocks = shape;
  const size_t axis = (static_cast<size_t>(layer.axis) + shape.rank()) % shape.rank();
  blocks[axis] = layer.block == 0 ? 1 : (shape[axis] + layer.block - 1) / layer.block;
  // A model's input cannot have 4 bits.
  const Values values = code_values(draft, type);
  std::vector<TensorId> inputs{
      is_4_bit(type) ? draft.constant_of({shape, type}, values)
                     : draft.weight_of({shape, type}, values),
      draft.one_in(10) ? kAbsent
                       : any_scales(draft, blocks, scale_values(draft, type, shape[axis])),
      draft.one_in(3) ? draft.weight_of({blocks, zero_point_type(type)}, code_values(draft, type))
                      : kAbsent};
  const auto [low, high] = range_of(type);
  layer.zero_point =
      draft.one_in(3) ? draft.small(low, high) : static_cast<int32_t>(low + high + 1) / 2;
  return inputs;
}

TensorId add_compressed_dense(Draft& draft, TensorId input, int64_t outputs) {
  using enum DataType;
  CompressedFullyConnected layer{.inputs_major = draft.flip()};
  const int64_t depth = draft.shape_of(input).back();
  const Shape shape = layer.inputs_major ? Shape{depth, outputs} : Shape{outputs, depth};
  const TensorId bias = draft.one_in(3) ? kAbsent : draft.weight_of({{outputs}}, {-1, 1});
  if (draft.one_in(6)) {
    const double limit = 2 / std::sqrt(static_cast<double>(depth) + 1);
    const TensorInfo halves{shape, draft.pick({Float16, BFloat16})};
    return draft.add(layer, {input, draft.weight_of(halves, {-limit, limit}), bias});
  }
  layer.input_quantization = draft.any<InputQuantization>();
  DataType type = draft.pick({Int8, UInt8});
  if (layer.input_quantization <= InputQuantization::ByBlock) {
    if (!draft.one_in(3)) type = draft.pick({Int4, UInt4});
    layer.block = layer.input_quantization == InputQuantization::ByBlock
                      ? draft.pick({0, 32, 32, 32, 64, 96, 128})
                      : draft.pick({0, 0, 5, 8, 16, 24, 32, 32, 32, 64, 128});
  }
  Decompress coding{layer.inputs_major ? 0 : 1, layer.block};
  const std::vector<TensorId> codes = any_codes(draft, type, shape, coding);
  layer.zero_point = coding.zero_point;
  return draft.add(layer, {input, codes[0], bias, codes[1], codes[2]});
}

TensorId add_compressed_convolution(Draft& draft, TensorId image, Layout layout,
                                    const Window& window, int64_t outputs, int64_t groups) {
  auto layer = windowed<CompressedConvolution2d>(window, layout);
  layer.groups = static_cast<int32_t>(groups);
  layer.by_sample = draft.one_in(3);
  const int64_t inputs = draft.shape_of(image)[channel_axis(4, layout)] / groups;
  const Shape shape = layout == Layout::ChannelsLast
                          ? Shape{outputs, window.size[0], window.size[1], inputs}
                          : Shape{outputs, inputs, window.size[0], window.size[1]};
  const DataType type = draft.any_kind(kBytes).type;
  const Values scales = scale_values(draft, type, shape.elements(1, 4));
  return draft.add(
      layer,
      {image, draft.weight_of({shape, type}, code_values(draft, type)),
       draft.one_in(3) ? kAbsent : draft.weight_of({{outputs}}, {-1, 1}),
       draft.one_in(10) ? kAbsent : draft.weight_of({{outputs}}, scales),
       draft.one_in(3) ? kAbsent : draft.weight_of({{outputs}, type}, code_values(draft, type))});
}

void add_compressed_generators(GeneratorTable& table) {
  table.add<Decompress>(kBytes, decompress, decompression_bound, 4);
  table.add<DynamicQuantize>(kFloat32, dynamic_quantize, moved_bound, 3);
  table.add<CompressedFullyConnected>(kFloat32, compressed_dense, compressed_product_bound, 16);
  table.add<CompressedConvolution2d>(kFloat32, compressed_convolution, compressed_product_bound, 6);
  table.add<CompressedLstm>(kFloat32, compressed_lstm, compressed_lstm_bound, 2);
}

}  // namespace lamina::conformance
