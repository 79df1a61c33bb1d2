#include "reference/decoded.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <type_traits>

#include "lamina/backend/quantized.h"
#include "numerics/walk.h"

namespace lamina::reference {
namespace {

template <class Number>
std::string format_name(const Decoding& decoding) {
  std::string name = std::is_integral_v<Number> ? "CpuRef int64" : "CpuRef float64";
  if (decoding.as_stored) name += " as stored";
  for (const size_t axis : decoding.axes) name += " " + std::to_string(axis);
  return name;
}

}  // namespace

template <class Number>
Decoded<Number>::Decoded(KernelContext& context, ScratchPlan& scratch, size_t slot,
                         Decoding decoding)
    : slot_(slot), axes_(decoding.axes) {
  if (!context.operation().has_input(slot)) return;
  info_ = context.operation().input(slot);
  if (decoding.as_stored) info_.quantization = {};
  if (axes_.empty()) {
    axes_.resize(info_.shape.rank());
    std::iota(axes_.begin(), axes_.end(), 0);
  }
  const ConstantData constant = context.constant(slot);
  if (!constant) {
    buffer_ = scratch.reserve<Number>(info_.elements());
    return;
  }
  constant_ = context.pack(format_name<Number>(decoding), {slot}, [&] {
    Tensor numbers = Tensor::uninitialized({info_.shape, data_type_of<Number>()});
    decode(constant.value().data(), numbers.values<Number>());
    return numbers;
  });
}

template <class Number>
std::span<const Number> Decoded<Number>::read(const RunContext& run) const {
  if (constant_) return constant_->values<Number>();
  decode(run.input(slot_), buffer_.in(run));
  return buffer_.in(run);
}

template <class Number>
void Decoded<Number>::decode(const void* data, std::span<Number> numbers) const {
  const ElementReader reader(info_, data);
  std::array<size_t, Shape::kMaxRank> strides{};
  for (const size_t axis : axes_) strides[axis] = stride_of(info_.shape, axis);

  std::array<size_t, Shape::kMaxRank> position{};
  for (Number& number : numbers) {
    size_t index = 0;
    for (const size_t axis : axes_) index += position[axis] * strides[axis];
    if constexpr (std::is_integral_v<Number>) {
      const Quantization& quantization = info_.quantization;
      number = reader.integer(index) - quantization.zero_point(position[quantization.axis()]);
    } else {
      number = reader.real(index);
    }
    for (size_t i = axes_.size(); i > 0; --i) {
      const size_t axis = axes_[i - 1];
      if (++position[axis] < static_cast<size_t>(info_.shape[axis])) break;
      position[axis] = 0;
    }
  }
}

template class Decoded<double>;
template class Decoded<int64_t>;

SumWriter::SumWriter(const Operation& operation, const RunContext& run, Rounding rounding)
    : data_(operation.input(0)),
      weights_(operation.input(1)),
      output_(operation.output()),
      writer_(output_, run.output()),
      rounding_(is_8_bit(data_.type) ? rounding : Rounding::Lamina) {}

void SumWriter::set(size_t index, size_t channel, int64_t sum) const {
  if (!output_.is_quantized()) return writer_.set_integer(index, sum);
  if (is_8_bit(data_.type)) sum = static_cast<int32_t>(sum);
  const float a = data_.quantization.scale();
  const float b = weights_.quantization.scale(channel);
  const float y = output_.quantization.scale();
  const Store store = Store::of(output_);
  if (rounding_ != Rounding::FixedPointOnce && rounding_ != Rounding::FixedPointTwice)
    return writer_.set_integer(index, store(static_cast<float>(sum) * product_scale(a, b, y)));
  const auto scale = FixedPointScale::of_product(a, b, y);
  const auto narrow = static_cast<int32_t>(sum);
  const int64_t steps =
      rounding_ == Rounding::FixedPointOnce ? scale.once(narrow) : scale.twice(narrow);
  writer_.set_integer(index, std::clamp<int64_t>(steps + store.zero_point, store.min, store.max));
}

}  // namespace lamina::reference
