#include "plan/stages.h"

#include <algorithm>
#include <atomic>
#include <unordered_map>
#include <unordered_set>

#include "graph/editor.h"
#include "graph/nodes.h"

namespace lamina {
namespace {

/// A loop's graph with the constant arguments built in, so that they can be folded and packed.
std::shared_ptr<const Program> specialize(const Graph& subgraph, const Graph& outer,
                                          const Node& loop) {
  const auto carried = static_cast<size_t>(loop.layer.as<While>().carried);
  Graph graph;
  std::vector<TensorId> arguments;
  for (size_t slot = 0; slot < loop.inputs.size(); ++slot) {
    const TensorId tensor = loop.inputs[slot];
    const std::string& name = subgraph.inputs()[slot].name;
    arguments.push_back(
        slot >= carried && outer.constant(tensor)
            ? graph.add_constant(outer.constant(tensor), name)
            : graph.add_input(name, outer.info(tensor).with_shape(Shape::unranked())));
  }
  for (const TensorId output : graph.append(subgraph, arguments)) graph.add_output("", output);
  GraphEditor(graph).name_nodes();
  return std::make_shared<const Program>(std::move(graph));
}

void take_stock(const Graph& graph, Program& program, std::unordered_set<const Graph*>& seen) {
  program.layers += graph.nodes().size();
  for (const Node& node : graph.nodes()) {
    program.has_unknown_operator |= is_opaque(node.layer);
    for (const Graph* inner : subgraphs(node.layer)) {
      if (seen.insert(inner).second) take_stock(*inner, program, seen);
    }
  }
}

class StageCutter {
 public:
  explicit StageCutter(Graph& graph) : graph_(graph), later_(graph.tensor_count()) {
    for (size_t index = 0; index < graph.nodes().size(); ++index) classify(index);
  }

  bool is_complete() const { return waiting_.empty() && loop_ == nullptr; }

  Continuation split() {
    std::vector<TensorId> inputs;
    for (const Port& port : graph_.inputs()) inputs.push_back(port.tensor);
    std::vector<TensorId> final_outputs;
    for (const Port& port : graph_.outputs()) final_outputs.push_back(port.tensor);
    const std::vector<TensorId> rest_inputs = inputs_of_rest(final_outputs);
    const std::vector<TensorId> loop_inputs = inputs_of_loop();

    for (size_t index = 0; index < inputs.size(); ++index)
      value_index_.emplace(inputs[index], index);
    std::vector<TensorId> outputs;
    const auto provide = [&](TensorId tensor) {
      if (value_index_.emplace(tensor, inputs.size() + outputs.size()).second)
        outputs.push_back(tensor);
    };
    std::ranges::for_each(loop_inputs, provide);
    for (const TensorId tensor : rest_inputs) {
      if (!later_[index_of(tensor)]) provide(tensor);
    }

    Continuation continuation;
    if (loop_ != nullptr)
      continuation.loop = make_loop(loop_inputs, inputs.size() + outputs.size());
    continuation.arguments = value_indices(rest_inputs);
    Graph rest = graph_;
    keep_part(rest, waiting_, rest_inputs, final_outputs);
    GraphEditor(rest).drop_unused_tensors();
    continuation.program = std::make_shared<const Program>(std::move(rest));
    keep_part(graph_, ready_, inputs, outputs);
    return continuation;
  }

 private:
  void classify(size_t index) {
    const Node& node = graph_.nodes()[index];
    const bool fed = std::ranges::none_of(
        node.inputs, [&](TensorId input) { return input != kAbsent && later_[index_of(input)]; });
    if (fed && !node.layer.type().is_control_flow && are_static(graph_, node.outputs)) {
      ready_.push_back(index);
      return;
    }
    for (const TensorId output : node.outputs) later_[index_of(output)] = true;
    if (fed && node.layer.is<While>() && loop_ == nullptr) {
      loop_ = &node;
    } else {
      waiting_.push_back(index);
    }
  }

  /// The run-time tensors that the waiting nodes and the final outputs need, and do not compute.
  std::vector<TensorId> inputs_of_rest(std::span<const TensorId> final_outputs) const {
    std::unordered_set<TensorId> covered{kAbsent};
    std::vector<TensorId> inputs;
    const auto need = [&](TensorId tensor) {
      if (covered.insert(tensor).second && !graph_.constant(tensor)) inputs.push_back(tensor);
    };
    for (const size_t index : waiting_) {
      const Node& node = graph_.nodes()[index];
      std::ranges::for_each(node.inputs, need);
      covered.insert(node.outputs.begin(), node.outputs.end());
    }
    std::ranges::for_each(final_outputs, need);
    return inputs;
  }

  std::vector<TensorId> inputs_of_loop() const {
    std::vector<TensorId> inputs;
    if (loop_ == nullptr) return inputs;
    const auto carried = static_cast<size_t>(loop_->layer.as<While>().carried);
    for (size_t slot = 0; slot < loop_->inputs.size(); ++slot) {
      const TensorId tensor = loop_->inputs[slot];
      if (slot < carried || !graph_.constant(tensor)) inputs.push_back(tensor);
    }
    return inputs;
  }

  Loop make_loop(std::span<const TensorId> inputs, size_t first_output_index) {
    const auto& layer = loop_->layer.as<While>();
    for (size_t slot = 0; slot < loop_->outputs.size(); ++slot) {
      value_index_.emplace(loop_->outputs[slot], first_output_index + slot);
    }
    return {loop_->name, specialize(*layer.condition, graph_, *loop_),
            specialize(*layer.body, graph_, *loop_), static_cast<size_t>(layer.carried),
            value_indices(inputs)};
  }

  std::vector<size_t> value_indices(std::span<const TensorId> tensors) const {
    std::vector<size_t> indices;
    for (const TensorId tensor : tensors) indices.push_back(value_index_.at(tensor));
    return indices;
  }

  static void keep_part(Graph& graph, std::span<const size_t> nodes,
                        std::span<const TensorId> inputs, std::span<const TensorId> outputs) {
    GraphEditor editor(graph);
    editor.select_nodes(nodes);
    editor.set_ports(inputs, outputs);
  }

  Graph& graph_;
  /// For each tensor, whether it is computed only after this stage's calls.
  std::vector<bool> later_;
  std::vector<size_t> ready_;
  std::vector<size_t> waiting_;
  const Node* loop_ = nullptr;
  std::unordered_map<TensorId, size_t> value_index_;
};

}  // namespace

Program::Program(Graph graph) : graph(std::move(graph)) {
  static std::atomic<uint64_t> next_id{0};
  id = next_id++;
  std::unordered_set<const Graph*> seen;
  take_stock(this->graph, *this, seen);
  std::unordered_set<TensorId> awaited;
  for (const Node& node : this->graph.nodes()) {
    for (const TensorId tensor : awaited_values(this->graph, node)) awaited.insert(tensor);
  }
  for (size_t index = 0; index < this->graph.inputs().size(); ++index) {
    if (awaited.contains(this->graph.inputs()[index].tensor)) deciding_inputs.push_back(index);
  }
}

std::vector<const Program*> Continuation::programs() const {
  if (!loop) return {program.get()};
  return {loop->condition.get(), loop->body.get(), program.get()};
}

size_t Plan::count_layers() const {
  size_t layers = graph.nodes().size();
  if (!continuation) return layers;
  for (const Program* later : continuation->programs()) layers += later->layers;
  return layers + (continuation->loop ? 1 : 0);
}

std::optional<Continuation> split_off_continuation(Graph& graph) {
  StageCutter cutter(graph);
  if (cutter.is_complete()) return std::nullopt;
  return cutter.split();
}

}  // namespace lamina
