#include "onnx/operator.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/strings.h"
#include "graph/dim_names.h"
#include "onnx/operators/translators.h"
#include "onnx/reader/tensors.h"

namespace lamina::onnx {

using Kind = Attribute::Kind;

const Translator* find_translator(std::string_view name) {
  static const auto kTable = [] {
    std::unordered_map<std::string_view, const Translator*> table;
    // clang-format off
    const Translators families[] = {
        activation_translators(), arithmetic_translators(), attention_translators(),
        block_quantization_translators(), convolution_translators(), creation_translators(),
        dynamic_quantization_translators(), einsum_translators(), embedding_translators(),
        fused_products_translators(), group_query_translators(), indexing_translators(),
        linear_attention_translators(), loss_translators(), matrix_translators(),
        movement_translators(), multi_head_translators(), normalization_translators(),
        packing_translators(), pooling_translators(), quantization_translators(),
        random_translators(), recurrent_translators(), reduction_translators(),
        reshaping_translators(), resize_translators(), rotary_translators(), sampling_translators(),
        selection_translators(), signal_translators(), forerunner_translators()};
    // clang-format on
    for (const Translators family : families) {
      for (const Translator& translator : family) table.emplace(translator.name, &translator);
    }
    return table;
  }();
  const auto found = kTable.find(name);
  return found != kTable.end() ? found->second : nullptr;
}

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> found;
  while (!text.empty()) {
    found.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(found.back().size() + 1, text.size()));
  }
  return found;
}

std::vector<int64_t> value_inputs(const Translator& translator, size_t input_count) {
  const std::vector<std::string_view> names = words(translator.inputs);
  std::vector<int64_t> slots;
  for (size_t slot = 0; slot < input_count && !names.empty(); ++slot) {
    if (slot >= names.size() && !names.back().ends_with("...")) break;
    if (names[std::min(slot, names.size() - 1)].starts_with('$'))
      slots.push_back(static_cast<int64_t>(slot));
  }
  return slots;
}

Values expand(const ResolvedNode& resolved, Graph& graph, Values inputs) {
  const Value first = inputs.empty() ? Value() : inputs[0];
  const bool widens = resolved.translator->trait == Trait::Widens;
  if (widens) std::ranges::transform(inputs, inputs.begin(), widened);
  const Values outputs = resolved.translator->expand(Operator(resolved, graph, std::move(inputs)));
  Values wanted;
  for (size_t slot = 0; slot < resolved.wanted_outputs.size(); ++slot) {
    if (!resolved.wanted_outputs[slot]) continue;
    if (slot >= outputs.size() || !outputs[slot].is_present()) {
      throw Untranslatable{fmt::format("it cannot give output {}", slot)};
    }
    const bool narrows = widens && is_float(outputs[slot].type());
    wanted.push_back(narrows ? cast(outputs[slot], first.type()) : outputs[slot]);
  }
  return wanted;
}

void postpone(DataType type, Dims dims) { throw NeedsNumber({{type, std::move(dims)}}); }

Value Operator::defer_with(std::string attribute, Integers integers, const Values& inputs) const {
  ResolvedNode other = node_;
  Attribute& added = other.attributes.emplace_back();
  added.name = std::move(attribute);
  added.kind = Kind::Ints;
  added.integers = std::move(integers);
  return defer(name(), inputs, value_inputs(*node_.translator, inputs.size()), 1,
               [other](const Values& known) { return expand(other, known[0].graph(), known); })[0];
}

bool Operator::is_bound() const {
  const auto is_static = [](Value x) { return !x.is_present() || x.info().shape.is_static(); };
  const auto is_known = [&](int64_t slot) { return !has(slot) || inputs_[slot].is_constant(); };
  return DimNames::of(graph_) == nullptr ||
         (std::ranges::all_of(inputs_, is_static) &&
          std::ranges::all_of(value_inputs(*node_.translator, inputs_.size()), is_known));
}

Value Operator::operator[](size_t slot) const {
  if (has(slot)) return inputs_[slot];
  const std::vector<std::string_view> names = words(node_.translator->inputs);
  if (slot >= names.size() || names[slot].ends_with("...")) invalid("input {} is missing", slot);
  invalid("input {} ({}) is missing", slot,
          names[slot].substr(names[slot].starts_with('$') ? 1 : 0));
}

const Attribute* Operator::find(std::string_view name, Kind kind, bool required) const {
  const auto found = std::ranges::find(node_.attributes, name, &Attribute::name);
  if (found == node_.attributes.end()) {
    if (required) invalid("attribute {} is missing", quote(name));
    return nullptr;
  }
  static constexpr std::array kKinds = {
      "something else", "a float",          "an integer",         "a string",         "a tensor",
      "a graph",        "a list of floats", "a list of integers", "a list of strings"};
  if (found->kind != kind) {
    invalid("attribute {} is {} instead of {}", quote(name),
            kKinds[static_cast<size_t>(found->kind)], kKinds[static_cast<size_t>(kind)]);
  }
  return &*found;
}

bool Operator::has(std::string_view attribute) const {
  return std::ranges::find(node_.attributes, attribute, &Attribute::name) != node_.attributes.end();
}

int64_t Operator::integer(std::string_view name, std::optional<int64_t> fallback) const {
  const Attribute* found = find(name, Kind::Int, !fallback);
  return found != nullptr ? found->integers[0] : *fallback;
}

int32_t Operator::int32(std::string_view name, std::optional<int64_t> fallback) const {
  return checked_cast<int32_t>(integer(name, fallback), name);
}

int32_t Operator::count(std::string_view name, std::optional<int64_t> fallback) const {
  const int32_t value = int32(name, fallback);
  if (value < 1) invalid("attribute {} is {}, but must be positive", quote(name), value);
  return value;
}

bool Operator::flag(std::string_view name, bool fallback) const {
  return integer(name, fallback ? 1 : 0) != 0;
}

float Operator::real(std::string_view name, float fallback) const {
  const Attribute* found = find(name, Kind::Float, false);
  return found != nullptr ? found->reals[0] : fallback;
}

std::string_view Operator::text(std::string_view name) const {
  return find(name, Kind::String, true)->texts[0];
}

size_t Operator::choice(std::string_view name,
                        std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return 0;
  const auto* found = std::ranges::find(choices, text(name));
  if (found == choices.end()) {
    throw Untranslatable{fmt::format("attribute {} is {}", quote(name), quote(text(name)))};
  }
  return static_cast<size_t>(found - choices.begin());
}

DataType Operator::type(std::string_view name, std::optional<DataType> fallback) const {
  if (fallback && integer(name, 0) == 0) return *fallback;
  const ElementType element = element_type(integer(name));
  if (!element.type)
    throw Untranslatable{fmt::format("attribute {} is {}", quote(name), element.name)};
  return *element.type;
}

Integers Operator::integers(std::string_view name) const {
  const Attribute* found = find(name, Kind::Ints, false);
  return found != nullptr ? found->integers : Integers{};
}

std::vector<float> Operator::reals(std::string_view name) const {
  const Attribute* found = find(name, Kind::Floats, false);
  return found != nullptr ? found->reals : std::vector<float>{};
}

std::vector<std::string> Operator::texts(std::string_view name) const {
  const Attribute* found = find(name, Kind::Strings, false);
  return found != nullptr ? found->texts : std::vector<std::string>{};
}

Integers Operator::integers(size_t slot, std::string_view name) const {
  return has(slot) ? inputs_[slot].integers() : integers(name);
}

Value Operator::tensor(std::string_view name) const {
  const StoredTensor& stored = find(name, Kind::Tensor, true)->tensor;
  if (!stored.foreign.empty()) {
    throw Untranslatable{fmt::format("attribute {} is {}", quote(name), stored.foreign)};
  }
  return {graph_, graph_.add_constant(stored.data)};
}

}  // namespace lamina::onnx
