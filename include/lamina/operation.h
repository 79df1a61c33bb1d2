#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lamina/export.h"
#include "lamina/layer.h"
#include "lamina/tensor.h"

namespace lamina {

/// A layer's inputs in slot order. An absent optional one is `std::nullopt`, or is left off the
/// end.
using InputInfos = std::vector<std::optional<TensorInfo>>;

/// A valid layer together with its tensors: what a backend is asked about, and what it builds.
class LAMINA_API Operation {
 public:
  /// Checks the layer against its definition and infers its outputs; throws InvalidModel.
  /// A quantised output that `output_quantization` does not cover takes the first input's.
  Operation(Layer layer, InputInfos inputs, std::span<const Quantization> output_quantization = {});

  const Layer& layer() const { return layer_; }
  template <Descriptor T>
  const T& as() const {
    return layer_.as<T>();
  }

  const InputInfos& inputs() const { return inputs_; }
  bool has_input(size_t slot) const { return slot < inputs_.size() && inputs_[slot].has_value(); }
  const TensorInfo& input(size_t slot) const;
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  const TensorInfo& output(size_t slot = 0) const { return outputs_.at(slot); }

  /// Whether every shape is known. It is, by the time that a kernel is built.
  bool is_static() const;
  /// Multiply-adds in one run of a convolution, matrix product or recurrent layer; else 0.
  int64_t macs() const;
  /// The elements that it reads and writes, plus its multiply-adds or comparisons. Every shape must
  /// be known.
  double work() const;

 private:
  friend class Graph;
  struct Validated {};
  Operation(Validated, Layer layer, InputInfos inputs, std::vector<TensorInfo> outputs);

  Layer layer_;
  InputInfos inputs_;
  std::vector<TensorInfo> outputs_;
};

/// "Softmax{beta=1, axis=-1}(float32 [1, 10]) -> float32 [1, 10]".
LAMINA_API std::string to_string(const Operation& operation);

}  // namespace lamina
