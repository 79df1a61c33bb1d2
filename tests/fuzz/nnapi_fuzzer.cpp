// NNAPI has no file format, so an input is a protobuf message that lists the calls to make.
// fuzz_seeds.py writes the same message.

#include <array>
#include <memory>

#include "api/objects.h"
#include "convert/convert.h"
#include "exercise.h"
#include "protobuf.h"

namespace lamina::fuzz {
namespace {

enum Kind : uint8_t { kModel, kOperand, kOperation };
enum class ModelField : uint8_t { Operand = 1, Operation, Input, Output };
enum class OperationField : uint8_t { Code = 1, Input, Output };
enum class OperandField : uint8_t {
  Type = 1,
  Extent,
  Scale,
  ZeroPoint,
  Value,
  Model,
  ChannelAxis,
  ChannelScale,
};

constexpr Nesting kNestings[] = {{kModel, ModelField::Operand, kOperand},
                                 {kModel, ModelField::Operation, kOperation},
                                 {kOperand, OperandField::Model, kModel}};

/// By OperandCode.
constexpr std::array kElementBits = {32, 32, 32, 32, 32, 8, 8, 16, 16, 8, 16, 8, 16, 8, 8};

template <class Object>
using Handle = std::unique_ptr<Object, void (*)(Object*)>;

template <class Object, class... Arguments>
Handle<Object> create(auto make, void (*free)(Object*), Arguments... arguments) {
  Object* object = nullptr;
  make(arguments..., &object);
  return {object, free};
}

uint32_t count(const auto& list) { return static_cast<uint32_t>(list.size()); }

// Results are ignored on purpose: a call that fails must leave its object fit for the next.

Handle<ANeuralNetworksModel> make_model(const Fields& described);

void add_operand(ANeuralNetworksModel* model, int32_t index, const Fields& operand) {
  const auto extents = list_of<uint32_t>(operand, OperandField::Extent);
  const ANeuralNetworksOperandType type{value_of<int32_t>(operand, OperandField::Type),
                                        count(extents), extents.data(),
                                        value_of<float, float>(operand, OperandField::Scale),
                                        value_of<int32_t>(operand, OperandField::ZeroPoint)};
  ANeuralNetworksModel_addOperand(model, &type);
  for (const std::string* value : find_all<std::string>(operand, OperandField::Value)) {
    const char* bytes = value->empty() ? nullptr : value->data();
    ANeuralNetworksModel_setOperandValue(model, index, bytes, value->size());
  }
  for (const Fields* inner : find_all<Fields>(operand, OperandField::Model)) {
    ANeuralNetworksModel_setOperandValueFromModel(model, index, make_model(*inner).get());
  }
  const auto scales = list_of<float, float>(operand, OperandField::ChannelScale);
  for (const uint32_t axis : list_of<uint32_t>(operand, OperandField::ChannelAxis)) {
    const ANeuralNetworksSymmPerChannelQuantParams channels{axis, count(scales), scales.data()};
    ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(model, index, &channels);
  }
}

Handle<ANeuralNetworksModel> make_model(const Fields& described) {
  auto model = create(ANeuralNetworksModel_create, ANeuralNetworksModel_free);
  int32_t index = 0;
  for (const Fields* operand : find_all<Fields>(described, ModelField::Operand)) {
    add_operand(model.get(), index++, *operand);
  }
  for (const Fields* operation : find_all<Fields>(described, ModelField::Operation)) {
    const auto reads = list_of<uint32_t>(*operation, OperationField::Input);
    const auto writes = list_of<uint32_t>(*operation, OperationField::Output);
    ANeuralNetworksModel_addOperation(model.get(),
                                      value_of<int32_t>(*operation, OperationField::Code),
                                      count(reads), reads.data(), count(writes), writes.data());
  }
  const auto inputs = list_of<uint32_t>(described, ModelField::Input);
  const auto outputs = list_of<uint32_t>(described, ModelField::Output);
  ANeuralNetworksModel_identifyInputsAndOutputs(model.get(), count(inputs), inputs.data(),
                                                count(outputs), outputs.data());
  ANeuralNetworksModel_finish(model.get());
  return model;
}

void query(ANeuralNetworksModel* model) {
  ANeuralNetworksDevice* device = nullptr;
  ANeuralNetworks_getDevice(0, &device);
  const auto answers = std::make_unique<bool[]>(model->definition->operations.size());
  ANeuralNetworksModel_getSupportedOperationsForDevices(model, &device, 1, answers.get());
}

void compute(ANeuralNetworksModel* model, const std::vector<Tensor>& inputs) {
  const auto compilation =
      create(ANeuralNetworksCompilation_create, ANeuralNetworksCompilation_free, model);
  ANeuralNetworksCompilation_finish(compilation.get());
  const auto execution =
      create(ANeuralNetworksExecution_create, ANeuralNetworksExecution_free, compilation.get());
  int32_t index = 0;
  for (const Tensor& input : inputs) {
    ANeuralNetworksExecution_setInput(execution.get(), index++, nullptr, input.data(),
                                      input.bytes().size());
  }
  std::vector<std::vector<std::byte>> outputs;
  for (const uint32_t output : model->definition->outputs) {
    constexpr size_t kOftenTooFew = 64;
    const TensorInfo& info = model->definition->operands[output].type.info;
    auto& buffer = outputs.emplace_back(info.shape.is_static() ? info.bytes() : kOftenTooFew);
    ANeuralNetworksExecution_setOutput(execution.get(), static_cast<int32_t>(outputs.size() - 1),
                                       nullptr, buffer.data(), buffer.size());
  }
  ANeuralNetworksExecution_compute(execution.get());
}

}  // namespace

std::optional<Fields> decode(std::string_view bytes) { return decode_protobuf(bytes, kNestings); }

std::string encode(const Fields& file) { return encode_protobuf(file); }

void repair(Fields& file) {
  for_each_message(file, kNestings, kOperand, [](Fields& operand) {
    const auto type = value_of<size_t>(operand, OperandField::Type);
    for (std::string* value : find_all<std::string>(operand, OperandField::Value)) {
      if (type >= kElementBits.size() || value->empty()) continue;
      fit_data(*value, list_of<int64_t>(operand, OperandField::Extent), kElementBits[type]);
    }
  });
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::optional<Fields> described = decode({reinterpret_cast<const char*>(data), size});
  if (!described) return -1;
  Exercise exercise({data, size});
  const Handle<ANeuralNetworksModel> model = make_model(*described);
  if (model->state != nnapi::State::Finished) return exercise.verdict();

  // The C API always has the default limits, so it gets only what ran within the small ones.
  const std::optional<FirstRun> first = exercise.run(
      [&](const Options& options) { return Model(nnapi::convert(*model->definition), options); });
  if (!first) return exercise.verdict();
  query(model.get());
  compute(model.get(), first->inputs);
  return 0;
}

}  // namespace lamina::fuzz
