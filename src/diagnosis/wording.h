#pragma once

// Phrases that the terminal and the page share. They hold a model's names as they are.

#include <string>

#include "lamina/diagnosis.h"

namespace lamina {

/// Stands for the backend of a layer that nobody accepts.
inline constexpr std::string_view kNobody = "(none)";

std::string backend_name(const Share& share);
/// Empty if the backend gives Lamina's own bits.
std::string describe_rounding(const std::string& backend, const Report& report);
/// "2 layers (4.0%), 1.20 M multiply-adds (0.4%), 310 us (12.0%)".
std::string describe_cost(const LayerGroup& group, const Diagnosis& diagnosis);
/// The weights, the arena and the copies.
std::string describe_memory(const Diagnosis& diagnosis);
/// "CpuAcc refuses Convolution2d".
std::string describe_cause(const Cause& cause, const Diagnosis& diagnosis);

}  // namespace lamina
