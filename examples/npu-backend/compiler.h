// Turns Lamina's layers into the chip's commands.
#pragma once

#include <lamina/backend/kernel_table.h>

#include <cstddef>
#include <vector>

namespace npu {

/// Raise it whenever `compile` would give other bytes, so that cached ones are not used.
inline constexpr const char* kProgramFormat = "SimNpu 1";

/// The layers that `compile` takes.
lamina::KernelTable kernels();

/// How many of the region's first layers fit in one program.
size_t layers_in_program(const lamina::Region& region);

/// A program whose ports are the region's inputs and then its outputs. Throws `lamina::HandBack`.
std::vector<std::byte> compile(const lamina::Region& region);

}  // namespace npu
