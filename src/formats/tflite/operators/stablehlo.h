#pragma once

// What the translators of StableHLO's operators share.

#include <optional>
#include <string_view>

#include "tflite/site.h"

namespace lamina::tflite {

/// What the operator's subgraph does to its two arguments: Add, Mul, Maximum or Minimum, which also
/// stand for or and and. Nothing if it gives the second. Refuses any other subgraph.
std::optional<BinaryOperation> combiner_of(Site& site);

/// The stored values, which are what these operators compute on. Bools become bytes.
Value as_numbers(Value x);
/// What `operation` is on those numbers, if they came from `type`.
BinaryOperation on_numbers(BinaryOperation operation, DataType type);

/// An option with an entry for each of `rank` axes, of which none is below `least`. If the file
/// leaves it out, all are `fallback`.
Integers per_axis_option(Site& site, std::string_view name, int64_t rank, int64_t least,
                         std::optional<int64_t> fallback = {});

/// `x` with its elements `steps` apart, and `filler` between and around them. A negative amount
/// cuts cells off.
Value spaced_and_padded(Value x, const Integers& steps, Integers before, Integers after,
                        Value filler);

}  // namespace lamina::tflite
