// With a seed, these draw the numbers that LiteRT does.

#include "tflite/operators/random.h"

#include "core/checked.h"
#include "graph/random.h"
#include "graph/random_seed.h"
#include "lamina/layers/conversion.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

constexpr int64_t kPhiloxWords = 4;

/// `slot` is that of the first input that `with_random_state` added.
RandomSource random_source(Site& site, size_t slot) {
  const auto seed = [&](std::string_view name) {
    // LiteRT keeps only the low half.
    return scalar(site.graph(), DataType::Int64, static_cast<int32_t>(site.wide_option(name)));
  };
  const Value own = seed("seed");
  return {site.has(slot + 1) ? site.in(slot + 1) : own, site.in(slot), seed("seed2")};
}

Value advanced(Value position, int64_t blocks) {
  return position + exact_word(position.graph(), static_cast<uint64_t>(blocks));
}

template <RandomDistribution kDistribution>
Values random_floats(Site& site) {
  const RandomSource source = random_source(site, 1);
  const Value numbers = source.draw({kDistribution, site.integers(0)});
  return {cast(numbers, site.output().type),
          advanced(source.position, divide_rounding_up(numbers.elements(), kPhiloxWords))};
}

Values multinomial(Site& site) {
  // TensorFlow sets this many blocks aside for each sample.
  constexpr int64_t kBlocksPerSample = 512;
  const RandomSource source = random_source(site, 2);
  const Value classes = source.draw_classes(site.in(0), site.integer(1), site.output().type);
  const int64_t samples =
      classes.extent(0) * divide_rounding_up(classes.extent(1), kPhiloxWords) * kPhiloxWords;
  return {classes, advanced(source.position, checked_mul(samples, kBlocksPerSample))};
}

/// The state is a key, a position and perhaps a stream, which is otherwise the key.
Values rng_bit_generator(Site& site) {
  const int32_t algorithm = site.option("algorithm");
  if (algorithm < 0 || algorithm > 2) refuse("its algorithm is {}", algorithm);
  const bool is_philox = algorithm != 2;
  const TensorInfo given = site.info(0);
  if (given.type != DataType::UInt64 ||
      (given.shape != Shape{2} && (given.shape != Shape{3} || !is_philox)))
    invalid("its state is {}", to_string(given));
  const DataType type = site.output(1).type;
  if (!is_integer(type) || size_of(type) < sizeof(uint32_t))
    refuse("output 1 is {}", to_string(type));

  const Value state = signed_word(site.in(0));
  const RandomSource source{slice(state, 0, 0, 1), slice(state, 0, 1, 1),
                            slice(state, 0, given.shape[0] == 3 ? 2 : 0, 1)};
  const Shape& stored = site.op().stored_shapes[1];
  Integers shape(stored.begin(), stored.end());
  if (size_of(type) > sizeof(uint32_t)) shape.push_back(2);
  const Value words =
      source.draw({RandomDistribution::Bits, shape, DataType::UInt32,
                   is_philox ? RandomGenerator::Philox : RandomGenerator::Threefry});
  Integers steps(given.shape[0], 0);
  steps[1] = divide_rounding_up(words.elements(), is_philox ? kPhiloxWords : int64_t{2});
  return {add_layer(Bitcast{DataType::UInt64}, {state + vector_of(site.graph(), steps)}),
          add_layer(Bitcast{type}, {words})};
}

constexpr Needs kListsShape{.values = {0}, .lists_extents = true};

constexpr Translator kRandomTranslators[] = {
    {"MULTINOMIAL", multinomial, {{1}, Extents::All}, {2}},
    {"RANDOM_STANDARD_NORMAL", random_floats<RandomDistribution::Normal>, kListsShape, {1}},
    {"RANDOM_UNIFORM", random_floats<RandomDistribution::Uniform>, kListsShape, {1}},
    {"STABLEHLO_RNG_BIT_GENERATOR", rng_bit_generator, {.extents = Extents::All}},
};

/// How many inputs the file gives the operator; zero unless it needs state.
size_t random_arity(const FileOperator& op) {
  if (op.is_custom) return 0;
  if (op.type == "MULTINOMIAL") return 2;
  return op.type == "RANDOM_STANDARD_NORMAL" || op.type == "RANDOM_UNIFORM" ? 1 : 0;
}

int32_t add_variable_scalar(FileGraph& graph, std::string name, DataType type) {
  FileTensor& tensor = graph.tensors.emplace_back();
  tensor.name = std::move(name);
  tensor.info.type = type;
  tensor.is_ranked = tensor.is_variable = tensor.outlasts_calls = true;
  return static_cast<int32_t>(graph.tensors.size() - 1);
}

}  // namespace

std::span<const Translator> random_translators() { return kRandomTranslators; }

ModelFile with_random_state(ModelFile model) {
  int64_t unseeded = 0;
  for (FileGraph& graph : model.graphs) {
    for (FileOperator& op : graph.operators) {
      const size_t arity = random_arity(op);
      if (arity == 0) continue;
      const std::string name = op.outputs.empty() ? op.type : graph.tensors[op.outputs[0]].name;
      const int32_t position = add_variable_scalar(graph, name + "/position", DataType::Int64);
      int32_t seed = kNoTensor;
      if (option_of(op, "seed").is_zero() && option_of(op, "seed2").is_zero()) {
        seed = add_variable_scalar(graph, std::string(kRandomSeedState), DataType::UInt64);
        // Those that share the session's seed each have a stream of their own.
        op.options.insert(op.options.begin(), {.name = "seed2", .bits = unseeded++});
      }
      op.inputs.resize(std::max(op.inputs.size(), arity), kNoTensor);
      op.inputs.insert(op.inputs.begin() + static_cast<ptrdiff_t>(arity), {position, seed});
    }
  }
  return model;
}

}  // namespace lamina::tflite
