#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lamina/data_type.h"
#include "lamina/export.h"
#include "lamina/quantization.h"
#include "lamina/shape.h"

namespace lamina {

/// Everything about a tensor but its values.
struct LAMINA_API TensorInfo {
  Shape shape{};
  DataType type = DataType::Float32;
  Quantization quantization{};
  /// Whether the values are known at planning, so that a backend can pack them.
  bool constant = false;

  bool is_quantized() const { return static_cast<bool>(quantization); }
  /// These two need a static shape.
  size_t elements() const { return static_cast<size_t>(shape.elements()); }
  size_t bytes() const {
    return is_4_bit(type) ? (elements() + 1) / 2 : elements() * size_of(type);
  }

  /// A run-time tensor of this type and quantisation with another shape.
  TensorInfo with_shape(const Shape& other) const { return {other, type, quantization}; }
  /// Throws InvalidModel if the shape is too large, or the quantisation does not fit it or the
  /// type.
  void validate() const;

  bool operator==(const TensorInfo&) const = default;
};

/// "float32 [1, 3]" or "int8 [1, 3] (scale 0.5, zero point 3)".
LAMINA_API std::string to_string(const TensorInfo& info);

/// Dense, row-major values. Copies share them, as NumPy's arrays do.
class LAMINA_API Tensor {
 public:
  /// No tensor at all; tests false.
  Tensor() = default;
  /// Allocates zeros, aligned to 64 bytes.
  explicit Tensor(const TensorInfo& info);
  static Tensor uninitialized(const TensorInfo& info);
  /// Uses the caller's memory, which must be aligned for the element type and must outlive the
  /// tensor unless `owner` keeps it alive. Lamina never writes to an input or a constant.
  static Tensor borrow(const TensorInfo& info, const void* data,
                       std::shared_ptr<const void> owner = nullptr);
  /// Copies `bytes`, which must be exactly the tensor's size.
  static Tensor copy_of(const TensorInfo& info, std::span<const std::byte> bytes);

  /// Copies `values`: `Tensor::of<float>({2, 2}, {1, 2, 3, 4})`.
  template <class T>
  static Tensor of(const Shape& shape, std::span<const T> values, const Quantization& q = {}) {
    return copy_of({shape, data_type_of<T>(), q}, std::as_bytes(values));
  }
  template <class T>
  static Tensor of(const Shape& shape, std::initializer_list<T> values,
                   const Quantization& q = {}) {
    return of(shape, std::span<const T>(values), q);
  }

  explicit operator bool() const { return data_ != nullptr; }
  const TensorInfo& info() const { return info_; }
  const Shape& shape() const { return info_.shape; }
  DataType type() const { return info_.type; }
  /// What keeps the values alive; null if they are merely borrowed.
  const std::shared_ptr<const void>& owner() const { return owner_; }

  const void* data() const { return data_; }
  void* data() { return data_; }
  std::span<const std::byte> bytes() const { return {data_, info_.bytes()}; }
  std::span<std::byte> bytes() { return {data_, info_.bytes()}; }

  /// The stored values. Throws InvalidArgument if `T` is not the element type.
  template <class T>
  std::span<const T> values() const {
    require_type(data_type_of<T>());
    return {static_cast<const T*>(data()), info_.elements()};
  }
  template <class T>
  std::span<T> values() {
    require_type(data_type_of<T>());
    return {static_cast<T*>(data()), info_.elements()};
  }

  /// The real values, whatever the type: quantised ones are dequantised.
  std::vector<double> to_reals() const;
  /// The stored values of an integer or bool tensor. Throws InvalidModel on a float one.
  std::vector<int64_t> to_integers() const;
  /// A copy holding the same real values in another type, quantising if asked.
  Tensor converted(DataType type, const Quantization& quantization = {}) const;
  /// The same bytes under another description of the same size.
  Tensor viewed_as(const TensorInfo& info) const;
  /// A copy that shares nothing.
  Tensor clone() const { return copy_of(info_, bytes()); }

 private:
  void require_type(DataType type) const;

  TensorInfo info_;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace lamina
