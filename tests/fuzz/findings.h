#pragma once

// What counts as a finding, besides a sanitizer's report. Each one ends the process.

#include <functional>
#include <span>
#include <string_view>

#include "lamina/report.h"
#include "lamina/tensor.h"

namespace lamina::fuzz {

[[noreturn]] void report_finding(std::string_view text);

/// Lamina's errors are the right answer to a bad model or argument. A backend's failure, a lack of
/// memory and any other exception are findings.
bool succeeds(const std::function<void()>& work);

/// A backend must build what it accepted.
void require_promises_kept(const Report& report);

/// To the bit. `when` says what came between the two.
void require_same(std::span<const Tensor> before, std::span<const Tensor> after,
                  std::string_view when);

}  // namespace lamina::fuzz
