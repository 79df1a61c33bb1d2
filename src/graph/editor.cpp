#include "graph/editor.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <unordered_set>

#include "core/budget.h"
#include "core/checked.h"
#include "core/errors.h"
#include "graph/dim_names.h"
#include "graph/nodes.h"
#include "graph/open_layers.h"
#include "lamina/layers/movement.h"

namespace lamina {
namespace {

/// Passes add and move these under their neighbours' names, so they neither give nor take credit.
bool is_glue(const Node& node) { return node.layer.is<Transpose>() || is_reshape(node.layer); }

/// Records on the added node that does the real work which of the model's layers it now covers.
void credit(std::vector<Node>& added, std::vector<std::string> names, const Graph& graph) {
  if (names.empty()) return;
  std::unordered_set<TensorId> constants;
  const auto is_constant = [&](TensorId tensor) {
    return tensor == kAbsent || graph.constant(tensor) || constants.contains(tensor);
  };
  Node* worker = nullptr;
  for (Node& node : added) {
    if (std::ranges::all_of(node.inputs, is_constant)) {
      constants.insert(node.outputs.begin(), node.outputs.end());
    } else if (!is_glue(node)) {
      std::erase(names, node.name);
      if (worker == nullptr) worker = &node;
    }
  }
  if (worker == nullptr) return;
  names.erase(std::unique(names.begin(), names.end()), names.end());
  worker->absorbed = std::move(names);
}

void name_outputs(const Node& node, DimNames& names) {
  names.pass_on(node);
  if (!node.layer.is<OpenList>() && !node.layer.is<OpenReshape>()) return;
  // Whatever takes the node's place may need the extents that it reads.
  for (size_t slot = node.layer.is<OpenList>() ? 0 : 1; slot < node.inputs.size(); ++slot)
    names.add_witness(node.inputs[slot]);
}

}  // namespace

GraphEditor::GraphEditor(Graph& graph) : graph_(graph) {}

bool GraphEditor::sweep(const std::function<Replacement(const Node&)>& rewrite,
                        size_t growth_limit) {
  std::vector<Node> pending = std::exchange(graph_.nodes_, {});
  std::ranges::reverse(pending);
  for (const Node& node : pending) count_readers(node);
  for (const Port& port : graph_.outputs_) ++use(port.tensor).readers;

  DimNames* const names = DimNames::of(graph_);
  if (names != nullptr) names->editor_ = this;

  bool changed = false;
  const Allowance growth(Allowance::Kind::Layers, growth_limit);
  while (!pending.empty()) {
    Node node = std::move(pending.back());
    pending.pop_back();
    Replacement replacement;
    try {
      refresh(node);
      if (names != nullptr) name_outputs(node, *names);
      if (!is_unread(node)) replacement = rewrite(node);
    } catch (const Error&) {
      rethrow_with_context(describe(node));
    }
    if (replacement) {
      replace(std::move(node), *replacement, pending);
      changed = true;
    } else {
      graph_.nodes_.clear();
      keep(std::move(node));
    }
  }
  finish_sweep();
  if (names != nullptr) names->editor_ = nullptr;
  return changed;
}

const Node* GraphEditor::producer(TensorId tensor) const {
  if (index_of(tensor) >= uses_.size()) return nullptr;
  const uint32_t index = uses_[index_of(tensor)].producer;
  return index == kNone || visited_[index].dropped ? nullptr : &visited_[index].node;
}

uint32_t GraphEditor::readers(TensorId tensor) const {
  return index_of(tensor) < uses_.size() ? uses_[index_of(tensor)].readers : 0;
}

void GraphEditor::pin(TensorId tensor) {
  graph_.outputs_.push_back({{}, tensor});
  ++use(tensor).readers;
}

void GraphEditor::absorb(TensorId tensor, const Node& node) {
  Node& worker = visited_.at(use(tensor).producer).node;
  if (is_glue(worker)) return;
  if (node.name != worker.name) worker.absorbed.push_back(node.name);
  worker.absorbed.insert(worker.absorbed.end(), node.absorbed.begin(), node.absorbed.end());
}

TensorId GraphEditor::add_placeholder(const TensorInfo& info) { return graph_.add_tensor({info}); }

void GraphEditor::set_input_info(size_t input, const TensorInfo& info) {
  const TensorId tensor = graph_.inputs_[input].tensor;
  TensorInfo& held = graph_.tensors_[index_of(tensor)].info;
  use(tensor).changed = held != info;
  held = info;
}

void GraphEditor::set_input_value(size_t input, const ConstantData& value) {
  set_input_info(input, value.info());
  graph_.tensors_[index_of(graph_.inputs_[input].tensor)].constant = value;
}

void GraphEditor::select_nodes(std::span<const size_t> order) {
  std::vector<Node> selected;
  selected.reserve(order.size());
  for (const size_t index : order) selected.push_back(std::move(graph_.nodes_[index]));
  graph_.nodes_ = std::move(selected);
}

std::vector<Port> GraphEditor::ports(std::span<const TensorId> tensors) const {
  std::vector<Port> result;
  for (const TensorId tensor : tensors) result.push_back({graph_.name(tensor), tensor});
  return result;
}

void GraphEditor::set_inputs(std::span<const TensorId> inputs) { graph_.inputs_ = ports(inputs); }

void GraphEditor::set_outputs(std::span<const TensorId> outputs) {
  graph_.outputs_ = ports(outputs);
}

std::vector<TensorInfo> GraphEditor::infer(const Node& node) const {
  return graph_.infer(node.layer, node.inputs, stated_quantization(graph_, node));
}

void GraphEditor::set_info(TensorId tensor, const TensorInfo& info) {
  graph_.tensors_[index_of(tensor)].info = info;
}

void GraphEditor::set_value(TensorId tensor, const ConstantData& value) {
  set_info(tensor, value.info());
  graph_.tensors_[index_of(tensor)].constant = value;
}

void GraphEditor::truncate(size_t nodes, size_t tensors) {
  graph_.nodes_.erase(graph_.nodes_.begin() + static_cast<ptrdiff_t>(nodes), graph_.nodes_.end());
  graph_.tensors_.resize(tensors);
}

Graph GraphEditor::excerpt(const Graph& graph, std::span<const size_t> nodes,
                           std::span<const TensorId> inputs, std::span<const TensorId> outputs) {
  Graph part;
  std::unordered_map<TensorId, TensorId> copies{{kAbsent, kAbsent}};
  const auto copy = [&](TensorId tensor) {
    const auto [entry, is_new] =
        copies.emplace(tensor, static_cast<TensorId>(part.tensors_.size()));
    if (is_new) part.tensors_.push_back(graph.entry(tensor));
    return entry->second;
  };
  for (const TensorId tensor : inputs) part.inputs_.push_back({graph.name(tensor), copy(tensor)});
  Allowance::spend(Allowance::Kind::Layers, nodes.size());
  for (const size_t index : nodes) {
    Node& node = part.nodes_.emplace_back(graph.nodes_[index]);
    std::ranges::transform(node.inputs, node.inputs.begin(), copy);
    std::ranges::transform(node.outputs, node.outputs.begin(), copy);
  }
  for (const TensorId tensor : outputs) part.outputs_.push_back({graph.name(tensor), copy(tensor)});
  return part;
}

void GraphEditor::drop_unused_tensors() {
  std::vector<Graph::Entry> old = std::exchange(graph_.tensors_, {});
  std::vector<TensorId> renumbered(old.size(), kAbsent);
  const auto keep_tensor = [&](TensorId& tensor) {
    if (tensor == kAbsent) return;
    TensorId& now = renumbered[index_of(tensor)];
    if (now == kAbsent) {
      now = static_cast<TensorId>(graph_.tensors_.size());
      graph_.tensors_.push_back(std::move(old[index_of(tensor)]));
    }
    tensor = now;
  };
  std::ranges::for_each(graph_.inputs_, keep_tensor, &Port::tensor);
  for (Node& node : graph_.nodes_) {
    std::ranges::for_each(node.inputs, keep_tensor);
    std::ranges::for_each(node.outputs, keep_tensor);
  }
  std::ranges::for_each(graph_.outputs_, keep_tensor, &Port::tensor);
}

void GraphEditor::drop_constant_values() {
  for (Graph::Entry& entry : graph_.tensors_) entry.constant = {};
}

std::vector<Tensor> GraphEditor::expose_states() {
  std::vector<Tensor> initial;
  for (const StateVariable& state : std::exchange(graph_.states_, {})) {
    const std::string& name = graph_.name(state.current);
    graph_.inputs_.push_back({name, state.current, graph_.info(state.current).shape});
    graph_.outputs_.push_back({name, state.next});
    initial.push_back(state.initial.value().viewed_as(graph_.info(state.current)));
  }
  return initial;
}

void GraphEditor::name_nodes() {
  for (size_t index = 0; index < graph_.nodes_.size(); ++index) {
    Node& node = graph_.nodes_[index];
    if (node.name.empty()) node.name = fmt::format("{}_{}", operator_name(node.layer), index);
  }
}

void GraphEditor::name_nodes(Graph& graph, size_t first, const std::string& name) {
  for (Node& node : std::span(graph.nodes_).subspan(first)) {
    if (node.name.empty()) node.name = counted(name);
  }
}

GraphEditor::Use& GraphEditor::use(TensorId tensor) {
  if (index_of(tensor) >= uses_.size()) uses_.resize(graph_.tensor_count());
  return uses_.at(index_of(tensor));
}

TensorId GraphEditor::current(TensorId tensor) {
  while (use(tensor).replaced_by != kAbsent) tensor = use(tensor).replaced_by;
  return tensor;
}

void GraphEditor::count_readers(const Node& node) {
  for (const TensorId input : node.inputs) {
    if (input != kAbsent) ++use(input).readers;
  }
}

void GraphEditor::refresh(Node& node) {
  bool changed = false;
  for (TensorId& input : node.inputs) {
    if (input == kAbsent) continue;
    const TensorId now = current(input);
    const TensorInfo& before = graph_.info(input);
    const TensorInfo& after = graph_.info(now);
    changed |= use(now).changed || before.shape != after.shape || before.type != after.type ||
               before.quantization != after.quantization;
    input = now;
  }
  if (!changed) return;
  std::vector<TensorInfo> outputs = infer(node);
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    TensorInfo& held = graph_.tensors_[index_of(node.outputs.at(slot))].info;
    use(node.outputs[slot]).changed |= held != outputs[slot];
    held = std::move(outputs[slot]);
  }
}

void GraphEditor::keep(Node node) {
  if (is_unread(node)) {
    std::vector<std::string> names;
    release(node, names);
    return;
  }
  for (const TensorId output : node.outputs) {
    use(output).producer = static_cast<uint32_t>(visited_.size());
  }
  visited_.push_back({std::move(node)});
}

void GraphEditor::replace(Node node, std::span<const TensorId> outputs,
                          std::vector<Node>& pending) {
  std::vector<Node>& added = graph_.nodes_;
  for (Node& fresh : added) {
    if (fresh.name.empty()) fresh.name = counted(node.name);
    count_readers(fresh);
  }
  for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
    const TensorId old = node.outputs[slot];
    const TensorId now = outputs[slot];
    if (graph_.name(now).empty()) graph_.set_name(now, graph_.name(old));
    if (DimNames* names = DimNames::of(graph_);
        names != nullptr && !graph_.info(old).shape.is_static())
      names->equate(now, names->dims(old));
    const Use was = use(old);
    use(now).readers += was.readers;
    use(now).changed |= was.changed;
    use(old) = {.replaced_by = now};
  }
  std::vector<std::string> names;
  release(node, names);
  credit(added, std::move(names), graph_);
  pending.insert(pending.end(), std::make_move_iterator(added.rbegin()),
                 std::make_move_iterator(added.rend()));
  added.clear();
}

/// Takes a node out, along with whatever only it kept alive, and collects their names.
void GraphEditor::release(Node& node, std::vector<std::string>& names) {
  std::vector<Node*> stack{&node};
  while (!stack.empty()) {
    Node& gone = *stack.back();
    stack.pop_back();
    std::move(gone.absorbed.rbegin(), gone.absorbed.rend(), std::back_inserter(names));
    if (!is_glue(gone)) names.push_back(std::move(gone.name));
    for (const TensorId input : gone.inputs) {
      if (input == kAbsent || --use(input).readers > 0 || use(input).producer == kNone) continue;
      Visited& source = visited_[use(input).producer];
      if (source.dropped || !is_unread(source.node, source.last_read)) continue;
      source.dropped = true;
      stack.push_back(&source.node);
    }
  }
  std::ranges::reverse(names);
}

bool GraphEditor::is_unread(const Node& node) {
  size_t slot = 0;
  return is_unread(node, slot);
}

/// Searches onwards from `slot`, and leaves it at an output that is read. A split whose readers go
/// one by one is then searched once in all.
bool GraphEditor::is_unread(const Node& node, size_t& slot) {
  const size_t count = node.outputs.size();
  for (size_t tried = 0; tried < count; ++tried, slot = (slot + 1) % count) {
    if (use(node.outputs[slot]).readers > 0) return false;
  }
  return count > 0;
}

void GraphEditor::finish_sweep() {
  graph_.nodes_.reserve(visited_.size());
  for (Visited& visited : visited_) {
    if (!visited.dropped) graph_.nodes_.push_back(std::move(visited.node));
  }
  for (Port& port : graph_.outputs_) port.tensor = current(port.tensor);
  visited_.clear();
  uses_.clear();
}

std::vector<uint32_t> count_readers(const Graph& graph) {
  std::vector<uint32_t> readers(graph.tensor_count());
  for (const Node& node : graph.nodes()) {
    for (const TensorId input : node.inputs) {
      if (input != kAbsent) ++readers[index_of(input)];
    }
  }
  for (const Port& port : graph.outputs()) ++readers[index_of(port.tensor)];
  return readers;
}

}  // namespace lamina
