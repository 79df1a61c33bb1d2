#include "tflite/stored_codes.h"

#include <algorithm>

#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"

namespace lamina::tflite {
namespace {

/// The scales or zero points of a tensor's blocks, as `type`. They are converted when wanted.
ConstantData block_parameters(const FileGraph& graph, const FileTensor& owner, int32_t index,
                              DataType type) {
  const std::string_view role = is_float(type) ? "scales" : "zero points";
  if (index < 0 || index >= std::ssize(graph.tensors)) {
    invalid("tensor {} has its {} in tensor {}, but there are {}", quote(owner.name), role, index,
            graph.tensors.size());
  }
  Shape shape = owner.info.shape;
  shape[shape.rank() - 1] = divide_rounding_up<int64_t>(shape.back(), owner.blocks->size);
  const FileTensor& stored = graph.tensors[index];
  if (!stored.constant || is_float(stored.info.type) != is_float(type) ||
      stored.info.shape.elements() != shape.elements()) {
    invalid("tensor {} has its {} in {} ({}); constant {} of shape {} are expected",
            quote(owner.name), role, quote(stored.name), to_string(stored.info),
            is_float(type) ? "floats" : "integers", to_string(shape));
  }
  return {TensorInfo{shape, type}, [values = stored.constant, shape, type] {
            return values.value().viewed_as({shape, values.info().type}).converted(type);
          }};
}

StoredCodes by_block(const FileGraph& graph, const FileTensor& tensor) {
  const Blocks& blocks = *tensor.blocks;
  StoredCodes stored{{-1, blocks.size},
                     tensor.codes,
                     block_parameters(graph, tensor, blocks.scales, DataType::Float32)};
  if (blocks.zero_points == kNoTensor) return stored;
  const DataType type = tensor.codes.info().type;
  const Tensor values =
      block_parameters(graph, tensor, blocks.zero_points, DataType::Int32).value();
  if (!fit_codes(values.values<int32_t>(), type)) {
    invalid("tensor {} has a zero point in {} that is out of range for {}", quote(tensor.name),
            quote(graph.tensors[blocks.zero_points].name), to_string(type));
  }
  stored.zero_points = ConstantData(values.converted(byte_type(type)));
  return stored;
}

}  // namespace

Codes StoredCodes::in(Graph& graph) const {
  const auto add = [&](const ConstantData& data) {
    return data ? Value(graph, graph.add_constant(data)) : Value();
  };
  return {coding, add(codes), add(scales), add(zero_points)};
}

std::optional<StoredCodes> stored_codes(const FileGraph& graph, const FileTensor& tensor) {
  if (tensor.blocks) return by_block(graph, tensor);
  const Quantization& quantization = tensor.info.quantization;
  if (!tensor.codes || !quantization || tensor.info.shape.rank() != 2 ||
      !are_large_weights(tensor.info) ||
      !fit_codes(quantization.zero_points(), tensor.codes.info().type))
    return std::nullopt;
  Graph scratch;
  const Codes codes = Codes::of_channels(
      {scratch, scratch.add_constant(tensor.codes)}, quantization.axis() == 0 ? 1 : 0,
      quantization.scales(), quantization.zero_points(),
      [&](const Tensor& values) { return constant(scratch, values); });
  const auto data_of = [&](Value x) {
    return x.is_present() ? scratch.constant(x.id()) : ConstantData();
  };
  return StoredCodes{codes.coding, tensor.codes, data_of(codes.scales), data_of(codes.zero_points)};
}

}  // namespace lamina::tflite
