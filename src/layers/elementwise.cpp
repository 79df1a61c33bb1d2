#include "lamina/layers/elementwise.h"

#include <cmath>

#include "layers/define.h"
#include "layers/type_checks.h"

namespace lamina {
namespace {

/// The shape that two inputs of one type broadcast to.
Shape pair_shape(const Operands& in) {
  in.require_same_type(1);
  require_computable(in, 0);
  require_computable(in, 1);
  return broadcast(in[0].shape, in[1].shape);
}

Outputs infer(const Activation& layer, const Operands& in) {
  if (std::isnan(layer.a) || std::isnan(layer.b)) {
    invalid("a is {} and b is {}; numbers are expected", layer.a, layer.b);
  }
  if (layer.function != ActivationFunction::Relu && layer.function != ActivationFunction::Clamp) {
    in.require_real(0);
  }
  require_number(in, 0);
  return {in.computed(in[0].shape)};
}

Outputs infer(const ElementwiseUnary& layer, const Operands& in) {
  switch (layer.operation) {
    case UnaryOperation::LogicalNot:
      in.require_type(0, {DataType::Bool});
      break;
    case UnaryOperation::BitwiseNot:
      require_plain_integer(in, 0);
      break;
    case UnaryOperation::Abs:
    case UnaryOperation::Neg:
    case UnaryOperation::Sign:
    case UnaryOperation::Square:
      require_number(in, 0);
      break;
    default:
      in.require_real(0);
      require_computable(in, 0);
  }
  return {in.computed(in[0].shape)};
}

Outputs infer(const Floor&, const Operands& in) {
  in.require_real(0);
  require_computable(in, 0);
  return {in.computed(in[0].shape)};
}

Outputs infer(const ElementwiseBinary& layer, const Operands& in) {
  switch (layer.operation) {
    case BinaryOperation::Atan2:
      in.require_real(0);
      break;
    case BinaryOperation::BitwiseAnd:
    case BinaryOperation::BitwiseOr:
    case BinaryOperation::BitwiseXor:
    case BinaryOperation::ShiftLeft:
    case BinaryOperation::ShiftRight:
      require_plain_integer(in, 0);
      break;
    default:
      require_number(in, 0);
  }
  return {in.computed(pair_shape(in))};
}

Outputs infer(const Comparison&, const Operands& in) { return {{pair_shape(in), DataType::Bool}}; }

Outputs infer(const LogicalBinary&, const Operands& in) {
  in.require_type(0, {DataType::Bool});
  return {{pair_shape(in), DataType::Bool}};
}

Outputs infer(const Prelu&, const Operands& in) {
  require_number(in, 0);
  return {in.computed(pair_shape(in))};
}

Outputs infer(const Select&, const Operands& in) {
  in.require_type(0, {DataType::Bool});
  in.require_same_type(2, 1);
  const TensorInfo output =
      in.computed(broadcast(in[0].shape, broadcast(in[1].shape, in[2].shape)), 1);
  require_convertible(in, 1, output);
  require_convertible(in, 2, output);
  return {output};
}

bool adds_or_multiplies(const Layer& layer) {
  return layer.as<ElementwiseBinary>().operation <= BinaryOperation::Mul;
}

}  // namespace

LAMINA_DEFINE_LAYER(Activation, .has_quantized_form = always, .is_elementwise = true);
LAMINA_DEFINE_LAYER(ElementwiseUnary, .is_elementwise = true);
LAMINA_DEFINE_LAYER(Floor, .is_elementwise = true);
LAMINA_DEFINE_LAYER(ElementwiseBinary, .inputs = {"a", "b"},
                    .has_quantized_form = adds_or_multiplies, .is_elementwise = true);
LAMINA_DEFINE_LAYER(Comparison, .inputs = {"a", "b"}, .is_elementwise = true);
LAMINA_DEFINE_LAYER(LogicalBinary, .inputs = {"a", "b"}, .is_elementwise = true);
LAMINA_DEFINE_LAYER(Prelu, .inputs = {"input", "slope"}, .has_quantized_form = always,
                    .is_elementwise = true);
LAMINA_DEFINE_LAYER(Select, .inputs = {"condition", "if_true", "if_false"}, .is_elementwise = true);

}  // namespace lamina
