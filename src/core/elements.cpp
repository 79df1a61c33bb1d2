#include "lamina/backend/elements.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/visit_type.h"

namespace lamina {
namespace {

template <class T>
double read(const void* data, size_t index) {
  const T value = static_cast<const T*>(data)[index];
  if constexpr (std::is_class_v<T>) {
    return static_cast<float>(value);
  } else {
    return static_cast<double>(value);
  }
}

double read_bool(const void* data, size_t index) { return read<uint8_t>(data, index) != 0 ? 1 : 0; }

template <int kSignBit>
double read_4_bit(const void* data, size_t index) {
  const int bits = (static_cast<const uint8_t*>(data)[index / 2] >> (index % 2 * 4)) & 15;
  return (bits ^ kSignBit) - kSignBit;
}

auto reader_of(DataType type) {
  if (type == DataType::Bool) return &read_bool;
  if (is_4_bit(type)) return type == DataType::Int4 ? &read_4_bit<8> : &read_4_bit<0>;
  return visit_storage_type(type, []<class T>(T) { return &read<T>; });
}

template <class T>
T saturate(double value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<double>(Limits::min())) return Limits::min();
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(value);
}

/// The distance between elements of neighbouring channels; 0 if there is one scale.
size_t channel_stride(const TensorInfo& info) {
  if (!info.quantization.is_per_axis()) return 0;
  return static_cast<size_t>(info.shape.elements(info.quantization.axis() + 1, info.shape.rank()));
}

size_t channel_of(const TensorInfo& info, size_t stride, size_t index) {
  return stride == 0 ? 0 : index / stride % info.quantization.scales().size();
}

}  // namespace

ElementReader::ElementReader(const TensorInfo& info, const void* data)
    : info_(&info),
      data_(data),
      read_(reader_of(info.type)),
      channel_stride_(channel_stride(info)) {}

double ElementReader::real(size_t index) const {
  const Quantization& quantization = info_->quantization;
  if (!quantization) return stored(index);
  const size_t channel = channel_of(*info_, channel_stride_, index);
  return static_cast<float>(stored(index) - quantization.zero_point(channel)) *
         quantization.scale(channel);
}

int64_t ElementReader::integer(size_t index) const {
  if (info_->type == DataType::Int64 || info_->type == DataType::UInt64) {
    return static_cast<const int64_t*>(data_)[index];
  }
  return saturate<int64_t>(stored(index));
}

ElementWriter::ElementWriter(const TensorInfo& info, void* data)
    : info_(&info), data_(data), channel_stride_(channel_stride(info)) {}

void ElementWriter::set_real(size_t index, double value) const {
  if (is_4_bit(info_->type)) {
    const IntegerRange range = range_of(info_->type);
    return set_integer(index, std::clamp(saturate<int64_t>(value), range.min, range.max));
  }
  if (info_->type == DataType::Bool) value = value != 0 ? 1 : 0;
  if (const Quantization& quantization = info_->quantization) {
    const size_t channel = channel_of(*info_, channel_stride_, index);
    const float steps = std::rint(static_cast<float>(value) / quantization.scale(channel));
    value = (std::isnan(steps) ? 0.0 : steps) + quantization.zero_point(channel);
  }
  visit_storage_type(info_->type,
                     [&]<class T>(T) { static_cast<T*>(data_)[index] = saturate<T>(value); });
}

void ElementWriter::set_integer(size_t index, int64_t value) const {
  if (is_4_bit(info_->type)) {
    uint8_t& pair = static_cast<uint8_t*>(data_)[index / 2];
    const size_t shift = index % 2 * 4;
    pair = static_cast<uint8_t>((pair & (0xF0U >> shift)) | ((value & 15) << shift));
    return;
  }
  if (info_->type == DataType::Bool) value = value != 0 ? 1 : 0;
  visit_storage_type(info_->type, [&]<class T>(T) {
    using Number = std::conditional_t<std::is_class_v<T>, double, T>;
    static_cast<T*>(data_)[index] = T(static_cast<Number>(value));
  });
}

}  // namespace lamina
