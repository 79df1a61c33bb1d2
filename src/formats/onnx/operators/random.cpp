// Each number follows from its position, its node, a seed and the graph's tick. So every backend
// draws the same ones from a seed.

#include "graph/random.h"

#include <bit>

#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

RandomSource source_of(const Operator& op) {
  // Nodes that share the session's seed draw from positions this far apart.
  constexpr unsigned kPositionBits = 40;
  Graph& graph = op.graph();
  const Value tick = op.inputs().back();
  if (!op.has("seed"))
    return {op[op.inputs().size() - 2], exact_word(graph, op.ordinal() << kPositionBits), tick};
  const uint64_t seed = op.name() == "Dropout" ? static_cast<uint64_t>(op.integer("seed"))
                                               : std::bit_cast<uint32_t>(op.real("seed", 0));
  return {exact_word(graph, seed), exact_word(graph, 0), tick};
}

Value fractions(const Operator& op, const Integers& shape) {
  return source_of(op).draw({RandomDistribution::Uniform, shape});
}

Value stretched(Value x, float factor, float offset) {
  if (factor == 1 && offset == 0) return x;
  return activate(ActivationFunction::Linear, x, factor, offset);
}

Value uniform(const Operator& op, const Integers& shape) {
  const float low = op.real("low", 0);
  return stretched(fractions(op, shape), op.real("high", 1) - low, low);
}

Value normal(const Operator& op, const Integers& shape) {
  return stretched(source_of(op).draw({RandomDistribution::Normal, shape}), op.real("scale", 1),
                   op.real("mean", 0));
}

Value bernoulli(const Operator& op, const Integers& shape) {
  return fractions(op, shape) < cast(op[0], DataType::Float32);
}

using Distribution = Value (*)(const Operator&, const Integers& shape);

template <Distribution kDraw>
Values of_shape(const Operator& op) {
  return {cast(kDraw(op, op.integers("shape")), op.type("dtype", DataType::Float32))};
}

template <Distribution kDraw>
Values like_input(const Operator& op) {
  if (!op.is_bound()) postpone(op.type("dtype", op[0].type()), op[0].dims());
  return {cast(kDraw(op, op[0].shape()), op.type("dtype", op[0].type()))};
}

Values multinomial(const Operator& op) {
  const DataType type = op.type("dtype", DataType::Int32);
  const int64_t count = op.integer("sample_size", 1);
  if (!op.is_bound()) postpone(type, {op[0].dim(0), count});
  return {source_of(op).draw_classes(op[0], count, type)};
}

Values training_dropout(const Operator& op) {
  const double ratio = op.has(1) ? op[1].real() : 0.5;
  if (op[2].integer() == 0 || ratio == 0) return find_translator("Dropout")->expand(op);
  if (!(ratio > 0 && ratio < 1)) invalid("its ratio is {}; from 0 to under 1 is expected", ratio);
  const Value mask = fractions(op, op[0].shape()) >= ratio;
  return {where(mask, op[0] * (1 / (1 - ratio)), 0), mask};
}

constexpr Translator kTrainingDropout{"Dropout", training_dropout, "data $ratio $training_mode",
                                      "seed", kRandom};

constexpr Translator kRandomTranslators[] = {
    {"Bernoulli", like_input<bernoulli>, "input", "dtype seed", kRandom},
    {"Multinomial", multinomial, "input", "dtype sample_size seed", kRandom},
    {"RandomNormal", of_shape<normal>, "", "dtype mean scale seed shape", kRandom},
    {"RandomNormalLike", like_input<normal>, "input", "dtype mean scale seed", kRandom},
    {"RandomUniform", of_shape<uniform>, "", "dtype high low seed shape", kRandom},
    {"RandomUniformLike", like_input<uniform>, "input", "dtype high low seed", kRandom},
};

}  // namespace

Translators random_translators() { return kRandomTranslators; }

const Translator& training_dropout_translator() { return kTrainingDropout; }

}  // namespace lamina::onnx
