#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opencl/driver/cache_file.h"
#include "opencl/region/recipe.h"

namespace lamina::opencl {

/// Chooses each launch's variant and work-group size, and remembers them. Safe to use from any
/// thread.
class Tuner {
 public:
  /// Unless it `measures`, it only recalls what an earlier one found.
  Tuner(const Device& device, Programs& programs, const std::string& cache_directory,
        bool measures);

  /// Sets each launch's dispatch, and saves the programs that this builds. Throws BackendError if
  /// the device can run no variant of some launch.
  void prepare(Recipe& recipe);

 private:
  std::vector<Dispatch> dispatches_of(const Variant& variant);
  Dispatch usual(const Launch& launch);
  std::optional<Dispatch> recalled(const Launch& launch, const std::string& choice);
  std::optional<Dispatch> fastest(const Recipe& recipe, const Launch& launch);
  void save_programs(const Recipe& recipe);

  const Device& device_;
  Programs& programs_;
  CacheFile choices_;
  bool measures_;
};

}  // namespace lamina::opencl
