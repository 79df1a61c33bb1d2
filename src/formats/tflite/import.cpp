#include "tflite/import.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "core/budget.h"
#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"
#include "formats/import_options.h"
#include "graph/editor.h"
#include "tflite/model_file.h"
#include "tflite/operators/random.h"
#include "tflite/translators.h"
#include "tflite/variable_operators.h"
#include "tflite/variables.h"

namespace lamina::tflite {
namespace {

/// For each of a subgraph's inputs or outputs that is a handle, by slot: the name of its variable.
using HandleNames = std::map<size_t, std::string>;

struct Subgraph {
  std::shared_ptr<const Graph> graph;
  /// How many levels of subgraphs lie below it.
  size_t height = 0;
  /// Its last inputs and outputs.
  std::vector<Variable> variables{};
  std::set<Variable> assigned{};
  HandleNames output_handles{};
};

/// What the graphs of one file share while they are imported.
struct Context {
  ModelFile model;
  const Options& options;
  StateLayout layout = lay_out_state(model, options.limits);
  /// Each is imported once for any handles that it is given, however many operators name it.
  std::map<std::pair<size_t, HandleNames>, Subgraph> subgraphs{};
  std::set<size_t> under_way{};
};

Shape rank_only(const FileTensor& tensor) {
  if (tensor.signature.is_ranked()) return Shape::unknown(tensor.signature.rank());
  return tensor.is_ranked ? Shape::unknown(tensor.info.shape.rank()) : Shape::unranked();
}

const Shape& declared_shape(const FileTensor& tensor) {
  return tensor.signature.is_ranked() ? tensor.signature : tensor.info.shape;
}

std::vector<NamedTensor> by_own_names(const std::vector<int32_t>& indices, const FileGraph& graph) {
  std::vector<NamedTensor> named;
  named.reserve(indices.size());
  for (const int32_t index : indices) named.push_back({graph.tensors[index].name, index});
  return named;
}

/// A graph with all its inputs and outputs, named after their tensors.
Signature whole_graph(const ModelFile& model, size_t index) {
  const FileGraph& graph = model.graphs[index];
  return {"", index, by_own_names(graph.inputs, graph), by_own_names(graph.outputs, graph)};
}

Signature choose_signature(const ModelFile& model, const std::string& key) {
  if (key.empty()) return whole_graph(model, 0);
  std::vector<std::string> keys;
  for (const Signature& signature : model.signatures) {
    if (signature.key == key) return signature;
    keys.push_back(quote(signature.key));
  }
  // A number is a subgraph's, as in other runtimes' tools.
  if (key == "0") return whole_graph(model, 0);
  for (const Signature& signature : model.signatures) {
    if (std::to_string(signature.graph) == key) return signature;
  }
  throw InvalidArgument(fmt::format("the model has no signature {}; it has {}", quote(key),
                                    keys.empty() ? "none" : join(keys)));
}

class GraphImporter {
 public:
  GraphImporter(Context& context, const Signature& ports, size_t depth,
                const HandleNames& handles = {})
      : context_(context),
        index_(ports.graph),
        file_(context.model.graphs[ports.graph]),
        depth_(depth),
        values_(file_.tensors.size(), kAbsent) {
    if (!context.under_way.insert(index_).second) invalid("subgraph {} contains itself", index_);
    for (const NamedTensor& port : ports.inputs) add_input(port);
    for (const auto& [slot, name] : handles) handles_.add(ports.inputs[slot].tensor, name);
    if (is_main()) state_.emplace(context.model, context.layout, graph_);
    for (size_t index = 0; index < file_.operators.size(); ++index) {
      const FileOperator& op = file_.operators[index];
      try {
        add_operator(op);
      } catch (const Error&) {
        rethrow_with_context(fmt::format("operator {} ({})", index, printable(op.type)));
      }
    }
    for (const NamedTensor& port : ports.outputs)
      graph_.add_output(port.name, is_main() ? value(port.tensor) : argument(port.tensor));
    context.under_way.erase(index_);
  }

  Graph take_graph() { return std::move(graph_); }

  Subgraph take_subgraph() {
    std::vector<Variable> variables = passed_.add_outputs();
    return {std::make_shared<const Graph>(take_graph()), height_, std::move(variables),
            passed_.assigned(), handles_among(file_.outputs)};
  }

 private:
  bool is_main() const { return depth_ == 0; }

  void add_input(const NamedTensor& port) {
    const FileTensor& tensor = file_.tensors[port.tensor];
    if (values_[port.tensor] != kAbsent) invalid("tensor {} is an input twice", quote(tensor.name));
    // A subgraph is given tensors of any size, whatever it declares.
    Shape shape = rank_only(tensor);
    if (is_main()) shape = input_shape(context_.options, port.name, declared_shape(tensor));
    values_[port.tensor] =
        graph_.add_input(port.name, tensor.info.with_shape(shape), tensor.info.shape);
  }

  Variables& variables() { return state_ ? static_cast<Variables&>(*state_) : passed_; }

  /// Nothing unless it is a variable tensor, and not an input.
  std::optional<Variable> variable_of(int32_t index) const {
    if (!file_.tensors[index].is_variable || values_[index] != kAbsent) return std::nullopt;
    const auto found = context_.layout.tensors.find({index_, index});
    if (found != context_.layout.tensors.end()) return found->second;
    const FileTensor& tensor = file_.tensors[index];
    if (!tensor.obstacle.empty() || tensor.kind == TensorKind::Resource) return std::nullopt;
    if (!tensor.info.shape.is_static())
      invalid("variable {} has shape {}", quote(tensor.name), to_string(tensor.info.shape));
    // Only a signature's output that no operator touches is missing from the layout.
    if (is_main()) return std::nullopt;
    return LocalVariable(index_, index);
  }

  HandleNames handles_among(std::span<const int32_t> indices) const {
    HandleNames names;
    for (size_t slot = 0; slot < indices.size(); ++slot) {
      if (const std::string* name = handles_.find(indices[slot])) names[slot] = *name;
    }
    return names;
  }

  /// What passes to or from a subgraph. A handle is known by its name, so anything can fill its
  /// slot.
  TensorId argument(int32_t index) {
    if (handles_.find(index) == nullptr || values_[index] != kAbsent) return value(index);
    return graph_.add_constant(Tensor::of<uint8_t>({}, {0}));
  }

  /// The tensor's value at this point of the graph.
  TensorId value(int32_t index) {
    TensorId& known = values_[index];
    if (known != kAbsent) return known;
    const FileTensor& tensor = file_.tensors[index];
    if (const std::optional<Variable> variable = variable_of(index))
      return variables().read(*variable, tensor.info);
    if (!tensor.obstacle.empty() || tensor.kind == TensorKind::Resource) {
      const Operator source{.type = "tensor", .name = tensor.name, .outputs = {tensor.info}};
      known = stand_in(source, "it " + obstacle(tensor, false), graph_, {})[0];
    } else if (tensor.blocks) {
      const size_t first = graph_.nodes().size();
      known = codes_of(index)->in(graph_).decompressed().id();
      GraphEditor::name_nodes(graph_, first, tensor.name);
    } else if (tensor.constant) {
      known = graph_.add_constant(tensor.constant, tensor.name);
    } else if (tensor.info.shape.is_static() && tensor.info.elements() == 0) {
      known = graph_.add_constant(Tensor(tensor.info), tensor.name);
    } else {
      invalid("tensor {} is read before anything gives it a value", quote(tensor.name));
    }
    return known;
  }

  /// Operators that read one tensor share its scales, and so whatever is packed from them.
  const std::optional<StoredCodes>& codes_of(int32_t index) {
    const auto [entry, is_new] = codes_.try_emplace(index);
    if (is_new) entry->second = stored_codes(file_, file_.tensors[index]);
    return entry->second;
  }

  static std::string obstacle(const FileTensor& tensor, bool takes_complex) {
    if (tensor.kind == TensorKind::Resource) return "is a resource";
    if (tensor.kind == TensorKind::Complex && !takes_complex) return "is complex";
    return tensor.obstacle;
  }

  /// Why the translator cannot take the operator's tensors; empty if it can.
  std::string objection(const FileOperator& op, const Translator& translator) const {
    for (const std::vector<int32_t>* indices : {&op.inputs, &op.outputs}) {
      for (const int32_t index : *indices) {
        if (index == kNoTensor) continue;
        const FileTensor& tensor = file_.tensors[index];
        if (tensor.kind == TensorKind::Resource && !translator.subgraphs[0].empty() &&
            (indices == &op.outputs || handles_.find(index) != nullptr))
          continue;
        const std::string reason = obstacle(tensor, translator.takes_complex);
        if (!reason.empty()) return fmt::format("tensor {} {}", quote(tensor.name), reason);
      }
    }
    return {};
  }

  /// What can be said of an output before its layers are there to infer it. Stored shapes are often
  /// stale, so they serve only where nothing else will; a signature comes from real inference.
  TensorInfo expected(const FileTensor& tensor, bool can_infer) const {
    const bool is_as_converted = is_main() && context_.options.shapes.empty();
    const bool is_trusted = tensor.signature.is_ranked() || (!can_infer && tensor.is_ranked);
    return tensor.info.with_shape(is_as_converted && is_trusted ? declared_shape(tensor)
                                                                : rank_only(tensor));
  }

  Operator describe(const FileOperator& stored, bool can_infer) const {
    Operator op{
        .type = stored.type,
        .name = stored.outputs.empty() ? stored.type : file_.tensors[stored.outputs[0]].name,
        .options = stored.options,
        .custom_options = stored.custom_options,
        .limits = context_.options.limits};
    for (const int32_t index : stored.outputs) {
      op.outputs.push_back(expected(file_.tensors[index], can_infer));
      op.stored_shapes.push_back(file_.tensors[index].info.shape);
      op.is_complex |= file_.tensors[index].kind == TensorKind::Complex;
    }
    for (const int32_t index : stored.intermediates) {
      op.intermediates.push_back(file_.tensors[index].info.quantization);
    }
    return op;
  }

  void add_operator(const FileOperator& stored) {
    if (is_variable_operator(stored)) {
      add_variable_access(stored);
      return;
    }
    const Translator* translator = find_translator(stored);
    if (const std::string reason = translator != nullptr ? objection(stored, *translator) : "";
        translator == nullptr || !reason.empty()) {
      add_stand_in(stored, reason);
      return;
    }
    if (!translator->subgraphs[0].empty()) {
      add_call(stored, *translator);
      return;
    }
    Operator op = describe(stored, true);
    Tensors inputs;
    std::vector<int32_t> written = stored.outputs;
    for (const int32_t index : stored.inputs) {
      inputs.push_back(index != kNoTensor ? value(index) : kAbsent);
      if (index != kNoTensor && file_.tensors[index].codes) {
        if (const std::optional<StoredCodes>& codes = codes_of(index))
          op.codes.emplace(inputs.size() - 1, *codes);
      }
      if (index != kNoTensor && translator->states.contains(inputs.size() - 1)) {
        op.states.push_back(file_.tensors[index].info);
        written.push_back(index);
      }
    }
    bind(written, apply(*translator, std::move(op), graph_, inputs));
  }

  void add_stand_in(const FileOperator& stored, const std::string& reason) {
    Tensors inputs;
    for (const int32_t index : stored.inputs) {
      const bool is_held = index != kNoTensor && (values_[index] != kAbsent ||
                                                  obstacle(file_.tensors[index], true).empty());
      inputs.push_back(is_held ? value(index) : kAbsent);
    }
    bind(stored.outputs, stand_in(describe(stored, false), reason, graph_, inputs));
  }

  void add_variable_access(const FileOperator& stored) {
    try {
      if (stored.type == "VAR_HANDLE") {
        handles_.add(stored);
      } else if (stored.type == "CALL_ONCE") {
        variables().initialize(stored, [&](size_t index) { return add_inline(index); });
      } else if (const std::string& name = handles_.variable_of(stored); stored.outputs.empty()) {
        variables().assign(name, value(stored.inputs[1]));
      } else {
        const FileTensor& read = file_.tensors[stored.outputs[0]];
        bind(stored.outputs, {variables().read(name, read.info.with_shape(rank_only(read)))});
      }
    } catch (const UnsupportedModel& refusal) {
      add_stand_in(stored, refusal.what());
    }
  }

  std::map<Variable, TensorId> add_inline(size_t index) {
    const Subgraph& called = subgraph(index, {});
    Tensors inputs;
    for (const Variable& variable : called.variables) inputs.push_back(value_at_call(variable, {}));
    const Tensors outputs = graph_.append(*called.graph, inputs);
    std::map<Variable, TensorId> assigned;
    for (size_t slot = outputs.size() - inputs.size();
         const Variable& variable : called.variables) {
      if (called.assigned.contains(variable) && !std::holds_alternative<LocalVariable>(variable))
        assigned[variable] = outputs[slot];
      ++slot;
    }
    return assigned;
  }

  /// An operator with subgraphs passes them the variables that any of them uses.
  void add_call(const FileOperator& stored, const Translator& translator) {
    const std::vector<const Subgraph*> called = subgraphs_of(stored, translator);
    try {
      const HandleNames given = output_handles(stored, called);
      std::map<Variable, TensorInfo> used = variables_of(called);
      Operator op = describe(stored, true);
      Tensors inputs;
      for (const int32_t index : stored.inputs)
        inputs.push_back(index != kNoTensor ? argument(index) : kAbsent);
      for (auto& [variable, info] : used) {
        inputs.push_back(value_at_call(variable, info));
        if (std::holds_alternative<std::string>(variable))
          info = with_rank_only(graph_.info(inputs.back()));
        op.states.push_back(info);
      }
      for (const Subgraph* each : called) {
        op.subgraphs.push_back(used.empty() ? each->graph
                                            : std::make_shared<const Graph>(with_variables(
                                                  *each->graph, each->variables, used)));
      }
      const Tensors results = apply(translator, std::move(op), graph_, inputs);
      for (size_t slot = stored.outputs.size(); const auto& entry : used) {
        const auto assigns = [&](const Subgraph* each) {
          return each->assigned.contains(entry.first);
        };
        if (!std::holds_alternative<LocalVariable>(entry.first) &&
            std::ranges::any_of(called, assigns))
          variables().assign(entry.first, results[slot]);
        ++slot;
      }
      bind(stored.outputs, results);
      for (const auto& [slot, name] : given) handles_.add(stored.outputs[slot], name);
    } catch (const UnsupportedModel& refusal) {
      add_stand_in(stored, refusal.what());
    }
  }

  TensorId value_at_call(const Variable& variable, const TensorInfo& expected) {
    const auto* local = std::get_if<LocalVariable>(&variable);
    if (local == nullptr) return variables().read(variable, expected);
    const FileTensor& tensor = context_.model.graphs[local->first].tensors[local->second];
    const StateLayout::Slot start{tensor.name, tensor.info, tensor.constant};
    return graph_.add_constant(start.initial_value(), tensor.name);
  }

  static std::map<Variable, TensorInfo> variables_of(std::span<const Subgraph* const> called) {
    std::map<Variable, TensorInfo> used;
    for (const Subgraph* each : called) {
      const std::span<const Port> ports = each->graph->inputs().last(each->variables.size());
      for (size_t i = 0; i < ports.size(); ++i)
        used.emplace(each->variables[i], each->graph->info(ports[i].tensor));
    }
    return used;
  }

  /// A handle that comes out must stand for one variable, whichever way the run goes.
  HandleNames output_handles(const FileOperator& stored,
                             std::span<const Subgraph* const> called) const {
    const HandleNames before =
        stored.type == "WHILE" ? handles_among(stored.inputs) : HandleNames();
    HandleNames given;
    for (size_t slot = 0; slot < stored.outputs.size(); ++slot) {
      const FileTensor& tensor = file_.tensors[stored.outputs[slot]];
      if (tensor.kind != TensorKind::Resource) continue;
      std::set<std::string> names;
      if (before.contains(slot)) names.insert(before.at(slot));
      for (const Subgraph* each : called) {
        if (each->output_handles.contains(slot)) names.insert(each->output_handles.at(slot));
      }
      if (names.size() != 1) refuse("the run decides which variable {} is", quote(tensor.name));
      given[slot] = *names.begin();
    }
    return given;
  }

  void bind(const std::vector<int32_t>& indices, const Tensors& results) {
    for (size_t i = 0; i < indices.size(); ++i) {
      const int32_t index = indices[i];
      if (graph_.name(results[i]).empty()) graph_.set_name(results[i], file_.tensors[index].name);
      if (const std::optional<Variable> variable = variable_of(index)) {
        // The variable enters a subgraph with its own shape, whatever is known of the result's.
        value(index);
        variables().assign(*variable, results[i]);
      } else {
        values_[index] = results[i];
      }
    }
  }

  std::vector<const Subgraph*> subgraphs_of(const FileOperator& op, const Translator& translator) {
    std::vector<const Subgraph*> called;
    for (const std::string_view option : translator.subgraphs) {
      if (option.empty()) continue;
      for (const size_t index : subgraph_indices(context_.model, op, option))
        called.push_back(&subgraph(index, op.inputs));
    }
    return called;
  }

  /// Its arguments are the last of `inputs`.
  const Subgraph& subgraph(size_t index, std::span<const int32_t> inputs) {
    const size_t count = context_.model.graphs[index].inputs.size();
    const HandleNames handles = handles_among(inputs.last(std::min(count, inputs.size())));
    Subgraph& found = context_.subgraphs[{index, handles}];
    check_depth(depth_ + 1 + found.height, context_.options.limits);
    if (!found.graph) {
      // Other handles make another copy, whose operators count even if they add no layer.
      const FileGraph& source = context_.model.graphs[index];
      if (!handles.empty())
        Allowance::spend(Allowance::Kind::Layers, source.operators.size() + source.tensors.size());
      try {
        found = GraphImporter(context_, whole_graph(context_.model, index), depth_ + 1, handles)
                    .take_subgraph();
      } catch (const Error&) {
        rethrow_with_context(fmt::format("subgraph {}", index));
      }
    }
    height_ = std::max(height_, found.height + 1);
    return found;
  }

  Context& context_;
  size_t index_;
  const FileGraph& file_;
  size_t depth_;
  size_t height_ = 0;
  Graph graph_;
  /// For each of the file's tensors but its variable ones.
  Tensors values_;
  std::map<int32_t, std::optional<StoredCodes>> codes_;
  VariableHandles handles_;
  /// The main graph has the first, and any other the second.
  std::optional<StateVariables> state_;
  PassedVariables passed_{graph_};
};

}  // namespace

Graph import_model(const SharedBytes& file, const Options& options,
                   std::span<const Tensor> external) {
  Context context{with_random_state(read_model(file, options.limits, external)), options};
  const Signature ports = choose_signature(context.model, options.signature);
  Graph graph = GraphImporter(context, ports, 0).take_graph();
  Metadata metadata = context.model.metadata;
  metadata.graph_name = context.model.graphs[ports.graph].name;
  graph.set_metadata(std::move(metadata));
  return graph;
}

std::vector<std::string> signature_keys(const SharedBytes& file, const Limits& limits) {
  const ModelFile model = read_model(file, limits);
  std::vector<std::string> keys;
  keys.reserve(model.signatures.size());
  for (const Signature& signature : model.signatures) keys.push_back(signature.key);
  return keys;
}

std::vector<Tensor> complete_state(const SharedBytes& file, const Options& options,
                                   std::span<const Tensor> used) {
  const ModelFile model = with_random_state(read_model(file, options.limits));
  return complete_state(lay_out_state(model, options.limits),
                        choose_signature(model, options.signature).graph, used);
}

}  // namespace lamina::tflite
