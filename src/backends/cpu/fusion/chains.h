#pragma once

#include <vector>

#include <span>
#include "cpu/fusion/epilogues.h"

namespace lamina::cpu {

/// Consecutive layers that run as one workload. Each feeds later ones, or all share their input.
using FusedLayers = std::span<const FusedLayer>;

/// Moves projections of one input next to each other, where they become one chain.
void gather_siblings(const Region& region, std::span<FusedLayer> layers);

/// Divides all of a region's layers into the chains that are estimated to be fastest. A layer that
/// cannot be chained stands alone.
std::vector<FusedLayers> divide_into_chains(const Region& region, FusedLayers layers);

Step build_chain(const Region& region, FusedLayers chain, InstructionSet set);

}  // namespace lamina::cpu
