// Operations on elements, and along axes.

#include <algorithm>
#include <numeric>

#include "convert/call.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/reduction.h"

namespace lamina::nnapi {
namespace {

using Binary = BinaryOperation;
using Compare = ComparisonOperation;
using Function = ActivationFunction;
using Unary = UnaryOperation;

/// An operation that is one layer on the same inputs.
template <class Descriptor, auto... kFields>
Tensors direct(Site& call) {
  return {call.compute(Descriptor{kFields...}, {call.inputs().begin(), call.inputs().end()})};
}

template <Binary kOperation>
Tensors activated(Site& call) {
  const bool floors = kOperation == Binary::Div && !is_float(call.info(call[0]).type);
  const ElementwiseBinary layer{floors ? Binary::FloorDiv : kOperation};
  return {call.activate(call.compute(layer, {call[0], call[1]}), 2)};
}

Tensors elu(Site& call) { return {call.add(Activation{Function::Elu, call.real(1)}, {call[0]})}; }

Tensors quantize(Site& call) {
  const TensorInfo& output = call.outputs()[0];
  return {call.add(Quantize{output.type, output.quantization}, {call[0]})};
}

Tensors dequantize(Site& call) { return {call.add(Dequantize{call.outputs()[0].type}, {call[0]})}; }

Tensors cast(Site& call) {
  const TensorInfo& output = call.outputs()[0];
  const DataType from = call.info(call[0]).type;
  TensorId value = call[0];
  if (from == DataType::Int32 && output.type == DataType::UInt8) {
    value = call.add(Activation{Function::Clamp, 0, UINT8_MAX}, {value});
  }
  if (from != output.type) value = call.add(Cast{output.type}, {value});
  return {call.add(Bitcast{output.type, output.quantization}, {value})};
}

Tensors fully_connected(Site& call) {
  const TensorId rows = call.reshape(call[0], Shape{kUnknown, call.shape(1, 2)[1]});
  return {call.activate(call.compute(FullyConnected{}, {rows, call[1], call[2]}), 3)};
}

template <class Descriptor>
Tensors softmax(Site& call) {
  return {call.compute(Descriptor{call.real(1), call.integer_or(2, -1)}, {call[0]})};
}

Tensors l2_normalization(Site& call) {
  return {call.compute(L2Normalization{.axis = call.integer_or(1, -1)}, {call[0]})};
}

Tensors local_response_normalization(Site& call) {
  const size_t rank = call.shape(call[0]).rank();
  Transpose swap{Integers(rank)};
  std::iota(swap.permutation.begin(), swap.permutation.end(), 0);
  const size_t axis = call.axis(5, rank);
  std::swap(swap.permutation[axis], swap.permutation.back());
  const auto swapped = [&](TensorId tensor) {
    return axis + 1 == rank ? tensor : call.add(swap, {tensor});
  };
  const TensorId input = swapped(call[0]);
  const Shape shape = call.shape(input);
  const int64_t radius = std::clamp<int64_t>(call.integer(1), -1, shape.back());
  const Normalization layer{.size = static_cast<int32_t>((2 * radius) + 1),
                            .alpha = call.real(3),
                            .beta = call.real(4),
                            .k = call.real(2)};
  if (rank == 4) return {swapped(call.add(layer, {input}))};
  const TensorId image = call.reshape(input, Shape{kUnknown, 1, 1, shape.back()});
  return {swapped(call.reshape(call.add(layer, {image}), shape))};
}

template <ReduceOperation kOperation>
Tensors reduce(Site& call) {
  return {call.compute(Reduce{kOperation, call.integers(1), call.integer(2) > 0}, {call[0]})};
}

template <Extreme kExtreme>
Tensors arg_extreme(Site& call) {
  return {call.add(ArgMinMax{kExtreme, call.integer(1)}, {call[0]})};
}

Tensors top_k(Site& call) { return call.add_multi(TopK{call.integer(1)}, {call[0]}); }

constexpr Translator kArithmeticTranslators[] = {
    {LAMINA_OPERATION(ADD), "FHUZI", "TTi>T", activated<Binary::Add>, 4},
    {LAMINA_OPERATION(SUB), "FHUZI", "TTi>T", activated<Binary::Sub>, 4},
    {LAMINA_OPERATION(MUL), "FHUZI", "TTi>T", activated<Binary::Mul>, 4},
    {LAMINA_OPERATION(DIV), "FHI", "TTi>T", activated<Binary::Div>, 4},
    {LAMINA_OPERATION(MAXIMUM), "FHUZI", "TT>T", direct<ElementwiseBinary, Binary::Maximum>},
    {LAMINA_OPERATION(MINIMUM), "FHUZI", "TT>T", direct<ElementwiseBinary, Binary::Minimum>},
    {LAMINA_OPERATION(POW), "FH", "TT>T", direct<ElementwiseBinary, Binary::Power>},
    {LAMINA_OPERATION(PRELU), "FHUZ", "TT>T", direct<Prelu>},
    {LAMINA_OPERATION(SELECT), "FHUZI", "BTT>T", direct<Select>},
    {LAMINA_OPERATION(EQUAL), "FHUZIB", "TT>B", direct<Comparison, Compare::Equal>},
    {LAMINA_OPERATION(NOT_EQUAL), "FHUZIB", "TT>B", direct<Comparison, Compare::NotEqual>},
    {LAMINA_OPERATION(LESS), "FHUZIB", "TT>B", direct<Comparison, Compare::Less>},
    {LAMINA_OPERATION(LESS_EQUAL), "FHUZIB", "TT>B", direct<Comparison, Compare::LessOrEqual>},
    {LAMINA_OPERATION(GREATER), "FHUZIB", "TT>B", direct<Comparison, Compare::Greater>},
    {LAMINA_OPERATION(GREATER_EQUAL), "FHUZIB", "TT>B",
     direct<Comparison, Compare::GreaterOrEqual>},
    {LAMINA_OPERATION(LOGICAL_AND), "B", "TT>T", direct<LogicalBinary, LogicalOperation::And>},
    {LAMINA_OPERATION(LOGICAL_OR), "B", "TT>T", direct<LogicalBinary, LogicalOperation::Or>},
    {LAMINA_OPERATION(LOGICAL_NOT), "B", "T>T", direct<ElementwiseUnary, Unary::LogicalNot>},
    {LAMINA_OPERATION(ABS), "FHI", "T>T", direct<ElementwiseUnary, Unary::Abs>},
    {LAMINA_OPERATION(NEG), "FHI", "T>T", direct<ElementwiseUnary, Unary::Neg>},
    {LAMINA_OPERATION(EXP), "FH", "T>T", direct<ElementwiseUnary, Unary::Exp>},
    {LAMINA_OPERATION(LOG), "FH", "T>T", direct<ElementwiseUnary, Unary::Log>},
    {LAMINA_OPERATION(RSQRT), "FH", "T>T", direct<ElementwiseUnary, Unary::Rsqrt>},
    {LAMINA_OPERATION(SIN), "FH", "T>T", direct<ElementwiseUnary, Unary::Sin>},
    {LAMINA_OPERATION(SQRT), "FH", "T>T", direct<ElementwiseUnary, Unary::Sqrt>},
    {LAMINA_OPERATION(FLOOR), "FH", "T>T", direct<Floor>},
    {LAMINA_OPERATION(RELU), "FHUZ", "T>T", direct<Activation, Function::Relu>},
    {LAMINA_OPERATION(RELU1), "FHUZ", "T>T", direct<Activation, Function::Clamp, -1, 1>},
    {LAMINA_OPERATION(RELU6), "FHUZ", "T>T", direct<Activation, Function::Clamp, 0, 6>},
    {LAMINA_OPERATION(LOGISTIC), "FHUZ", "T>T", direct<Activation, Function::Sigmoid>},
    {LAMINA_OPERATION(TANH), "FHUZ", "T>T", direct<Activation, Function::Tanh>},
    {LAMINA_OPERATION(HARD_SWISH), "FHUZ", "T>T", direct<Activation, Function::HardSwish>},
    {LAMINA_OPERATION(ELU), "FH", "Tf>T", elu},
    {LAMINA_OPERATION(QUANTIZE), "FH", "T>U T>Z", quantize},
    {LAMINA_OPERATION(DEQUANTIZE), "UZYP", "T>F T>H", dequantize},
    {LAMINA_OPERATION(CAST), "FHIU", "T>F T>H T>I T>U B>B S>S W>W Y>Y Z>Z", cast},
    {LAMINA_OPERATION(FULLY_CONNECTED), "FHUZ", "TTAi>T", fully_connected, 4},
    {LAMINA_OPERATION(SOFTMAX), "FHUZ", "Tf|i>T", softmax<Softmax>, 4},
    {LAMINA_OPERATION(LOG_SOFTMAX), "FH", "Tfi>T", softmax<LogSoftmax>},
    {LAMINA_OPERATION(L2_NORMALIZATION), "FHUZ", "T|i>T", l2_normalization, 4},
    {LAMINA_OPERATION(LOCAL_RESPONSE_NORMALIZATION), "FH", "Tifff|i>T",
     local_response_normalization, 4},
    {LAMINA_OPERATION(MEAN), "FHUZ", "Tvi>T", reduce<ReduceOperation::Mean>, 4},
    {LAMINA_OPERATION(REDUCE_SUM), "FH", "Tvb>T", reduce<ReduceOperation::Sum>, 4},
    {LAMINA_OPERATION(REDUCE_PROD), "FH", "Tvb>T", reduce<ReduceOperation::Prod>, 4},
    {LAMINA_OPERATION(REDUCE_MAX), "FHUZ", "Tvb>T", reduce<ReduceOperation::Max>, 4},
    {LAMINA_OPERATION(REDUCE_MIN), "FHUZ", "Tvb>T", reduce<ReduceOperation::Min>, 4},
    {LAMINA_OPERATION(REDUCE_ALL), "B", "Tvb>T", reduce<ReduceOperation::All>, 4},
    {LAMINA_OPERATION(REDUCE_ANY), "B", "Tvb>T", reduce<ReduceOperation::Any>, 4},
    {LAMINA_OPERATION(ARGMAX), "FHUZI", "Ti>I", arg_extreme<Extreme::Max>},
    {LAMINA_OPERATION(ARGMIN), "FHUZI", "Ti>I", arg_extreme<Extreme::Min>},
    {LAMINA_OPERATION(TOPK_V2), "FHUZI", "Ti>TI", top_k},
};

}  // namespace

std::span<const Translator> arithmetic_translators() { return kArithmeticTranslators; }

}  // namespace lamina::nnapi
