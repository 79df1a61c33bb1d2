#include "onnx/sequences.h"

#include <algorithm>

#include "core/strings.h"

namespace lamina::onnx {
namespace {

using SequenceKind = SequenceOperation::Kind;

constexpr Wrapping kSequence{.is_sequence = true};

struct SequenceTranslator {
  Translator translator;
  SequenceKind kind;
  size_t required_inputs = 0;
};

constexpr SequenceTranslator kSequenceTranslators[] = {
    {{"ConcatFromSequence", nullptr, "input_sequence", "axis new_axis"}, SequenceKind::Concat, 1},
    {{"Optional", nullptr, "input", "type"}, SequenceKind::Construct},
    {{"OptionalGetElement", nullptr, "input"}, SequenceKind::At, 1},
    {{"OptionalHasElement", nullptr, "input"}, SequenceKind::Length},
    {{"SequenceAt", nullptr, "input_sequence position"}, SequenceKind::At, 2},
    {{"SequenceConstruct", nullptr, "inputs..."}, SequenceKind::Construct, 1},
    {{"SequenceEmpty", nullptr, "", "dtype"}, SequenceKind::Construct},
    {{"SequenceErase", nullptr, "input_sequence position"}, SequenceKind::Erase, 1},
    {{"SequenceInsert", nullptr, "input_sequence tensor position"}, SequenceKind::Insert, 2},
    {{"SequenceLength", nullptr, "input_sequence"}, SequenceKind::Length, 1},
    {{"SplitToSequence", nullptr, "input split", "axis keepdims"}, SequenceKind::Split, 1},
};

const SequenceTranslator* find_sequence_row(std::string_view name) {
  const SequenceTranslator* found =
      std::ranges::find(kSequenceTranslators, name,
                        [](const SequenceTranslator& row) { return row.translator.name; });
  return found != std::end(kSequenceTranslators) ? found : nullptr;
}

/// These also take a value that is not optional, which is simply there, or none at all.
Binding add_optional_operator(SequenceKind kind, const ResolvedNode& resolved, Graph& graph,
                              const Binding& input) {
  const std::string name(resolved.translator->name);
  const bool is_given = input.tensor != kAbsent;
  if (kind == SequenceKind::Length) {
    if (!input.wrapping.is_optional) return {scalar(graph, DataType::Bool, is_given ? 1 : 0).id()};
    return {(add_layer(SequenceOperation{name, kind}, {{graph, input.tensor}}) > 0).id()};
  }
  if (is_given)
    return rewrapped(graph, input, {input.wrapping.is_sequence, kind == SequenceKind::Construct});
  const auto type = std::ranges::find(resolved.attributes, "type", &Attribute::name);
  if (type == resolved.attributes.end()) invalid("it has neither an input nor a type");
  return {graph.add(SequenceOperation{name}, {}), {}, {type->wrapping.is_sequence, true}};
}

}  // namespace

const Translator* find_sequence_operator(std::string_view name) {
  const SequenceTranslator* row = find_sequence_row(name);
  return row != nullptr ? &row->translator : nullptr;
}

Binding add_sequence_operator(const ResolvedNode& resolved, Graph& graph,
                              std::span<const Binding> inputs, DataType type) {
  const SequenceTranslator& row = *find_sequence_row(resolved.translator->name);
  while (!inputs.empty() && inputs.back().tensor == kAbsent)
    inputs = inputs.first(inputs.size() - 1);
  Values values;
  for (const Binding& input : inputs) values.emplace_back(graph, input.tensor);
  const Operator op(resolved, graph, values);
  // Reading a missing input throws.
  for (size_t slot = 0; slot < std::max(row.required_inputs, inputs.size()); ++slot) op[slot];
  if (op.name().starts_with("Optional"))
    return add_optional_operator(row.kind, resolved, graph, inputs.empty() ? Binding{} : inputs[0]);

  const bool makes = row.kind == SequenceKind::Construct || row.kind == SequenceKind::Split;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (inputs[slot].wrapping != (slot == 0 && !makes ? kSequence : Wrapping{}))
      throw Untranslatable{
          fmt::format("input {} is {}", slot, describe_wrapping(inputs[slot].wrapping))};
  }
  SequenceOperation layer{.name = std::string(op.name()), .kind = row.kind, .type = type};
  if (row.kind == SequenceKind::Split) {
    layer.axis = op.integer("axis", 0);
    layer.items_lack_axis = !op.has(1) && !op.flag("keepdims", true);
  } else if (row.kind == SequenceKind::Concat) {
    layer.axis = op.integer("axis");
    layer.items_lack_axis = op.flag("new_axis");
  }
  const bool gives_sequence =
      makes || row.kind == SequenceKind::Insert || row.kind == SequenceKind::Erase;
  return {graph.add(std::move(layer), ids_of(values)), {}, {.is_sequence = gives_sequence}};
}

Binding rewrapped(Graph& graph, const Binding& value, Wrapping wanted) {
  if (value.wrapping == wanted) return value;
  if (value.wrapping.is_sequence != wanted.is_sequence)
    invalid("found {} where {} is expected", describe_wrapping(value.wrapping),
            describe_wrapping(wanted));
  if (wanted.is_optional)
    return {graph.add(SequenceOperation{"Optional"}, {value.tensor}), {}, wanted};
  const SequenceOperation element{"OptionalGetElement", SequenceKind::At};
  return {graph.add(element, {value.tensor, scalar(graph, DataType::Int64, 0).id()}), {}, wanted};
}

std::string_view describe_wrapping(Wrapping wrapping) {
  if (wrapping.is_optional) return wrapping.is_sequence ? "an optional sequence" : "an optional";
  return wrapping.is_sequence ? "a sequence" : "a tensor";
}

}  // namespace lamina::onnx
