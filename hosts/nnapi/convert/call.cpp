#include "convert/call.h"

#include <cmath>

#include "lamina/layers/control_flow.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/movement.h"

namespace lamina::nnapi {

int64_t unrolled(int64_t count) {
  constexpr int64_t kLimit = 10'000;
  if (count > kLimit) invalid("it has {} samples or blocks; the limit is {}", count, kLimit);
  return count;
}

int32_t narrowed(double value) {
  if (!(value >= INT32_MIN && value <= INT32_MAX))
    invalid("an extent of {} is out of range", value);
  return static_cast<int32_t>(value);
}

Shape Site::shape(size_t slot, size_t rank) const {
  const Shape found = shape((*this)[slot]);
  if (found.rank() != rank) {
    invalid("input {} has shape {}; its rank must be {}", slot, to_string(found), rank);
  }
  return found;
}

void Site::require_shape(size_t slot, const Shape& expected) const {
  if (const Shape found = shape((*this)[slot]); !found.is_compatible_with(expected)) {
    invalid("input {} has shape {}; {} is expected", slot, to_string(found), to_string(expected));
  }
}

Integers Site::integers(size_t slot) const {
  return graph_.constant((*this)[slot]).value().to_integers();
}

int32_t Site::integer(size_t slot) const { return static_cast<int32_t>(integers(slot).at(0)); }

float Site::real(size_t slot) const {
  return static_cast<float>(graph_.constant((*this)[slot]).value().to_reals().at(0));
}

float Site::positive(size_t slot) const {
  const float value = real(slot);
  if (!std::isfinite(value) || value <= 0) {
    invalid("input {} is {}; a positive number is expected", slot, value);
  }
  return value;
}

size_t Site::axis(size_t slot, size_t rank) const {
  const int64_t given = integer_or(slot, -1);
  return checked_index(given < 0 ? given + static_cast<int64_t>(rank) : given, rank, "axis");
}

TensorId Site::add(Layer layer, Tensors inputs) {
  return graph_.add(std::move(layer), std::move(inputs));
}

Tensors Site::add_multi(Layer layer, Tensors inputs) {
  return graph_.add_multi(std::move(layer), std::move(inputs));
}

TensorId Site::compute(Layer layer, Tensors inputs) {
  LayerOptions options;
  if (outputs_[0].is_quantized()) options.quantization = {outputs_[0].quantization};
  return graph_.add(std::move(layer), std::move(inputs), std::move(options));
}

TensorId Site::constant(const Tensor& value) { return graph_.add_constant(value); }

TensorId Site::reshape(TensorId tensor, std::span<const int64_t> extents) {
  return add(Reshape{{extents.begin(), extents.end()}}, {tensor});
}

TensorId Site::slice(TensorId tensor, size_t axis, int64_t begin, int64_t size) {
  const size_t rank = shape(tensor).rank();
  Slice layer{Integers(rank, 0), Integers(rank, -1)};
  layer.begin.at(axis) = begin;
  layer.size.at(axis) = size;
  return add(std::move(layer), {tensor});
}

TensorId Site::concat(int32_t axis, Tensors tensors) {
  return add(Concat{axis}, std::move(tensors));
}

Tensors Site::first_rows(Tensors tensors, TensorId count) {
  Deferred cut{"first rows", {std::ssize(tensors)}};
  for (const TensorId tensor : tensors) {
    Shape open = shape(tensor);
    open[0] = kUnknown;
    cut.outputs.push_back(info(tensor).with_shape(open));
  }
  cut.expand = [](Graph& graph, std::span<const TensorId> inputs) {
    Site call(graph, inputs, {});
    const int32_t rows = call.integer(inputs.size() - 1);
    Tensors parts(inputs.begin(), inputs.end() - 1);
    for (TensorId& part : parts) part = call.slice(part, 0, 0, rows);
    return parts;
  };
  tensors.push_back(count);
  return add_multi(std::move(cut), std::move(tensors));
}

TensorId Site::activate(TensorId tensor, size_t slot) {
  switch (const int32_t code = integer(slot)) {
    case ANEURALNETWORKS_FUSED_NONE:
      return tensor;
    case ANEURALNETWORKS_FUSED_RELU:
      return add(Activation{ActivationFunction::Relu}, {tensor});
    case ANEURALNETWORKS_FUSED_RELU1:
      return add(Activation{ActivationFunction::Clamp, -1, 1}, {tensor});
    case ANEURALNETWORKS_FUSED_RELU6:
      return add(Activation{ActivationFunction::Clamp, 0, 6}, {tensor});
    default:
      invalid("there is no activation {}", code);
  }
}

TensorId Site::widened(size_t slot) {
  const TensorId tensor = (*this)[slot];
  if (!has(slot) || info(tensor).type == DataType::Float32) return tensor;
  if (info(tensor).is_quantized()) return add(Dequantize{}, {tensor});
  return add(ConvertFp16ToFp32{}, {tensor});
}

Tensors Site::conformed(Tensors results) {
  if (results.size() < outputs_.size()) {
    invalid("it gives {} outputs, but {} are declared", results.size(), outputs_.size());
  }
  results.resize(outputs_.size());
  for (size_t slot = 0; slot < results.size(); ++slot) {
    TensorId& result = results[slot];
    const TensorInfo& declared = outputs_[slot];
    const TensorInfo found = info(result);
    if (found.shape == Shape{} && declared.shape != Shape{}) result = reshape(result, Shape{1});
    if (!shape(result).is_compatible_with(declared.shape)) {
      invalid("output {} has shape {}, but is declared as {}", slot, to_string(shape(result)),
              to_string(declared.shape));
    }
    if (found.type == DataType::Float32 && declared.type == DataType::Float16) {
      result = add(ConvertFp32ToFp16{}, {result});
    } else if (found.quantization != declared.quantization) {
      result = add(Quantize{declared.type, declared.quantization}, {result});
    }
  }
  return results;
}

}  // namespace lamina::nnapi
