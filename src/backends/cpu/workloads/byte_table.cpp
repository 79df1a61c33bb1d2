#include "cpu/workloads/byte_table.h"

#include <algorithm>
#include <numeric>

#include "lamina/backend/quantized.h"
#include "lamina/layers/conversion.h"
#include "numerics/clamp.h"

namespace lamina::cpu {

ByteTable::ByteTable(const Entries& entries, const ConvertKernels& rows)
    : entries_(entries), rows_(&rows) {
  for (const uint8_t before : {0x00, 0x80}) {
    for (const uint8_t after : {0x00, 0x80}) {
      if (!clamp_) clamp_ = as_clamp(before, after);
    }
  }
}

std::optional<ByteTable> ByteTable::of(const Operation& operation, InstructionSet set) {
  if (!has_lookup_table(operation)) return std::nullopt;
  return ByteTable(lookup_table(operation), convert_kernels(set));
}

std::optional<ByteTable> ByteTable::requantizing(const TensorInfo& from, const TensorInfo& to,
                                                 InstructionSet set) {
  if (from.quantization == to.quantization) return std::nullopt;
  return of(Operation(Quantize{to.type, to.quantization}, {from}), set);
}

ByteTable ByteTable::of(Pass pass) {
  Entries bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  const ConvertKernels& rows = convert_kernels(pass.set());
  Entries entries{};
  std::move(pass).run_once(std::array<const void*, 1>{bytes.data()}, entries.data());
  return {entries, rows};
}

std::optional<ByteTable::Clamp> ByteTable::as_clamp(uint8_t flip_before, uint8_t flip_after) const {
  const auto result = [&](int ordered) {
    return static_cast<uint8_t>(entries_[static_cast<size_t>(ordered ^ flip_before)] ^ flip_after);
  };
  const Clamp clamp{flip_before, result(0), result(255), flip_after};
  for (int ordered = 0; ordered < 256; ++ordered) {
    if (result(ordered) != std::min<int>(std::max<int>(ordered, clamp.low), clamp.high)) {
      return std::nullopt;
    }
  }
  return clamp;
}

bool ByteTable::is_identity() const {
  return clamp_ && clamp_->flip_before == clamp_->flip_after && clamp_->low == 0 &&
         clamp_->high == 255;
}

void ByteTable::apply(const uint8_t* from, uint8_t* to, size_t count) const {
  if (!clamp_) return rows_->look_up(from, entries_.data(), to, count);
  rows_->clamp_bytes(from, clamp_->flip_before, clamp_->low, clamp_->high, clamp_->flip_after, to,
                     count);
}

Pass::Value ByteTable::add_to(Pass& pass, Pass::Value x) const {
  if (is_identity()) return x;
  const auto stage = [table = *this](const Pass::Operands& in, void* to, size_t count) {
    table.apply(static_cast<const uint8_t*>(in[0]), static_cast<uint8_t*>(to), count);
  };
  return pass.stage(stage, {x}, DataType::UInt8);
}

}  // namespace lamina::cpu
