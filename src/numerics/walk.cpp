#include "numerics/walk.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace lamina {
namespace {

template <int64_t kSize>
void copy_sized(const Walk& walk, const std::byte* from, std::byte* to) {
  const Walk::Loop row = walk.row();
  walk.for_each_row([&](const Offsets& at) {
    std::byte* target = to + (at[0] * kSize);
    const std::byte* source = from + (at[1] * kSize);
    if (row.strides[0] == 1 && row.strides[1] == 1) {
      std::memcpy(target, source, row.count * kSize);
      return;
    }
    for (int64_t i = 0; i < row.count; ++i) {
      std::memcpy(target + (i * row.strides[0] * kSize), source + (i * row.strides[1] * kSize),
                  kSize);
    }
  });
}

}  // namespace

Walk& Walk::loop(int64_t count, const Offsets& strides) {
  empty_ |= count == 0;
  if (empty_ || count == 1) return *this;
  const bool continues = std::ranges::equal(
      row_.strides, strides, [&](int64_t outer, int64_t inner) { return outer == inner * count; });
  if (!continues && row_.count > 1) outer_.push_back(row_);
  row_ = {continues ? row_.count * count : count, strides};
  return *this;
}

Walk Walk::inverse() const {
  Walk result = *this;
  const auto exchange = [](Offsets& offsets) { std::swap(offsets[0], offsets[1]); };
  exchange(result.origin_);
  exchange(result.row_.strides);
  for (Loop& loop : result.outer_) exchange(loop.strides);
  return result;
}

bool Walk::next_row(Counters& counters, Offsets& at) const {
  for (size_t depth = outer_.size(); depth-- > 0;) {
    const Loop& loop = outer_[depth];
    const bool wraps = ++counters[depth] == loop.count;
    for (size_t tensor = 0; tensor < at.size(); ++tensor) {
      at[tensor] += (wraps ? 1 - loop.count : 1) * loop.strides[tensor];
    }
    if (!wraps) return true;
    counters[depth] = 0;
  }
  return false;
}

Walk broadcast_walk(const Operation& operation) {
  std::vector<Shape> inputs;
  for (size_t slot = 0; operation.has_input(slot); ++slot) {
    inputs.push_back(operation.input(slot).shape);
  }
  return broadcast_walk(operation.output().shape, inputs);
}

Walk broadcast_walk(const Shape& output, std::span<const Shape> inputs) {
  Walk walk;
  for (size_t axis = 0; axis < output.rank(); ++axis) {
    Offsets strides{stride_of(output, axis)};
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      const Shape& input = inputs[slot];
      if (axis + input.rank() < output.rank()) continue;
      const size_t own = axis + input.rank() - output.rank();
      if (input[own] != 1) strides[slot + 1] = stride_of(input, own);
    }
    walk.loop(output[axis], strides);
  }
  return walk;
}

void copy_elements(const Walk& walk, size_t size, const void* from, void* to) {
  const auto copy = size == 1   ? copy_sized<1>
                    : size == 2 ? copy_sized<2>
                    : size == 4 ? copy_sized<4>
                                : copy_sized<8>;
  copy(walk, static_cast<const std::byte*>(from), static_cast<std::byte*>(to));
}

}  // namespace lamina
