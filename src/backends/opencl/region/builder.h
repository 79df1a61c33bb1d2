#pragma once

#include <functional>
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
/// The macro that promises aligned vectors of `length`, if they lie in rows that allow it.
std::string aligned_macro(int length, int64_t row);
/// A kernel whose work-items take 8 channels of one pixel of the `output`.
Variant by_channel_tiles(std::string_view kernel, const TensorInfo& output);

/// What the backend's options say of kernels.
struct KernelOptions {
  /// The name of the tile that all products use; empty to choose for each.
  std::string tile;
  bool multiplies_halves = false;
};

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

  Builder(const Region& region, const Device& device, const KernelOptions& options);

  /// Turns to the next layer that has not been fused into another; false if there is none.
  bool advance();
  /// The place of that layer in the region.
  size_t position() const { return next_ - 1; }
  Recipe finish();

  const DeviceTraits& device() const { return device_.traits(); }
  const KernelOptions& options() const { return options_; }
  const Node& node() const { return *node_; }
  const Operation& operation() const { return *operation_; }
  /// `kNoValue` if the input is absent.
  ValueId input(size_t slot);
  /// The input's elements in the order of a walk to a dense tensor. A constant is rearranged once.
  ValueId rearranged(size_t slot, const Walk& walk);
  /// Tests false if the input is absent or arrives at run time.
  ConstantData constant(size_t slot) const;
  /// The vector that `make()` derives from the layer's constants, once for all plans of the model.
  /// `format` must tell apart all else that it depends on.
  template <class Make>
  ValueId packed(std::string_view format, std::initializer_list<size_t> slots, const Make& make) {
    return shared_constant(packing_key(format, slots), [&] {
      const auto values = make();
      return device_.upload(std::as_bytes(std::span(values)));
    });
  }
  /// Marks a value whose rows of `channels` a kernel loads in whole vectors, and returns it.
  ValueId in_vectors(ValueId value, int64_t channels);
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
    launch({{{kernel, size_of(type)}, static_cast<size_t>(items)}}, arguments, std::move(operands));
  }
  /// Runs one of several kernels that do the same. The likeliest to be fastest come first.
  template <class Arguments>
  void launch(std::vector<Variant> variants, const Arguments& arguments,
              std::vector<ValueId> operands) {
    add_launch(std::move(variants), {reinterpret_cast<const char*>(&arguments), sizeof arguments},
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
  std::string packing_key(std::string_view format, std::initializer_list<size_t> slots) const;
  ValueId shared_constant(const std::string& key, const std::function<Buffer()>& make);
  void add_launch(std::vector<Variant> variants, std::string arguments,
                  std::vector<ValueId> operands);

  const Region& region_;
  const Device& device_;
  const KernelOptions& options_;
  Recipe recipe_;
  std::unordered_map<TensorId, Use> uses_;
  std::vector<bool> fused_;
  size_t next_ = 0;
  const Node* node_ = nullptr;
  const Node* last_fused_ = nullptr;
  std::optional<Operation> operation_;
};

}  // namespace lamina::opencl
