#include "onnx/control_flow.h"

#include <algorithm>
#include <memory>
#include <set>

#include "core/errors.h"
#include "core/strings.h"
#include "lamina/layers/control_flow.h"
#include "onnx/loop.h"

namespace lamina::onnx {
namespace {

using Names = std::set<std::string_view>;

constexpr Translator kIf{"If", nullptr, "cond", "then_branch else_branch"};
constexpr Translator kLoop{"Loop", nullptr, "M cond v_initial...", "body"};
constexpr Translator kScan{
    "Scan", nullptr, "inputs...",
    "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
    "scan_output_directions directions"};

const FileGraph& subgraph(const ResolvedNode& resolved, std::string_view name) {
  const auto found = std::ranges::find(resolved.attributes, name, &Attribute::name);
  if (found == resolved.attributes.end() || !found->graph) invalid("it has no {}", name);
  return *found->graph;
}

/// Nothing is assumed of a subgraph's arguments until it is taken. So its operators wait, and a
/// branch written for other shapes cannot fail.
Value add_argument(Graph& graph, std::string_view name, DataType type) {
  return {graph, graph.add_input(std::string(name), {Shape::unranked(), type})};
}

/// The outer values that subgraphs read. Constants are shared; the rest become further arguments.
class Captures {
 public:
  Captures(const Scope& outer, std::initializer_list<const FileGraph*> subgraphs) : outer_(outer) {
    for (const FileGraph* source : subgraphs) {
      for (const std::string_view name : source->free_names) {
        const TensorId tensor = outer.lookup(name).tensor;
        if (tensor != kAbsent && !outer.graph().constant(tensor)) passed_.insert(name);
      }
    }
  }

  Values appended_to(Values arguments) const {
    for (const std::string_view name : passed_)
      arguments.emplace_back(outer_.graph(), outer_.lookup(name).tensor);
    return arguments;
  }

  /// Adds the further arguments and then the subgraph's nodes to `graph`, and gives its outputs.
  Values import(const FileGraph& source, Graph& graph, const Values& inputs) const {
    if (source.inputs.size() != inputs.size()) {
      invalid("its subgraph takes {} inputs, but is given {}", source.inputs.size(), inputs.size());
    }
    Scope scope = outer_.nested(graph);
    for (size_t i = 0; i < inputs.size(); ++i)
      scope.define(source.inputs[i].name, {inputs[i].id()});
    const Names& needed = source.free_names;
    for (const std::string_view name : passed_) {
      const Value argument =
          add_argument(graph, name, outer_.graph().info(outer_.lookup(name).tensor).type);
      if (needed.contains(name)) scope.define(name, {argument.id()});
    }
    for (const std::string_view name : needed) {
      if (passed_.contains(name)) continue;
      Binding shared = outer_.lookup(name);
      if (shared.tensor != kAbsent) {
        shared.tensor =
            graph.add_constant(outer_.graph().constant(shared.tensor), std::string(name));
      }
      scope.define(name, shared);
    }
    scope.add_initializers(source);
    scope.add_nodes(source);
    Values outputs;
    for (const Declaration& output : source.outputs) outputs.push_back(scope.result(output.name));
    return outputs;
  }

  /// The subgraph alone, with an argument for each of its inputs. Outputs from `first_stacked` on
  /// keep their declared shapes, for a loop that takes no turn.
  std::shared_ptr<const Graph> import(const FileGraph& source,
                                      size_t first_stacked = SIZE_MAX) const {
    auto graph = std::make_shared<Graph>();
    Values inputs;
    for (const Declaration& input : source.inputs)
      inputs.push_back(add_argument(*graph, input.name, input.info.type));
    Values outputs = import(source, *graph, inputs);
    for (size_t i = first_stacked; i < outputs.size(); ++i) {
      const Declaration& declared = source.outputs[i];
      outputs[i] = as_declared(outputs[i], trusted(declared, outer_.options()), declared);
    }
    for (const Value& output : outputs) graph->add_output("", output.id());
    return graph;
  }

 private:
  const Scope& outer_;
  Names passed_;
};

/// A layer with its inputs, of whose outputs the first `hidden` are not the node's.
struct Translation {
  Layer layer;
  Values inputs;
  ptrdiff_t hidden = 0;
};

Translation translate_if(const Scope& scope, const ResolvedNode& resolved, const Operator& op) {
  const FileGraph& taken = subgraph(resolved, "then_branch");
  const FileGraph& other = subgraph(resolved, "else_branch");
  const Captures captures(scope, {&taken, &other});
  return {If{captures.import(taken), captures.import(other)}, captures.appended_to({op[0]})};
}

// A loop's arguments are the turn, the condition, the carried values, the most turns, the captures.

std::shared_ptr<const Graph> loop_condition(const Values& arguments, size_t most_turns_slot) {
  auto graph = std::make_shared<Graph>();
  Values inputs;
  for (const Value& argument : arguments)
    inputs.push_back(add_argument(*graph, "", argument.type()));
  graph->add_output("", both(inputs[1], inputs[0] < inputs[most_turns_slot]).id());
  return graph;
}

/// The turn and the condition are scalars, but a body may declare them as vectors of one.
Values in_declared_ranks(Values inputs, const FileGraph& body) {
  for (size_t slot = 0; slot < std::min<size_t>(2, body.inputs.size()); ++slot) {
    const Shape& declared = body.inputs[slot].info.shape;
    if (declared.is_ranked() && declared.rank() > 0) inputs[slot] = reshape(inputs[slot], {1});
  }
  return inputs;
}

Translation translate_loop(const Scope& scope, const ResolvedNode& resolved, const Operator& op) {
  Graph& outer = scope.graph();
  const FileGraph& source = subgraph(resolved, "body");
  const Captures captures(scope, {&source});
  Values arguments{scalar(outer, DataType::Int64, 0),
                   op.has(1) ? reshape(op[1], {}) : scalar(outer, DataType::Bool, 1)};
  for (size_t slot = 2; slot < op.inputs().size(); ++slot) arguments.push_back(op[slot]);
  const size_t carried = arguments.size();

  auto body = std::make_shared<Graph>();
  Values inputs;
  for (const Value& argument : arguments)
    inputs.push_back(add_argument(*body, "", argument.type()));
  add_argument(*body, "", DataType::Int64);
  Values outputs = captures.import(source, *body, in_declared_ranks(inputs, source));
  if (outputs.size() + 1 < carried) {
    invalid("its body gives {} outputs for a condition and {} values", outputs.size(), carried - 2);
  }
  // Only a loop that takes no turn relies on these, and it has nothing better.
  for (size_t i = carried - 1; i < outputs.size(); ++i)
    outputs[i] = as_declared(outputs[i], source.outputs[i].info, source.outputs[i]);
  // Without a first condition, the body's is ignored.
  outputs[0] = op.has(1) ? reshape(outputs[0], {}) : inputs[1];
  body->add_output("", (inputs[0] + 1).id());
  for (const Value& output : outputs) body->add_output("", output.id());

  arguments.push_back(op.has(0) ? reshape(op[0], {}) : scalar(outer, DataType::Int64, kInfinity));
  arguments = captures.appended_to(arguments);
  return {While{loop_condition(arguments, carried), body, static_cast<int32_t>(carried)}, arguments,
          2};
}

/// Which way each of a Scan's sequences lies.
struct Orientation {
  Integers axes;
  Integers directions;

  int64_t axis(size_t i) const { return i < axes.size() ? axes[i] : 0; }
  Value ordered(Value x, size_t i) const {
    return i < directions.size() && directions[i] != 0 ? reverse(x, 0) : x;
  }
};

struct ScanLoop {
  std::shared_ptr<const Graph> body;
  size_t states;
  size_t sequences;
  Orientation in;
  Orientation out;

  /// The states, the sequences, and the captures.
  Turn split(const Values& inputs) const {
    const auto first = inputs.begin() + static_cast<ptrdiff_t>(states);
    const auto last = first + static_cast<ptrdiff_t>(sequences);
    return {{inputs.begin(), first}, {first, last}, {last, inputs.end()}};
  }

  static Values merged(const Turn& turn) {
    Values all = turn.states;
    all.insert(all.end(), turn.sequences.begin(), turn.sequences.end());
    all.insert(all.end(), turn.invariants.begin(), turn.invariants.end());
    return all;
  }

  Values run(const Values& inputs) const {
    Turn start = split(inputs);
    for (size_t i = 0; i < sequences; ++i) {
      start.sequences[i] = in.ordered(move_axis(start.sequences[i], in.axis(i), 0), i);
    }
    const Values stacked = scan(start, [&](const Turn& turn) {
      Graph& graph = turn.sequences[0].graph();
      return values_of(graph, graph.append(*body, ids_of(merged(turn))));
    });
    if (stacked.size() == states) return stacked;
    return defer("Scan", stacked, {}, stacked.size(), [out = out, states = states](Values outputs) {
      for (size_t i = 0; states + i < outputs.size(); ++i) {
        outputs[states + i] = move_axis(out.ordered(outputs[states + i], i), 0, out.axis(i));
      }
      return outputs;
    });
  }

  /// Opset 8 puts a batch axis before everything, which is one more loop.
  Values run_batched(const Values& inputs) const {
    const auto last = inputs.begin() + static_cast<ptrdiff_t>(states + sequences);
    return scan({{}, {inputs.begin(), last}, {last, inputs.end()}},
                [&](const Turn& sample) { return run(merged(sample)); });
  }
};

Translation translate_scan(const Scope& scope, const ResolvedNode& resolved, const Operator& op) {
  const bool is_batched = op.opset() < 9;
  if (is_batched && op.has(0))
    throw UnsupportedModel("opset 8's Scan has no translation with sequence_lens");
  Values inputs;
  for (size_t slot = is_batched ? 1 : 0; slot < op.inputs().size(); ++slot)
    inputs.push_back(op[slot]);
  const auto sequences = static_cast<size_t>(op.count("num_scan_inputs"));
  const FileGraph& source = subgraph(resolved, "body");
  if (sequences > inputs.size() || source.inputs.size() != inputs.size()) {
    invalid("it has {} inputs, of which it scans {}, and its body takes {}", inputs.size(),
            sequences, source.inputs.size());
  }
  const Captures captures(scope, {&source});
  const ScanLoop loop{captures.import(source, inputs.size() - sequences),
                      inputs.size() - sequences,
                      sequences,
                      {op.integers("scan_input_axes"),
                       op.integers(is_batched ? "directions" : "scan_input_directions")},
                      {op.integers("scan_output_axes"), op.integers("scan_output_directions")}};
  const std::vector<TensorInfo> outputs(source.outputs.size(), {Shape::unranked()});
  return {Deferred{"Scan",
                   {},
                   outputs,
                   [loop, is_batched](Graph& graph, std::span<const TensorId> known) {
                     const Values values = values_of(graph, known);
                     return ids_of(is_batched ? loop.run_batched(values) : loop.run(values));
                   }},
          captures.appended_to(inputs)};
}

Translation translate(const Scope& scope, const ResolvedNode& resolved,
                      std::span<const TensorId> inputs, const std::string& name) {
  const Operator op(resolved, scope.graph(), values_of(scope.graph(), inputs));
  try {
    if (resolved.translator == &kIf) return translate_if(scope, resolved, op);
    return resolved.translator == &kLoop ? translate_loop(scope, resolved, op)
                                         : translate_scan(scope, resolved, op);
  } catch (const InvalidModel&) {
    rethrow_with_context(describe_layer(name, resolved.translator->name));
  }
}

}  // namespace

const Translator* find_control_flow(std::string_view name) {
  for (const Translator* translator : {&kIf, &kLoop, &kScan}) {
    if (translator->name == name) return translator;
  }
  return nullptr;
}

std::vector<TensorId> add_control_flow(const Scope& scope, const ResolvedNode& resolved,
                                       std::span<const TensorId> inputs, const std::string& name) {
  const Translation translation = translate(scope, resolved, inputs, name);
  const std::vector<TensorId> outputs =
      scope.graph().add_multi(translation.layer, ids_of(translation.inputs), {name});
  return {outputs.begin() + translation.hidden, outputs.end()};
}

}  // namespace lamina::onnx
