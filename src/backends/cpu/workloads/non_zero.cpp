#include "cpu/simd/non_zero.h"

#include <array>

#include "cpu/workloads/registrar.h"
#include "lamina/layers/indexing.h"

namespace lamina::cpu {
namespace {

ZeroTest zero_test_of(const TensorInfo& info) {
  const size_t bytes = size_of(info.type);
  const uint64_t sign = is_float(info.type) ? uint64_t{1} << (8 * bytes - 1) : 0;
  return {bytes, ~sign, static_cast<uint64_t>(info.quantization.zero_point())};
}

class NonZeroSearch final : public Workload {
 public:
  NonZeroSearch(const TensorInfo& input, InstructionSet set)
      : shape_(input.shape), test_(zero_test_of(input)), find_(non_zero_kernel(set)) {}

  void run(const RunContext& run) const override {
    const auto elements = static_cast<size_t>(shape_.elements());
    std::array<uint32_t, kChunk> places;
    Cursor cursor{run.output<int64_t>(0)};
    size_t total = 0;
    for (size_t first = 0; first < elements; first += kChunk) {
      const size_t found = find_(test_, run.input<std::byte>(0) + first * test_.bytes,
                                 std::min(kChunk, elements - first), places.data());
      write_coordinates(static_cast<int64_t>(first), {places.data(), found}, cursor);
      total += found;
    }
    std::fill_n(cursor.to, (elements - total) * shape_.rank(), 0);
    *run.output<int64_t>(1) = static_cast<int64_t>(total);
  }

 private:
  static constexpr size_t kChunk = 2048;

  struct Cursor {
    int64_t* to;
    /// The element at which the latest row of the input starts, and that row's coordinates.
    int64_t row_start = 0;
    std::array<int64_t, Shape::kMaxRank> row{};
  };

  void move_to_row_of(int64_t element, Cursor& cursor) const {
    const int64_t width = shape_.back();
    const int64_t distance = element - cursor.row_start;
    int64_t carry = distance < 2 * width ? 1 : distance / width;
    cursor.row_start += carry * width;
    for (size_t axis = shape_.rank() - 2;; --axis) {
      cursor.row[axis] += carry;
      if (cursor.row[axis] < shape_[axis]) return;
      carry = cursor.row[axis] / shape_[axis];
      cursor.row[axis] %= shape_[axis];
    }
  }

  void write_coordinates(int64_t first, std::span<const uint32_t> places, Cursor& cursor) const {
    if (shape_.rank() == 0) return;
    const size_t leading = shape_.rank() - 1;
    const int64_t width = shape_.back();
    int64_t* to = cursor.to;
    for (const uint32_t place : places) {
      const int64_t element = first + place;
      if (element - cursor.row_start >= width) move_to_row_of(element, cursor);
      // Spelt out, or the compiler would call memcpy for a number or two.
      if (leading >= 1) to[0] = cursor.row[0];
      if (leading >= 2) to[1] = cursor.row[1];
      for (size_t axis = 2; axis < leading; ++axis) to[axis] = cursor.row[axis];
      to[leading] = element - cursor.row_start;
      to += leading + 1;
    }
    cursor.to = to;
  }

  Shape shape_;
  ZeroTest test_;
  FindNonZero find_;
};

std::unique_ptr<Workload> make_non_zero(KernelContext& context, InstructionSet set) {
  return std::make_unique<NonZeroSearch>(context.operation().input(0), set);
}

}  // namespace

void add_non_zero_kernels(const Registrar& registrar) {
  registrar.add<NonZero>("non-zero", make_non_zero, {is_per_tensor(input(0))});
}

}  // namespace lamina::cpu
