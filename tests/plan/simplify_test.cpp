#include <gmock/gmock.h>

#include <numbers>

#include "lamina/lamina.h"
#include "support/graphs.h"

namespace lamina::test {
namespace {

using enum BinaryOperation;
using testing::ElementsAre;
using Types = std::vector<std::string>;

class Simplify : public testing::Test {
 protected:
  TensorId input(const Shape& shape) {
    inputs.push_back(random_floats(shape, ++seed));
    return graph.add_input("", {shape});
  }
  TensorId weights(const Shape& shape) { return graph.add_constant(random_floats(shape, ++seed)); }
  TensorId number(double value) {
    return graph.add_constant(floats({}, {static_cast<float>(value)}));
  }
  TensorId binary(BinaryOperation operation, TensorId a, TensorId b) {
    return graph.add(ElementwiseBinary{operation}, {a, b});
  }
  TensorId convolve_nchw(TensorId x, int64_t channels, const char* name = "") {
    const Convolution2d layer{.padding = Padding::Same, .layout = Layout::ChannelsFirst};
    return graph.add(layer, {x, weights({channels, graph.info(x).shape[1], 3, 3})}, {name});
  }
  TensorId fake_quantize(TensorId x, const Quantization& quantization) {
    return graph.add(Dequantize{}, {graph.add(Quantize{DataType::Int8, quantization}, {x})});
  }

  /// The simplified layers, having checked that they compute what the graph as written does.
  Types simplified(TensorId output, double tolerance = 1e-5) {
    graph.add_output("y", output);
    EXPECT_THAT(
        run(graph, inputs, on({"CpuRef"})),
        testing::Pointwise(testing::DoubleNear(tolerance),
                           run(graph, inputs, {.backends = {"CpuRef"}, .simplify = false})));
    report = Model(graph, on({"CpuRef"})).explain();
    return layer_types(report);
  }

  int64_t macs() const {
    int64_t sum = 0;
    for (const LayerReport& layer : report.layers) sum += layer.macs;
    return sum;
  }

  Graph graph;
  std::vector<Tensor> inputs;
  Report report;
  unsigned seed = 0;
};

TEST_F(Simplify, ASliceOfASliceIsOneSlice) {
  const TensorId rows = graph.add(Slice{{1, 1}, {3, -1}}, {input({5, 6})});
  EXPECT_THAT(simplified(graph.add(Slice{{1, 2}, {-1, 2}}, {rows})), ElementsAre("Slice"));
}

TEST_F(Simplify, BlocksAloneKeepTheirChannelsFirst) {
  const SpaceToDepth layer{2, Layout::ChannelsFirst};
  EXPECT_THAT(simplified(graph.add(layer, {input({1, 3, 4, 6})})), ElementsAre("SpaceToDepth"));
}

TEST_F(Simplify, FoldsConstantsAndDropsUnreadLayers) {
  const TensorId x = input({300});
  graph.add(Floor{}, {x});
  EXPECT_EQ(simplified(binary(Add, x, binary(Mul, weights({300}), weights({300})))),
            Types{"ElementwiseBinary"});
}

TEST_F(Simplify, FoldsBatchNormAndPaddingUnderTheModelsNames) {
  const TensorId padded =
      graph.add(Pad{{0, 0, 1, 2}, {0, 0, 0, 1}}, {input({1, 2, 5, 4})}, {"pad"});
  const std::vector<TensorId> operands = {convolve_nchw(padded, 3, "conv"), weights({3}),
                                          weights({3}), weights({3}), weights({3})};
  EXPECT_EQ(simplified(graph.add(BatchNormalization{2, Layout::ChannelsFirst}, operands, {"norm"})),
            (Types{"Transpose", "Convolution2d", "Transpose"}));
  EXPECT_EQ(report.layers[1].name, "conv");
  EXPECT_THAT(report.layers[1].absorbed, ElementsAre("pad", "norm"));
}

TEST_F(Simplify, FoldsOnlyTheStartOfAVeryLongRun) {
  TensorId x = graph.add(FullyConnected{}, {input({1, 3}), weights({4, 3})});
  for (int count = 0; count < 40; ++count) x = binary(Add, x, weights({4}));
  EXPECT_EQ(simplified(x).size(), 1 + (40 - 32));
}

TEST_F(Simplify, LeavesPaddingAheadOfPooling) {
  const TensorId padded = graph.add(Pad{{0, 1, 1, 0}, {0, 1, 1, 0}}, {input({1, 3, 3, 2})});
  EXPECT_EQ(simplified(graph.add(Pooling2d{.window = {2, 2}}, {padded})),
            (Types{"Pad", "Pooling2d"}));
}

TEST_F(Simplify, LeavesAResultThatOthersRead) {
  const TensorId dense = graph.add(FullyConnected{}, {input({2, 3}), weights({4, 3})});
  EXPECT_EQ(simplified(binary(Add, binary(Mul, dense, weights({4})), dense)),
            (Types{"FullyConnected", "ElementwiseBinary", "ElementwiseBinary"}));
}

TEST_F(Simplify, CancelsTransposesAcrossBranchesAndGates) {
  const TensorId stem = graph.add(Activation{}, {convolve_nchw(input({1, 3, 6, 5}), 4)});
  const TensorId residual = binary(Add, convolve_nchw(stem, 4), stem);
  const TensorId pooled = graph.add(Reduce{ReduceOperation::Mean, {2, 3}, true}, {residual});
  const TensorId gated = binary(Mul, convolve_nchw(pooled, 4), residual);
  const TensorId joined =
      graph.add(Concat{1}, {gated, graph.add(Prelu{}, {stem, weights({4, 1, 1})})});
  const TensorId mean =
      graph.add(Reduce{ReduceOperation::Mean, {-1, -2}}, {convolve_nchw(joined, 2)});
  const Types types = simplified(mean, 1e-4);
  EXPECT_EQ(types[0], "Transpose");
  EXPECT_EQ(std::ranges::count(types, "Transpose"), 1);
}

TEST_F(Simplify, CancelsTransposesBetweenOneDimensionalConvolutions) {
  TensorId x = input({1, 3, 7});
  for (int layer = 0; layer < 2; ++layer) {
    const TensorId image = convolve_nchw(graph.add(Reshape{{1, 3, 1, 7}}, {x}), 3);
    x = graph.add(Activation{}, {graph.add(Reshape{{1, 3, 7}}, {image})});
  }
  EXPECT_EQ(std::ranges::count(simplified(x), "Transpose"), 2);
}

TEST_F(Simplify, KeepsATransposeThatOthersRead) {
  const TensorId turned = graph.add(Transpose{{1, 0}}, {input({3, 3})});
  EXPECT_EQ(simplified(binary(Sub, graph.add(Permute{{1, 0}}, {turned}), turned)),
            (Types{"Transpose", "ElementwiseBinary"}));
}

TEST_F(Simplify, TurnsAProductWithABiasIntoFullyConnected) {
  const TensorId product = graph.add(BatchMatMul{}, {input({2, 3, 4}), weights({4, 5})});
  EXPECT_EQ(simplified(binary(Add, weights({5}), product)), Types{"FullyConnected"});
}

TEST_F(Simplify, TurnsAGroupForEachChannelIntoDepthwise) {
  EXPECT_EQ(simplified(graph.add(Convolution2d{.groups = 3},
                                 {input({1, 4, 4, 3}), weights({6, 2, 3, 1})})),
            Types{"DepthwiseConvolution2d"});
}

TEST_F(Simplify, RecognisesGelu) {
  const TensorId x = input({16});
  const TensorId erf = graph.add(ElementwiseUnary{UnaryOperation::Erf},
                                 {binary(Div, x, number(std::numbers::sqrt2))});
  EXPECT_EQ(simplified(binary(Mul, binary(Mul, x, binary(Add, erf, number(1))), number(0.5))),
            Types{"Activation"});
}

TEST_F(Simplify, DoesNotMistakeALookAlikeForGelu) {
  const TensorId x = input({16});
  const TensorId erf =
      graph.add(ElementwiseUnary{UnaryOperation::Erf}, {binary(Div, x, number(1.41))});
  EXPECT_EQ(
      simplified(binary(Mul, binary(Mul, x, binary(Add, erf, number(1))), number(0.5))).size(), 5);
}

TEST_F(Simplify, RecognisesLayerNormalization) {
  const Reduce mean{ReduceOperation::Mean, {-1}, true};
  const TensorId x = input({3, 8});
  const TensorId centred = binary(Sub, x, graph.add(mean, {x}));
  const TensorId variance =
      binary(Add, graph.add(mean, {binary(Power, centred, number(2))}), number(0.1));
  const TensorId unit =
      binary(Div, centred, graph.add(ElementwiseUnary{UnaryOperation::Sqrt}, {variance}));
  EXPECT_EQ(simplified(binary(Add, binary(Mul, unit, weights({8})), weights({8}))),
            Types{"LayerNormalization"});
}

TEST_F(Simplify, ConvolvesAPooledPixelOnce) {
  const TensorId pooled = graph.add(Resize{{3, 4}, ResizeMethod::Bilinear}, {input({2, 1, 1, 5})});
  const TensorId joined = graph.add(Concat{-1}, {input({2, 3, 4, 2}), pooled, input({2, 3, 4, 3})});
  EXPECT_THAT(
      simplified(graph.add(Convolution2d{}, {joined, weights({6, 1, 1, 10}), weights({6})})),
      ElementsAre("Convolution2d", "Concat", "Convolution2d", "ElementwiseBinary"));
}

TEST_F(Simplify, ConvolvesBeforeUpsampling) {
  const TensorId large = graph.add(Resize{{6, 7}, ResizeMethod::Bilinear}, {input({1, 3, 4, 5})});
  EXPECT_THAT(simplified(graph.add(Convolution2d{}, {large, weights({2, 1, 1, 5}), weights({2})})),
              ElementsAre("Convolution2d", "Resize"));
}

TEST_F(Simplify, ConvolvesTheUpsampledPartOfAPyramidFirst) {
  const TensorId large = graph.add(Resize{{6, 8}}, {input({1, 3, 4, 5})});
  const TensorId joined = graph.add(Concat{3}, {large, input({1, 6, 8, 2})});
  EXPECT_THAT(simplified(graph.add(Convolution2d{}, {joined, weights({4, 1, 1, 7}), weights({4})})),
              ElementsAre("Convolution2d", "Resize", "Convolution2d", "ElementwiseBinary"));
}

TEST_F(Simplify, AWindowOnRepeatedPixelsRunsInPhases) {
  const TensorId large = graph.add(Resize{{6, 16}}, {input({1, 3, 4, 5})});
  const Convolution2d layer{.pad_before = {1, 0}, .pad_after = {2, 3}};
  EXPECT_THAT(simplified(graph.add(layer, {large, weights({2, 3, 4, 5}), weights({2})})),
              ElementsAre("TransposeConvolution2d"));
}

TEST_F(Simplify, AStrideThatAllReadersShareMovesIntoTheBlockBefore) {
  const TensorId x = input({1, 8, 8, 2});
  const TensorId block = binary(
      Add, x, graph.add(Convolution2d{.padding = Padding::Same}, {x, weights({2, 3, 3, 2})}));
  const auto halved = [&] {
    return graph.add(Convolution2d{.strides = {2, 2}}, {block, weights({3, 1, 1, 2})});
  };
  simplified(binary(Mul, halved(), halved()));
  EXPECT_EQ(macs(), 4 * 4 * (2 * 18 + 2 * 6));
}

TEST_F(Simplify, AStrideStaysIfAnotherReaderWantsEverything) {
  const TensorId block = graph.add(Convolution2d{.padding = Padding::Same},
                                   {input({1, 8, 8, 2}), weights({2, 3, 3, 2})});
  graph.add_output("all", block);
  simplified(graph.add(Convolution2d{.strides = {2, 2}}, {block, weights({3, 1, 1, 2})}));
  EXPECT_EQ(macs(), (8 * 8 * 36) + (4 * 4 * 6));
}

TEST_F(Simplify, OnlyTheTokenThatIsKeptGoesThroughTheLastLayers) {
  const TensorId x = input({2, 9, 4});
  const TensorId hidden =
      graph.add(FullyConnected{}, {graph.add(LayerNormalization{}, {x}), weights({4, 4})});
  const TensorId last = graph.add_constant(Tensor::of<int64_t>({}, {-1}));
  simplified(graph.add(Gather{1}, {binary(Add, x, hidden), last}));
  EXPECT_EQ(macs(), 2 * 16);
}

TEST_F(Simplify, DropsChannelsThatAreAlwaysZeroOrNeverRead) {
  Tensor expand = random_floats({32, 3}, 1);
  Tensor biases = random_floats({32}, 2);
  Tensor project = random_floats({1, 32}, 3);
  // The first 16 are constant, but only half of them zero. The last 8 are not read.
  std::fill_n(expand.values<float>().begin(), 16 * 3, 0.0F);
  for (size_t i = 0; i < 16; ++i) biases.values<float>()[i] = i < 8 ? -1.0F : 1.0F;
  std::fill_n(project.values<float>().begin() + 24, 8, 0.0F);
  const TensorId sums = graph.add(
      FullyConnected{}, {input({5, 3}), graph.add_constant(expand), graph.add_constant(biases)});
  const TensorId hidden = graph.add(Activation{ActivationFunction::Relu}, {sums});
  simplified(graph.add(FullyConnected{}, {hidden, graph.add_constant(project)}));
  EXPECT_EQ(macs(), 5 * 16 * (3 + 1));
}

TEST_F(Simplify, RecognisesDilationInBatches) {
  const TensorId batches = graph.add(SpaceToBatchNd{{2, 3}, {2, 3}, {3, 5}}, {input({1, 5, 7, 2})});
  const TensorId sums = graph.add(Convolution2d{}, {batches, weights({4, 3, 3, 2})});
  EXPECT_EQ(simplified(graph.add(BatchToSpaceNd{{2, 3}, {0, 0}, {1, 2}}, {sums})),
            Types{"Convolution2d"});
}

TEST_F(Simplify, ConvolvesColumnsAsRows) {
  TensorId x = graph.add(Convolution2d{}, {input({2, 9, 1, 3}), weights({4, 3, 1, 3})});
  x = graph.add(Activation{ActivationFunction::Relu}, {x});
  EXPECT_THAT(simplified(graph.add(Convolution2d{.strides = {2, 1}}, {x, weights({2, 3, 1, 4})})),
              ElementsAre("Reshape", "Convolution2d", "Activation", "Convolution2d", "Reshape"));
}

TEST_F(Simplify, RecognisesAttention) {
  const TensorId keys = graph.add(Transpose{{0, 2, 1}}, {input({2, 5, 4})});
  const TensorId scores =
      binary(Div, graph.add(BatchMatMul{}, {input({2, 3, 4}), keys}), number(2));
  const TensorId attended = graph.add(Softmax{}, {binary(Add, scores, input({1, 1, 5}))});
  EXPECT_EQ(simplified(graph.add(BatchMatMul{}, {attended, input({2, 5, 6})})), Types{"Attention"});
}

TEST_F(Simplify, KeepsAQdqGroupInFloatsIfItsBiasDoesNotFitTheSumsUnits) {
  // Units of 1e-12 overflow on a bias of 0.4, and units of 1 round it away.
  for (const float scale : {1e-6F, 1.0F}) {
    Graph group;
    const auto dequantized = [&](TensorId stored) { return group.add(Dequantize{}, {stored}); };
    const Tensor zero = Tensor::of<int8_t>({1, 1}, {0}, {scale, 0});
    const TensorId sum =
        group.add(FullyConnected{},
                  {dequantized(group.add_input("x", zero.info())),
                   dequantized(group.add_constant(zero)), group.add_constant(floats({1}, {0.4F}))});
    group.add_output("y", group.add(Quantize{DataType::Int8, {0.01F, 0}}, {sum}));
    EXPECT_THAT(run(group, {zero}), ElementsAre(testing::DoubleNear(0.4, 1e-6))) << scale;
  }
}

TEST_F(Simplify, TurnsQdqGroupsIntoQuantisedLayers) {
  constexpr float kStep = 0.05F;
  const Tensor stored = random_floats({3, 2, 1, 1}, 9)
                            .converted(DataType::Int8, Quantization({0.01F, 0.02F, 0.03F}, {}, 0));
  const TensorId convolved =
      graph.add(Convolution2d{.layout = Layout::ChannelsFirst},
                {fake_quantize(input({1, 2, 4, 4}), {0.01F, 3}),
                 graph.add(Dequantize{}, {graph.add_constant(stored)}), weights({3})});
  EXPECT_EQ(
      simplified(fake_quantize(graph.add(Activation{}, {convolved}), {kStep, -100}), kStep * 1.01),
      (Types{"Quantize", "Transpose", "Convolution2d", "Activation", "Dequantize", "Transpose"}));
}

}  // namespace
}  // namespace lamina::test
