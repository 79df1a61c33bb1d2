#pragma once

#include "lamina/backend/kernel_table.h"
#include "lamina/backend/rounding.h"

namespace lamina::reference {

// Each family's file adds its kernels. A layer's definition already rules out what makes no sense,
// so a reference kernel rarely needs a rule.

void add_convolution_kernels(KernelTable& table, Rounding rounding);
void add_matrix_kernels(KernelTable& table, Rounding rounding);
void add_attention_kernels(KernelTable& table);
void add_compressed_kernels(KernelTable& table);
void add_pooling_kernels(KernelTable& table);
void add_normalization_kernels(KernelTable& table);
void add_resize_kernels(KernelTable& table);
void add_sampling_kernels(KernelTable& table);
void add_signal_kernels(KernelTable& table);
void add_detection_kernels(KernelTable& table);
void add_recurrent_kernels(KernelTable& table);
void add_random_kernels(KernelTable& table);
void add_recurrent_cell_kernels(KernelTable& table);
void add_structural_kernels(KernelTable& table);
void add_elementwise_kernels(KernelTable& table);
void add_conversion_kernels(KernelTable& table);
void add_movement_kernels(KernelTable& table);
void add_indexing_kernels(KernelTable& table);
void add_reduction_kernels(KernelTable& table);

}  // namespace lamina::reference
