#pragma once

// What the files of this folder share. Each turns a family of layers into calls of cpu/simd/.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "cpu/products/share.h"
#include "cpu/simd/code_format.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/backend/kernel_table.h"

namespace lamina::cpu {

/// Adds rows to CpuAcc's table for one instruction set.
class Registrar {
 public:
  using Make = std::unique_ptr<Workload> (*)(KernelContext&, InstructionSet);

  Registrar(KernelTable& table, InstructionSet set) : table_(table), set_(set) {}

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

void add_elementwise_kernels(const Registrar& registrar);
void add_pooling_kernels(const Registrar& registrar);
void add_reduction_kernels(const Registrar& registrar);
void add_scan_kernels(const Registrar& registrar);
void add_softmax_kernels(const Registrar& registrar);
void add_normalization_kernels(const Registrar& registrar);
void add_local_response_kernels(const Registrar& registrar);
void add_resize_kernels(const Registrar& registrar);
void add_resample_kernels(const Registrar& registrar);
void add_sampling_kernels(const Registrar& registrar);
void add_signal_kernels(const Registrar& registrar);
void add_unpooling_kernels(const Registrar& registrar);
void add_col2im_kernels(const Registrar& registrar);
void add_movement_kernels(const Registrar& registrar);
void add_gather_kernels(const Registrar& registrar);
void add_determinant_kernels(const Registrar& registrar);
void add_scatter_kernels(const Registrar& registrar);
void add_creation_kernels(const Registrar& registrar);
void add_non_zero_kernels(const Registrar& registrar);
void add_sorting_kernels(const Registrar& registrar);
void add_attention_kernels(const Registrar& registrar);
void add_rotary_kernels(const Registrar& registrar);
void add_random_kernels(const Registrar& registrar);
void add_join_kernels(const Registrar& registrar);
void add_compression_kernels(const Registrar& registrar);
void add_lstm_kernels(const Registrar& registrar);
void add_detection_kernels(const Registrar& registrar);
void add_suppression_kernels(const Registrar& registrar);
void add_recurrent_kernels(const Registrar& registrar);
void add_linear_attention_kernels(const Registrar& registrar);

Rule is_8_bit(SlotRef slot);
/// The rules for an input 0 of 16 bits that is quantised per tensor, and then `others`.
std::vector<Rule> on_16_bit_codes(std::vector<Rule> others = {});
Rule is_channels_last();
/// Every input from `first_slot` on is quantised as the output is.
Rule keeps_quantization(size_t first_slot = 0);
/// `count` gives the number of elements that `field` covers, or `kUnknown`.
Rule covers_at_most(const char* field, int64_t (*count)(const Operation&), int64_t limit);

/// Some kernels keep a table entry for each cell of a border or a resized axis. This bounds such
/// tables, which a small file could otherwise make many times larger than any tensor.
inline constexpr int64_t kMostTabulatedCells = int64_t{1} << 20;

CodeFormat code_format(const TensorInfo& info);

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

}  // namespace lamina::cpu
