#include "cpu/workloads/nearest_cells.h"

#include <cstring>

#include "cpu/simd/interpolate.h"
#include "cpu/workloads/parallel.h"

namespace lamina::cpu {
namespace {

/// Covers each cell with the largest pieces that fit it, of which the last overlaps the others. A
/// copy of a size that the compiler knows is an instruction or two.
template <size_t kPiece>
void copy_in_pieces(std::span<const int64_t> cells, size_t bytes, const std::byte* from,
                    std::byte* to) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece) return copy_in_pieces<kPiece / 2>(cells, bytes, from, to);
  }
  const auto each_cell = [&](const auto& copy) {
    for (const int64_t cell : cells) {
      if (cell >= 0) [[likely]]
        copy(from + static_cast<size_t>(cell) * bytes);
      to += bytes;
    }
  };
  if (bytes == kPiece)
    return each_cell([&](const std::byte* cell) { std::memcpy(to, cell, kPiece); });
  if (bytes > 2 * kPiece)
    return each_cell([&](const std::byte* cell) { std::memcpy(to, cell, bytes); });
  each_cell([&, last = bytes - kPiece](const std::byte* cell) {
    std::memcpy(to, cell, kPiece);
    std::memcpy(to + last, cell + last, kPiece);
  });
}

}  // namespace

size_t NearestCells::repeats() const {
  const size_t times = cells_.size() / inputs_;
  if (times * inputs_ != cells_.size()) return 0;
  for (size_t i = 0; i < cells_.size(); ++i) {
    if (cells_[i] != static_cast<int64_t>(i / times)) return 0;
  }
  return times;
}

void NearestCells::copy(const std::byte* from, Interval outputs, std::byte* to) const {
  copy_in_pieces<64>(cells_.subspan(outputs.begin, outputs.size()), bytes_, from,
                     to + outputs.begin * bytes_);
}

std::unique_ptr<Workload> NearestCells::repeating_workload(size_t rows, size_t down,
                                                           InstructionSet set) const {
  const RepeatedRows how{bytes_, inputs_, repeats(), down};
  if ((bytes_ != 1 && bytes_ != 4) || how.across < 2 || how.across > 4 || down == 0) return nullptr;
  return make_workload([=, repeat = interpolate_kernels(set).repeat](const RunContext& run) {
    const size_t bytes = how.columns * how.element_bytes;
    const size_t copies = how.across * how.down;
    share_out(run.threads, rows, how.columns * copies, [&](Interval part, size_t) {
      repeat(how, run.input<std::byte>(0) + part.begin * bytes, part.size(),
             run.output<std::byte>() + part.begin * bytes * copies);
    });
  });
}

}  // namespace lamina::cpu
