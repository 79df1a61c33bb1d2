#include "lamina/tensor.h"

#include <sys/mman.h>

#include <cstring>

#include "core/budget.h"
#include "core/checked.h"
#include "core/poison.h"
#include "core/rounding.h"
#include "core/spare_blocks.h"
#include "core/system.h"
#include "lamina/backend/elements.h"

namespace lamina {
namespace {

/// The memory behind a tensor.
struct Block {
  Block(size_t bytes, size_t padding)
      : charge(MemoryScope::charge(bytes, "a tensor")),
        memory(SpareBlocks::take(bytes + padding)) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { SpareBlocks::give_back(std::move(memory)); }

  MemoryBudget::Charge charge;
  HeapBlock memory;
};

/// For values that are widened outside any tensor, and soon dropped.
void require_room_for_widened(const TensorInfo& info) {
  MemoryScope::charge(info.elements() * sizeof(double), "a tensor's values as 64-bit numbers");
}

void require_static(const TensorInfo& info) {
  if (!info.shape.is_static()) {
    throw InvalidArgument(fmt::format("a tensor cannot have shape {}", to_string(info.shape)));
  }
  info.validate();
}

void require_size(const TensorInfo& info, size_t bytes) {
  require_static(info);
  if (bytes != info.bytes()) {
    throw InvalidArgument(
        fmt::format("{} takes {} bytes, but {} were given", to_string(info), info.bytes(), bytes));
  }
}

}  // namespace

void TensorInfo::validate() const {
  shape.elements();
  if (!quantization) return;
  if (!is_integer(type) || is_4_bit(type))
    invalid("a {} tensor cannot be quantised", to_string(type));
  const IntegerRange range = range_of(type);
  for (const int32_t zero_point : quantization.zero_points()) {
    if (zero_point < range.min || zero_point > range.max) {
      invalid("zero point {} is out of range for {}", zero_point, to_string(type));
    }
  }
  if (!quantization.is_per_axis() || !shape.is_ranked()) return;
  const size_t axis = quantization.axis();
  const auto count = static_cast<int64_t>(quantization.scales().size());
  if (axis >= shape.rank() || (shape[axis] != count && shape[axis] != kUnknown)) {
    invalid("{} do not fit shape {}", to_string(quantization), to_string(shape));
  }
}

std::string to_string(const TensorInfo& info) {
  std::string text = fmt::format("{} {}", to_string(info.type), to_string(info.shape));
  if (info.quantization) text += fmt::format(" ({})", to_string(info.quantization));
  return text;
}

Tensor::Tensor(const TensorInfo& info) : Tensor(uninitialized(info)) {
  std::memset(data_, 0, info_.bytes());
}

Tensor Tensor::uninitialized(const TensorInfo& info) {
  require_static(info);
  const size_t bytes = info.bytes();
  const size_t alignment = bytes < kHugePage ? kCacheLine : kHugePage;
  // Aligned by hand, since glibc maps a block of so large an alignment afresh each time.
  size_t room = bytes + alignment;
  auto owner = std::make_shared<const Block>(bytes, alignment);
  void* data = owner->memory.data.get();
  poison(data, room);
  std::align(alignment, bytes, data, room);
  unpoison(data, bytes);
  // Huge pages fault in several times as fast, and spare the TLB. Only whole ones are asked for.
  if (bytes >= kHugePage) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  // An odd number of 4-bit elements leaves half a byte that nothing writes.
  if (is_4_bit(info.type) && bytes > 0) static_cast<std::byte*>(data)[bytes - 1] = {};
  return borrow(info, data, std::move(owner));
}

Tensor Tensor::borrow(const TensorInfo& info, const void* data, std::shared_ptr<const void> owner) {
  require_static(info);
  // An empty tensor still needs an address, to tell it from no tensor.
  alignas(8) static const std::byte kNothing{};
  if (info.elements() == 0) data = &kNothing;
  if (data == nullptr || reinterpret_cast<uintptr_t>(data) % size_of(info.type) != 0) {
    throw InvalidArgument(fmt::format("the data of {} are null or misaligned", to_string(info)));
  }
  Tensor tensor;
  tensor.info_ = info;
  tensor.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::copy_of(const TensorInfo& info, std::span<const std::byte> bytes) {
  require_size(info, bytes.size());
  Tensor tensor = uninitialized(info);
  if (!bytes.empty()) std::memcpy(tensor.data_, bytes.data(), bytes.size());
  return tensor;
}

std::vector<double> Tensor::to_reals() const {
  const ElementReader reader(info_, data_);
  require_room_for_widened(info_);
  std::vector<double> reals(info_.elements());
  for (size_t i = 0; i < reals.size(); ++i) reals[i] = reader.real(i);
  return reals;
}

std::vector<int64_t> Tensor::to_integers() const {
  if (is_float(type())) invalid("found {} where integers are expected", to_string(info_));
  const ElementReader reader(info_, data_);
  require_room_for_widened(info_);
  std::vector<int64_t> integers(info_.elements());
  for (size_t i = 0; i < integers.size(); ++i) integers[i] = reader.integer(i);
  return integers;
}

Tensor Tensor::converted(DataType type, const Quantization& quantization) const {
  Tensor result = uninitialized({shape(), type, quantization});
  const ElementReader reader(info_, data_);
  const ElementWriter writer(result.info_, result.data_);
  // A double cannot hold every 64-bit integer.
  const bool exact =
      is_integer(info_.type) && is_integer(type) && !info_.quantization && !quantization;
  for (size_t i = 0, count = info_.elements(); i < count; ++i) {
    exact ? writer.set_integer(i, reader.integer(i)) : writer.set_real(i, reader.real(i));
  }
  return result;
}

Tensor Tensor::viewed_as(const TensorInfo& info) const {
  require_size(info, info_.bytes());
  return borrow(info, data_, owner_);
}

void Tensor::require_type(DataType type) const {
  if (type != info_.type) {
    throw InvalidArgument(
        fmt::format("the tensor holds {}, not {}", to_string(info_.type), to_string(type)));
  }
}

}  // namespace lamina
