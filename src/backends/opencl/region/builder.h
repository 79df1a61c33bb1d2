#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "lamina/backend/region.h"
#include "numerics/walk.h"
#include "opencl/driver/device.h"
#include "opencl/kernels/arguments.h"
#include "opencl/region/recipe.h"

namespace lamina::opencl {

Format format_of(const TensorInfo& info);
Loops loops_of(const Walk& walk);

/// Writes a region's recipe, a layer at a time.
class Builder {
 public:
  /// A layer that alone reads the result so far, so that it could be fused.
  struct Follower {
    const Node* node;
    Operation operation;
    /// Where the result goes in.
    size_t slot;
  };

  Builder(const Region& region, const Device& device);

  /// Turns to the next layer that has not been fused into another; false if there is none.
  bool advance();
  /// Also fills in the step's tensors.
  Recipe finish(Step& step);

  const Operation& operation() const { return *operation_; }
  /// `kNoValue` if the input is absent.
  ValueId input(size_t slot);
  /// The input's elements in the order of a walk to a dense tensor. A constant is rearranged once.
  ValueId rearranged(size_t slot, const Walk& walk);
  ValueId temporary(size_t bytes);
  template <class T>
  ValueId table(const T& values) {
    return upload(std::as_bytes(std::span(values)));
  }

  /// The output of the last fused layer, or else of this one.
  ValueId output(size_t slot = 0);
  const TensorInfo& output_info() const;
  /// Makes the output another name for `value`.
  void alias_output(ValueId value);

  std::optional<Follower> follower() const;
  /// The follower's other input, or `kNoValue` if that is computed later.
  ValueId other_input(const Follower& follower);
  void fuse(const Follower& follower);

  /// Runs the kernel that is built for the elements of `type`, unless there are no items.
  template <class Arguments>
  void launch(std::string_view kernel, DataType type, int64_t items, const Arguments& arguments,
              std::vector<ValueId> operands) {
    add_launch(kernel, type, items, {reinterpret_cast<const char*>(&arguments), sizeof arguments},
               std::move(operands));
  }
  void copy(const Walk& walk, DataType type, ValueId from, ValueId to);
  void look_up(const std::array<uint8_t, 256>& bytes, int64_t count, ValueId from, ValueId to);

 private:
  struct Use {
    bool is_made_here = false;
    uint32_t readers_here = 0;
    const Node* reader = nullptr;
    ValueId value = kNoValue;
  };

  ValueId value_of(TensorId tensor);
  ValueId upload(std::span<const std::byte> bytes);
  template <class Make>
  ValueId shared_constant(const std::string& key, size_t bytes, const Make& make);
  void add_launch(std::string_view kernel, DataType type, int64_t items, std::string arguments,
                  std::vector<ValueId> operands);

  const Region& region_;
  const Device& device_;
  Recipe recipe_;
  std::vector<TensorId> inputs_;
  std::unordered_map<TensorId, Use> uses_;
  std::vector<bool> fused_;
  size_t next_ = 0;
  const Node* node_ = nullptr;
  const Node* last_fused_ = nullptr;
  std::optional<Operation> operation_;
};

}  // namespace lamina::opencl
