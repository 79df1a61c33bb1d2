#include "reference/reference_backend.h"

#include "reference/kernels.h"

namespace lamina::reference {

namespace {

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend()
      : Backend("CpuRef", StandardCapabilities{.non_const_weights = true}.list(),
                reference::kernels()) {}

  Costs costs() const override { return {.seconds_per_operation = 2e-9}; }
};

}  // namespace

KernelTable kernels() {
  KernelTable table;
  add_convolution_kernels(table);
  add_matrix_kernels(table);
  add_attention_kernels(table);
  add_compressed_kernels(table);
  add_pooling_kernels(table);
  add_normalization_kernels(table);
  add_resize_kernels(table);
  add_sampling_kernels(table);
  add_signal_kernels(table);
  add_detection_kernels(table);
  add_recurrent_kernels(table);
  add_random_kernels(table);
  add_recurrent_cell_kernels(table);
  add_structural_kernels(table);
  add_elementwise_kernels(table);
  add_conversion_kernels(table);
  add_movement_kernels(table);
  add_indexing_kernels(table);
  add_reduction_kernels(table);
  return table;
}

BackendFactory factory() {
  return {
      "CpuRef", {}, [](std::span<const Setting>) { return std::make_shared<ReferenceBackend>(); }};
}

}  // namespace lamina::reference
