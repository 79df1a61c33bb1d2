#pragma once

#include <cstddef>

namespace lamina::cpu {

// Kernels on `count` adjacent elements, whose types were settled when the kernel was chosen. The
// result overlaps no operand.

using MapKernel = void (*)(const void* from, void* to, size_t count);
using PairKernel = void (*)(const void* a, const void* b, void* to, size_t count);

}  // namespace lamina::cpu
