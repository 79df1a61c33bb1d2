#pragma once

#include <span>
#include <string>
#include <vector>

#include "lamina/options.h"
#include "lamina/report.h"

namespace lamina::cli {

/// A backend that the user asked for, and that ran nothing.
struct IdleBackend {
  std::string backend;
  /// A sentence that starts with its name.
  std::string reason;
};

/// Those of `named` that took no layer of the plan, except a fallback that was not needed.
std::vector<IdleBackend> idle_backends(std::span<const std::string> named, const Options& options,
                                       const Report& report);

}  // namespace lamina::cli
