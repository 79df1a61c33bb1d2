#include "cpu/workloads/copy.h"

#include <algorithm>
#include <utility>

namespace lamina::cpu {
namespace {

constexpr size_t kTo = 0;
constexpr size_t kFrom = 1;

}  // namespace

Copy::Copy(const Walk& walk, size_t element_bytes, InstructionSet set)
    : blocks_(Blocks::of(walk)), element_bytes_(element_bytes), rows_(&move_kernels(set)) {
  const Walk::Loop& columns = blocks_.columns;
  if (columns.count == 1 || (columns.strides[kTo] == 1 && columns.strides[kFrom] == 1)) return;
  if (columns.strides[kTo] == 1 && columns.strides[kFrom] == 0) {
    method_ = Method::Fill;
  } else if (arrange_transposition()) {
    method_ = Method::Transpose;
  } else {
    arrange_single_elements();
  }
}

/// The columns become the loop that reads adjacent elements, and the rows the one that writes them.
bool Copy::arrange_transposition() {
  std::vector<Walk::Loop> loops = blocks_.outer;
  loops.insert(loops.end(), {blocks_.rows, blocks_.columns});
  const auto take_adjacent = [&](size_t tensor) -> std::optional<Walk::Loop> {
    const auto found = std::find_if(loops.begin(), loops.end(), [&](const Walk::Loop& loop) {
      return loop.strides[tensor] == 1;
    });
    if (found == loops.end()) return std::nullopt;
    const Walk::Loop loop = *found;
    loops.erase(found);
    return loop;
  };
  const std::optional<Walk::Loop> columns = take_adjacent(kFrom);
  const std::optional<Walk::Loop> rows = take_adjacent(kTo);
  if (!columns || !rows) return false;
  blocks_ = {blocks_.origin, std::move(loops), *rows, *columns};
  return true;
}

/// Rows of one element, along the longer of the two innermost loops.
void Copy::arrange_single_elements() {
  if (blocks_.columns.count > blocks_.rows.count) std::swap(blocks_.rows, blocks_.columns);
  blocks_.outer.push_back(std::exchange(blocks_.columns, {}));
}

bool Copy::is_identity(size_t elements) const {
  return method_ == Method::Runs && blocks_.origin == Offsets{} && blocks_.outer.empty() &&
         blocks_.rows.count == 1 && std::cmp_equal(blocks_.columns.count, elements);
}

void Copy::run_block(const MoveBlock& block, size_t columns) const {
  if (method_ == Method::Transpose) return rows_->transpose(block, columns, element_bytes_);
  if (method_ == Method::Fill) return rows_->fill(block, columns, element_bytes_);
  rows_->copy(block, columns * element_bytes_);
}

void Copy::run(const void* from, void* to, ThreadPool& pool) const {
  const auto size = static_cast<ptrdiff_t>(element_bytes_);
  const bool transposes = method_ == Method::Transpose;
  const Walk::Loop& written_rows = transposes ? blocks_.columns : blocks_.rows;
  blocks_.for_each(pool, transposes ? 2 : 1, [&](const Offsets& at, size_t rows, size_t columns) {
    run_block(
        {static_cast<const std::byte*>(from) + at[kFrom] * size, blocks_.rows.strides[kFrom] * size,
         static_cast<std::byte*>(to) + at[kTo] * size, written_rows.strides[kTo] * size, rows},
        columns);
  });
}

}  // namespace lamina::cpu
