#include <gtest/gtest.h>

#include "network.h"

namespace lamina::test {
namespace {

class Fusion : public testing::TestWithParam<DataType> {};

INSTANTIATE_TEST_SUITE_P(CpuAcc, Fusion,
                         testing::Values(DataType::Float32, DataType::Int8, DataType::UInt8),
                         [](const auto& info) { return std::string(to_string(info.param)); });

TensorId inverted_residual(Network& net, TensorId x, int64_t expanded, int32_t window,
                           int32_t stride) {
  const TensorId filtered =
      net.relu6(net.depthwise(net.relu6(net.convolve(x, expanded)), window, stride));
  const TensorId projected = net.convolve(filtered, net.shape(x).back());
  return stride == 1 ? net.sum(projected, x) : projected;
}

TEST_P(Fusion, ABlockTooLargeForTheCacheRunsAsOneWorkload) {
  Network net(GetParam());
  const TensorId y = inverted_residual(net, net.input({1, 45, 70, 8}), 100, 3, 1);
  EXPECT_EQ(net.workloads({y}).size(), 1);
  net.expect_reference_result({y});
}

TEST_P(Fusion, LongChainsWithStridesAndSkips) {
  for (uint64_t seed = 1; seed <= 8 && !HasFailure(); ++seed) {
    Network net(GetParam(), seed);
    TensorId x =
        net.convolve(net.input({seed % 4 == 0 ? 2 : 1, net.pick(30, 70), net.pick(50, 120), 3}),
                     net.pick(3, 9), 3, net.pick(1, 2));
    for (int block = 0; block < 3; ++block) {
      x = inverted_residual(net, x, net.pick(8, 60), net.pick(0, 1) == 0 ? 3 : 5,
                            net.pick(0, 2) == 0 ? 2 : 1);
    }
    net.expect_reference_result({net.transposed(x, 2, {3, 3}, {.strides = {2, 2}})});
  }
}

TEST(LineFusion, ALineTooLongForTheCacheGoesThroughAVocoderInBands) {
  for (uint64_t seed = 1; seed <= 3 && !HasFailure(); ++seed) {
    Network net(DataType::Float32, seed);
    const int32_t stride = net.pick(2, 5);
    TensorId x = net.transposed(
        net.input({seed == 3 ? 2 : 1, 1, net.pick(9000, 11000) / stride, 9}), 16, {1, 2 * stride},
        {.strides = {1, stride}, .pad_before = {0, 1}, .pad_after = {0, 2}});
    for (const int32_t taps : {3, 5, 7}) {
      const TensorId bent = net.add(Activation{ActivationFunction::LeakyRelu, 0.1F}, {x});
      x = net.sum(x, net.convolve(bent, 16, {1, taps},
                                  {.dilations = {1, net.pick(1, 12)}, .padding = Padding::Same}));
    }
    x = net.convolve(x, 3, {1, 7}, {.strides = {1, net.pick(1, 2)}, .padding = Padding::Same});
    EXPECT_LT(net.workloads({x}).size(), 7);
    net.expect_reference_result({x});
  }
}

TEST(LineFusion, ALongLineSpreadsToFewChannels) {
  Network net(DataType::Float32);
  const TensorId x = net.convolve(net.input({1, 1, 9000, 16}), 16, {1, 3}, {});
  net.expect_reference_result({net.transposed(x, 1, {1, 4}, {.strides = {1, 2}})});
}

TEST(LineFusion, PointwiseOpsOfEveryKindFollowALine) {
  Network net(DataType::Float32);
  const auto along = [&](TensorId x) {
    return net.convolve(x, 16, {1, 3}, {.padding = Padding::Same});
  };
  const TensorId first = along(net.input({1, 1, 9000, 16}));
  const TensorId padded = net.add(Pad{{0, 0, 0, 0}, {0, 0, 0, 16}}, {first});
  Tensor codes({{16, 32}, DataType::Int8});
  for (int8_t& code : codes.values<int8_t>()) code = static_cast<int8_t>(net.pick(-3, 3));
  const TensorId mixed = net.add(CompressedFullyConnected{},
                                 {padded, net.constant(codes), kAbsent, net.constant({16, 1})});
  const TensorId last = along(net.convolve(mixed, 16));
  EXPECT_LT(net.workloads({last}).size(), 4);
  net.expect_reference_result({last});
}

TEST_P(Fusion, OtherActivationsJoinTheChain) {
  Network net(GetParam());
  const Quantization own = net.is_float() ? Quantization() : Quantization(0.02F, 20);
  TensorId x = net.convolve(net.input({1, 50, 60, 8}), 50);
  x = net.depthwise(net.add(Activation{ActivationFunction::Swish}, {x}, own), 3);
  x = net.convolve(net.add(Activation{ActivationFunction::Gelu}, {x}, own), 8);
  EXPECT_EQ(net.workloads({x}).size(), 1);
  net.expect_reference_result({x});
}

TEST_P(Fusion, SmallImagesWithLargeWeightsAreSharedByChannel) {
  Network net(GetParam());
  net.expect_reference_result(
      {inverted_residual(net, net.input({1, 3, 7, 100}), 603, 5, 1),
       net.fully_connected(net.relu6(net.fully_connected(net.input({1, 600}), 601)), 300)});
}

TEST_P(Fusion, AResultWithAnotherReaderIsStillWritten) {
  Network net(GetParam());
  const TensorId sums = net.convolve(net.input({1, 9, 9, 5}), 20);
  const TensorId filtered = net.depthwise(net.relu6(sums), 3);
  net.expect_reference_result({sums, filtered, net.convolve(filtered, 4), net.sum(sums, sums)});
}

TEST(FloatFusion, PooledAndPaddedShortcutsJoinTheChain) {
  Network net(DataType::Float32);
  const TensorId x = net.relu6(net.convolve(net.input({1, 90, 101, 3}), 28, 3));
  const TensorId pooled =
      net.add(Pooling2d{.window = {3, 3}, .strides = {2, 2}, .padding = Padding::Same}, {x});
  const TensorId padded = net.add(Pad{{0, 0, 0, 0}, {0, 0, 0, 9}}, {pooled});
  const TensorId y = net.add(Prelu{}, {net.sum(net.convolve(net.depthwise(x, 3, 2), 37), padded),
                                       net.constant({1, 1, 37})});
  EXPECT_EQ(net.workloads({y}).size(), 1);
  net.expect_reference_result({y});
}

TEST(FloatFusion, EpiloguesKeepTheOrderOfTheirLayers) {
  const auto step = [](Network& net, TensorId x, int32_t kind) {
    switch (kind) {
      case 0:
        return net.add(
            Activation{ActivationFunction::Clamp, -0.5F, static_cast<float>(net.pick(0, 2))}, {x});
      case 1:
        return net.add(Activation{ActivationFunction::HardSwish}, {x});
      case 2:
        return net.add(Activation{ActivationFunction::LeakyRelu, 1.5F}, {x});
      case 3:
        return net.add(ElementwiseBinary{BinaryOperation::Mul}, {net.constant({11}), x});
      case 4:
        return net.sum(x, net.constant(Shape{}));
      default:
        return net.sum(net.input(net.shape(x)), x);
    }
  };
  Network net(DataType::Float32);
  const TensorId x = net.input({1, 2, 7, 11});
  std::vector<TensorId> results;
  for (int32_t order = 0; order < 6 * 6 * 6; ++order) {
    const TensorId y = order % 5 == 0 ? net.depthwise(x, 3) : net.convolve(x, 11);
    results.push_back(step(net, step(net, step(net, y, order / 36), order / 6 % 6), order % 6));
  }
  net.expect_reference_result(results);
}

}  // namespace
}  // namespace lamina::test
