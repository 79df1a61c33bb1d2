#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "cpu/simd/instruction_set.h"
#include "lamina/backend/workload.h"

namespace lamina::cpu {

/// Elementwise work in one pass over memory. A tile of the output goes through all of the stages
/// before the next tile starts, so the values between stages stay in the L1 cache. An operand that
/// broadcasts is first written out for the tile, which leaves every kernel a plain row.
class Pass {
 public:
  /// A source, or a stage's result.
  enum class Value : uint8_t {};

  static constexpr size_t kMostOperands = 3;
  static constexpr size_t kMostSources = 48;
  static constexpr size_t kMostValues = 192;

  using Operands = std::array<const void*, kMostOperands>;
  using Kernel = std::function<void(const Operands& operands, void* to, size_t count)>;

  /// Every source must broadcast to `shape`.
  Pass(const Shape& shape, InstructionSet set) : shape_(shape), set_(set) {}

  InstructionSet set() const { return set_; }

  /// The workload's next input.
  Value input(const Shape& shape, DataType type);
  Value constant(Tensor values);
  /// A constant that broadcasts over long runs. Every tile then lies within a run, and a stage gets
  /// just the one element.
  Value tile_constant(Tensor values);
  /// `work` is for each element, against a copy's one.
  Value stage(Kernel kernel, std::initializer_list<Value> operands, DataType result,
              size_t work = 1);

  // The result is that of the last stage, or the only input if there is no stage.
  std::unique_ptr<Workload> workload() &&;
  void run_once(std::span<const void* const> inputs, void* output) &&;

 private:
  class Tiled;

  struct Source {
    Value value;
    Shape shape;
    /// Among the inputs, unless there is a constant.
    size_t slot;
    Tensor constant{};
    bool is_one_for_tile = false;
  };
  struct Stage {
    Value value;
    Kernel kernel;
    /// An unused one repeats the first.
    std::array<Value, kMostOperands> operands;
  };

  Value next_value(DataType type);

  Shape shape_;
  InstructionSet set_;
  std::vector<Source> sources_;
  std::vector<Stage> stages_;
  /// By value.
  std::vector<uint8_t> element_bytes_;
  size_t inputs_ = 0;
  size_t work_ = 1;
};

}  // namespace lamina::cpu
