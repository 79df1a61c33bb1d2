#include "reference/reference_backend.h"

#include "reference/kernels.h"

namespace lamina::reference {

namespace {

class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(Rounding rounding)
      : Backend("CpuRef",
                StandardCapabilities{.non_const_weights = true, .rounding = rounding}.list(),
                reference::kernels(rounding)) {}

  Costs costs() const override { return {.seconds_per_operation = 2e-9}; }
};

}  // namespace

KernelTable kernels(Rounding rounding) {
  KernelTable table;
  add_convolution_kernels(table, rounding);
  add_matrix_kernels(table, rounding);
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
  return {"CpuRef",
          {{"Rounding", std::string(to_string(Rounding::Lamina))}},
          [](std::span<const Setting> options) {
            return std::make_shared<ReferenceBackend>(rounding_of(options));
          }};
}

}  // namespace lamina::reference
