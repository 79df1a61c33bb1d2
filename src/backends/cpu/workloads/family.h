#pragma once

// What the files of this folder share. Each turns a family of layers into calls of cpu/simd/.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "cpu/products/share.h"
#include "cpu/simd/byte_format.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/backend/kernel_table.h"

namespace lamina::cpu {

/// Adds rows to CpuAcc's table for one instruction set.
class Family {
 public:
  using Make = std::unique_ptr<Workload> (*)(KernelContext&, InstructionSet);

  Family(KernelTable& table, InstructionSet set) : table_(table), set_(set) {}

  InstructionSet set() const { return set_; }
  template <Descriptor T>
  void add(const char* name, Make make, std::vector<Rule> rules = {}) const {
    add(T::layer_type(), name, make, std::move(rules));
  }
  /// These put a rule for the type of input 0 first.
  template <Descriptor T>
  void add_float(const char* name, Make make, std::vector<Rule> rules = {}) const {
    add_float(T::layer_type(), name, make, std::move(rules));
  }
  /// For int8 and uint8 that are quantised per tensor.
  template <Descriptor T>
  void add_bytes(const char* name, Make make, std::vector<Rule> rules = {}) const {
    add_bytes(T::layer_type(), name, make, std::move(rules));
  }

 private:
  void add(const LayerType& layer, const char* name, Make make, std::vector<Rule> rules) const;
  void add_float(const LayerType& layer, const char* name, Make make,
                 std::vector<Rule> rules) const;
  void add_bytes(const LayerType& layer, const char* name, Make make,
                 std::vector<Rule> rules) const;

  KernelTable& table_;
  InstructionSet set_;
};

void add_unary_kernels(const Family& family);
void add_conversion_kernels(const Family& family);
void add_broadcast_kernels(const Family& family);
void add_pooling_kernels(const Family& family);
void add_reduction_kernels(const Family& family);
void add_normalization_kernels(const Family& family);
void add_local_response_kernels(const Family& family);
void add_resize_kernels(const Family& family);
void add_movement_kernels(const Family& family);
void add_gather_kernels(const Family& family);
void add_attention_kernels(const Family& family);
void add_lstm_kernels(const Family& family);
void add_detection_kernels(const Family& family);

Rule is_8_bit(SlotRef slot);
Rule is_channels_last();
/// Every input from `first_slot` on is quantised as the output is.
Rule keeps_quantization(size_t first_slot = 0);
/// The descriptor's enumeration `field` has one of the values that `accepts` holds for.
Rule field_where(const char* field, EnumNames names, const std::function<bool(size_t)>& accepts);
/// `count` gives the number of elements that `field` covers, or `kUnknown`.
Rule covers_at_most(const char* field, int64_t (*count)(const Operation&), int64_t limit);

/// Some kernels keep a table entry for each cell of a border or a resized axis. This bounds such
/// tables, which a small file could otherwise make many times larger than any tensor.
inline constexpr int64_t kMostTabulatedCells = int64_t{1} << 20;

ByteFormat byte_format(const TensorInfo& info);

/// A tensor as [outer, length, inner].
struct AxisExtents {
  size_t outer;
  size_t length;
  size_t inner;

  /// `length` spans the axes from `first` up to `last`.
  static AxisExtents of(const Shape& shape, size_t first, size_t last);
  /// `axis` may be negative.
  static AxisExtents along(const Shape& shape, int64_t axis);
};

/// Work is counted in elements of a pass as cheap as a copy. Less than this takes no longer than
/// handing it to another core, whose cache does not hold the data.
inline constexpr size_t kWorkPerTask = size_t{24} * 1024;

inline size_t count_tasks(const ThreadPool& pool, size_t most, size_t work) {
  return std::max<size_t>(std::min({pool.size(), most, work / kWorkPerTask}), 1);
}

/// Calls `body(items, worker)` on parts of `count` items, on several threads if that is a gain.
template <class Body>
void share_out(ThreadPool& pool, size_t count, size_t work_each, const Body& body) {
  const size_t work = count * work_each;
  const size_t rounds = 1 + (work / (kLongWork * pool.size()));
  const size_t tasks =
      std::min(count_tasks(pool, count, work) * rounds, std::max<size_t>(count, 1));
  pool.parallel_for(tasks, [&](size_t task, size_t worker) {
    const Interval items = Share{task, tasks}.of(count);
    body(items, worker);
    checkpoint(items.size() * work_each);
  });
}

/// The same for adjacent elements, in parts that are whole vectors and whole cache lines.
template <class Body>
void share_elements(ThreadPool& pool, size_t count, size_t work_each, const Body& body) {
  constexpr size_t kUnit = 64;
  share_out(pool, divide_rounding_up(count, kUnit), work_each * kUnit, [&](Interval units, size_t) {
    body(Interval{units.begin * kUnit, std::min(units.end * kUnit, count)});
  });
}

}  // namespace lamina::cpu
