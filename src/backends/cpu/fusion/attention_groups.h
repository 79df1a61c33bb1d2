#pragma once

#include <vector>

#include "cpu/fusion/groups.h"

namespace lamina::cpu {

/// Merges into each group of an Attention layer the lone layers around it that it can stand in for.
void group_attention(const Region& region, std::vector<Group>& groups);

}  // namespace lamina::cpu
