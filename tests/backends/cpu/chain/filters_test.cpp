#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "network.h"

namespace lamina::test {
namespace {

class Filters : public testing::TestWithParam<DataType> {
 protected:
  /// Checks what `build` makes of so many seeded networks.
  template <class Build>
  void for_seeds(uint64_t seeds, const Build& build) const {
    for (uint64_t seed = 1; seed <= seeds && !HasFailure(); ++seed) {
      Network net(GetParam(), seed);
      if (seed % 5 == 0) net.feed_weights_at_run_time();
      net.expect_reference_result({build(net)});
    }
  }
};

INSTANTIATE_TEST_SUITE_P(CpuAcc, Filters,
                         testing::Values(DataType::Float32, DataType::Int8, DataType::UInt8),
                         [](const auto& info) { return std::string(to_string(info.param)); });

Size2 pair(Network& net, int32_t low, int32_t high) {
  return {net.pick(low, high), net.pick(low, high)};
}

TEST_P(Filters, EveryTileShapeMatchesTheReference) {
  for (const int64_t outputs : {1, 3, 4, 7, 8, 9, 16, 17, 24, 33, 40, 50, 81}) {
    Network net(GetParam());
    std::vector<TensorId> results;
    for (int64_t rows = 1; rows <= 16; ++rows)
      results.push_back(net.fully_connected(net.input({rows, rows + 2}), outputs));
    net.expect_reference_result(results);
  }
}

TEST_P(Filters, ConvolutionsOfAnyGeometry) {
  for_seeds(60, [](Network& net) {
    const int32_t groups = net.pick(0, 1) == 0 ? 1 : net.pick(2, 4);
    const TensorId x =
        net.input({net.pick(1, 2), net.pick(7, 14), net.pick(7, 14), groups * net.pick(1, 9)});
    return net.convolve(x, groups * net.pick(1, 20), pair(net, 1, 4),
                        {.strides = pair(net, 1, 3),
                         .dilations = pair(net, 1, 2),
                         .pad_before = pair(net, 0, 4),
                         .pad_after = pair(net, 0, 4),
                         .groups = groups});
  });
}

TEST_P(Filters, WindowsThatLieMostlyInPadding) {
  for_seeds(30, [](Network& net) {
    const TensorId x = net.input({1, net.pick(1, 20), net.pick(1, 30), net.pick(1, 40)});
    return net.convolve(
        x, net.pick(1, 20), pair(net, 2, 3),
        {.strides = pair(net, 1, 2), .dilations = pair(net, 4, 12), .padding = Padding::Same});
  });
}

TEST_P(Filters, DepthwiseRowsOfFewChannels) {
  for_seeds(40, [](Network& net) {
    const TensorId x = net.input({1, 3, net.pick(8, 200), net.pick(1, 9)});
    return net.depthwise(x, pair(net, 1, 5),
                         {.dilations = pair(net, 1, 2), .padding = Padding::Same});
  });
}

TEST_P(Filters, LongTransposedRowsOfFewOutputs) {
  for_seeds(20, [](Network& net) {
    const TensorId x = net.input({1, net.pick(1, 3), net.pick(300, 700), net.pick(1, 5)});
    return net.transposed(x, net.pick(1, 3), {net.pick(1, 4), net.pick(1, 12)},
                          {.strides = pair(net, 1, 4),
                           .pad_before = {0, net.pick(-3, 5)},
                           .pad_after = {0, net.pick(-3, 5)}});
  });
}

TEST_P(Filters, SlidingDepthwiseWindowsOfEveryWidth) {
  for (const int32_t window : {3, 5, 7}) {
    for (const auto [stride, dilation] : {std::array{1, 1}, {2, 1}, {1, 2}}) {
      Network net(GetParam());
      std::vector<TensorId> results;
      for (int64_t width = 1; width <= 20; ++width) {
        results.push_back(
            net.depthwise(net.input({1, 4, width, 19}), {window, window},
                          {.strides = {stride, stride},
                           .dilations = {dilation, dilation},
                           .padding = width % 4 < 2 ? Padding::Same : Padding::SameLower}));
      }
      net.expect_reference_result(results);
    }
  }
}

TEST_P(Filters, DepthwiseConvolutionsOfAnyGeometry) {
  for_seeds(60, [](Network& net) {
    const TensorId x =
        net.input({net.pick(1, 2), net.pick(11, 14), net.pick(11, 30), net.pick(1, 20)});
    return net.depthwise(x, pair(net, 1, 6),
                         {.strides = pair(net, 1, 3),
                          .dilations = pair(net, 1, 2),
                          .pad_before = pair(net, 0, 4),
                          .pad_after = pair(net, 0, 4)},
                         std::max(net.pick(-1, 3), 1));
  });
}

TEST_P(Filters, TransposedConvolutionsOfAnyGeometry) {
  for_seeds(60, [](Network& net) {
    const int32_t groups = std::max(net.pick(-1, 3), 1);
    const TensorId x =
        net.input({net.pick(1, 2), net.pick(5, 9), net.pick(5, 9), groups * net.pick(1, 9)});
    return net.transposed(x, groups * net.pick(1, 18), pair(net, 1, 4),
                          {.strides = pair(net, 1, 3),
                           .dilations = pair(net, 1, 2),
                           .pad_before = pair(net, -2, 2),
                           .pad_after = pair(net, -2, 2),
                           .groups = groups});
  });
}

TEST_P(Filters, TransposedWindowsThatTileAFewChannels) {
  for_seeds(12, [](Network& net) {
    const Size2 window = pair(net, 1, 3);
    const TensorId x =
        net.input({net.pick(1, 2), net.pick(1, 60), net.pick(1, 60), net.pick(1, 20)});
    return net.relu6(net.transposed(x, net.pick(1, 7), window, {.strides = window}));
  });
}

TEST_P(Filters, WinogradCoversPartialTilesAndChannels) {
  for (const auto [size, inputs, outputs] :
       {std::array{21, 33, 19}, {30, 16, 72}, {6, 130, 17}, {7, 64, 140}}) {
    Network net(GetParam());
    const TensorId x = net.input({1, size, size + 1, inputs});
    const TensorId same = net.relu6(net.convolve(x, outputs, 3));
    EXPECT_EQ(net.workloads({same})[0].kernel, "winograd");
    net.expect_reference_result({net.sum(same, net.input(net.shape(same))),
                                 net.convolve(x, outputs, {3, 3}, {.pad_after = {1, 0}})});
  }
}

TEST_P(Filters, BatchedProductsTransposeAndBroadcast) {
  for_seeds(32, [](Network& net) {
    const BatchMatMul layer{net.pick(0, 1) == 1, net.pick(0, 1) == 1};
    const int64_t rows = net.pick(1, 40);
    const int64_t depth = net.pick(1, 70);
    const int64_t columns = net.pick(1, 70);
    const Shape a{net.pick(0, 1) == 0 ? 1 : 3, 1, layer.transpose_a ? depth : rows,
                  layer.transpose_a ? rows : depth};
    const Shape b{net.pick(1, 3), layer.transpose_b ? columns : depth,
                  layer.transpose_b ? depth : columns};
    return net.add(layer, {net.input(a), net.pick(0, 1) == 0 ? net.input(b) : net.constant(b)},
                   net.is_float() ? Quantization() : Quantization(0.4F, 100));
  });
}

TEST_P(Filters, AnEmptyDepthLeavesTheBias) {
  Network net(GetParam());
  net.expect_reference_result(
      {net.fully_connected(net.input({3, 0}), 9), net.fully_connected(net.input({0, 3}), 9),
       net.convolve(net.input({1, 0, 2, 3}), 9, {1, 1}, {.pad_before = {2, 0}})});
}

Tensor filled(const Shape& shape, uint8_t value, int32_t zero_point) {
  Tensor tensor({shape, DataType::UInt8, {1, zero_point}});
  std::ranges::fill(tensor.values<uint8_t>(), value);
  return tensor;
}

TEST(QuantizedFilters, ExtremeProductsStayExact) {
  // The depths straddle the limits to which each Winograd tile is exact. The bias cancels all but a
  // little of the sum, so that an error of one shows.
  for (const auto [depth, zero_point] :
       {std::array{114, 128}, {115, 128}, {57, 255}, {917, 255}, {918, 255}}) {
    Network net(DataType::UInt8);
    const std::vector<int32_t> biases(16, 9 * depth * 255 * zero_point + 7);
    net.expect_reference_result({net.add(Convolution2d{},
                                         {net.input(filled({1, 10, 10, depth}, 255, 0)),
                                          net.constant(filled({16, 3, 3, depth}, 0, zero_point)),
                                          net.constant(Tensor::of<int32_t>({16}, biases))},
                                         {1, 100})});
  }
}

TEST(QuantizedFilters, DepthwiseSumsAndBiasesBeyondAFloatStayExact) {
  for (const int64_t width : {3, 258, 259, 600}) {
    Network net(DataType::UInt8);
    std::vector<int32_t> biases(16, static_cast<int32_t>(width) * 255 * 255 + 7);
    biases[1] = std::numeric_limits<int32_t>::min();  // The sum wraps.
    net.expect_reference_result({net.add(DepthwiseConvolution2d{},
                                         {net.input(filled({1, 1, width + 4, 16}, 255, 0)),
                                          net.constant(filled({1, 1, width, 16}, 0, 255)),
                                          net.constant(Tensor::of<int32_t>({16}, biases))},
                                         {1, 100})});
  }
}

TEST(QuantizedFilters, IntegerProductsTakeZeroPointsAtRunTime) {
  Network net(DataType::UInt8);
  const auto bytes = [&](const Shape& shape, DataType type) {
    Tensor tensor({shape, type});
    for (std::byte& byte : tensor.bytes()) byte = static_cast<std::byte>(net.pick(0, 255));
    return tensor;
  };
  const TensorId a = net.input(bytes({2, 37, 65}, DataType::UInt8));
  const TensorId b = net.constant(bytes({65, 43}, DataType::Int8));
  net.expect_reference_result(
      {net.add(MatMulInteger{}, {a, b}),
       net.add(MatMulInteger{}, {a, b, net.input(bytes({}, DataType::UInt8)),
                                 net.constant(bytes({43}, DataType::Int8))}),
       net.add(MatMulInteger{}, {a, b, net.input(bytes({37}, DataType::UInt8)),
                                 net.input(bytes({1}, DataType::Int8))})});
}

}  // namespace
}  // namespace lamina::test
