#include "onnx/control_flow.h"

#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include "core/errors.h"
#include "core/strings.h"
#include "graph/editor.h"
#include "lamina/layers/control_flow.h"
#include "onnx/loop.h"
#include "onnx/sequences.h"

namespace lamina::onnx {
namespace {

using Names = std::set<std::string_view>;
using Bindings = std::vector<Binding>;

constexpr Translator kIf{"If", nullptr, "cond", "then_branch else_branch"};
constexpr Translator kLoop{"Loop", nullptr, "M cond v_initial...", "body"};
constexpr Translator kScan{
    "Scan", nullptr, "inputs...",
    "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
    "scan_output_directions directions"};
constexpr Translator kSequenceMap{"SequenceMap", nullptr, "inputs...", "body"};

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

Value plain_tensor(Graph& graph, const Binding& value) {
  return {graph, rewrapped(graph, value, {}).tensor};
}

/// The outer values that subgraphs read. Constants are shared; the rest become further arguments.
/// After those come the `RandomInputs`, if a subgraph turns out to need them.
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

  bool draws() const { return draws_; }

  Values appended_to(Values arguments) const {
    for (const std::string_view name : passed_)
      arguments.emplace_back(outer_.graph(), outer_.lookup(name).tensor);
    RandomInputs& random = outer_.random();
    if (draws_)
      arguments.insert(arguments.end(),
                       {needs_seed_ ? random.seed() : random.tick(), random.tick()});
    return arguments;
  }

  /// Adds the further arguments and then the subgraph's nodes to `graph`, and gives its outputs.
  /// A loop's body has a `turn`.
  Bindings import(const FileGraph& source, Graph& graph, const Bindings& inputs, Value turn = {}) {
    if (source.inputs.size() != inputs.size()) {
      invalid("its subgraph takes {} inputs, but is given {}", source.inputs.size(), inputs.size());
    }
    RandomInputs random(graph, turn);
    Scope scope = outer_.nested(graph, random);
    for (size_t i = 0; i < inputs.size(); ++i) scope.define(source.inputs[i].name, inputs[i]);
    const Names& needed = source.free_names;
    for (const std::string_view name : passed_) {
      Binding passed = outer_.lookup(name);
      passed.tensor = add_argument(graph, name, outer_.graph().info(passed.tensor).type).id();
      if (needed.contains(name)) scope.define(name, passed);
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
    draws_ |= random.has_tick();
    needs_seed_ |= random.has_seed();
    Bindings outputs;
    for (const Declaration& output : source.outputs) outputs.push_back(scope.result(output.name));
    return outputs;
  }

  /// The subgraph alone, with an argument for each of its inputs. Outputs from `first_stacked` on
  /// keep their declared shapes, for a loop that takes no turn.
  std::shared_ptr<const Graph> import(const FileGraph& source, size_t first_stacked) {
    auto graph = std::make_shared<Graph>();
    Bindings inputs;
    for (const Declaration& input : source.inputs)
      inputs.push_back({add_argument(*graph, input.name, input.info.type).id()});
    const Bindings outputs = import(source, *graph, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Declaration& declared = source.outputs[i];
      Value output = plain_tensor(*graph, outputs[i]);
      if (i >= first_stacked)
        output = as_declared(output, trusted(declared, outer_.options()), declared);
      graph->add_output("", output.id());
    }
    return graph;
  }

 private:
  const Scope& outer_;
  Names passed_;
  bool draws_ = false;
  bool needs_seed_ = false;
};

/// A layer with its inputs, of whose outputs the first `hidden` are not the node's.
struct Translation {
  Layer layer;
  Values inputs;
  ptrdiff_t hidden = 0;
  /// For the first few of the node's outputs: as the layer gives them, and as the node does.
  std::vector<std::pair<Wrapping, Wrapping>> wrappings{};
};

Translation translate_if(const Scope& scope, const ResolvedNode& resolved, const Operator& op) {
  const std::array sources{&subgraph(resolved, "then_branch"), &subgraph(resolved, "else_branch")};
  const std::array graphs{std::make_shared<Graph>(), std::make_shared<Graph>()};
  Captures captures(scope, {sources[0], sources[1]});
  const std::array results{captures.import(*sources[0], *graphs[0], {}),
                           captures.import(*sources[1], *graphs[1], {})};
  if (results[0].size() != results[1].size())
    invalid("its branches give {} and {} outputs", results[0].size(), results[1].size());
  Translation choice{If{graphs[0], graphs[1]}, captures.appended_to({op[0]})};
  for (size_t slot = 0; slot < results[0].size(); ++slot) {
    Wrapping common = results[0][slot].wrapping;
    common.is_optional |= results[1][slot].wrapping.is_optional;
    choice.wrappings.emplace_back(common, common);
    for (const size_t side : {0, 1})
      graphs[side]->add_output("", rewrapped(*graphs[side], results[side][slot], common).tensor);
  }
  // One branch may draw random numbers, and the other none.
  for (const std::shared_ptr<Graph>& graph : graphs) {
    while (graph->inputs().size() + 1 < choice.inputs.size())
      add_argument(*graph, "", DataType::Int64);
  }
  return choice;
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
Bindings as_body_takes(const Values& inputs, const Bindings& carried, const FileGraph& body) {
  Bindings taken;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const bool is_vector =
        slot < std::min<size_t>(2, body.inputs.size()) && body.inputs[slot].info.shape.rank() > 0;
    taken.push_back({(is_vector ? reshape(inputs[slot], {1}) : inputs[slot]).id(),
                     {},
                     slot < 2 ? Wrapping{} : carried[slot - 2].wrapping});
  }
  return taken;
}

/// A value is carried as an optional if it starts as one, or the body declares it so.
Bindings first_carried(const Operator& op, std::span<const Binding> inputs, const FileGraph& body) {
  Bindings carried;
  for (size_t slot = 2; slot < inputs.size(); ++slot) {
    Wrapping wrapping = inputs[slot].wrapping;
    wrapping.is_optional |= slot < body.inputs.size() && body.inputs[slot].wrapping.is_optional;
    carried.push_back(rewrapped(op[slot].graph(), inputs[slot], wrapping));
  }
  return carried;
}

Translation translate_loop(const Scope& scope, const ResolvedNode& resolved, const Operator& op,
                           std::span<const Binding> given) {
  Graph& outer = scope.graph();
  const FileGraph& source = subgraph(resolved, "body");
  Captures captures(scope, {&source});
  const Bindings values = first_carried(op, given, source);
  Values arguments{scalar(outer, DataType::Int64, 0),
                   op.has(1) ? reshape(op[1], {}) : scalar(outer, DataType::Bool, 1)};
  for (const Binding& value : values) arguments.emplace_back(outer, value.tensor);
  const size_t carried = arguments.size();

  auto body = std::make_shared<Graph>();
  Values inputs;
  for (const Value& argument : arguments)
    inputs.push_back(add_argument(*body, "", argument.type()));
  add_argument(*body, "", DataType::Int64);
  const Bindings results =
      captures.import(source, *body, as_body_takes(inputs, values, source), inputs[0]);
  if (results.size() + 1 < carried) {
    invalid("its body gives {} outputs for a condition and {} values", results.size(), carried - 2);
  }
  body->add_output("", (inputs[0] + 1).id());
  // Without a first condition, the body's is ignored.
  body->add_output("", (op.has(1) ? reshape(plain_tensor(*body, results[0]), {}) : inputs[1]).id());
  std::vector<std::pair<Wrapping, Wrapping>> wrappings;
  for (size_t i = 0; i < values.size(); ++i) {
    body->add_output("", rewrapped(*body, results[i + 1], values[i].wrapping).tensor);
    wrappings.emplace_back(values[i].wrapping, results[i + 1].wrapping);
  }
  // Only a loop that takes no turn relies on the declarations, and it has nothing better.
  for (size_t i = carried - 1; i < results.size(); ++i) {
    const Declaration& declared = source.outputs[i];
    body->add_output("",
                     as_declared(plain_tensor(*body, results[i]), declared.info, declared).id());
  }

  arguments.push_back(op.has(0) ? reshape(op[0], {}) : scalar(outer, DataType::Int64, kInfinity));
  arguments = captures.appended_to(arguments);
  return {While{loop_condition(arguments, carried), body, static_cast<int32_t>(carried)}, arguments,
          2, wrappings};
}

/// A loop that carries a sequence for each output. The node's inputs follow the most turns.
Translation translate_map(const Scope& scope, const ResolvedNode& resolved, const Operator& op,
                          std::span<const Binding> given) {
  using enum SequenceOperation::Kind;
  constexpr Wrapping kMapped{.is_sequence = true};
  const auto on_sequence = [&](SequenceOperation::Kind kind, Graph& graph, const Values& inputs) {
    return Value(graph, graph.add(SequenceOperation{"SequenceMap", kind}, ids_of(inputs)));
  };
  Graph& outer = op[0].graph();
  const FileGraph& source = subgraph(resolved, "body");
  Captures captures(scope, {&source});
  Values arguments{scalar(outer, DataType::Int64, 0), scalar(outer, DataType::Bool, 1)};
  for (size_t i = 0; i < source.outputs.size(); ++i)
    arguments.push_back(on_sequence(Construct, outer, {}));
  const size_t carried = arguments.size();
  arguments.push_back(
      on_sequence(Length, outer, {{outer, rewrapped(outer, given[0], kMapped).tensor}}));
  for (size_t slot = 0; slot < given.size(); ++slot) arguments.push_back(op[slot]);

  auto body = std::make_shared<Graph>();
  Values inputs;
  for (const Value& argument : arguments)
    inputs.push_back(add_argument(*body, "", argument.type()));
  Bindings items(given.begin(), given.end());
  for (size_t slot = 0; slot < items.size(); ++slot) {
    const Value input = inputs[carried + 1 + slot];
    items[slot].tensor = input.id();
    if (items[slot].wrapping == kMapped)
      items[slot] = {on_sequence(At, *body, {input, inputs[0]}).id()};
  }
  const Bindings results = captures.import(source, *body, items, inputs[0]);
  body->add_output("", (inputs[0] + 1).id());
  body->add_output("", inputs[1].id());
  for (size_t i = 0; i < results.size(); ++i) {
    const Value item = plain_tensor(*body, results[i]);
    body->add_output("", on_sequence(Insert, *body, {inputs[2 + i], item}).id());
  }
  arguments = captures.appended_to(arguments);
  return {While{loop_condition(arguments, carried), body, static_cast<int32_t>(carried)}, arguments,
          2, std::vector(results.size(), std::pair(kMapped, kMapped))};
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
  /// If so, the last capture is the tick.
  bool draws;

  /// `scan`, with a tick for each turn.
  Values take_turns(Turn start, const std::function<Values(const Turn&)>& step) const {
    if (!draws) return scan(start, step);
    const Value tick = start.invariants.back();
    start.sequences.push_back(tick_of_turn(tick, iota(tick.graph(), start.sequences[0].extent(0))));
    return scan(start, [&](Turn turn) {
      turn.invariants.back() = turn.sequences.back();
      turn.sequences.pop_back();
      return step(turn);
    });
  }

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
    const Values stacked = take_turns(start, [&](const Turn& turn) {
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

  /// Runs on as many entries as the first input says, and fills the stacked outputs with zeros.
  Values run_shortened(Values inputs) const {
    const int64_t length = inputs[0].integer();
    inputs.erase(inputs.begin());
    const int64_t longest = inputs[states].extent(0);
    if (length < 0 || length > longest) invalid("a length is {}, of at most {}", length, longest);
    for (size_t i = states; i < states + sequences; ++i) inputs[i] = slice(inputs[i], 0, 0, length);
    Values outputs = run(inputs);
    for (size_t i = states; i < outputs.size(); ++i) {
      outputs[i] = defer("Scan", {outputs[i]}, {}, 1, [rest = longest - length](const Values& x) {
        return Values{pad(x[0], 0, 0, rest)};
      })[0];
    }
    return outputs;
  }

  /// Opset 8 puts a batch axis before everything, which is one more loop. Any lengths come first.
  Values run_batched(const Values& inputs, bool has_lengths) const {
    const auto last =
        inputs.begin() + static_cast<ptrdiff_t>(states + sequences + (has_lengths ? 1 : 0));
    return take_turns({{}, {inputs.begin(), last}, {last, inputs.end()}}, [&](const Turn& sample) {
      if (!has_lengths) return run(merged(sample));
      const std::vector<TensorInfo> outputs(body->outputs().size(), {Shape::unranked()});
      const auto expand = [loop = *this](Graph& graph, std::span<const TensorId> known) {
        return ids_of(loop.run_shortened(values_of(graph, known)));
      };
      return add_multi(Deferred{"Scan", {0}, outputs, expand}, merged(sample));
    });
  }
};

Translation translate_scan(const Scope& scope, const ResolvedNode& resolved, const Operator& op) {
  const bool is_batched = op.opset() < 9;
  const bool has_lengths = is_batched && op.has(0);
  Values inputs;
  for (size_t slot = is_batched ? 1 : 0; slot < op.inputs().size(); ++slot)
    inputs.push_back(op[slot]);
  const auto sequences = static_cast<size_t>(op.count("num_scan_inputs"));
  const FileGraph& source = subgraph(resolved, "body");
  if (sequences > inputs.size() || source.inputs.size() != inputs.size()) {
    invalid("it has {} inputs, of which it scans {}, and its body takes {}", inputs.size(),
            sequences, source.inputs.size());
  }
  Captures captures(scope, {&source});
  const ScanLoop loop{captures.import(source, inputs.size() - sequences),
                      inputs.size() - sequences,
                      sequences,
                      {op.integers("scan_input_axes"),
                       op.integers(is_batched ? "directions" : "scan_input_directions")},
                      {op.integers("scan_output_axes"), op.integers("scan_output_directions")},
                      captures.draws()};
  if (has_lengths) inputs.insert(inputs.begin(), op[0]);
  const std::vector<TensorInfo> outputs(source.outputs.size(), {Shape::unranked()});
  return {Deferred{"Scan",
                   {},
                   outputs,
                   [loop, is_batched, has_lengths](Graph& graph, std::span<const TensorId> known) {
                     const Values values = values_of(graph, known);
                     return ids_of(is_batched ? loop.run_batched(values, has_lengths)
                                              : loop.run(values));
                   }},
          captures.appended_to(inputs)};
}

Translation translate(const Scope& scope, const ResolvedNode& resolved,
                      std::span<const Binding> inputs, const std::string& name) {
  const Translator* const translator = resolved.translator;
  // Any other input is a tensor.
  size_t first_wrapped = translator == &kLoop ? 2 : SIZE_MAX;
  if (translator == &kSequenceMap) first_wrapped = 0;
  try {
    Values values;
    for (const Binding& input : inputs) {
      values.push_back(values.size() < first_wrapped ? plain_tensor(scope.graph(), input)
                                                     : Value(scope.graph(), input.tensor));
    }
    const Operator op(resolved, scope.graph(), values);
    if (translator == &kIf) return translate_if(scope, resolved, op);
    if (translator == &kLoop) return translate_loop(scope, resolved, op, inputs);
    return translator == &kScan ? translate_scan(scope, resolved, op)
                                : translate_map(scope, resolved, op, inputs);
  } catch (const InvalidModel&) {
    rethrow_with_context(describe_layer(name, translator->name));
  }
}

}  // namespace

const Translator* find_control_flow(std::string_view name) {
  for (const Translator* translator : {&kIf, &kLoop, &kScan, &kSequenceMap}) {
    if (translator->name == name) return translator;
  }
  return nullptr;
}

std::vector<Binding> add_control_flow(const Scope& scope, const ResolvedNode& resolved,
                                      std::span<const Binding> inputs, const std::string& name) {
  Graph& graph = scope.graph();
  const size_t first = graph.nodes().size();
  const Translation translation = translate(scope, resolved, inputs, name);
  const std::vector<TensorId> tensors =
      graph.add_multi(translation.layer, ids_of(translation.inputs), {name});
  Bindings outputs;
  for (auto tensor = tensors.begin() + translation.hidden; tensor != tensors.end(); ++tensor)
    outputs.push_back({*tensor});
  for (size_t slot = 0; slot < translation.wrappings.size(); ++slot) {
    const auto [given, wanted] = translation.wrappings[slot];
    outputs[slot] = rewrapped(graph, {outputs[slot].tensor, {}, given}, wanted);
  }
  GraphEditor::name_nodes(graph, first, name);
  return outputs;
}

}  // namespace lamina::onnx
