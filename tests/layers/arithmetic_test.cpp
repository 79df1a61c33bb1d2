// The definitions of the window, product, normalisation, detection and recurrent layers.

#include <limits>

#include "lamina/layer_type.h"
#include "lamina/layers.h"
#include "layers/infos.h"
#include "support/errors.h"

namespace lamina {
namespace {

using enum DataType;
using namespace lstm_slot;

constexpr int32_t kLargestInt = std::numeric_limits<int32_t>::max();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr Layout kFirst = Layout::ChannelsFirst;

TensorInfo plain(DataType type, const Shape& shape) { return {shape, type}; }
TensorInfo quantized(DataType type, const Shape& shape, float scale = 0.5F, int32_t zero = 0) {
  return {shape, type, {scale, zero}};
}
TensorInfo per_axis(const Shape& shape, size_t axis) {
  return {shape, Int8, {std::vector<float>(shape[axis], 0.5F), {}, axis}};
}

InputInfos with(InputInfos inputs, size_t slot, const std::optional<TensorInfo>& info) {
  inputs[slot] = info;
  return inputs;
}

/// Two samples, three inputs and four cells, with all four gates and no options.
InputInfos lstm(const TensorInfo& input, const TensorInfo& cell, const TensorInfo& weights,
                const TensorInfo& bias) {
  InputInfos inputs(kCount);
  inputs[kInput] = input;
  inputs[kOutputState] = input.with_shape({2, 4});
  inputs[kCellState] = cell.with_shape({2, 4});
  for (size_t gate = 0; gate < 4; ++gate) {
    inputs[kInputWeights + gate] = weights.with_shape({4, 3});
    inputs[kRecurrentWeights + gate] = weights.with_shape({4, 4});
    inputs[kBiases + gate] = bias.with_shape({4});
  }
  return inputs;
}
InputInfos float_lstm(const Shape& input = {2, 3}) { return lstm(f32(input), {}, {}, {}); }
InputInfos int8_lstm(const Shape& input = {2, 3}) {
  return lstm(quantized(Int8, input), quantized(Int16, {}, 0x1p-11F), quantized(Int8, {}),
              plain(Int32, {}));
}
InputInfos uint8_lstm() {
  return lstm(quantized(UInt8, {2, 3}, 0x1p-7F, 128), quantized(Int16, {}, 0x1p-11F),
              quantized(UInt8, {}), plain(Int32, {}));
}

TEST(WindowAxis, ResolvesPaddingAndExtent) {
  struct Case {
    WindowAxis axis;
    Padding padding;
    bool round_up;
    std::array<int64_t, 3> before_after_output;
  };
  using enum Padding;
  const Case cases[] = {
      {{7, 3, 2}, Explicit, false, {0, 0, 3}},
      {{7, 3, 1, 2, 1, 0}, Explicit, false, {1, 0, 4}},
      {{6, 3, 2}, Explicit, false, {0, 0, 2}},
      {{6, 3, 2}, Explicit, true, {0, 0, 3}},
      {{7, 3, 2}, Explicit, true, {0, 0, 3}},
      // The partial window would start in the trailing padding.
      {{5, 2, 2, 1, 1, 1}, Explicit, true, {1, 1, 3}},
      {{2, 3, 2}, Explicit, true, {0, 0, 1}},
      {{0, 3}, Explicit, false, {0, 0, 0}},
      {{kAny, 3, 1, 1, 2, 1}, Explicit, false, {2, 1, kAny}},
      {{6, 3, 2}, Same, false, {0, 1, 3}},
      {{6, 3, 2}, SameLower, false, {1, 0, 3}},
      {{7, 3, 2, 2}, Same, false, {2, 2, 4}},
      {{6, 1, 3}, Same, false, {0, 0, 2}},
      {{kAny, 4, 1}, Same, false, {1, 2, kAny}},
      {{kAny, 4, 2}, Same, false, {kAny, kAny, kAny}},
      {{5, kAny, 2}, Same, false, {kAny, kAny, 3}},
  };
  for (const Case& c : cases) {
    const WindowAxis axis = c.axis.resolved(c.padding, c.round_up);
    EXPECT_EQ((std::array{axis.pad_before, axis.pad_after, axis.output}), c.before_after_output)
        << "case " << &c - cases;
  }
}

TEST(ResizeSample, PicksTensorFlowsCells) {
  const auto positions = [](const Resize& layer, int64_t input, int64_t output) {
    std::vector<float> result;
    for (int64_t index = 0; index < output; ++index) {
      const auto [low, high, weight] = resize_sample(layer, index, input, output);
      result.push_back(static_cast<float>(low) + (weight * static_cast<float>(high - low)));
    }
    return result;
  };
  using Floats = std::vector<float>;
  constexpr ResizeMethod kLinear = ResizeMethod::Bilinear;
  EXPECT_EQ(positions({}, 3, 5), (Floats{0, 0, 1, 1, 2}));
  EXPECT_EQ(positions({.align_corners = true}, 3, 5), (Floats{0, 1, 1, 2, 2}));
  EXPECT_EQ(positions({.half_pixel_centers = true}, 4, 2), (Floats{1, 3}));
  EXPECT_EQ(positions({.method = kLinear}, 2, 4), (Floats{0, 0.5, 1, 1}));
  EXPECT_EQ(positions({.method = kLinear, .align_corners = true}, 2, 3), (Floats{0, 0.5, 1}));
  EXPECT_EQ(positions({.method = kLinear, .align_corners = true}, 4, 1), (Floats{0}));
  EXPECT_EQ(positions({.method = kLinear, .half_pixel_centers = true}, 2, 4),
            (Floats{0, 0.25, 0.75, 1}));
}

TEST(ArithmeticLayers, InferShapesAndCountMultiplyAdds) {
  struct Case {
    Layer layer;
    InputInfos inputs;
    Shape shape;
    int64_t macs = 0;
  };
  const Case cases[] = {
      {Convolution2d{.groups = 2}, {f32({1, 5, 4, 6}), f32({8, 3, 2, 3})}, {1, 3, 3, 8}, 9 * 144},
      {Convolution2d{.strides = {2, 1}, .padding = Padding::Same, .layout = kFirst},
       {f32({kAny, kAny, 5, kAny}), f32({8, 6, 3, 3}), f32({8})},
       {kAny, 8, 3, kAny}},
      {Convolution2d{}, {f32({0, 2, 2, 3}), f32({4, 1, 1, 3})}, {0, 2, 2, 4}},
      {Convolution2d{},
       {quantized(Int16, {1, 1, 1, 3}), per_axis({4, 1, 1, 3}, 0), plain(Int64, {4})},
       {1, 1, 1, 4},
       12},
      {DepthwiseConvolution2d{.layout = kFirst},
       {quantized(UInt8, {1, 2, 4, 4}), per_axis({1, 3, 3, 6}, 3), plain(Int32, {6})},
       {1, 6, 2, 2},
       4 * 54},
      {Convolution3d{}, {f32({1, 3, 3, 3, 2}), f32({2, 1, 3, 2, 5})}, {1, 2, 3, 1, 5}, 6 * 60},
      {TransposeConvolution2d{.strides = {2, 2}, .pad_before = {1, 0}, .pad_after = {0, -1}},
       {f32({1, 2, 3, 4}), f32({5, 3, 3, 4})},
       {1, 4, 8, 5},
       6 * 180},
      {TransposeConvolution3d{.dilations = {1, 1, 2}, .layout = kFirst},
       {f32({1, 2, kAny, 0, 2}), f32({2, 2, 2, 2, 3})},
       {1, 3, kAny, 0, 4}},
      {FullyConnected{}, {f32({2, 3, 4}), f32({5, 4})}, {2, 3, 5}, 120},
      {FullyConnected{true}, {quantized(Int8, {kAny}), per_axis({4, 5}, 1)}, {5}},
      {BatchMatMul{true, true}, {f32({2, 1, 4, 3}), f32({6, 5, 4})}, {2, 6, 3, 5}, 720},
      {BatchMatMul{.adjoint_a = true}, {f32({kAny, 3}), f32({3, 2})}, {3, 2}},
      {MatMulInteger{},
       {plain(UInt8, {3, 4}), plain(Int8, {4, 2}), std::nullopt, plain(Int8, {2})},
       {3, 2},
       24},
      {Attention{}, {f32({2, 3, 4}), f32({2, 5, 4}), f32({2, 5, 6}), f32({5})}, {2, 3, 6}, 300},
      {Attention{}, {f32({6, 3, 4}), f32({2, 5, 4}), f32({2, 5, 6})}, {6, 3, 6}, 900},
      {RotaryEmbedding{4},
       {f32({kAny, 6}), f32({9, 2}), f32({9, 2}), plain(Int64, {kAny})},
       {kAny, 6}},
      {CacheUpdate{}, {f32({2, 5, 4}), f32({2, 3, 4}), plain(Int32, {2}), f32({0, 7})}, {2, 7, 4}},
      {Pooling2d{.window = {2, 2}, .strides = {2, 2}, .round_up = true},
       {plain(UInt8, {1, 5, kAny, 3})},
       {1, 3, kAny, 3}},
      {Pooling3d{.window = {1, 2, 3}, .layout = kFirst}, {f32({1, 7, 3, 3, 3})}, {1, 7, 3, 2, 1}},
      {LayerNormalization{.axis = 1}, {f32({2, kAny, 4}), std::nullopt, f32({3, 4})}, {2, kAny, 4}},
      {InstanceNormalization{}, {f32({2, 5, 3}), f32({}), f32({3})}, {2, 5, 3}},
      {Resize{.size = {4, 6}, .layout = kFirst}, {plain(Int64, {1, 3, kAny, 2})}, {1, 3, 4, 6}},
      {DetectionPostProcess{.max_detections = 3, .max_classes_per_detection = 2, .classes = 4},
       {f32({1, kAny, 4}), f32({1, 9, 5}), f32({9, 4})},
       {1, 6, 4}},
      {NonMaxSuppression{.max_per_class = 9}, {f32({2, 5, 4}), f32({2, 3, 5})}, {30, 3}},
      {NonMaxSuppression{.max_per_class = 9}, {f32({2, kAny, 4}), f32({2, 3, kAny})}, {kAny, 3}},
      {Lstm{}, float_lstm(), {2, 4}, 2 * 112},
      {QLstm{}, int8_lstm({kAny, 3}), {2, 4}},
      {QuantizedLstm{}, uint8_lstm(), {2, 4}, 2 * 112},
      {UnidirectionalSequenceLstm{.time_major = true}, int8_lstm({5, 2, 3}), {5, 2, 4}, 10 * 112},
  };
  for (const Case& c : cases) {
    const Operation operation(c.layer, c.inputs);
    EXPECT_EQ(to_string(operation.output().shape), to_string(c.shape)) << to_string(operation);
    EXPECT_EQ(operation.macs(), c.macs) << to_string(operation);
  }
}

struct Invalid {
  Layer layer;
  InputInfos inputs;
  const char* message;
};

void expect_invalid(std::initializer_list<Invalid> cases) {
  for (const Invalid& c : cases)
    EXPECT_ERROR(Operation(c.layer, c.inputs), InvalidModel, c.message);
}

TEST(ArithmeticLayers, InvalidWindowsNameTheValueAtFault) {
  const TensorInfo image = f32({1, 4, 4, 4});
  const TensorInfo filter = f32({2, 3, 3, 4});
  const TensorInfo bytes = quantized(Int8, image.shape);
  expect_invalid({
      {Convolution2d{}, {f32({4, 4, 4}), filter}, "rank 4"},
      {Convolution2d{.strides = {1, 0}}, {image, filter}, "a stride is 0"},
      {Convolution2d{.dilations = {-2, 1}}, {image, filter}, "a dilation is -2"},
      {Convolution2d{.dilations = {kLargestInt, 1}}, {image, filter}, "span is 4294967295"},
      {Convolution2d{.dilations = {2, 1}}, {image, filter}, "spans 5 cells does not fit in 4"},
      {Convolution2d{.pad_after = {0, -1}}, {image, filter}, "pad is -1"},
      {Convolution2d{.groups = 0}, {image, filter}, "groups is 0"},
      {Convolution2d{.groups = 2}, {image, filter}, "per group differ: 2 and 4"},
      {Convolution2d{.groups = 4}, {image, f32({2, 1, 1, 1})}, "is 2, which 4 does not divide"},
      {Convolution2d{}, {image, f32({2, 0, 3, 4})}, "size is 0"},
      {Convolution2d{}, {image, filter, f32({3})}, "(bias) is float32 [3]; shape [2]"},
      {Convolution2d{}, {image, quantized(Int8, filter.shape)}, "(weights) is int8"},
      {Convolution2d{}, {plain(Int8, image.shape), plain(Int8, filter.shape)}, "32 or 64 bits"},
      {Convolution2d{}, {bytes, quantized(Int16, filter.shape)}, "quantised int8 or uint8"},
      {Convolution2d{}, {bytes, per_axis(filter.shape, 3)}, "scales along axis 0"},
      {Convolution2d{}, {bytes, per_axis(filter.shape, 0), plain(Int64, {2})}, "int32 is expected"},
      {DepthwiseConvolution2d{}, {image, filter}, "shape [1, ?, ?, ?]"},
      {DepthwiseConvolution2d{}, {image, f32({1, 3, 3, 6})}, "is 6, which 4 does not divide"},
      {TransposeConvolution2d{.pad_before = {7, 0}}, {image, filter}, "output's 6 cells"},
      {TransposeConvolution2d{.strides = {kLargestInt, kLargestInt}},
       {image, filter},
       "too many elements"},
      {Pooling2d{.window = {-1, 1}}, {image}, "size is -1"},
      {Pooling2d{.function = PoolingFunction::Average}, {plain(Int8, image.shape)}, "quantised"},
      {Pooling3d{.window = {kLargestInt, kLargestInt, kLargestInt}, .padding = Padding::Same},
       {f32({1, 1, 1, 1, 1})},
       "overflows"},
      {Resize{.align_corners = true, .half_pixel_centers = true}, {image}, "both set"},
      {Resize{.size = {-1, 1}}, {image}, "a size is -1"},
      {Resize{}, {f32({1, 0, 2, 1})}, "cells to sample"},
  });
}

TEST(ArithmeticLayers, InvalidProductsAndNormalizationsNameTheValueAtFault) {
  const TensorInfo matrix = f32({2, 3});
  const TensorInfo three = f32({3});
  const InputInfos detection{f32({1, 9, 4}), f32({1, 9, 2}), f32({9, 4})};
  expect_invalid({
      {FullyConnected{true}, {matrix, matrix}, "depths differ: 3 and 2"},
      {FullyConnected{}, {f32({}), matrix}, "rank 1 or more"},
      {BatchMatMul{}, {matrix, matrix}, "differ: 3 and 2"},
      {BatchMatMul{}, {f32({2, 1, 1}), f32({3, 1, 1})}, "do not broadcast"},
      {BatchMatMul{.adjoint_a = true}, {matrix, matrix}, "adjugate's rows and columns"},
      {BatchMatMul{.transpose_b = true, .adjoint_b = true}, {matrix, matrix}, "(b) is both"},
      {BatchMatMul{}, {quantized(Int8, {2, 3}), per_axis({3, 2}, 0)}, "scales along axis 1"},
      {MatMulInteger{}, {plain(Int8, {2, 3}), plain(Int8, {3, 4}), plain(Int8, {4})}, "shape [2]"},
      {Attention{}, {matrix, matrix, f32({4, 3})}, "(value) is float32 [4, 3]"},
      {Attention{}, {matrix, matrix, matrix, three}, "broadcasts to [2, 2]"},
      {Attention{}, {f32({3, 1, 2}), f32({2, 1, 2}), f32({2, 1, 2})}, "(key) is float32 [2, 1, 2]"},
      {RotaryEmbedding{}, {f32({8}), three, three}, "a last extent of 4 or 8"},
      {CacheUpdate{},
       {f32({1, 2, 4}), f32({1, 3, 4}), plain(Int32, {})},
       "3 rows does not fit a cache of 2"},
      {Softmax{.beta = 0}, {matrix}, "beta is 0"},
      {LogSoftmax{.axis = 2}, {matrix}, "axis 2 is out of range"},
      {Softmax{}, {quantized(Int32, {2})}, "8 or 16 bits"},
      {BatchNormalization{}, {matrix, three, three, three, f32({2})}, "(gamma) is float32 [2]"},
      {InstanceNormalization{}, {matrix}, "rank 3 or more"},
      {LayerNormalization{.epsilon = kNan}, {matrix}, "epsilon is nan"},
      {LayerNormalization{}, {matrix, plain(Float16, {3})}, "(gamma) is float16"},
      {L2Normalization{.epsilon = -1}, {matrix}, "epsilon is -1"},
      {Normalization{.size = 0}, {matrix}, "size is 0"},
      {Normalization{.region = NormalizationRegion::Within}, {matrix}, "rank 4"},
      {DetectionPostProcess{.classes = 3}, detection, "shape [1, 9, 4]"},
      {DetectionPostProcess{.iou_threshold = 2}, detection, "iou_threshold is 2"},
      {DetectionPostProcess{.scale_w = 0}, detection, "scale_w is 0"},
      {DetectionPostProcess{}, with(detection, 2, f32({8, 4})), "(anchors) is float32 [8, 4]"},
      {NonMaxSuppression{}, {f32({1, 5, 4}), f32({1, 2, 6})}, "shape [1, ?, 5]"},
  });
}

TEST(ArithmeticLayers, InvalidLstmsNameTheValueAtFault) {
  InputInfos normalized = int8_lstm();
  for (size_t gate = 0; gate < 4; ++gate) normalized[kNormWeights + gate] = quantized(Int16, {4});
  expect_invalid({
      {Lstm{.cell_clip = -1}, float_lstm(), "cell_clip is -1"},
      {Lstm{}, float_lstm({5, 3}), "(output_state) is float32 [2, 4]; shape [5, ?]"},
      {Lstm{}, with(float_lstm(), kBiases, {}), "(input_gate_bias) is missing"},
      {Lstm{}, with(float_lstm(), kPeepholes + 2, f32({4})), "(forget_gate_peephole) is missing"},
      {Lstm{}, with(float_lstm(), kProjectionBias, f32({4})), "(projection_weights) is missing"},
      {Lstm{}, with(float_lstm(), kOutputState, f32({2, 3})), "shape [2, 4]"},
      {Lstm{}, with(float_lstm(), kRecurrentWeights + 3, f32({4, 3})), "shape [4, 4]"},
      {QLstm{}, float_lstm(), "int8 is expected"},
      {QLstm{}, with(int8_lstm(), kCellState, quantized(Int16, {2, 4}, 0.001F)), "power of two"},
      {QLstm{}, with(int8_lstm(), kInputWeights, quantized(Int8, {4, 3}, 1, 3)), "zero point 0"},
      {QLstm{.hidden = {1, 200}}, int8_lstm(), "zero point 200"},
      {QLstm{}, normalized, "input_gate_scale is 0"},
      {QuantizedLstm{}, with(uint8_lstm(), 5, quantized(UInt8, {4, 3}, 2)), "scale 0.5"},
      {QuantizedLstm{}, with(uint8_lstm(), kProjectionWeights, f32({4, 4})), "no options"},
      {UnidirectionalSequenceLstm{}, float_lstm(), "rank 3"},
      {UnidirectionalSequenceLstm{CellActivation::Relu}, int8_lstm({2, 1, 3}), "is Relu"},
  });
}

TEST(ArithmeticLayers, EverythingAfterTheDataIsAWeight) {
  const std::pair<const char*, size_t> data_slots[] = {{"Convolution2d", 1},
                                                       {"DepthwiseConvolution2d", 1},
                                                       {"Convolution3d", 1},
                                                       {"TransposeConvolution2d", 1},
                                                       {"TransposeConvolution3d", 1},
                                                       {"FullyConnected", 1},
                                                       {"BatchNormalization", 1},
                                                       {"InstanceNormalization", 1},
                                                       {"LayerNormalization", 1},
                                                       {"Lstm", 3},
                                                       {"QLstm", 3},
                                                       {"QuantizedLstm", 3},
                                                       {"UnidirectionalSequenceLstm", 3}};
  for (const auto& [name, count] : data_slots) {
    const std::vector<Slot>& slots = layer_type(name).inputs;
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      EXPECT_EQ(slots[slot].is_weight, slot >= count) << name << " " << slots[slot].name;
    }
  }
}

}  // namespace
}  // namespace lamina
