#include <sys/mman.h>

#include <algorithm>

#include "api/objects.h"
#include "convert/convert.h"

using namespace lamina::nnapi;

namespace {

Operand& settable(ANeuralNetworksModel& model, int32_t index) {
  Operand& operand = at(model.editable().operands, index, "operand");
  if (operand.lifetime == Lifetime::Input || operand.lifetime == Lifetime::Output) {
    invalid("operand {} is an input or output of the model", index);
  }
  return operand;
}

void set_value(Operand& operand, std::span<const std::byte> bytes) {
  const lamina::TensorInfo& info = operand.type.info;
  require_data(operand.type.code != ANEURALNETWORKS_MODEL, "a MODEL operand is given bytes");
  if (!info.shape.is_static() || bytes.size() != info.bytes()) {
    invalid("a constant of {} is given {} bytes", to_string(info), bytes.size());
  }
  operand.value = lamina::ConstantData(lamina::Tensor::copy_of(info, bytes));
  operand.lifetime = Lifetime::Constant;
}

}  // namespace

Definition& ANeuralNetworksModel::editable() {
  require_state(state == State::Building, "the model is finished");
  return *definition;
}

std::shared_ptr<const Definition> ANeuralNetworksModel::finished() const {
  require_state(state == State::Finished, "the model is unfinished or invalid");
  return definition;
}

int ANeuralNetworksModel_create(ANeuralNetworksModel** model) {
  return guarded([&] {
    require_pointers(model);
    *model = new ANeuralNetworksModel;
  });
}

void ANeuralNetworksModel_free(ANeuralNetworksModel* model) { delete model; }

int ANeuralNetworksModel_addOperand(ANeuralNetworksModel* model,
                                    const ANeuralNetworksOperandType* type) {
  return guarded([&] {
    require_pointers(model, type);
    Definition& definition = model->editable();
    definition.operands.push_back({OperandType(*type)});
  });
}

int ANeuralNetworksModel_setOperandValue(ANeuralNetworksModel* model, int32_t index,
                                         const void* buffer, size_t length) {
  return guarded([&] {
    require_pointer(model != nullptr && (buffer != nullptr || length == 0));
    Operand& operand = settable(*model, index);
    if (buffer == nullptr) {
      operand = {operand.type, Lifetime::NoValue};
    } else {
      set_value(operand, {static_cast<const std::byte*>(buffer), length});
    }
  });
}

int ANeuralNetworksModel_setOperandValueFromMemory(ANeuralNetworksModel* model, int32_t index,
                                                   const ANeuralNetworksMemory* memory,
                                                   size_t offset, size_t length) {
  return guarded([&] {
    require_pointers(model, memory);
    Operand& operand = settable(*model, index);
    set_value(operand, memory->range(offset, length, PROT_READ));
  });
}

int ANeuralNetworksModel_setOperandValueFromModel(ANeuralNetworksModel* model, int32_t index,
                                                  const ANeuralNetworksModel* value) {
  return guarded([&] {
    require_pointers(model, value);
    const std::shared_ptr<const Definition> subgraph = value->finished();
    Operand& operand = settable(*model, index);
    require_data(operand.type.code == ANEURALNETWORKS_MODEL, "the operand's type is not MODEL");
    operand = {operand.type, Lifetime::Subgraph, {}, subgraph};
  });
}

int ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(
    ANeuralNetworksModel* model, int32_t index,
    const ANeuralNetworksSymmPerChannelQuantParams* parameters) {
  return guarded([&] {
    require_pointers(model, parameters);
    Operand& operand = at(model->editable().operands, index, "operand");
    require_data(operand.type.code == ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL,
                 "the operand is not quantised per channel");
    lamina::TensorInfo& info = operand.type.info;
    const auto [axis, count, scales] = *parameters;
    if (axis >= info.shape.rank() || info.shape[axis] != count) {
      invalid("{} scales along axis {} do not fit shape {}", count, axis, to_string(info.shape));
    }
    require_pointers(scales);
    info.quantization = lamina::Quantization({scales, scales + count}, {}, axis);
    if (operand.value) operand.value = lamina::ConstantData(operand.value.value().viewed_as(info));
  });
}

int ANeuralNetworksModel_addOperation(ANeuralNetworksModel* model,
                                      ANeuralNetworksOperationType type, uint32_t input_count,
                                      const uint32_t* inputs, uint32_t output_count,
                                      const uint32_t* outputs) {
  return guarded([&] {
    require_pointers(model, inputs, outputs);
    Definition& definition = model->editable();
    const Translator& translator = translator_of(type);
    Operation operation{
        &translator,
        fmt::format("operation {} ({})", definition.operations.size(), translator.name),
        {inputs, inputs + input_count},
        {outputs, outputs + output_count}};
    operation.slots = match_signature(definition, operation);
    // If its models are named later, the check waits for `finish`.
    if (definition.subgraphs(operation).size() == 2) definition.check_subgraphs(operation);
    definition.operations.push_back(std::move(operation));
  });
}

int ANeuralNetworksModel_identifyInputsAndOutputs(ANeuralNetworksModel* model, uint32_t input_count,
                                                  const uint32_t* inputs, uint32_t output_count,
                                                  const uint32_t* outputs) {
  return guarded([&] {
    require_pointers(model, outputs);
    require_pointer(inputs != nullptr || input_count == 0);
    Definition& definition = model->editable();
    require_data(output_count > 0, "a model needs an output");
    require_data(definition.outputs.empty(), "the inputs and outputs are identified already");
    std::vector<Operand> operands = definition.operands;
    const auto mark = [&](std::span<const uint32_t> indexes, Lifetime lifetime) {
      for (const uint32_t index : indexes) {
        Operand& operand = at(operands, index, "operand");
        if (operand.lifetime != Lifetime::Temporary || operand.type.code == ANEURALNETWORKS_MODEL) {
          invalid("operand {} is a constant, a model, or an input or output already", index);
        }
        operand.lifetime = lifetime;
      }
    };
    mark({inputs, input_count}, Lifetime::Input);
    mark({outputs, output_count}, Lifetime::Output);
    definition.operands = std::move(operands);
    definition.inputs.assign(inputs, inputs + input_count);
    definition.outputs.assign(outputs, outputs + output_count);
  });
}

int ANeuralNetworksModel_relaxComputationFloat32toFloat16(ANeuralNetworksModel* model,
                                                          bool /*allow*/) {
  return guarded([&] {
    require_pointers(model);
    model->editable();  // It permits float16, and does not ask for it.
  });
}

int ANeuralNetworksModel_finish(ANeuralNetworksModel* model) {
  return guarded([&] {
    require_pointers(model);
    Definition& definition = model->editable();
    model->state = State::Rejected;
    definition.finish();
    model->state = State::Finished;
  });
}

int ANeuralNetworksModel_getSupportedOperationsForDevices(
    const ANeuralNetworksModel* model, const ANeuralNetworksDevice* const* devices, uint32_t count,
    bool* supported) {
  return guarded([&] {
    require_pointers(model, devices, supported);
    const std::vector<std::string> backends = backends_of(devices, count);
    const std::vector<bool> answers = supported_operations(*model->finished(), backends);
    std::copy(answers.begin(), answers.end(), supported);
  });
}
