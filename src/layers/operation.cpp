#include "lamina/operation.h"

#include <algorithm>

#include "core/errors.h"
#include "core/strings.h"
#include "layers/operands.h"

namespace lamina {

Operation::Operation(Layer layer, InputInfos inputs,
                     std::span<const Quantization> output_quantization)
    : layer_(std::move(layer)), inputs_(std::move(inputs)) {
  try {
    for (const std::optional<TensorInfo>& input : inputs_) {
      if (input) input->validate();
    }
    outputs_ = infer_outputs(layer_, inputs_, output_quantization);
    lower(layer_);
  } catch (const Error&) {
    rethrow_with_context(layer_.type_name());
  }
}

Operation::Operation(Validated, Layer layer, InputInfos inputs, std::vector<TensorInfo> outputs)
    : layer_(std::move(layer)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

const TensorInfo& Operation::input(size_t slot) const {
  return Operands(layer_.type(), inputs_, {})[slot];
}

bool Operation::is_static() const {
  const auto is_known = [](const TensorInfo& info) { return info.shape.is_static(); };
  return std::ranges::all_of(inputs_, [&](const auto& info) { return !info || is_known(*info); }) &&
         std::ranges::all_of(outputs_, is_known);
}

int64_t Operation::macs() const {
  const auto count = layer_.type().macs;
  return count != nullptr && is_static() ? count(*this) : 0;
}

double Operation::work() const {
  const LayerType& type = layer_.type();
  double work = static_cast<double>(macs()) + (type.extra_work ? type.extra_work(*this) : 0);
  // A layer that only moves elements reads no more of them than it writes.
  for (size_t slot = type.only_moves ? 1 : 0; slot < inputs_.size(); ++slot) {
    if (has_input(slot)) work += static_cast<double>(input(slot).elements());
  }
  for (const TensorInfo& output : outputs_) work += static_cast<double>(output.elements());
  return work;
}

std::string to_string(const Operation& operation) {
  std::vector<std::string> inputs;
  for (const std::optional<TensorInfo>& input : operation.inputs()) {
    inputs.push_back(input ? (input->constant ? "constant " : "") + to_string(*input) : "absent");
  }
  std::vector<std::string> outputs;
  for (const TensorInfo& output : operation.outputs()) outputs.push_back(to_string(output));
  return fmt::format("{}({}) -> {}", to_string(operation.layer()), join(inputs), join(outputs));
}

}  // namespace lamina
