#include "onnx/narrow_values.h"

#include <algorithm>
#include <cmath>

#include "graph/codes.h"
#include "lamina/layers/conversion.h"

namespace lamina::onnx {
namespace {

bool is_among(std::string_view name, std::string_view names) {
  return std::ranges::count(words(names), name) != 0;
}

/// These pass their first input's values on, and these read only its values or its shape.
constexpr std::string_view kMovers = "Flatten Reshape Squeeze Transpose Unsqueeze";
constexpr std::string_view kReaders = "Cast Shape Size";

Values cast_to_narrow_float(const Operator& op) {
  return {
      round_to_narrow_float(op[0], *find_narrow_type(op.integer("to")), op.flag("saturate", true))};
}

constexpr Translator kNarrowCast{"Cast", cast_to_narrow_float, "input", "to saturate round_mode"};

const NarrowType* narrow_attribute(const ResolvedNode& resolved, std::string_view name) {
  const auto found = std::ranges::find(resolved.attributes, name, &Attribute::name);
  const bool is_set = found != resolved.attributes.end() && found->kind == Attribute::Kind::Int;
  return is_set ? find_narrow_type(found->integers[0]) : nullptr;
}

/// A zero point's carrier does not tell its type, so that becomes the attribute.
const NarrowType* quantized_type(ResolvedNode& resolved, std::span<const Binding> inputs) {
  const NarrowType* type = inputs.size() > 2 ? find_narrow_type(inputs[2].foreign) : nullptr;
  if (type == nullptr) return narrow_attribute(resolved, "output_dtype");
  std::erase_if(resolved.attributes,
                [](const Attribute& attribute) { return attribute.name == "output_dtype"; });
  Attribute& added = resolved.attributes.emplace_back();
  added.name = "output_dtype";
  added.kind = Attribute::Kind::Int;
  added.integers = {type->number};
  return type;
}

}  // namespace

bool takes_foreign(std::string_view op_type, size_t slot, const Binding& input,
                   const Graph& graph) {
  if (input.tensor == kAbsent) return false;
  if (op_type == "GatherBlockQuantized") return is_4_bit(graph.info(input.tensor).type);
  if (op_type == "DequantizeLinear") return slot != 1;
  if (op_type == "QuantizeLinear") return slot == 2;
  return slot == 0 && (is_among(op_type, kMovers) || is_among(op_type, kReaders));
}

const NarrowType* adapt_to_narrow_types(ResolvedNode& resolved, std::span<const Binding> inputs,
                                        Graph& graph, std::span<TensorId> tensors) {
  const std::string_view name = resolved.translator->name;
  if (name == "QuantizeLinear" || name == "com.microsoft.QuantizeLinear")
    return quantized_type(resolved, inputs);
  const NarrowType* type = nullptr;
  if (!inputs.empty() && !inputs[0].foreign.empty()) {
    const bool moves = is_among(name, kMovers);
    if (moves || is_among(name, kReaders)) tensors[0] = in_whole_bytes({graph, tensors[0]}).id();
    if (moves) type = find_narrow_type(inputs[0].foreign);
  }
  const NarrowType* target = name == "Cast" ? narrow_attribute(resolved, "to") : nullptr;
  if (target == nullptr || !is_float(target->carrier)) return type;
  resolved.translator = &kNarrowCast;
  return target;
}

Value round_to_narrow_float(Value x, const NarrowType& type, bool saturates) {
  constexpr double kExponentBits = 0x7F800000;
  const double limit = type.highest * (saturates ? 1 : 2);
  x = clamp(cast(x, DataType::Float32), -limit, limit);
  const Value exponent =
      binary(BinaryOperation::BitwiseAnd, add_layer(Bitcast{DataType::Int32}, {x}), kExponentBits);
  const Value power = maximum(add_layer(Bitcast{DataType::Float32}, {exponent}),
                              std::ldexp(1, 1 - type.exponent_bias));
  const Value step = power * std::ldexp(1, -type.fraction_bits);
  x = unary(UnaryOperation::Round, x / step) * step;
  if (!saturates) {
    x = where(unary(UnaryOperation::Abs, x) > type.highest,
              x * (type.has_infinity ? kInfinity : std::nan("")), x);
  }
  return cast(x, type.carrier);
}

}  // namespace lamina::onnx
