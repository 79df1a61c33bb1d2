#pragma once

// The ways in which a filter's output can be divided among work-items.

#include <cstdint>
#include <string>
#include <vector>

#include "opencl/region/builder.h"

namespace lamina::opencl {

/// A filter as matrix products: `count` of them, with results of `pixels` by `columns`.
struct Products {
  int64_t count;
  int64_t pixels;
  int64_t columns;
  int64_t depth;
  int64_t taps;
  bool is_depthwise;
  size_t element_size;
  /// For every variant, and for those that stage their operands in local memory.
  std::string macros;
  std::string staging_macros;
};

/// Throws InvalidArgument unless it is a value for the option `Tile`.
void require_known_tile(const std::string& name);

/// The variants that are worth timing, with the likeliest first.
std::vector<Variant> tile_variants(const Products& products, const DeviceTraits& device,
                                   const KernelOptions& options);

}  // namespace lamina::opencl
