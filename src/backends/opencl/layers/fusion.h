#pragma once

#include "opencl/region/builder.h"

namespace lamina::opencl {

/// Fuses the clamps that follow, and returns the format that stores their result.
Format fuse_clamps(Builder& builder);

struct FusedEpilogue {
  Epilogue epilogue{};
  /// What the kernel must be built with.
  std::string macros;
  ValueId residual = kNoValue;
  ValueId slopes = kNoValue;
};

/// Fuses what follows a sum of products: clamps, a residual, then Prelu or an activation, then
/// clamps.
FusedEpilogue fuse_epilogue(Builder& builder);

}  // namespace lamina::opencl
