#include "tflite/compressed.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/checked.h"

namespace lamina::tflite {
namespace {

/// An axis of the tensor or of a block.
struct Walk {
  int64_t extent;
  int64_t stride;
};

void check_order(const Sparsity& sparsity, size_t rank) {
  const size_t count = rank + sparsity.block_axes.size();
  if (sparsity.block_axes.size() > rank || sparsity.levels.size() != count ||
      sparsity.order.size() != count) {
    invalid("its sparsity has {} levels in an order of {}, for {} axes and {} block axes",
            sparsity.levels.size(), sparsity.order.size(), rank, sparsity.block_axes.size());
  }
  std::vector<int32_t> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(sparsity.order, axes)) {
    invalid("its sparse traversal order does not visit each of {} axes once", count);
  }
}

/// How each level moves through the dense tensor.
std::vector<Walk> walks(const Sparsity& sparsity, const Shape& shape) {
  const size_t rank = shape.rank();
  check_order(sparsity, rank);
  std::vector<Walk> axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    axes.push_back({shape[axis], shape.elements(axis + 1, rank)});
  }
  for (const int32_t divided : sparsity.block_axes) {
    const auto level = std::ranges::find(sparsity.order, static_cast<int32_t>(axes.size()));
    const int64_t size = sparsity.levels[level - sparsity.order.begin()].size;
    if (static_cast<size_t>(divided) >= rank || size < 1 || axes[divided].extent % size != 0) {
      invalid("sparse blocks of {} do not divide axis {} of {}", size, divided, to_string(shape));
    }
    const Walk whole = axes[divided];
    axes[divided] = {whole.extent / size, checked_mul(whole.stride, size)};
    axes.push_back({size, whole.stride});
  }
  std::vector<Walk> ordered;
  for (const int32_t axis : sparsity.order) ordered.push_back(axes[axis]);
  return ordered;
}

/// Checks a level that is entered `entries` times, and returns how many positions it visits.
int64_t count_visits(const SparseLevel& level, int64_t extent, int64_t entries) {
  if (level.is_dense) {
    if (level.size != extent) invalid("a dense level has {} cells, not {}", level.size, extent);
    return checked_mul(entries, extent);
  }
  if (std::ssize(level.segments) != entries + 1 || level.segments.front() != 0 ||
      level.segments.back() != std::ssize(level.indices) ||
      !std::ranges::is_sorted(level.segments)) {
    invalid("{} sparse segment bounds do not divide {} indices among {} rows",
            level.segments.size(), level.indices.size(), entries);
  }
  for (const int32_t index : level.indices) {
    if (index < 0 || index >= extent) invalid("sparse index {} is not below {}", index, extent);
  }
  return std::ssize(level.indices);
}

struct Scatter {
  const std::vector<SparseLevel>& levels;
  const std::vector<Walk>& walks;
  const std::byte* values;
  std::byte* dense;
  int64_t element_size;

  void visit(size_t depth, int64_t entry, int64_t offset) const {
    if (depth == levels.size()) {
      std::memcpy(dense + (offset * element_size), values + (entry * element_size), element_size);
      return;
    }
    const SparseLevel& level = levels[depth];
    const int64_t first = level.is_dense ? entry * level.size : level.segments[entry];
    const int64_t last = level.is_dense ? first + level.size : level.segments[entry + 1];
    for (int64_t at = first; at < last; ++at) {
      const int64_t position = level.is_dense ? at - first : level.indices[at];
      visit(depth + 1, at, offset + (position * walks[depth].stride));
    }
  }
};

}  // namespace

ConstantData unpack_bits(const TensorInfo& info, const ConstantData& bytes, int bits) {
  const size_t per_byte = 8 / bits;
  if (bytes.info().bytes() != divide_rounding_up(info.elements(), per_byte)) {
    invalid("its data have {} bytes, which do not fit {} elements of {} bits", bytes.info().bytes(),
            info.elements(), bits);
  }
  return {info, [=] {
            Tensor result = Tensor::uninitialized(info);
            const Tensor stored = bytes.value();
            const std::span<const uint8_t> packed = stored.values<uint8_t>();
            const std::span<std::byte> unpacked = result.bytes();
            const int sign = info.type == DataType::Int8 ? 1 << (bits - 1) : 0;
            for (size_t i = 0; i < unpacked.size(); ++i) {
              const int field = (packed[i / per_byte] >> (i % per_byte * bits)) & ((1 << bits) - 1);
              unpacked[i] = static_cast<std::byte>((field ^ sign) - sign);
            }
            return result;
          }};
}

ConstantData densify(const TensorInfo& info, const ConstantData& values, Sparsity sparsity) {
  std::vector<Walk> moves = walks(sparsity, info.shape);
  int64_t visits = 1;
  for (size_t depth = 0; depth < moves.size(); ++depth) {
    visits = count_visits(sparsity.levels[depth], moves[depth].extent, visits);
  }
  const auto element_size = static_cast<int64_t>(size_of(info.type));
  if (checked_mul(visits, element_size) != static_cast<int64_t>(values.info().bytes())) {
    invalid("its data have {} bytes, but its sparsity places {} values of {}",
            values.info().bytes(), visits, to_string(info.type));
  }
  return {info, [=, levels = std::move(sparsity.levels), moves = std::move(moves)] {
            Tensor dense(info);
            if (visits == 0) return dense;
            const Tensor stored = values.value();
            Scatter{levels, moves, stored.bytes().data(), dense.bytes().data(), element_size}.visit(
                0, 0, 0);
            return dense;
          }};
}

}  // namespace lamina::tflite
