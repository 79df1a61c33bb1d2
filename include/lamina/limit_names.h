#pragma once

#include <array>
#include <cstddef>

#include "lamina/options.h"

namespace lamina {

struct LimitName {
  const char* name;
  size_t Limits::* member;
};

/// Every member of `Limits`, for front ends that set them by name.
inline constexpr std::array<LimitName, 5> kLimitNames{{{"tensor_bytes", &Limits::tensor_bytes},
                                                       {"memory_bytes", &Limits::memory_bytes},
                                                       {"layers", &Limits::layers},
                                                       {"subgraph_depth", &Limits::subgraph_depth},
                                                       {"folding_work", &Limits::folding_work}}};
static_assert(sizeof(Limits) == kLimitNames.size() * sizeof(size_t));

}  // namespace lamina
