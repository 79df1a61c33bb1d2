#include "support/kernels.h"

#include <algorithm>

#include "core/float_mode.h"
#include "reference/reference_backend.h"

namespace lamina::test {

std::vector<Tensor> run_kernel(const Backend& backend, const Layer& layer,
                               const std::vector<Tensor>& inputs,
                               const std::vector<Quantization>& quantization, int threads) {
  Graph graph;
  std::vector<TensorId> ids(inputs.size(), kAbsent);
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const Tensor& input = inputs[slot];
    if (!input) continue;
    ids[slot] =
        input.info().constant ? graph.add_constant(input) : graph.add_input("", input.info());
  }
  std::vector<Tensor> outputs;
  std::vector<void*> output_data;
  for (const TensorId id : graph.add_multi(layer, ids, {.quantization = quantization})) {
    Tensor& output = outputs.emplace_back(graph.info(id));
    std::ranges::fill(output.bytes(), std::byte{0xCD});
    output_data.push_back(output.data());
  }

  const ScopedFloatMode mode;
  ThreadPool pool(threads);
  WeightCache weights;
  const std::vector<uint32_t> readers(graph.tensor_count(), 1);
  const Step step =
      backend.build({graph, graph.nodes(), readers, pool.size(), weights}, graph.nodes()[0]);
  std::vector<const void*> input_data(inputs.size());
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (step.inputs[slot] != kAbsent) input_data[slot] = inputs[slot].data();
  }
  Tensor scratch({{static_cast<int64_t>(step.workload->scratch_bytes())}, DataType::UInt8});
  const auto is_empty = [](const Tensor& output) { return output.bytes().empty(); };
  if (outputs.empty() || !std::ranges::all_of(outputs, is_empty)) {
    step.workload->run({input_data, output_data, scratch.bytes().data(), pool});
  }
  return outputs;
}

std::vector<Tensor> run_reference(const Layer& layer, const std::vector<Tensor>& inputs,
                                  const std::vector<Quantization>& quantization) {
  static const std::shared_ptr<const Backend> backend = reference::factory().create({});
  return run_kernel(*backend, layer, inputs, quantization);
}

Tensor constant(const Tensor& tensor) {
  TensorInfo info = tensor.info();
  info.constant = true;
  return tensor.viewed_as(info);
}

}  // namespace lamina::test
