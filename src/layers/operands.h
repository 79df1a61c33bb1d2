#pragma once

// What a layer's `infer` function works with. Every check throws InvalidModel; the caller adds the
// layer's name. Extents may be `kUnknown`: check what is known, and let the rest pass.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/checked.h"
#include "lamina/layer_type.h"

namespace lamina {

using Outputs = std::vector<TensorInfo>;

/// A layer's inputs, of which the required ones are present, and the output quantisation asked for.
class Operands {
 public:
  Operands(const LayerType& type, const InputInfos& inputs,
           std::span<const Quantization> output_quantization)
      : type_(type), inputs_(inputs), output_quantization_(output_quantization) {}

  size_t size() const { return inputs_.size(); }
  bool has(size_t slot) const { return slot < inputs_.size() && inputs_[slot].has_value(); }
  const TensorInfo& operator[](size_t slot) const;
  /// "input 1 (weights)".
  std::string name(size_t slot) const;

  /// An output of input `like`'s type. If that is quantised, the output has the quantisation asked
  /// for, or else the input's, and it must be per tensor.
  TensorInfo computed(const Shape& shape, size_t like = 0, size_t output = 0) const;
  /// An output that holds input `like`'s elements unchanged, which must not be quantised per axis.
  TensorInfo moved(const Shape& shape, size_t like = 0) const;
  /// Tests false if none was asked for.
  Quantization asked_quantization(size_t output = 0) const;

  // These pass if the slot is absent.
  void require_rank(size_t slot, size_t rank) const;
  void require_rank_at_least(size_t slot, size_t rank) const;
  /// Unknown extents on either side match anything.
  void require_shape(size_t slot, const Shape& shape) const;
  void require_one_element(size_t slot) const;
  void require_type(size_t slot, std::initializer_list<DataType> types) const;
  void require_float(size_t slot) const;
  /// Float or quantised.
  void require_real(size_t slot) const;
  void require_per_tensor(size_t slot) const;
  /// The same element type as `like`, and quantised if and only if that is.
  void require_same_type(size_t slot, size_t like = 0) const;
  /// Throws "input 1 (weights) is int8 [3]; `expected` is expected" unless `holds`.
  void require(bool holds, size_t slot, std::string_view expected) const;

 private:
  const LayerType& type_;
  const InputInfos& inputs_;
  std::span<const Quantization> output_quantization_;
};

/// Replaces a layer that is only another spelling of some other.
inline void lower(Layer& layer) {
  if (layer.type().lower != nullptr) layer = layer.type().lower(layer);
}

/// Checks a layer against its definition, and returns its outputs.
Outputs infer_outputs(const Layer& layer, const InputInfos& inputs,
                      std::span<const Quantization> output_quantization);
/// Checks only the number of inputs, for a layer whose inputs' ranks are not all known.
Outputs postponed_outputs(const Layer& layer, const InputInfos& inputs,
                          std::span<const Quantization> output_quantization);

}  // namespace lamina
