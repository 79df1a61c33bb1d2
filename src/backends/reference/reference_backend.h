#pragma once

#include "lamina/backend/backend.h"

namespace lamina::reference {

/// CpuRef: plain loops that are easy to check against each layer's formula.
BackendFactory factory();

KernelTable kernels(Rounding rounding = Rounding::Lamina);

}  // namespace lamina::reference
