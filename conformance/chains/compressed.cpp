// Compressed weights as files spell them, which simplification keeps small, and the layers that a
// backend may fuse with a compressed product.

#include "lamina/layers/compressed.h"

#include "conformance/generators.h"
#include "conformance/layers/parts.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"

namespace lamina::conformance {
namespace {

/// A matrix that is just large enough to stay compressed.
Shape large_matrix(Draft& draft) {
  const int64_t columns = draft.flip() ? 32 * draft.between(4, 12) : draft.between(130, 400);
  return {(65'536 / columns) + draft.between(1, 9), columns};
}

/// Constant floats of the case's kind that are stored in fewer bits. Their blocks mostly run along
/// `axis`. For float16, scales are powers of two, since a product need not round its weights.
TensorId stored_matrix(Draft& draft, const Shape& shape, size_t axis) {
  using enum DataType;
  const DataType wanted = draft.kind().type;
  const Values values{-0.1, 0.1};
  if (draft.one_in(6)) axis = 1 - axis;
  if (draft.one_in(4)) {
    if (wanted == Float16) return draft.constant(shape, values);
    const TensorInfo halves{shape, draft.pick({Float16, BFloat16})};
    return draft.add(Cast{wanted}, {draft.constant_of(halves, values)});
  }
  if (draft.one_in(3)) {
    const DataType type = draft.any_kind(kBytes).type;
    std::vector<float> scales;
    std::vector<int32_t> zero_points;
    for (int64_t channel = draft.flip() ? shape[1 - axis] : 1; channel > 0; --channel) {
      const Quantization one = input_quantization(
          type, values, wanted == Float16 ? Style::Coarse : draft.style(), draft);
      scales.push_back(one.scale());
      zero_points.push_back(one.zero_point());
    }
    const TensorInfo stored{shape, type, Quantization(scales, zero_points, 1 - axis)};
    return draft.add(Dequantize{wanted}, {draft.constant_of(stored, values)});
  }
  const DataType type = draft.pick({Int4, UInt4, Int8, UInt8});
  Decompress layer{static_cast<int32_t>(axis), draft.pick({0, 16, 32, 32, 128})};
  std::vector<TensorId> codes = any_codes(draft, type, shape, layer);
  if (wanted == Float16 && codes[1] != kAbsent)
    codes[1] = draft.constant_of(draft.info(codes[1]), {0x1p-8, 0x1p-8});
  const TensorId floats = draft.add(layer, codes);
  return wanted == Float32 ? floats : draft.add(Cast{wanted}, {floats});
}

void compressed_weights(Draft& draft) {
  const Shape shape = large_matrix(draft);
  const size_t depth = draft.below(2);
  const TensorId x = draft.input({draft.between(1, 3), shape[depth]});
  TensorId weights = stored_matrix(draft, shape, depth);
  const bool is_moved = draft.one_in(3);
  if (is_moved) weights = draft.add(Transpose{{1, 0}}, {weights});
  const TensorId y = draft.add(BatchMatMul{.transpose_b = (depth == 1) != is_moved}, {x, weights});
  if (draft.flip())
    draft.add(ElementwiseBinary{BinaryOperation::Add}, {y, draft.constant({shape[1 - depth]})});
}

void compressed_table(Draft& draft) {
  const Shape shape = large_matrix(draft);
  const size_t axis = draft.one_in(5) ? 1 : 0;
  const TensorInfo places{draft.pick({Shape{}, Shape{5}, Shape{2, 3}}),
                          draft.any_kind(kIndices).type};
  const TensorId indices =
      draft.input_of(places, {.pattern = Values::Pattern::Indices, .extents = {shape[axis]}});
  const TensorId rows = draft.add(Gather{static_cast<int32_t>(axis)},
                                  {stored_matrix(draft, shape, 1 - axis), indices});
  draft.expose(rows);
  draft.add(ElementwiseBinary{BinaryOperation::Add}, {rows, draft.input(draft.shape_of(rows))});
}

/// A run can have 4-bit tensors only between layers.
void half_bytes(Draft& draft) {
  const Shape shape = draft.shape(0, 4);
  const DataType type = draft.pick({DataType::Int4, DataType::UInt4});
  TensorId codes = draft.add(Bitcast{type}, {draft.input(shape, anything(-13, 13))});
  if (draft.flip()) codes = draft.add(Reshape{{shape.elements(), 2}}, {codes});
  if (draft.one_in(3)) {
    draft.add(Bitcast{draft.any_kind(kBytes).type}, {codes});
    return;
  }
  if (draft.flip()) codes = draft.add(Reshape{{2, shape.elements()}}, {codes});
  draft.add(Decompress{.zero_point = draft.small(0, 7)}, {codes});
}

void compressed_and_more(Draft& draft) {
  const int64_t outputs = any_channels(draft);
  TensorId y = kAbsent;
  if (draft.one_in(3)) {
    const Shape shape = image_shape(draft, Layout::ChannelsLast);
    const Window window = any_window(draft, shape, Layout::ChannelsLast);
    y = add_compressed_convolution(draft, draft.input(shape), Layout::ChannelsLast, window,
                                   outputs);
  } else {
    const Shape shape{draft.extent(17), draft.flip() ? 64 : draft.extent()};
    y = add_compressed_dense(draft, draft.input(shape), outputs);
  }
  for (int64_t links = draft.between(1, 3); links > 0; --links) {
    if (draft.one_in(12)) draft.expose(y);
    const size_t link = draft.below(5);
    if (link == 0) {
      using enum ActivationFunction;
      y = draft.add(any_activation(draft, draft.pick({Clamp, Relu, Gelu, Swish})), {y});
    } else if (link == 1) {
      y = draft.add(ElementwiseBinary{BinaryOperation::Add}, {draft.input(draft.shape_of(y)), y});
    } else if (link == 2) {
      y = add_compressed_dense(draft, y, outputs);
    } else {
      const ElementwiseBinary layer{link == 3 ? BinaryOperation::Add : BinaryOperation::Mul};
      y = draft.add(layer, {y, draft.constant({outputs})});
    }
  }
}

/// Products of one input, with other layers between them.
void shared_input(Draft& draft) {
  const TensorId x =
      draft.input(draft.flip() ? Shape{1, 1, 64}
                               : Shape{draft.between(1, 2), draft.extent(17), draft.extent()});
  const bool is_compressed = !draft.one_in(3);
  for (int64_t products = draft.between(2, 4); products > 0; --products) {
    const int64_t outputs = draft.extent(129);
    TensorId y = is_compressed ? add_compressed_dense(draft, x, outputs)
                               : add_fully_connected(draft, x, outputs);
    if (draft.flip()) {
      using enum ActivationFunction;
      y = draft.add(any_activation(draft, draft.pick({Relu, Gelu, Swish})), {y});
    }
    if (products > 1) draft.expose(y);
  }
}

/// One product of a dynamically quantised model. CpuRef works out the one layer, and the backend is
/// given the pieces.
class DynamicPieces {
 public:
  DynamicPieces(Draft& draft, TensorId input)
      : draft_(draft),
        input_(input),
        pieces_(draft.restate()),
        quantized_(pieces_.add_multi(DynamicQuantize{}, {input})) {}

  void add_dense(int64_t outputs) {
    const int64_t depth = draft_.shape_of(input_).back();
    draw({depth, outputs}, outputs);
    const CompressedFullyConnected layer{.inputs_major = true,
                                         .input_quantization = InputQuantization::ByTensor};
    draft_.add(layer, fused_inputs({1, outputs}));
    scale(pieces_.add(MatMulInteger{}, {quantized_[0], pieces_.add_constant(codes_), quantized_[2],
                                        pieces_.add_constant(zero_points_)}),
          {outputs});
  }

  void add_convolution(const Window& window, int64_t outputs, int32_t groups) {
    draw({outputs, draft_.shape_of(input_)[1] / groups, window.size[0], window.size[1]}, outputs);
    auto fused = windowed<CompressedConvolution2d>(window, Layout::ChannelsFirst);
    auto plain = windowed<Convolution2d>(window, Layout::ChannelsFirst);
    fused.groups = plain.groups = groups;
    draft_.add(fused, fused_inputs({outputs}));
    const TensorId filters =
        centred(pieces_.add_constant(codes_), spread(zero_points_, {outputs, 1, 1, 1}));
    scale(pieces_.add(plain, {centred(quantized_[0], quantized_[2]), filters}), {outputs, 1, 1});
  }

 private:
  void draw(const Shape& weights, int64_t outputs) {
    const auto tensor = [&](const TensorInfo& info, const Values& values) {
      return draw_tensor(info, values, Style::Ordinary, Random(draft_.bits()));
    };
    const DataType type = draft_.any_kind(kBytes).type;
    const Shape channels = draft_.flip() ? Shape{outputs} : Shape{};
    outputs_ = outputs;
    codes_ = tensor({weights, type}, code_values(draft_, type));
    scales_ = tensor({channels}, scale_values(draft_, type, weights.elements() / outputs));
    zero_points_ = tensor({channels, type}, code_values(draft_, type));
    bias_ = draft_.flip() ? tensor({{outputs}}, {-1, 1}) : Tensor();
  }

  std::vector<TensorId> fused_inputs(const Shape& channels) {
    const auto for_each_channel = [&](const Tensor& parameter) {
      std::vector<double> values = parameter.to_reals();
      values.resize(static_cast<size_t>(outputs_), double{values[0]});
      return draft_.literal(Tensor::of<double>(channels, values).converted(parameter.type()));
    };
    return {input_, draft_.literal(codes_), bias_ ? draft_.literal(bias_) : kAbsent,
            for_each_channel(scales_), for_each_channel(zero_points_)};
  }

  TensorId spread(const Tensor& parameter, const Shape& channels) {
    if (parameter.shape().rank() == 0) return pieces_.add_constant(parameter);
    return pieces_.add_constant(parameter.viewed_as(parameter.info().with_shape(channels)));
  }

  TensorId centred(TensorId codes, TensorId zero_point) {
    return pieces_.add(ElementwiseBinary{BinaryOperation::Sub},
                       {pieces_.add(Cast{DataType::Int32}, {codes}),
                        pieces_.add(Cast{DataType::Int32}, {zero_point})});
  }

  TensorId in_either_order(BinaryOperation operation, TensorId a, TensorId b) {
    if (draft_.flip()) std::swap(a, b);
    return pieces_.add(ElementwiseBinary{operation}, {a, b});
  }

  void scale(TensorId sums, const Shape& channels) {
    const TensorId factor =
        in_either_order(BinaryOperation::Mul, quantized_[1], spread(scales_, channels));
    TensorId y =
        in_either_order(BinaryOperation::Mul, pieces_.add(Cast{DataType::Float32}, {sums}), factor);
    if (bias_) y = in_either_order(BinaryOperation::Add, y, spread(bias_, channels));
    pieces_.add_output("y" + std::to_string(pieces_.outputs().size()), y);
  }

  Draft& draft_;
  TensorId input_;
  Graph& pieces_;
  std::vector<TensorId> quantized_;
  int64_t outputs_ = 0;
  Tensor codes_;
  Tensor scales_;
  Tensor zero_points_;
  Tensor bias_;
};

void dynamic_quantization(Draft& draft) {
  const bool convolves = draft.flip();
  const Shape shape = convolves ? image_shape(draft, Layout::ChannelsFirst)
                                : Shape{draft.between(1, 2), draft.extent(17), draft.extent()};
  DynamicPieces pieces(draft, draft.input(shape));
  for (int64_t products = draft.pick({1, 1, 2}); products > 0; --products) {
    if (!convolves) {
      pieces.add_dense(draft.extent(65));
      continue;
    }
    const Window window = any_window(draft, shape, Layout::ChannelsFirst);
    const bool is_depthwise = draft.one_in(4);
    pieces.add_convolution(window, is_depthwise ? shape[1] : any_channels(draft),
                           is_depthwise ? static_cast<int32_t>(shape[1]) : 1);
  }
}

}  // namespace

void add_compressed_chains(GeneratorTable& table) {
  table.add_chain("compressed-weights", kFloat32 | kFloat16, compressed_weights, 1);
  table.add_chain("compressed-table", kFloat32, compressed_table, 1);
  table.add_chain("compressed-and-more", kFloat32, compressed_and_more, 6);
  table.add_chain("shared-input", kFloat32, shared_input, 6);
  table.add_chain("dynamic-quantization", kFloat32, dynamic_quantization, 3);
  table.add_chain("half-bytes", kBytes, half_bytes, 1);
}

}  // namespace lamina::conformance
