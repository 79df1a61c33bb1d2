#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "cpu/simd/convert.h"
#include "cpu/workloads/pass.h"
#include "lamina/operation.h"

namespace lamina::cpu {

/// Any function from bytes to bytes: a unary layer on 8-bit data, or a chain of them.
class ByteTable {
 public:
  /// Nothing unless the layer is one that `lookup_table` covers.
  static std::optional<ByteTable> of(const Operation& operation, InstructionSet set);
  /// Nothing if the bytes stay as they are, which they do in tensors that are not quantised.
  static std::optional<ByteTable> requantizing(const TensorInfo& from, const TensorInfo& to,
                                               InstructionSet set);

  /// What a pass makes of its one input, which is a vector of 256 bytes.
  static ByteTable of(Pass pass);

  /// May be in place.
  void apply(const uint8_t* from, uint8_t* to, size_t count) const;
  /// Adds a stage that applies the table to `x`, unless that would change nothing.
  Pass::Value add_to(Pass& pass, Pass::Value x) const;

 private:
  using Entries = std::array<uint8_t, 256>;
  /// The arguments of `ConvertKernels::clamp_bytes`.
  struct Clamp {
    uint8_t flip_before;
    uint8_t low;
    uint8_t high;
    uint8_t flip_after;
  };

  ByteTable(const Entries& entries, const ConvertKernels& rows);
  std::optional<Clamp> as_clamp(uint8_t flip_before, uint8_t flip_after) const;
  bool is_identity() const;

  Entries entries_;
  const ConvertKernels* rows_;
  std::optional<Clamp> clamp_;
};

}  // namespace lamina::cpu
