// The definitions of the elementwise, conversion, movement, indexing and reduction layers.

#include <gtest/gtest.h>

#include <cmath>

#include "lamina/layers.h"
#include "lamina/operation.h"
#include "layers/infos.h"
#include "support/errors.h"

namespace lamina {
namespace {

using enum DataType;

constexpr int64_t kHuge = INT64_MAX;

TensorInfo i32(const Shape& shape) { return {shape, Int32}; }
TensorInfo flags(const Shape& shape) { return {shape, Bool}; }
TensorInfo q8(const Shape& shape, float scale = 0.5F) { return {shape, Int8, {scale, 1}}; }
TensorInfo three_scales(const Shape& shape, size_t axis) {
  return {shape, Int8, {{1, 2, 3}, {}, axis}};
}

void gives(const Layer& layer, const InputInfos& inputs, const std::string& expected) {
  const Operation operation(layer, inputs);
  std::string found;
  for (const TensorInfo& output : operation.outputs()) {
    found += (found.empty() ? "" : "; ") + to_string(output);
  }
  EXPECT_EQ(found, expected) << to_string(operation);
}

void rejects(const Layer& layer, const InputInfos& inputs, const std::string& text) {
  EXPECT_ERROR(Operation(layer, inputs), InvalidModel, text) << to_string(layer);
}

TEST(ElementwiseDefinitions, BroadcastUnknownAndEmptyExtents) {
  gives(ElementwiseBinary{}, {f32({kAny, 1, 3}), f32({4, kAny})}, "float32 [?, 4, 3]");
  gives(Comparison{}, {q8({0, 1}), q8({5}, 2)}, "bool [0, 5]");
  gives(Select{}, {flags({2, 1}), i32({}), i32({3})}, "int32 [2, 3]");
  rejects(Prelu{}, {f32({2, 3}), f32({2})}, "[2, 3] and [2] do not broadcast");
}

TEST(ElementwiseDefinitions, RejectTypesThatMakeNoSense) {
  rejects(ElementwiseUnary{UnaryOperation::Exp}, {i32({2})}, "int32 [2]; a float or quantised");
  rejects(ElementwiseUnary{UnaryOperation::BitwiseNot}, {q8({2})}, "without quantisation");
  rejects(ElementwiseUnary{UnaryOperation::LogicalNot}, {i32({2})}, "bool is expected");
  rejects(Activation{ActivationFunction::Tanh}, {i32({2})}, "a float or quantised");
  rejects(Activation{ActivationFunction::Clamp, NAN, 1}, {f32({2})}, "a is nan");
  rejects(Floor{}, {three_scales({3}, 0)}, "at most one scale");
  rejects(ElementwiseBinary{}, {flags({2}), flags({2})}, "a numeric type");
  rejects(ElementwiseBinary{}, {f32({2}), i32({2})}, "input 1 (b) is int32");
  rejects(ElementwiseBinary{}, {q8({3}), three_scales({3}, 0)}, "at most one scale");
  rejects(ElementwiseBinary{BinaryOperation::ShiftLeft}, {f32({}), f32({})}, "an integer type");
  rejects(Activation{}, {TensorInfo{{2}, Int32, {1, 0}}}, "quantisation to 8 or 16 bits");
  rejects(LogicalBinary{}, {f32({}), f32({})}, "bool is expected");
  rejects(Select{}, {f32({}), f32({}), f32({})}, "input 0 (condition)");
}

TEST(ConversionDefinitions, ChangeTheType) {
  gives(Cast{Int64}, {q8({kAny})}, "int64 [?]");
  gives(Dequantize{Float16}, {three_scales({2, 3}, 1)}, "float16 [2, 3]");
  gives(Bitcast{UInt8}, {f32({2})}, "uint8 [2, 4]");
  gives(Bitcast{Int64}, {f32({3, kAny})}, "int64 [3]");
  rejects(Bitcast{Int64}, {f32({3})}, "an innermost extent of 2");
  rejects(Bitcast{Int64}, {f32({})}, "an innermost extent of 2");
  rejects(Quantize{}, {f32({2})}, "no scale");
  rejects(Quantize{Float32, {1, 0}}, {f32({2})}, "type is float32");
  rejects(Quantize{Int8, {{1, 2}, {}, 0}}, {f32({3})}, "2 scales along axis 0 do not fit");
  rejects(Dequantize{}, {i32({2})}, "float16 or a quantised type");
  rejects(Dequantize{Int8}, {q8({2})}, "type is int8");
  rejects(ConvertFp16ToFp32{}, {f32({2})}, "float16 is expected");
  rejects(FakeQuantization{1, 1}, {f32({2})}, "min 1 and max 1");
  rejects(FakeQuantization{.bits = 32}, {f32({2})}, "bits is 32");
}

TEST(MovementDefinitions, PassUnknownAndEmptyExtentsThrough) {
  gives(Reshape{{-1, 2}}, {f32({kAny, 3})}, "float32 [?, 2]");
  gives(Reshape{{-1, 2}}, {f32({0, 3})}, "float32 [0, 2]");
  gives(Reshape{{}}, {f32({1, kAny})}, "float32 []");
  gives(Permute{{0, 2, 3, 1}}, {f32({1, 2, 3, 4})}, "float32 [1, 4, 2, 3]");
  gives(Transpose{{0, 2, -1, 1}}, {f32({1, 2, kAny, 4})}, "float32 [1, ?, 4, 2]");
  gives(Concat{-1}, {f32({kAny, 2}), f32({5, 0}), f32({kAny, 1})}, "float32 [5, 3]");
  gives(Concat{}, {f32({kAny}), f32({5})}, "float32 [?]");
  gives(Stack{-1}, {f32({kAny}), f32({5})}, "float32 [5, 2]");
  gives(Splitter{0, {2, -1}}, {f32({kAny})}, "float32 [2]; float32 [?]");
  gives(Slice{{1, 1}, {-1, 2}}, {f32({kAny, kAny})}, "float32 [?, 2]");
  gives(StridedSlice{{7, 0}, {8, 2}, {1, 1}, 0, 0, 1}, {f32({kAny, kAny, 3})}, "float32 [?, 3]");
  gives(Pad{{1, 1}, {2, 2}}, {f32({kAny, 0})}, "float32 [?, 3]");
  gives(Tile{{0, 2}}, {f32({kAny, kAny})}, "float32 [0, ?]");
  gives(BroadcastTo{{2, 3, 0}}, {f32({kAny, 1})}, "float32 [2, 3, 0]");
  gives(SpaceToDepth{}, {f32({1, kAny, 4, 3})}, "float32 [1, ?, 2, 12]");
  gives(DepthToSpace{2, Layout::ChannelsFirst}, {f32({1, 8, kAny, 3})}, "float32 [1, 2, ?, 6]");
  gives(SpaceToBatchNd{{3}, {1}, {0}}, {f32({kAny, 5, 2})}, "float32 [?, 2, 2]");
  gives(BatchToSpaceNd{{3}, {1}, {0}}, {f32({6, kAny, 2})}, "float32 [2, ?, 2]");
}

TEST(MovementDefinitions, ScalesFollowTheirAxis) {
  gives(Transpose{{1, 2, 0}}, {three_scales({3, 4, 5}, 0)},
        "int8 [4, 5, 3] (3 scales along axis 2)");
  gives(Permute{{1, 2, 0}}, {three_scales({3, 4, 5}, 0)}, "int8 [5, 3, 4] (3 scales along axis 1)");
  gives(Reshape{{1, 3, -1}}, {three_scales({3, 4, 5}, 0)},
        "int8 [1, 3, 20] (3 scales along axis 1)");
  gives(Reshape{{3, 3}}, {three_scales({1, 3, 3}, 2)}, "int8 [3, 3] (3 scales along axis 1)");
  rejects(Reshape{{4, 3}}, {three_scales({3, 4}, 0)}, "loses the quantised axis");
  rejects(ReverseV2{{0}}, {three_scales({3}, 0)}, "at most one scale");
}

TEST(MovementDefinitions, NameTheValueAtFault) {
  rejects(Reshape{{4}}, {f32({2, 3})}, "[2, 3] cannot be reshaped to [4]");
  rejects(Reshape{{-1, 0}}, {f32({0})}, "cannot be reshaped");
  rejects(Reshape{{-1, -1}}, {f32({4})}, "-1 more than once");
  rejects(Transpose{{0, 0}}, {f32({2, 3})}, "axis 0 appears twice");
  rejects(Permute{{0}}, {f32({2, 3})}, "mapping has 1 entries for rank 2");
  rejects(Concat{}, {}, "input 0 is missing");
  rejects(Concat{}, {f32({2, 3}), f32({2, 4})}, "input 1 is float32 [2, 4]; shape [?, 3]");
  rejects(Concat{}, {f32({2}), std::nullopt, f32({2})}, "input 1 is missing");
  rejects(Stack{}, {f32({1, 1, 1, 1, 1, 1, 1, 1})}, "rank 9");
  rejects(Splitter{0, {2, 2}}, {f32({5})}, "sizes add up to 4, but axis 0 has extent 5");
  rejects(Splitter{0, {6, -1}}, {f32({5})}, "sizes add up to 6");
  rejects(Slice{{6}, {-1}}, {f32({5})}, "begin 6 and size -1");
  rejects(StridedSlice{{0}, {1}, {0}}, {f32({5})}, "stride of entry 0 is 0");
  rejects(StridedSlice{{-6}, {0}, {1}, 0, 0, 1}, {f32({5})}, "index -6");
  rejects(StridedSlice{{0, 0}, {1, 1}, {1, 1}}, {f32({5})}, "slices 2 axes");
  rejects(StridedSlice{{0, 0}, {1, 1}, {1, 1}, 0, 0, 0, 3}, {f32({5})}, "ellipsis_mask 3");
  rejects(Pad{{-1}, {0}}, {f32({5})}, "before holds -1");
  rejects(Pad{{1}, {0}, PadMode::Edge}, {f32({0})}, "axis 0 is empty");
  rejects(Pad{{1}, {0}}, {f32({5}), f32({2})}, "one element");
  rejects(BroadcastTo{{1}}, {f32({3})}, "[3] does not broadcast to [1]");
  rejects(ChannelShuffle{0}, {f32({6})}, "which 0 does not divide");
  rejects(SpaceToDepth{}, {f32({1, 3, 4, 1})}, "the height is 3");
  rejects(DepthToSpace{-2}, {f32({1, 1, 1, 4})}, "block is -2");
  rejects(SpaceToBatchNd{{2, 2}, {0, 0}, {0, 0}}, {f32({1, 2})}, "rank 3 or more");
  rejects(BatchToSpaceNd{{2}, {2}, {1}}, {f32({2, 1, 1})}, "crops 3 from an extent of 2");
}

TEST(MovementDefinitions, SizesCannotOverflow) {
  rejects(Reshape{{kHuge, kHuge}}, {f32({1})}, "too many elements");
  rejects(Splitter{0, {kHuge, kHuge, 7}}, {f32({5})}, "overflows");
  rejects(Slice{{kHuge}, {kHuge}}, {f32({5})}, "do not fit");
  rejects(Pad{{kHuge}, {0}}, {f32({5})}, "overflows");
  rejects(Tile{{kHuge}}, {f32({5})}, "overflows");
  rejects(SpaceToBatchNd{{kHuge}, {0}, {0}}, {f32({1, 0})}, "too many elements");
}

TEST(IndexingDefinitions, InferShapes) {
  gives(Gather{2, 1}, {f32({kAny, 3, 4, 5}), i32({2, 6, 7})}, "float32 [2, 3, 6, 7, 5]");
  gives(Gather{1, -1}, {f32({2, 3}), i32({2, 6})}, "float32 [2, 6]");
  gives(GatherNd{1}, {f32({2, 3, 4}), i32({kAny, 6, 1})}, "float32 [2, 6, 4]");
  gives(GatherNd{}, {f32({2, 3}), i32({6, kAny})}, "float32 [...]");
  gives(ScatterNd{}, {f32({2, 3}), i32({kAny, 1}), f32({5, 3})}, "float32 [2, 3]");
  gives(OneHot{4, 0}, {i32({kAny}), flags({}), flags({1})}, "bool [4, ?]");
  gives(NonZero{}, {f32({kAny, 3})}, "int64 [?, 2]; int64 []");
  gives(ShapeOf{Int64}, {f32(Shape::unranked())}, "int64 [?]");
}

TEST(IndexingDefinitions, NameTheValueAtFault) {
  rejects(Gather{}, {f32({2}), f32({2})}, "input 1 (indices) is float32");
  rejects(Gather{0, 1}, {f32({2}), i32({2})}, "batch_dims 1 is above axis 0");
  rejects(Gather{1, 1}, {f32({2, 3}), i32({4})}, "batch extents differ: 2 and 4");
  rejects(GatherNd{}, {f32({2}), i32({2})}, "address 2 axes, but the data has 1");
  rejects(GatherNd{-1}, {f32({2}), i32({1})}, "batch_dims -1");
  rejects(GatherElements{}, {f32({2, 2}), i32({5, 3})}, "along axis 1");
  rejects(ScatterNd{}, {f32({2, 3}), i32({4, 1}), f32({4, 2})}, "shape [4, 3] is expected");
  rejects(ScatterElements{}, {f32({2}), i32({4}), f32({3})}, "shape [4] is expected");
  rejects(OneHot{-1}, {i32({2}), f32({}), f32({})}, "depth -1");
  rejects(OneHot{}, {i32({2}), q8({}), q8({}, 2)}, "the quantisation of input 1");
  rejects(ShapeOf{}, {f32({1LL << 31})}, "int32 cannot hold 2147483648");
  rejects(Fill{{-1}}, {f32({})}, "holds -1");
  rejects(Range{-1}, {f32({}), f32({})}, "count -1");
}

TEST(ReductionDefinitions, InferShapesAndNameTheValueAtFault) {
  gives(Reduce{.axes = {-1, 2, 0}}, {f32({kAny, kAny, 3})}, "float32 [?]");
  gives(Reduce{.keep_dims = true}, {f32({kAny, 0})}, "float32 [1, 1]");
  gives(ArgMinMax{.axis = 0, .index_type = Int64}, {q8({kAny, 2})}, "int64 [2]");
  gives(TopK{3}, {f32({2, kAny})}, "float32 [2, 3]; int32 [2, 3]");
  rejects(Reduce{ReduceOperation::Any}, {f32({2})}, "bool is expected");
  rejects(Reduce{}, {flags({2})}, "a numeric type");
  rejects(Reduce{.axes = {1}}, {f32({2})}, "axis 1 is out of range for rank 1");
  rejects(ArgMinMax{}, {f32({2, 0})}, "axis 1 is empty");
  rejects(ArgMinMax{.index_type = Int8}, {f32({2})}, "the output type is int8");
  rejects(TopK{3}, {f32({2})}, "k is 3");
  rejects(CumSum{}, {f32({})}, "axis 0 is out of range for rank 0");
}

}  // namespace
}  // namespace lamina
