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
  for (const Promise& promise : promises_) check_promise(graph, promise);
  for (size_t first = 0; first < extents_.size();) first = check_name(graph, first);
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

void Tape::check_promise(const Graph& graph, const Promise& promise) {
  const auto& [tensor, promised] = promise;
  const TensorInfo& info = graph.info(tensor);
  if (info.type != promised.type || info.quantization != promised.quantization ||
      !info.shape.is_compatible_with(promised.shape))
    invalid("tensor {} is {}, not {}", quote(graph.name(tensor)), to_string(info),
            to_string(promised));
}

size_t Tape::check_name(const Graph& graph, size_t first) const {
  const auto extent_of = [&](const NamedExtent& named) {
    return graph.info(named.tensor).shape[named.axis];
  };
  const int64_t number = std::max<int64_t>(extent_of(extents_[first]), extents_[first].least);
  size_t index = first;
  for (; index < extents_.size() && extents_[index].name == extents_[first].name; ++index) {
    const NamedExtent& named = extents_[index];
    if (extent_of(named) != number)
      invalid("axis {} of tensor {} is {}, not {}", named.axis, quote(graph.name(named.tensor)),
              extent_of(named), number);
  }
  return index;
}

void Tape::check_changes(const Graph& graph) const {
  for (const Promise& promise : promises_) {
    if (has_changed(promise.tensor)) check_promise(graph, promise);
  }
  std::vector<bool> is_checked(extents_.size());
  for (const TensorId tensor : changed_) {
    for (const uint32_t first : names_[tensor]) {
      if (!is_checked[first]) check_name(graph, first);
      is_checked[first] = true;
    }
  }
}

void Tape::attach(const Graph& graph) {
  TensorIndex::Uses reads;
  for (size_t index = 0; index < entries_.size(); ++index) {
    const Node& node = entries_[index].node;
    for (const TensorId input : node.inputs) reads.emplace_back(input, index);
    const bool is_plain = entries_[index].action == Action::Infer && node.outputs.size() == 1 &&
                          !graph.info(node.outputs[0]).is_quantized();
    std::string kind;
    if (is_plain) append_key(kind, node.layer);
    twins_.add(kind, node.inputs);
    if (!is_plain) twins_.separate(index);
    results_.push_back(is_plain ? node.outputs[0] : kAbsent);
  }
  looks_ = Looks(graph);
  readers_ = {graph.tensor_count(), std::move(reads)};
  TensorIndex::Uses names;
  for (size_t index = 0, first = 0; index < extents_.size(); ++index) {
    if (extents_[index].name != extents_[first].name) first = index;
    names.emplace_back(extents_[index].tensor, first);
  }
  names_ = {graph.tensor_count(), std::move(names)};
  is_due_.assign(entries_.size(), 0);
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
      note(tensor, kTensor);
      looks_.update(graph, tensor);
    }
  }
  twins_.start_round();
  for (size_t index = 0; index < entries_.size(); ++index) {
    if (is_due_[index] == 0 || copy_from_twin(editor, index)) continue;
    const Entry& entry = entries_[index];
    if (entry.action == Action::Expand) {
      if (!expand_again(editor, index)) return false;
      continue;
    }
    infer_again(editor, entry.node, context.limits);
    twins_.done(index);
    if (entry.action == Action::Fold && !fold_again(editor, entry.node, folder)) return false;
  }
  check_changes(graph);
  return true;
}

bool Tape::has_only_new_shapes(const Graph& graph, const Node& node) const {
  const auto is_new_constant = [&](TensorId input) {
    return has_changed(input) && graph.constant(input) && graph.info(input).elements() > 0;
  };
  const auto is_redescribed = [&](TensorId output) { return has_new_layer(output); };
  return std::ranges::none_of(node.inputs, is_new_constant) &&
         std::ranges::none_of(node.outputs, is_redescribed);
}

void Tape::settle() {
  std::ranges::fill(changes_, 0);
  std::ranges::fill(is_due_, 0);
  changed_.clear();
}

void Tape::note(TensorId tensor, Change change) {
  if (!has_changed(tensor)) changed_.push_back(tensor);
  changes_[index_of(tensor)] |= change;
  if (change != kTensor) return;
  for (const uint32_t entry : readers_[tensor]) is_due_[entry] = 1;
}

bool Tape::copy_from_twin(GraphEditor& editor, size_t index) {
  const size_t twin = twins_.find(index, looks_);
  if (twin == Twins::kNone) return false;
  const TensorId result = results_[index];
  const TensorInfo& info = editor.graph().info(results_[twin]);
  if (editor.graph().info(result) != info) {
    editor.set_info(result, info);
    note(result, kTensor);
  }
  looks_.copy(results_[twin], result);
  return true;
}

void Tape::infer_again(GraphEditor& editor, const Node& node, const Limits& limits) {
  const std::vector<TensorInfo> outputs = editor.infer(node);
  if (outputs.size() != node.outputs.size()) invalid("it now has {} outputs", outputs.size());
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    const TensorInfo& held = editor.graph().info(node.outputs[slot]);
    const TensorInfo& info = outputs[slot];
    const bool is_new = held.shape != info.shape || held.type != info.type ||
                        held.quantization != info.quantization;
    if (is_new) check_tensor_bytes(info, limits);
    editor.set_info(node.outputs[slot], info);
    if (!is_new) continue;
    note(node.outputs[slot], kTensor);
    looks_.update(editor.graph(), node.outputs[slot]);
  }
}

bool Tape::fold_again(GraphEditor& editor, const Node& node, const ConstantFolder& folder) {
  const std::optional<std::vector<Tensor>> values = folder.evaluate(editor.graph(), node);
  for (size_t slot = 0; values && slot < values->size(); ++slot)
    set_value(editor, node.outputs[slot], ConstantData((*values)[slot]));
  return values.has_value();
}

void Tape::set_value(GraphEditor& editor, TensorId tensor, const ConstantData& value) {
  const bool is_new = editor.graph().constant(tensor).key() != value.key();
  editor.set_value(tensor, value);
  if (!is_new) return;
  note(tensor, kTensor);
  looks_.update(editor.graph(), tensor);
}

/// The layer expands at the end of the graph. If that gives layers of the same types and wiring as
/// before, their descriptors and constants take the place of the old ones.
bool Tape::expand_again(GraphEditor& editor, size_t index) {
  Graph& graph = editor.graph();
  const Entry& entry = entries_[index];
  // The commonest by far, and always one layer.
  if (const auto* open = entry.node.layer.get_if<OpenReshape>()) {
    set_layer(editor, index + 1, closed(*open, graph, entry.node.inputs));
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
    const Entry& old = recorded[offset];
    // Folding weights again would also pack them again.
    if (old.action == Action::Fold && are_equal(old.node.layer, added[offset].layer)) continue;
    set_layer(editor, index + 1 + offset, added[offset].layer);
  }
  editor.truncate(node_count, tensor_count);
  return is_alike;
}

void Tape::set_layer(GraphEditor& editor, size_t index, Layer layer) {
  Entry& entry = entries_[index];
  entry.node.layer = std::move(layer);
  const size_t output = index_of(entry.node.outputs[0]);
  note(entry.node.outputs[0], kItsLayer);
  is_due_[index] = 1;
  twins_.separate(index);
  if (producers_[output] != kNoProducer) editor.set_layer(producers_[output], entry.node.layer);
}

}  // namespace lamina
