#include "cpu/workloads/byte_table.h"

#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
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

ByteTable ByteTable::then(const ByteTable& next) const {
  Entries entries = entries_;
  for (uint8_t& entry : entries) entry = next.entries_[entry];
  return {entries, *rows_};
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

std::unique_ptr<Workload> ByteTable::workload(size_t count) const {
  if (is_identity()) return make_view(count);
  return make_workload([table = *this, count](const RunContext& run) {
    share_elements(run.threads, count, 1, [&](Interval part) {
      table.apply(run.input<uint8_t>(0) + part.begin, run.output<uint8_t>() + part.begin,
                  part.size());
    });
  });
}

}  // namespace lamina::cpu
