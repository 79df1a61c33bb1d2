#include "convert/convert.h"

#include <algorithm>
#include <map>

#include "convert/call.h"
#include "lamina/layers/control_flow.h"
#include "lamina/model.h"

namespace lamina::nnapi {
namespace {

Graph convert_counting(const Definition& model, const std::vector<bool>& omitted, size_t& layers);

/// Adds a model's operations to a graph.
class Converter {
 public:
  /// `layers` counts those of all the graphs that one model turns into.
  Converter(const Definition& model, size_t& layers) : model_(model), layers_(layers) {}

  void add_input(uint32_t operand, const TensorInfo& info) {
    if (!tensors_.contains(operand)) tensors_[operand] = graph.add_input(name(operand), info);
  }

  void add_output(uint32_t operand) { graph.add_output(name(operand), tensor(operand)); }

  void add(const Operation& operation) {
    Tensors inputs;
    for (size_t slot = 0; slot < operation.inputs.size(); ++slot) {
      if (operation.slots[slot].letter == 'M') continue;
      inputs.push_back(tensor(operation.inputs[slot]));
      if (inputs.back() == kAbsent && !operation.slots[slot].optional) {
        invalid("{}: input {} has no value", operation.name, slot);
      }
    }
    const Layer layer =
        operation.translator->is_control_flow() ? control_flow(operation) : deferred(operation);
    const size_t earlier = graph.nodes().size();
    const Tensors outputs = graph.add_multi(layer, std::move(inputs), {operation.name});
    layers_ += graph.nodes().size() - earlier;
    if (const size_t limit = Limits().layers; layers_ > limit) {
      throw LimitExceeded(fmt::format("{}: the model grows to {} layers; the limit is {}",
                                      operation.name, layers_, limit));
    }
    for (size_t slot = 0; slot < operation.outputs.size(); ++slot) {
      tensors_[operation.outputs[slot]] = outputs[slot];
    }
  }

  Graph graph;

 private:
  static std::string name(uint32_t operand) { return fmt::format("operand {}", operand); }

  TensorId tensor(uint32_t index) {
    const auto [entry, is_new] = tensors_.try_emplace(index, kAbsent);
    const Operand& operand = model_.operands[index];
    if (is_new && operand.lifetime == Lifetime::Constant) {
      entry->second = graph.add_constant(operand.value, name(index));
    }
    return entry->second;
  }

  Layer control_flow(const Operation& operation) const {
    const std::vector<const Definition*> inner = model_.subgraphs(operation);
    const auto first = std::make_shared<const Graph>(convert_counting(*inner[0], {}, layers_));
    const auto second = std::make_shared<const Graph>(convert_counting(*inner[1], {}, layers_));
    if (operation.translator->code == ANEURALNETWORKS_IF) return If{first, second};
    return While{first, second, static_cast<int32_t>(inner[1]->outputs.size())};
  }

  Layer deferred(const Operation& operation) const {
    const Translator& translator = *operation.translator;
    Deferred layer{std::string(translator.name)};
    for (size_t slot = 0; slot < operation.slots.size(); ++slot) {
      if (operation.slots[slot].is_parameter())
        layer.value_inputs.push_back(static_cast<int64_t>(slot));
    }
    for (const uint32_t output : operation.outputs) {
      layer.outputs.push_back(model_.operands[output].type.info);
    }
    layer.expand = [&translator, outputs = layer.outputs](Graph& into,
                                                          std::span<const TensorId> inputs) {
      Site call(into, inputs, outputs);
      return call.conformed(translator.convert(call));
    };
    return layer;
  }

  const Definition& model_;
  size_t& layers_;
  std::map<uint32_t, TensorId> tensors_;
};

Graph convert_counting(const Definition& model, const std::vector<bool>& omitted, size_t& layers) {
  Converter converter(model, layers);
  for (size_t position = 0; position < model.inputs.size(); ++position) {
    const uint32_t input = model.inputs[position];
    if (omitted.empty() || !omitted[position])
      converter.add_input(input, model.operands[input].type.info);
  }
  for (const size_t index : model.order) converter.add(model.operations[index]);
  for (const uint32_t output : model.outputs) converter.add_output(output);
  return std::move(converter.graph);
}

/// Asks the planner about each of a model's operations on its own.
class Survey {
 public:
  Survey(const Definition& model, const std::vector<std::string>& backends)
      : model_(model), backends_(backends) {
    for (const Operand& operand : model.operands) known_.push_back(operand.type.info);
  }

  /// Call this in running order, so that inferred shapes reach later operations.
  bool accepts(const Operation& operation) {
    try {
      if (ask(operation)) return true;
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      log(error.what());
    }
    log(operation.name + ": no backend accepts it");
    return false;
  }

 private:
  bool ask(const Operation& operation) {
    if (backends_.empty()) return false;
    if (operation.translator->is_control_flow()) return accepts_subgraphs(operation);
    if (model_.may_lose_input(operation)) return accepts_any_form(operation);
    Graph graph = alone(operation);
    if (!is_settled(graph)) return accepts_any_form(operation);
    for (size_t slot = 0; slot < operation.outputs.size(); ++slot) {
      known_[operation.outputs[slot]].shape = graph.info(graph.outputs()[slot].tensor).shape;
    }
    const Report report = Model(std::move(graph), {.backends = backends_}).explain();
    for (const LayerReport& layer : report.layers) {
      for (const Support& support : layer.refusals) {
        for (const Refusal& refusal : support.refusals) {
          log(fmt::format("{}: {} refuses {}: {}", operation.name, support.backend, layer.type,
                          refusal.text));
        }
      }
    }
    return report.is_placed();
  }

  Graph alone(const Operation& operation) const {
    size_t layers = 0;
    Converter converter(model_, layers);
    for (const uint32_t input : operation.inputs) {
      const Lifetime lifetime = model_.operands[input].lifetime;
      if (lifetime != Lifetime::Constant && lifetime != Lifetime::NoValue) {
        converter.add_input(input, known_[input]);
      }
    }
    converter.add(operation);
    for (const uint32_t output : operation.outputs) converter.add_output(output);
    return std::move(converter.graph);
  }

  bool accepts_subgraphs(const Operation& operation) const {
    bool accepted = true;
    for (const Definition* inner : model_.subgraphs(operation)) {
      const std::vector<bool> answers = supported_operations(*inner, backends_);
      accepted = accepted && std::ranges::count(answers, false) == 0;
    }
    return accepted;
  }

  /// With the layers still open, only the backend that takes every valid layer can promise a yes.
  bool accepts_any_form(const Operation& operation) const {
    for (const std::string& backend : backends_) {
      if (backend == "CpuRef") return true;
      log(
          fmt::format("{}: {} cannot promise it, since its shapes, parameters or optional inputs "
                      "are not known until execution",
                      operation.name, backend));
    }
    return false;
  }

  const Definition& model_;
  const std::vector<std::string>& backends_;
  std::vector<TensorInfo> known_;
};

}  // namespace

Graph convert(const Definition& model, const std::vector<bool>& omitted) {
  size_t layers = 0;
  return convert_counting(model, omitted, layers);
}

bool is_settled(const Graph& graph) {
  return std::ranges::none_of(graph.nodes(), [](const Node& node) {
    return node.layer.is<Deferred>() || node.layer.is<If>() || node.layer.is<While>();
  });
}

std::vector<bool> supported_operations(const Definition& model,
                                       const std::vector<std::string>& backends) {
  Survey survey(model, backends);
  std::vector<bool> answers(model.operations.size());
  for (const size_t index : model.order) answers[index] = survey.accepts(model.operations[index]);
  return answers;
}

}  // namespace lamina::nnapi
