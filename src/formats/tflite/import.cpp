#include "tflite/import.h"

#include <algorithm>
#include <map>
#include <optional>

#include "core/budget.h"
#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"
#include "formats/import_options.h"
#include "graph/editor.h"
#include "tflite/model_file.h"
#include "tflite/translators.h"
#include "tflite/variables.h"

namespace lamina::tflite {
namespace {

/// What the graphs of one file share while they are imported.
struct Context {
  struct Subgraph {
    /// Null while it is being imported.
    std::shared_ptr<const Graph> graph;
    /// How many levels of subgraphs lie below it.
    size_t height = 0;
  };

  ModelFile model;
  const Options& options;
  StateLayout layout = lay_out_state(model, options.limits);
  /// Each is imported once, however many operators name it.
  std::map<size_t, Subgraph> subgraphs{};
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
  throw InvalidArgument(fmt::format("the model has no signature {}; it has {}", quote(key),
                                    keys.empty() ? "none" : join(keys)));
}

class GraphImporter {
 public:
  GraphImporter(Context& context, const Signature& ports, size_t depth)
      : context_(context),
        file_(context.model.graphs[ports.graph]),
        depth_(depth),
        values_(file_.tensors.size(), kAbsent) {
    for (const NamedTensor& port : ports.inputs) add_input(port);
    if (is_main()) add_shared_state(ports.graph);
    for (size_t index = 0; index < file_.operators.size(); ++index) {
      const FileOperator& op = file_.operators[index];
      try {
        add_operator(op);
      } catch (const Error&) {
        rethrow_with_context(fmt::format("operator {} ({})", index, printable(op.type)));
      }
    }
    for (const NamedTensor& port : ports.outputs) graph_.add_output(port.name, value(port.tensor));
  }

  Graph take_graph() { return std::move(graph_); }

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

  void add_shared_state(size_t entry_point) {
    const Variables& variables = variables_.emplace(context_.model, context_.layout, graph_);
    for (const auto& [index, slot] : context_.layout.entry_points.at(entry_point).tensors) {
      if (values_[index] == kAbsent) values_[index] = states_[index] = variables.state(slot);
    }
  }

  /// The tensor's value at this point of the graph.
  TensorId value(int32_t index) {
    TensorId& known = values_[index];
    if (known != kAbsent) return known;
    const FileTensor& tensor = file_.tensors[index];
    if (!tensor.obstacle.empty() || tensor.kind == TensorKind::Resource) {
      const Operator source{.type = "tensor", .name = tensor.name, .outputs = {tensor.info}};
      known = stand_in(source, "it " + obstacle(tensor, false), graph_, {})[0];
    } else if (tensor.is_variable) {
      known = add_state(index);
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

  /// For a variable tensor that the layout does not have, such as one in a loop's body.
  TensorId add_state(int32_t index) {
    const FileTensor& tensor = file_.tensors[index];
    if (!tensor.info.shape.is_static()) {
      invalid("variable {} has shape {}", quote(tensor.name), to_string(tensor.info.shape));
    }
    const StateLayout::Slot slot{tensor.name, tensor.info, tensor.constant};
    return states_[index] = graph_.add_state(slot.name, slot.initial_value());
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
    Operator op = describe(stored, true);
    for (const std::string_view option : translator->subgraphs) {
      if (!option.empty()) op.subgraphs.push_back(subgraph(stored, option));
    }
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
      if (!variables_) refuse("it is inside a subgraph");
      const TensorId read = variables_->apply(stored, [&](int32_t index) { return value(index); });
      if (read != kAbsent) bind(stored.outputs, {read});
    } catch (const UnsupportedModel& refusal) {
      add_stand_in(stored, refusal.what());
    }
  }

  void bind(const std::vector<int32_t>& indices, const Tensors& results) {
    for (size_t i = 0; i < indices.size(); ++i) {
      const int32_t index = indices[i];
      if (file_.tensors[index].is_variable && values_[index] == kAbsent) value(index);
      values_[index] = results[i];
      if (graph_.name(results[i]).empty()) graph_.set_name(results[i], file_.tensors[index].name);
      if (const auto state = states_.find(index); state != states_.end()) {
        graph_.update_state(state->second, results[i]);
      }
    }
  }

  std::shared_ptr<const Graph> subgraph(const FileOperator& op, std::string_view option) {
    const size_t index = subgraph_index(context_.model, op, option);
    const auto [entry, is_new] = context_.subgraphs.try_emplace(index);
    Context::Subgraph& found = entry->second;
    if (!is_new && !found.graph) invalid("subgraph {} contains itself", index);
    check_depth(depth_ + 1 + found.height, context_.options.limits);
    if (is_new) {
      try {
        GraphImporter importer(context_, whole_graph(context_.model, index), depth_ + 1);
        found = {std::make_shared<const Graph>(importer.take_graph()), importer.height_};
      } catch (const Error&) {
        rethrow_with_context(fmt::format("subgraph {}", index));
      }
    }
    height_ = std::max(height_, found.height + 1);
    return found.graph;
  }

  Context& context_;
  const FileGraph& file_;
  size_t depth_;
  size_t height_ = 0;
  Graph graph_;
  /// For each of the file's tensors.
  Tensors values_;
  std::map<int32_t, TensorId> states_;
  std::map<int32_t, std::optional<StoredCodes>> codes_;
  /// Only for the main graph.
  std::optional<Variables> variables_;
};

}  // namespace

Graph import_model(const SharedBytes& file, const Options& options) {
  Context context{read_model(file, options.limits), options};
  const Signature ports = choose_signature(context.model, options.signature);
  context.subgraphs[ports.graph] = {};
  return GraphImporter(context, ports, 0).take_graph();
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
  const ModelFile model = read_model(file, options.limits);
  return complete_state(lay_out_state(model, options.limits),
                        choose_signature(model, options.signature).graph, used);
}

}  // namespace lamina::tflite
