// CpuRef's window, product and detection kernels on cases worked out by hand. The Python tests
// check them against NumPy and LiteRT on random data.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "lamina/layers.h"
#include "numerics/fixed_point.h"
#include "support/kernels.h"

namespace lamina::test {
namespace {

using Values = std::vector<double>;
using enum PoolingFunction;

constexpr int32_t kHuge = std::numeric_limits<int32_t>::max();
constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

Tensor f32(const Shape& shape, std::initializer_list<float> values) {
  return Tensor::of<float>(shape, values);
}
Tensor i8(const Shape& shape, std::initializer_list<int8_t> values, const Quantization& q = {}) {
  return Tensor::of<int8_t>(shape, values, q);
}
Tensor u8(const Shape& shape, std::initializer_list<uint8_t> values, const Quantization& q = {}) {
  return Tensor::of<uint8_t>(shape, values, q);
}
Tensor i32(const Shape& shape, std::initializer_list<int32_t> values, const Quantization& q = {}) {
  return Tensor::of<int32_t>(shape, values, q);
}

Values stored(const Tensor& tensor) {
  return tensor.viewed_as({tensor.shape(), tensor.type()}).to_reals();
}

struct Case {
  const char* what;
  Layer layer;
  std::vector<Tensor> inputs;
  /// Output 0's stored values.
  Values expected;
  Quantization output{};
};

void expect_results(std::initializer_list<Case> cases) {
  for (Case c : cases) {
    EXPECT_EQ(stored(run_reference(c.layer, c.inputs, {c.output})[0]), c.expected) << c.what;
    for (Tensor& input : c.inputs) {
      if (input) input = constant(input);
    }
    EXPECT_EQ(stored(run_reference(c.layer, c.inputs, {c.output})[0]), c.expected)
        << c.what << ", from constants";
  }
}

TEST(ReferenceProducts, FollowTheQuantizedFormula) {
  const Quantization unit(1, 0);
  expect_results({
      {"halves round to even",
       FullyConnected{},
       {i8({4, 1}, {1, 3, 5, -3}, unit), i8({1, 1}, {1}, unit)},
       {0, 2, 2, -2},
       {2, 0}},
      {"a zero point and a scale for each channel, and mixed signs",
       FullyConnected{},
       {u8({2}, {130, 125}, {0.5F, 128}), i8({2, 2}, {3, 1, 8, 10}, {{1, 4}, {1, 9}, 0})},
       {14, 0},
       {0.5F, 10}},
      {"the bias is added as stored",
       FullyConnected{},
       {i8({1}, {2}, unit), i8({1, 1}, {3}, unit), i32({1}, {10}, {8, 5})},
       {16}},
      {"an 8-bit sum wraps at 32 bits",
       FullyConnected{},
       {i8({1}, {1}, unit), i8({1, 1}, {1}, unit), i32({1}, {kHuge})},
       {-128}},
      {"a 16-bit sum does not",
       FullyConnected{},
       {Tensor::of<int16_t>({1}, {1}, unit), i8({1, 1}, {1}, unit), i32({1}, {kHuge})},
       {2048},
       {0x1p20F, 0}},
      {"padding stands for zero",
       Convolution2d{.pad_before = {0, 1}},
       {u8({1, 1, 2, 1}, {101, 103}, {1, 100}), u8({1, 1, 2, 1}, {12, 15}, {1, 10})},
       {105, 117}},
      {"b's scales follow its columns",
       BatchMatMul{.transpose_b = true},
       {i8({1, 2}, {1, 2}, unit), i8({2, 2}, {1, 1, 2, 3}, {{1, 2}, {}, 0})},
       {3, 16}},
  });
}

TEST(ReferenceProducts, HandleTheirCornerCases) {
  const Tensor identity = f32({3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1});
  const Tensor singular = f32({3, 3}, {0, 1, 2, 1, 2, 4, 2, 4, 8});
  const Tensor large = Tensor::of<int64_t>({1, 2}, {(int64_t{1} << 60) + 1, int64_t{1} << 60});
  expect_results({
      {"floats are summed in float64",
       FullyConnected{},
       {f32({3}, {1e8, 1, -1e8}), f32({1, 3}, {1, 1, 1})},
       {1}},
      {"int64 is exact", BatchMatMul{}, {large, Tensor::of<int64_t>({2, 1}, {1, -1})}, {1}},
      {"no depth leaves the bias",
       FullyConnected{},
       {Tensor({{1, 0}}), Tensor({{2, 0}}), f32({2}, {3, 4})},
       {3, 4}},
      {"no channels leave the bias",
       Convolution2d{},
       {Tensor({{1, 1 << 20, 1, 0}}), Tensor({{1, 1 << 20, 1, 0}}), f32({1}, {3})},
       {3}},
      {"a negative pad adds cells of bias",
       TransposeConvolution2d{.strides = {1, 2}, .pad_before = {0, -1}, .pad_after = {0, 1}},
       {f32({1, 1, 2, 1}, {1, 2}), f32({1, 1, 3, 1}, {1, 10, 100}), f32({1}, {0.5})},
       {0.5, 1.5, 10.5, 102.5, 20.5}},
      {"a singular matrix has an adjugate",
       BatchMatMul{.adjoint_a = true},
       {singular, identity},
       {0, 0, 0, 0, -4, 2, 0, 2, -1}},
      {"b's adjugate",
       BatchMatMul{.adjoint_b = true},
       {f32({2, 2}, {1, 0, 0, 1}), f32({2, 2}, {1, 2, 3, 4})},
       {4, -2, -3, 1}},
      {"zero points by row and for all",
       MatMulInteger{},
       {u8({2, 2}, {5, 6, 7, 9}), i8({2, 1}, {1, -2}), u8({2}, {5, 10}), i8({}, {-1})},
       {-1, -5}},
      {"a mask hides a key",
       Attention{},
       {f32({1, 1}, {0}), f32({3, 1}, {1, 2, 3}), f32({3, 1}, {2, 100, 4}),
        f32({3}, {0, -kInf, 0})},
       {3}},
  });
}

TEST(ReferenceAttention, SeesOnlyTheKeysThatItShould) {
  // Equal scores make each result the mean of the values in sight.
  const Tensor queries = f32({2, 1}, {0, 0});
  const Tensor keys = f32({4, 1}, {1, 1, 1, 1});
  const Tensor values = f32({4, 1}, {2, 4, 12, 22});
  const auto length = [](int32_t count) { return Tensor::of<int32_t>({}, {count}); };
  expect_results({
      {"the queries belong to the last keys",
       Attention{.causal = true},
       {queries, keys, values},
       {6, 10}},
      {"a window counts the query's own key",
       Attention{.causal = true, .window = 2},
       {queries, keys, values},
       {8, 17}},
      {"a window alone hides no later key",
       Attention{.window = 1},
       {queries, keys, values},
       {17, 22}},
      {"keys past the length may hold anything",
       Attention{.causal = true},
       {queries, f32({3, 1}, {1, 1, kInf}), f32({3, 1}, {2, 4, kInf}), Tensor(), length(2)},
       {2, 3}},
      {"a query that sees no key gives zero",
       Attention{.causal = true},
       {queries, keys, values, Tensor(), length(1)},
       {0, 2}},
      {"adjacent heads share a key",
       Attention{},
       {f32({4, 1, 1}, {0, 0, 0, 0}), f32({2, 1, 1}, {1, 1}), f32({2, 1, 1}, {5, 7})},
       {5, 5, 7, 7}},
      {"capping makes large scores equal",
       Attention{.softcap = 1},
       {f32({1, 1}, {100}), f32({2, 1}, {1, 2}), f32({2, 1}, {2, 4})},
       {3}},
  });
}

TEST(ReferenceAttention, TurnsNormalisesAndCaches) {
  const Tensor x = f32({5}, {1, 2, 3, 4, 5});
  // A quarter turn for the first pair, and a half turn for the second.
  const Tensor cos = f32({2}, {0, -1});
  const Tensor sin = f32({2}, {1, 0});
  expect_results({
      {"pairs from the two halves", RotaryEmbedding{4}, {x, cos, sin}, {-3, -2, 1, -4, 5}},
      {"pairs of neighbours", RotaryEmbedding{4, true}, {x, cos, sin}, {-2, 1, -3, -4, 5}},
      {"the root of 12.5 + 3.5",
       RmsNormalization{3.5},
       {f32({2}, {3, -4}), f32({2}, {2, 1})},
       {1.5, -1}},
      {"each sample has its own start, and new room is zero",
       CacheUpdate{.axis = 1},
       {f32({2, 2}, {1, 2, 3, 4}), f32({2, 1}, {8, 9}), Tensor::of<int32_t>({2}, {2, 0}),
        Tensor({{0, 3}})},
       {1, 2, 8, 9, 4, 0}},
      {"the samples may be the inner axis",
       CacheUpdate{.axis = 0, .batch_axis = 1},
       {f32({2, 2}, {1, 2, 3, 4}), f32({1, 2}, {8, 9}), Tensor::of<int32_t>({2}, {1, 0})},
       {1, 9, 8, 4}},
  });
}

TEST(ReferenceWindows, HandleTheirCornerCases) {
  const Tensor row = f32({1, 1, 3, 1}, {-3, -6, -12});
  const Tensor bytes = i8({1, 1, 4, 1}, {3, 4, 5, 8}, {1, 2});
  expect_results({
      {"padding supplies no value, and alone gives zero",
       Pooling2d{.window = {1, 2}, .pad_before = {0, 2}},
       {row},
       {0, -3, -3, -6}},
      {"cells past the padding never count",
       Pooling2d{.function = Average,
                 .window = {1, 3},
                 .strides = {1, 2},
                 .pad_before = {0, 1},
                 .round_up = true,
                 .count_padding = true},
       {row},
       {-3, -9}},
      {"a vast window costs no more than the image",
       Pooling2d{.function = Average, .window = {kHuge, kHuge}, .padding = Padding::Same},
       {row},
       {-7, -7, -7}},
      {"a quantised mean rounds to even",
       Pooling2d{.function = Average, .window = {1, 2}},
       {bytes},
       {4, 4, 6}},
      {"a quantised maximum is rescaled",
       Pooling2d{.window = {1, 2}},
       {bytes},
       {3, 5, 11},
       {0.5F, -1}},
      {"L2 is the root of the mean square",
       Pooling2d{.function = L2, .window = {1, 2}},
       {f32({1, 1, 2, 1}, {1, -7})},
       {5}},
      {"a quantised blend rounds to even",
       Resize{{1, 7}, ResizeMethod::Bilinear, true},
       {bytes},
       {3, 4, 4, 4, 5, 6, 8}},
      {"a weightless neighbour takes no part",
       Resize{{1, 2}, ResizeMethod::Bilinear},
       {f32({1, 1, 2, 1}, {1, kInf})},
       {1, kInf}},
      {"nearest requantises", Resize{{1, 2}}, {bytes}, {2, 6}, {0.5F, 0}},
      {"an even response window reaches further ahead",
       Normalization{.size = 2, .k = 0},
       {f32({1, 3}, {0, 5, -12})},
       {0, 5.0F / 13, -1}},
      {"softmax of extreme values", Softmax{}, {f32({3}, {3e38, -3e38, 3e38})}, {0.5, 0, 0.5}},
      {"quantised softmax",
       Softmax{},
       {i8({2, 2}, {1, 0, 127, -128}, {std::log(3.0F), 7})},
       {64, -64, 127, -128},
       {0x1p-8F, -128}},
  });
}

/// One cell whose every gate sums to `sum`, from a cell state of 2.
double float_lstm_output(CellActivation activation, float sum) {
  std::vector<Tensor> inputs(lstm_slot::kBiases, f32({1, 1}, {0}));
  inputs[lstm_slot::kCellState] = f32({1, 1}, {2});
  inputs.resize(lstm_slot::kNormWeights, f32({1}, {sum}));
  return run_reference(Lstm{activation}, inputs)[0].to_reals()[0];
}

TEST(ReferenceLstm, AppliesItsActivationToTheCandidateAndTheCell) {
  EXPECT_FLOAT_EQ(float_lstm_output(CellActivation::Identity, std::log(3.0F)),
                  0.75 * ((0.75 * 2) + (0.75 * std::log(3))));
  EXPECT_FLOAT_EQ(float_lstm_output(CellActivation::Sigmoid, 0), 0.5 / (1 + std::exp(-1.25)));
}

std::vector<Values> detect(const DetectionPostProcess& layer, const Tensor& scores) {
  // Boxes 0 and 1 overlap by 0.6; box 2 lies apart, and its encoding moves it 1 to the right.
  const Tensor encodings = f32({1, 3, 4}, {0, 0, 0, 0, 0, 0, 0, 0, 0, 5, 0, 0});
  const Tensor anchors = f32({3, 4}, {2, 2, 4, 4, 3, 2, 4, 4, 9, 9, 2, 2});
  std::vector<Values> outputs;
  for (const Tensor& output : run_reference(layer, {encodings, scores, anchors})) {
    outputs.push_back(output.to_reals());
  }
  return outputs;
}

TEST(ReferenceDetection, SuppressesAcrossOrWithinClasses) {
  const Tensor scores = f32({1, 3, 3}, {9, 8, 1, 9, 2, 7, 9, 3, 4});
  EXPECT_EQ(
      detect({.max_detections = 3, .classes = 2}, scores),
      (std::vector<Values>{{0, 0, 4, 4, 8, 9, 10, 11, 0, 0, 0, 0}, {0, 1, 0}, {8, 4, 0}, {2}}));
  EXPECT_EQ(
      detect({.max_detections = 3, .classes = 2, .regular_nms = true}, scores),
      (std::vector<Values>{{0, 0, 4, 4, 1, 0, 5, 4, 8, 9, 10, 11}, {0, 1, 1}, {8, 7, 4}, {3}}));
  EXPECT_EQ(detect({.max_detections = 1, .max_classes_per_detection = 2, .classes = 2}, scores),
            (std::vector<Values>{{0, 0, 4, 4, 0, 0, 4, 4}, {0, 1}, {8, 1}, {1}}));
}

TEST(ReferenceDetection, KeepsAScoreAtTheThresholdButNotNan) {
  const Tensor scores = f32({1, 3, 2}, {kNan, kNan, kNan, 2, 1, 0});
  EXPECT_EQ(detect({.max_detections = 2, .score_threshold = 2, .classes = 2}, scores),
            (std::vector<Values>{{1, 0, 5, 4, 0, 0, 0, 0}, {1, 0}, {2, 0}, {1}}));
}

TEST(ReferenceDetection, SelectsBoxesForEachClass) {
  // Box 1 has its corners the other way round, and overlaps box 0 by 0.6.
  const std::vector<Tensor> inputs{f32({1, 3, 4}, {0, 0, 4, 4, 5, 4, 1, 0, 8, 8, 9, 9}),
                                   f32({1, 2, 3}, {3, 2, 1, 1, 2, 0})};
  const std::vector<Tensor> strict = run_reference(NonMaxSuppression{2, 0.5F}, inputs);
  EXPECT_EQ(strict[0].to_reals(), (Values{0, 0, 0, 0, 0, 2, 0, 1, 1, 0, 0, 0}));
  EXPECT_EQ(strict[1].to_reals(), Values{3});
  EXPECT_EQ(run_reference(NonMaxSuppression{2, 0.6F}, inputs)[0].to_reals(),
            (Values{0, 0, 0, 0, 0, 1, 0, 1, 1, 0, 1, 0}));
  EXPECT_EQ(run_reference(NonMaxSuppression{0}, inputs)[1].to_reals(), Values{0});
}

TEST(FixedPoint, ActivationsStayNearTheRealFunctions) {
  // Newton's steps work with 13 fractional bits, so each of their roundings is worth 4 units here.
  constexpr double kUnits = 16;
  double worst = 0;
  for (int32_t x = INT16_MIN; x <= INT16_MAX; ++x) {
    const auto stored = static_cast<int16_t>(x);
    const double sigmoid = 0x1p15 / (1 + std::exp(-x / 0x1p12));
    worst = std::max(worst, std::abs(fixed_point::sigmoid(stored) - sigmoid));
    for (int bits = 0; bits <= 6; ++bits) {
      const double tanh = 0x1p15 * std::tanh(std::ldexp(x, bits - 15));
      worst = std::max(worst, std::abs(fixed_point::tanh(stored, bits) - tanh));
    }
  }
  EXPECT_LE(worst, kUnits);
}

TEST(FixedPoint, MultipliersRoundTwiceAndSaturate) {
  using fixed_point::Multiplier;
  // 5 / 2 rounds up to 3, and 3 / 2 away from zero; -5 / 2 rounds up to -2.
  EXPECT_EQ(Multiplier::of(0.25)(5), 2);
  EXPECT_EQ(Multiplier::of(0.25)(-5), -1);
  EXPECT_EQ(Multiplier::of(1e-30)(kHuge), 0);
  EXPECT_GE(Multiplier::of(kInf)(1), 1 << 30);
  EXPECT_EQ(Multiplier::inverse_root(4)(1000), 500);
  EXPECT_EQ(Multiplier::inverse_root(1 << 30)(1 << 20), 32);
}

}  // namespace
}  // namespace lamina::test
