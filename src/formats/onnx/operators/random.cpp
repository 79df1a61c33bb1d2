// Random numbers without a random layer: each is a hash of its position, a seed and the number
// of the run, which the session keeps as state. So every backend draws the same ones from a seed.

#include <bit>
#include <numbers>

#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

using Binary = BinaryOperation;
using Unary = UnaryOperation;

constexpr int kFractionBits = 24;

Value word(Graph& graph, uint64_t value) {
  return constant(graph, Tensor::of<uint64_t>({}, {value}));
}

/// Output `index` of the generator SplitMix64.
Value split_mix(Value seed, Value index) {
  Graph& graph = seed.graph();
  const auto fold = [](Value z, int shift) {
    return binary(Binary::BitwiseXor, z, binary(Binary::ShiftRight, z, shift));
  };
  Value z = seed + ((index + 1) * word(graph, 0x9E3779B97F4A7C15));
  z = fold(z, 30) * word(graph, 0xBF58476D1CE4E5B9);
  return fold(fold(z, 27) * word(graph, 0x94D049BB133111EB), 31);
}

/// 64 bits for each element.
Value random_bits(const Operator& op, const Integers& shape) {
  Graph& graph = op.graph();
  const Value seed = op.has("seed")
                         ? word(graph, std::bit_cast<uint32_t>(op.real("seed", 0)))
                         : split_mix(op[op.inputs().size() - 2], word(graph, op.ordinal()));
  const Value stream = split_mix(seed, op.inputs().back());
  return reshape(split_mix(stream, iota(graph, product(shape), 0, DataType::UInt64)), shape);
}

/// In [0, 1), from the first or the second group of bits.
Value fraction(Value bits, int group) {
  constexpr double kSteps = 1 << kFractionBits;
  const Value steps = binary(Binary::BitwiseAnd,
                             binary(Binary::ShiftRight, bits, group * kFractionBits), kSteps - 1);
  return cast(steps, DataType::Float32) / kSteps;
}

Value uniform(const Operator& op, Value bits) {
  const float low = op.real("low", 0);
  return (fraction(bits, 0) * (op.real("high", 1) - low)) + low;
}

/// By the Box-Muller transform.
Value normal(const Operator& op, Value bits) {
  const Value radius = unary(Unary::Sqrt, unary(Unary::Log, 1 - fraction(bits, 0)) * -2);
  const Value standard = radius * unary(Unary::Cos, fraction(bits, 1) * (2 * std::numbers::pi));
  return (standard * op.real("scale", 1)) + op.real("mean", 0);
}

Value bernoulli(const Operator& op, Value bits) {
  return fraction(bits, 0) < cast(op[0], DataType::Float32);
}

using Distribution = Value (*)(const Operator&, Value bits);

template <Distribution kDraw>
Values of_shape(const Operator& op) {
  return {
      cast(kDraw(op, random_bits(op, op.integers("shape"))), op.type("dtype", DataType::Float32))};
}

template <Distribution kDraw>
Values like_input(const Operator& op) {
  if (!op.is_bound()) postpone(op.type("dtype", op[0].type()), op[0].dims());
  return {cast(kDraw(op, random_bits(op, op[0].shape())), op.type("dtype", op[0].type()))};
}

constexpr Translator kRandomTranslators[] = {
    {"Bernoulli", like_input<bernoulli>, "input", "dtype seed", kRandom},
    {"RandomNormal", of_shape<normal>, "", "dtype mean scale seed shape", kRandom},
    {"RandomNormalLike", like_input<normal>, "input", "dtype mean scale seed", kRandom},
    {"RandomUniform", of_shape<uniform>, "", "dtype high low seed shape", kRandom},
    {"RandomUniformLike", like_input<uniform>, "input", "dtype high low seed", kRandom},
};

}  // namespace

Translators random_translators() { return kRandomTranslators; }

}  // namespace lamina::onnx
