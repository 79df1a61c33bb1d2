#pragma once

#include <vector>

#include <span>
#include "cpu/fusion/epilogues.h"

namespace lamina::cpu {

/// Consecutive units that run as one workload.
using Units = std::span<const Unit>;

/// Divides all of a region's units into the chains that are estimated to be fastest. A unit that
/// cannot be chained stands alone.
std::vector<Units> divide_into_chains(const Region& region, Units units);

Step build_chain(const Region& region, Units chain, InstructionSet set);

}  // namespace lamina::cpu
