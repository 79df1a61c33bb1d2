#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "cpu/simd/instruction_set.h"
#include "lamina/backend/workload.h"
#include "lamina/operation.h"

namespace lamina::cpu {

/// A tensor's axes in the order in which they lie in memory. The last stays last.
struct AxisOrder {
  std::array<uint8_t, Shape::kMaxRank> axes{0, 1, 2, 3, 4, 5, 6, 7};
};

/// Which queries give zeros, whatever their scores.
enum class BlindQueries : uint8_t {
  None,
  /// Those for which the bools in `kSightSlot` are false. They broadcast to the output's rows.
  Given,
  /// Those whose row of the mask is all minus infinity.
  Masked,
};
inline constexpr size_t kSightSlot = 5;

/// What attention does in place of the layers around it.
struct AttentionSurroundings {
  /// Of the query, the key, the value and the output.
  std::array<AxisOrder, 4> orders{};
  /// Whether the key and the value are float16.
  bool has_halves = false;
  BlindQueries blind = BlindQueries::None;
  Shape sight{};
};
inline constexpr size_t kOutputOrder = 3;

/// Whether a tensor broadcasts to `whole` with one element for each row.
bool has_one_for_each_row(const Shape& shape, const Shape& whole);

std::unique_ptr<Workload> make_attention(const Operation& operation,
                                         const AttentionSurroundings& around, size_t threads,
                                         InstructionSet set);

}  // namespace lamina::cpu
