// What plain and transposed convolutions share when they run as matrix products.
#pragma once

#include <string_view>
#include <vector>

#include "cpu/chain/method.h"
#include "cpu/products/frugal_gemm.h"
#include "cpu/products/gemm.h"
#include "cpu/products/partial_sums.h"

namespace lamina::cpu {

/// A set of output pixels that all use the same taps. A plain convolution has just one.
struct Phase {
  Gemm gemm;
  /// Where each run starts in the window, in the file's weights and in the packed ones.
  std::vector<size_t> input_runs;
  std::vector<size_t> weight_runs;
  std::vector<size_t> packed_runs;
  size_t offset = 0;  ///< Of its first group's packed weights.
  std::optional<FrugalGemm> frugal{};

  size_t packed_bytes() const { return frugal ? frugal->packed_bytes() : gemm.packed_bytes(); }
};

/// Packed weights, and a product for each group of channels.
class FilterOp : public ChainOp {
 public:
  std::string_view shortcut() const override { return shortcut_; }

 protected:
  FilterOp(const OpRecipe& recipe, const Filter& filter, bool in_halves = false);

  void add_phase(std::vector<size_t> input_runs, std::vector<size_t> weight_runs);
  /// `arrangement` tells apart the phases that the same weights could have.
  void pack(const OpRecipe& recipe, std::string_view arrangement, bool expects_zeros = false);

  /// What stands for zero in the input, as it is read.
  uint8_t zero_byte(const Job& job) const { return static_cast<uint8_t>(zero_point(job)); }
  /// The start of `Job::work`, which `multiply` needs for itself.
  size_t own_work_bytes() const { return own_work_bytes_; }
  /// `product` holds what is particular to the call.
  void multiply(const Job& job, const Phase& phase, Product product) const;

  Filter filter_;
  OperandTypes operands_;
  Format output_format_;
  std::vector<Phase> phases_;

 private:
  size_t products() const { return form_ == ProductForm::ByChannel ? 1 : filter_.groups; }
  size_t wide_step() const;
  int32_t zero_point(const Job& job) const;
  void pack_phases(const OpRecipe& recipe, std::string_view arrangement);
  /// False if the weights came out in a form that does not suit this layer's size.
  bool pack_frugally(const OpRecipe& recipe, std::string_view arrangement,
                     FrugalGemm::Options options);
  void pack_groups(const TensorInfo& info, const void* weights,
                   std::span<const int32_t> zero_points, std::byte* to) const;
  void multiply_groups(const Job& job, const Phase& phase, Product product) const;
  void multiply_wide(const Job& job, const Phase& phase, const Product& whole) const;

  InstructionSet set_;
  ProductForm form_;
  bool is_wide_;  // Whether the data have 16 bits, and so the sums 64.
  bool is_centred_;
  ByteCoding coding_;
  FusedEpilogue fused_;
  Epilogue epilogue_;
  Prepared biases_;
  Prepared scales_;
  Prepared weights_;
  size_t own_work_bytes_;
  std::string_view shortcut_;
};

/// For a `Method`: how such an op reads quantised inputs, and all of its costs but its window.
Format filter_format(const Operation& operation, InstructionSet set);
void describe_filter(const Operation& operation, InstructionSet set, ChainTensor& tensor);
/// Whether it filters floats along a line that is too long for the cache, and so does that in
/// bands.
bool is_long_line(const Operation& operation);
bool can_skip_zeros(const Operation& operation, InstructionSet set);

}  // namespace lamina::cpu
