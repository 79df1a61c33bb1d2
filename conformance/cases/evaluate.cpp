#include "conformance/cases/evaluate.h"

#include <algorithm>

#include "core/float_mode.h"
#include "lamina/backend/backend.h"

namespace lamina::conformance {
namespace {

Step build(const Graph& graph, Rounding rounding) {
  const std::vector<uint32_t> readers(graph.tensor_count(), 1);
  WeightCache weights;
  return reference(rounding).build({graph, graph.nodes(), readers, 1, weights}, graph.nodes()[0]);
}

}  // namespace

const Backend& reference(Rounding rounding) {
  static const auto kReferences = [] {
    std::vector<std::shared_ptr<const Backend>> references;
    for (const std::string_view rule : enum_names(Rounding{}).values()) {
      const Setting option{"Rounding", std::string(rule)};
      references.push_back(create_backend("CpuRef", {&option, 1}));
    }
    return references;
  }();
  return *kReferences[static_cast<size_t>(rounding)];
}

std::vector<Tensor> evaluate(const Layer& layer, std::span<const Tensor> inputs,
                             std::span<const Quantization> quantization, Rounding rounding) {
  Graph graph;
  std::vector<TensorId> ids;
  std::vector<const void*> input_data;
  for (const Tensor& input : inputs) {
    input_data.push_back(input.data());
    if (!input) {
      ids.push_back(kAbsent);
    } else {
      ids.push_back(input.info().constant ? graph.add_constant(input)
                                          : graph.add_input("", input.info()));
    }
  }
  std::vector<Tensor> outputs;
  std::vector<void*> output_data;
  const LayerOptions options{.quantization = {quantization.begin(), quantization.end()}};
  for (const TensorId id : graph.add_multi(layer, ids, options)) {
    output_data.push_back(outputs.emplace_back(graph.info(id)).data());
  }

  const ScopedFloatMode mode;
  const Step step = build(graph, rounding);
  if (std::ranges::any_of(outputs, [](const Tensor& output) { return !output.bytes().empty(); })) {
    Tensor scratch({{static_cast<int64_t>(step.workload->scratch_bytes())}, DataType::UInt8});
    ThreadPool threads(1);
    step.workload->run({input_data, output_data, scratch.bytes().data(), threads});
  }
  return outputs;
}

std::vector<Tensor> gather(const Graph& graph, std::span<const TensorId> tensors,
                           std::span<const Tensor> known) {
  std::vector<Tensor> values;
  for (const TensorId id : tensors) {
    if (id == kAbsent) {
      values.emplace_back();
    } else if (const ConstantData& constant = graph.constant(id)) {
      values.push_back(constant.value().viewed_as(graph.info(id)));
    } else {
      values.push_back(known[index_of(id)]);
    }
  }
  return values;
}

void evaluate(const Graph& graph, const Node& node, std::span<Tensor> known, Rounding rounding) {
  std::vector<Quantization> quantization;
  for (const TensorId output : node.outputs)
    quantization.push_back(graph.info(output).quantization);
  const std::vector<Tensor> outputs =
      evaluate(node.layer, gather(graph, node.inputs, known), quantization, rounding);
  for (size_t i = 0; i < outputs.size(); ++i) known[index_of(node.outputs[i])] = outputs[i];
}

}  // namespace lamina::conformance
