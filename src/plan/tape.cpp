#include "plan/tape.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "core/errors.h"
#include "graph/nodes.h"
#include "graph/open_layers.h"
#include "lamina/layer_type.h"
#include "lamina/layers/compressed.h"
#include "lamina/layers/conversion.h"
#include "lamina/text.h"
#include "layers/fields.h"

namespace lamina {
namespace {

constexpr uint32_t kNoProducer = UINT32_MAX;

/// Whether the passes would gain much from a layer that they have not seen.
bool needs_passes(const Layer& layer) {
  const std::vector<Field>& fields = layer.type().fields;
  const auto layout = std::ranges::find(fields, "layout", &Field::name);
  return layer.type().channel_axes != nullptr || layer.is<Quantize>() || layer.is<Dequantize>() ||
         layer.is<DynamicQuantize>() ||
         (layout != fields.end() && layout->get(layer) == FieldValue("ChannelsFirst"));
}

/// Rows of a large table, such as embeddings of positions, are no sooner read from a copy.
bool is_lookup(const Graph& graph, const Node& node) {
  constexpr size_t kSmallestTable = size_t{64} << 10U;
  if (!node.layer.is<Gather>()) return false;
  const TensorInfo& table = graph.info(node.inputs[0]);
  return is_float(table.type) && table.bytes() >= kSmallestTable;
}

bool are_equal(const Layer& a, const Layer& b) {
  std::string first;
  std::string second;
  append_key(first, a);
  append_key(second, b);
  return first == second;
}

}  // namespace

Simplified::Simplified(const Graph& named, DimNames& names, size_t outputs) : outputs(outputs) {
  std::vector<TensorId> tensors;
  std::vector<TensorId> results;
  for (const Port& port : named.inputs()) tensors.push_back(port.tensor);
  for (const Port& port : named.outputs()) results.push_back(port.tensor);
  std::vector<size_t> nodes(named.nodes().size());
  std::iota(nodes.begin(), nodes.end(), 0);
  const Allowance copies(Allowance::Kind::Layers, nodes.size());
  graph = GraphEditor::excerpt(named, nodes, tensors, results);

  const auto add = [&](TensorId original, TensorId copy) {
    const Dims dims = names.dims(original);
    for (uint32_t axis = 0; axis < dims.size(); ++axis) {
      if (!dims[axis].is_number())
        extents.push_back(
            {copy, axis, dims[axis].name(), names.is_assumed_positive(dims[axis]) ? 1U : 0U});
    }
  };
  for (size_t input = 0; input < tensors.size(); ++input)
    add(tensors[input], graph.inputs()[input].tensor);
  for (const size_t index : nodes) {
    const std::vector<TensorId>& originals = named.nodes()[index].outputs;
    for (size_t slot = 0; slot < originals.size(); ++slot)
      add(originals[slot], graph.nodes()[index].outputs[slot]);
  }
  std::ranges::stable_sort(extents, {}, &NamedExtent::name);
}

Tape::Tape(Graph& graph, const Simplified& simplified, std::span<const BoundInput> inputs,
           ConstantFolder& folder, const PlanContext& context)
    : extents_(simplified.extents) {
  const Allowance growth(Allowance::Kind::Layers, context.limits.layers);
  GraphEditor editor(graph);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const TensorId tensor = graph.inputs()[index].tensor;
    check_tensor_bytes(inputs[index].info, context.limits);
    inputs[index].value ? editor.set_value(tensor, inputs[index].value)
                        : editor.set_info(tensor, inputs[index].info);
  }
  std::vector<TensorId> replacements(graph.tensor_count(), kAbsent);
  const auto update = [&](TensorId& tensor) {
    if (tensor != kAbsent && replacements[index_of(tensor)] != kAbsent)
      tensor = replacements[index_of(tensor)];
  };
  for (Node& node : editor.take_nodes()) {
    std::ranges::for_each(node.inputs, update);
    try {
      if (!is_expandable(node.layer)) {
        record(editor, node, folder, context);
        continue;
      }
      const std::vector<TensorId> outputs = record_expansion(editor, node, folder, context);
      for (size_t slot = 0; slot < outputs.size(); ++slot)
        replacements[index_of(node.outputs[slot])] = outputs[slot];
    } catch (const Error&) {
      rethrow_with_context(describe(node));
    }
  }
  std::ranges::for_each(extents_, update, &NamedExtent::tensor);
  check(graph);
  std::vector<TensorId> outputs;
  for (const Port& port : graph.outputs().first(simplified.outputs))
    update(outputs.emplace_back(port.tensor));
  editor.set_outputs(outputs);
  keep_live_nodes(editor);
  varying_.clear();
}

void Tape::record(GraphEditor& editor, Node node, ConstantFolder& folder,
                  const PlanContext& context) {
  if (node.layer.type().is_control_flow) invalid("it waits for the run");
  const std::vector<TensorInfo> outputs = editor.infer(node);
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    if (!outputs[slot].shape.is_static()) invalid("the shape of output {} is not known", slot);
    check_tensor_bytes(outputs[slot], context.limits);
    editor.set_info(node.outputs[slot], outputs[slot]);
  }
  const bool is_folded = fold(editor, node, folder);
  entries_.push_back({is_folded ? Action::Fold : Action::Infer, std::move(node)});
}

/// What follows from the shapes is computed as a replay would. The rest may be weights, which have
/// to keep their identity.
bool Tape::fold(GraphEditor& editor, const Node& node, ConstantFolder& folder) {
  Graph& graph = editor.graph();
  const auto is_known = [&](TensorId input) { return input == kAbsent || graph.constant(input); };
  const auto varies = [&](TensorId input) { return varying_.contains(input); };
  if (std::ranges::none_of(node.inputs, varies)) {
    const Replacement folded = folder.fold(graph, node);
    for (size_t slot = 0; folded && slot < folded->size(); ++slot)
      editor.set_value(node.outputs[slot], graph.constant((*folded)[slot]));
    return folded.has_value();
  }
  if (!node.layer.type().is_pure || !std::ranges::all_of(node.inputs, is_known) ||
      is_lookup(graph, node))
    return false;
  hold_constants(graph, node);
  const std::optional<std::vector<Tensor>> values = folder.evaluate(graph, node);
  for (size_t slot = 0; values && slot < values->size(); ++slot) {
    editor.set_value(node.outputs[slot], ConstantData((*values)[slot]));
    varying_.insert(node.outputs[slot]);
  }
  return values.has_value();
}

std::vector<TensorId> Tape::record_expansion(GraphEditor& editor, Node node, ConstantFolder& folder,
                                             const PlanContext& context) {
  Graph& graph = editor.graph();
  if (!can_expand(graph, node)) invalid("it waits for the run");
  const auto first = static_cast<uint32_t>(graph.tensor_count());
  const std::vector<TensorId> outputs = expand(node.layer, graph, node.inputs);
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    const TensorId promised = node.outputs[slot];
    if (node.layer.is<Deferred>()) promises_.push_back({outputs[slot], graph.info(promised)});
    if (graph.name(outputs[slot]).empty()) graph.set_name(outputs[slot], graph.name(promised));
  }
  std::vector<Node> added = editor.take_nodes();
  entries_.push_back({Action::Expand,
                      {node.layer, node.inputs, outputs, {}},
                      first,
                      static_cast<uint32_t>(graph.tensor_count()) - first,
                      static_cast<uint32_t>(added.size())});
  for (Node& piece : added) {
    if (piece.name.empty()) piece.name = counted(node.name);
    if (unfinished_.empty() && needs_passes(piece.layer))
      unfinished_ = describe(node) + " has no translation without its extents";
    if (&piece == &added.back()) piece.absorbed = node.absorbed;
    record(editor, std::move(piece), folder, context);
  }
  for (const TensorId output : outputs) {
    if (index_of(output) < first || !graph.constant(output)) continue;
    varying_.insert(output);
    hold_constants(graph, node);
  }
  return outputs;
}

void Tape::hold_constants(const Graph& graph, const Node& node) {
  for (const TensorId input : node.inputs) {
    if (input != kAbsent && graph.constant(input) && !varying_.contains(input))
      held_.push_back(graph.constant(input).value().owner());
  }
}

void Tape::keep_live_nodes(GraphEditor& editor) {
  std::vector<bool> is_read(editor.graph().tensor_count());
  for (const Port& port : editor.graph().outputs()) is_read[index_of(port.tensor)] = true;
  std::vector<Node> live;
  for (size_t index = entries_.size(); index-- > 0;) {
    Node& node = entries_[index].node;
    const auto is_needed = [&](TensorId output) { return is_read[index_of(output)]; };
    if (entries_[index].action != Action::Infer ||
        (!node.outputs.empty() && std::ranges::none_of(node.outputs, is_needed)))
      continue;
    for (const TensorId input : node.inputs) {
      if (input != kAbsent) is_read[index_of(input)] = true;
    }
    live.push_back(
        {node.layer, node.inputs, node.outputs, std::move(node.name), std::move(node.absorbed)});
  }
  std::ranges::reverse(live);
  editor.set_nodes(std::move(live));
}

void Tape::check(const Graph& graph) const {
  for (const auto& [tensor, promised] : promises_) {
    const TensorInfo& info = graph.info(tensor);
    if (info.type != promised.type || info.quantization != promised.quantization ||
        !info.shape.is_compatible_with(promised.shape))
      invalid("tensor {} is {}, not {}", quote(graph.name(tensor)), to_string(info),
              to_string(promised));
  }
  uint32_t name = 0;
  int64_t number = 0;
  for (const NamedExtent& named : extents_) {
    const int64_t extent = graph.info(named.tensor).shape[named.axis];
    if (named.name != name)
      std::tie(name, number) = std::pair(named.name, std::max<int64_t>(extent, named.least));
    if (extent != number)
      invalid("axis {} of tensor {} is {}, not {}", named.axis, quote(graph.name(named.tensor)),
              extent, number);
  }
}

void Tape::attach(const Graph& graph) {
  changes_.assign(graph.tensor_count(), 0);
  producers_.assign(graph.tensor_count(), kNoProducer);
  for (uint32_t index = 0; index < graph.nodes().size(); ++index) {
    for (const TensorId output : graph.nodes()[index].outputs) producers_[index_of(output)] = index;
  }
}

bool Tape::replay(Graph& graph, std::span<const BoundInput> inputs, const PlanContext& context) {
  GraphEditor editor(graph);
  const ConstantFolder folder(context);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const TensorId tensor = graph.inputs()[index].tensor;
    const BoundInput& input = inputs[index];
    if (input.value) {
      set_value(editor, tensor, input.value);
    } else if (graph.info(tensor).shape != input.info.shape) {
      check_tensor_bytes(input.info, context.limits);
      editor.set_info(tensor, input.info);
      changes_[index_of(tensor)] |= kTensor;
    }
  }
  for (size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    if (!is_due(entry)) continue;
    if (entry.action == Action::Expand) {
      if (!expand_again(editor, index)) return false;
      continue;
    }
    infer_again(editor, entry.node, context.limits);
    if (entry.action == Action::Fold && !fold_again(editor, entry.node, folder)) return false;
  }
  check(graph);
  return true;
}

bool Tape::has_changed(const Node& node) const {
  const auto changed = [&](TensorId tensor) { return has_changed(tensor); };
  return std::ranges::any_of(node.inputs, changed) || std::ranges::any_of(node.outputs, changed);
}

bool Tape::has_only_new_shapes(const Graph& graph, const Node& node) const {
  const auto is_new_constant = [&](TensorId input) {
    return has_changed(input) && graph.constant(input) && graph.info(input).elements() > 0;
  };
  const auto is_redescribed = [&](TensorId output) {
    return (changes_[index_of(output)] & kItsLayer) != 0;
  };
  return std::ranges::none_of(node.inputs, is_new_constant) &&
         std::ranges::none_of(node.outputs, is_redescribed);
}

void Tape::settle() { std::ranges::fill(changes_, 0); }

bool Tape::is_due(const Entry& entry) const {
  const Node& node = entry.node;
  const auto is_new = [&](TensorId input) {
    return input != kAbsent && (changes_[index_of(input)] & kTensor) != 0;
  };
  return std::ranges::any_of(node.inputs, is_new) ||
         (entry.action != Action::Expand && !node.outputs.empty() &&
          (changes_[index_of(node.outputs[0])] & kItsLayer) != 0);
}

void Tape::infer_again(GraphEditor& editor, const Node& node, const Limits& limits) {
  const std::vector<TensorInfo> outputs = editor.infer(node);
  if (outputs.size() != node.outputs.size()) invalid("it now has {} outputs", outputs.size());
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    const TensorInfo& held = editor.graph().info(node.outputs[slot]);
    const TensorInfo& info = outputs[slot];
    if (held.shape != info.shape || held.type != info.type ||
        held.quantization != info.quantization) {
      check_tensor_bytes(info, limits);
      changes_[index_of(node.outputs[slot])] |= kTensor;
    }
    editor.set_info(node.outputs[slot], info);
  }
}

bool Tape::fold_again(GraphEditor& editor, const Node& node, const ConstantFolder& folder) {
  const std::optional<std::vector<Tensor>> values = folder.evaluate(editor.graph(), node);
  for (size_t slot = 0; values && slot < values->size(); ++slot)
    set_value(editor, node.outputs[slot], ConstantData((*values)[slot]));
  return values.has_value();
}

void Tape::set_value(GraphEditor& editor, TensorId tensor, const ConstantData& value) {
  if (editor.graph().constant(tensor).key() != value.key()) changes_[index_of(tensor)] |= kTensor;
  editor.set_value(tensor, value);
}

/// The layer expands at the end of the graph. If that gives layers of the same types and wiring as
/// before, their descriptors and constants take the place of the old ones.
bool Tape::expand_again(GraphEditor& editor, size_t index) {
  Graph& graph = editor.graph();
  const Entry& entry = entries_[index];
  // The commonest by far, and always one layer.
  if (const auto* open = entry.node.layer.get_if<OpenReshape>()) {
    set_layer(editor, entries_[index + 1], closed(*open, graph, entry.node.inputs));
    return true;
  }
  const size_t node_count = graph.nodes().size();
  const size_t tensor_count = graph.tensor_count();
  const std::vector<TensorId> outputs = expand(entry.node.layer, graph, entry.node.inputs);
  const auto as_recorded = [&](TensorId tensor) {
    const bool is_added = tensor != kAbsent && index_of(tensor) >= tensor_count;
    return is_added ? static_cast<TensorId>(index_of(tensor) - tensor_count + entry.first_tensor)
                    : tensor;
  };
  const auto match = [&](std::span<const TensorId> added, std::span<const TensorId> recorded) {
    return std::ranges::equal(added, recorded, {}, as_recorded);
  };
  const std::span<const Node> added = graph.nodes().subspan(node_count);
  const std::span<Entry> recorded = std::span(entries_).subspan(index + 1, entry.nodes);
  const bool is_alike =
      graph.tensor_count() - tensor_count == entry.tensors && match(outputs, entry.node.outputs) &&
      std::ranges::equal(added, recorded, [&](const Node& node, const Entry& old) {
        return &node.layer.type() == &old.node.layer.type() && !node.outputs.empty() &&
               match(node.inputs, old.node.inputs) && match(node.outputs, old.node.outputs);
      });
  for (size_t offset = 0; is_alike && offset < entry.tensors; ++offset) {
    const auto tensor = static_cast<TensorId>(tensor_count + offset);
    if (const ConstantData& value = graph.constant(tensor))
      set_value(editor, as_recorded(tensor), value);
  }
  for (size_t offset = 0; is_alike && offset < added.size(); ++offset) {
    Entry& old = recorded[offset];
    // Folding weights again would also pack them again.
    if (old.action == Action::Fold && are_equal(old.node.layer, added[offset].layer)) continue;
    set_layer(editor, old, added[offset].layer);
  }
  editor.truncate(node_count, tensor_count);
  return is_alike;
}

void Tape::set_layer(GraphEditor& editor, Entry& entry, Layer layer) {
  entry.node.layer = std::move(layer);
  const size_t output = index_of(entry.node.outputs[0]);
  changes_[output] |= kItsLayer;
  if (producers_[output] != kNoProducer) editor.set_layer(producers_[output], entry.node.layer);
}

}  // namespace lamina
