#pragma once

// Kernels for all element types compute in one of three: double for float and quantised tensors,
// uint64_t for uint64, and int64_t for other integers and bool, which wrap when they are stored.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "lamina/backend/elements.h"
#include "lamina/backend/quantized.h"
#include "lamina/backend/workload.h"
#include "lamina/operation.h"

namespace lamina::reference {

/// Calls `visitor` with a zero of the type that holds `type`'s stored values exactly.
template <class Visitor>
auto visit_stored_number(DataType type, const Visitor& visitor) {
  if (is_float(type)) return visitor(double{});
  return type == DataType::UInt64 ? visitor(uint64_t{}) : visitor(int64_t{});
}

/// The same for its real values.
template <class Visitor>
auto visit_number(const TensorInfo& info, const Visitor& visitor) {
  return visit_stored_number(info.is_quantized() ? DataType::Float64 : info.type, visitor);
}

/// Where integer arithmetic wraps instead of overflowing.
template <class Number>
using Wrapping = std::conditional_t<std::is_integral_v<Number>, uint64_t, Number>;

template <class Number>
Number plus(Number a, Number b) {
  return static_cast<Number>(static_cast<Wrapping<Number>>(a) + static_cast<Wrapping<Number>>(b));
}

template <class Number>
Number minus(Number a, Number b) {
  return static_cast<Number>(static_cast<Wrapping<Number>>(a) - static_cast<Wrapping<Number>>(b));
}

template <class Number>
Number times(Number a, Number b) {
  return static_cast<Number>(static_cast<Wrapping<Number>>(a) * static_cast<Wrapping<Number>>(b));
}

/// NaN if either is.
template <class Number>
Number maximum(Number a, Number b) {
  return a < b || std::isnan(b) ? b : a;
}

template <class Number>
Number minimum(Number a, Number b) {
  return b < a || std::isnan(b) ? b : a;
}

inline bool is_64_bit(DataType type) { return type == DataType::Int64 || type == DataType::UInt64; }

/// One input of a run.
class Source {
 public:
  Source(const Operation& operation, const RunContext& run, size_t slot)
      : info_(operation.input(slot)), data_(run.input<std::byte>(slot)), reader_(info_, data_) {}

  /// The real value as a double, or the stored value as an integer.
  template <class Number>
  Number get(int64_t index) const {
    if constexpr (std::is_integral_v<Number>) {
      // Folding works out indices and masks with these for each new shape.
      if (is_64_bit(info_.type))
        return static_cast<Number>(reinterpret_cast<const int64_t*>(data_)[index]);
      return static_cast<Number>(reader_.integer(index));
    } else {
      return static_cast<Number>(reader_.real(index));
    }
  }

  /// The `x` and `sx` of the quantised formulas, for a tensor with one scale.
  int64_t steps(int64_t index) const { return get<int64_t>(index) - zero_point(); }
  float scale() const { return info_.quantization.scale(); }
  int32_t zero_point() const { return info_.quantization.zero_point(); }

  const std::byte* address(int64_t index) const { return data_ + (index * size_of(info_.type)); }

 private:
  const TensorInfo& info_;
  const std::byte* data_;
  ElementReader reader_;
};

/// One output of a run.
class Sink {
 public:
  Sink(const Operation& operation, const RunContext& run, size_t slot = 0)
      : info_(operation.output(slot)),
        data_(run.output<std::byte>(slot)),
        writer_(info_, data_),
        store_(info_.is_quantized() ? Store::of(info_) : Store{}) {}

  template <class Number>
  void set(int64_t index, Number value) const {
    if constexpr (std::is_integral_v<Number>) {
      if (is_64_bit(info_.type)) {
        reinterpret_cast<int64_t*>(data_)[index] = static_cast<int64_t>(value);
      } else {
        writer_.set_integer(index, static_cast<int64_t>(value));
      }
    } else {
      writer_.set_real(index, value);
    }
  }

  /// The `store` and `sy` of the quantised formulas, for a tensor with one scale.
  void store(int64_t index, float steps) const { set(index, store_(steps)); }
  float scale() const { return info_.quantization.scale(); }

  /// Copies an element of this type, and requantises it if its scale or zero point differs.
  void copy(int64_t index, const Source& source, int64_t from) const {
    if (is_64_bit(info_.type) && !info_.is_quantized()) {
      set(index, source.get<int64_t>(from));
    } else if (source.scale() == scale() && source.zero_point() == store_.zero_point) {
      std::memcpy(data_ + (index * size_of(info_.type)), source.address(from), size_of(info_.type));
    } else {
      store(index, static_cast<float>(source.steps(from)) * (source.scale() / scale()));
    }
  }

 private:
  const TensorInfo& info_;
  std::byte* data_;
  ElementWriter writer_;
  Store store_;
};

}  // namespace lamina::reference
