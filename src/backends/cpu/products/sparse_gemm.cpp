#include "cpu/products/sparse_gemm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "lamina/backend/checkpoint.h"

namespace lamina::cpu {
namespace {

const float* weight_at(const WeightSource& source, size_t run, size_t k, size_t column) {
  return static_cast<const float*>(source.data) + source.run_starts[run] + k * source.depth_step +
         column * source.column_step;
}

/// In a sum of products, a denormal may be taken for zero.
bool is_zero(float weight) { return std::abs(weight) < std::numeric_limits<float>::min(); }

/// One column's weights in a slab, and the row of each one's input.
struct NonZeros {
  std::array<float, kSparseSlabDepth> values;
  std::array<uint8_t, kSparseSlabDepth> rows;
  size_t count = 0;

  void collect(const float* weights, size_t step, size_t depth) {
    size_t found = 0;
    for (size_t k = 0; k < depth; ++k, weights += step) {
      values[found] = *weights;
      rows[found] = static_cast<uint8_t>(k);
      found += is_zero(*weights) ? 0 : 1;
    }
    count = found;
  }
};

}  // namespace

SparseGemm::SparseGemm(InstructionSet set, const Gemm& gemm)
    : gemm_(gemm),
      kernel_(sparse_kernel(set)),
      lanes_(float_lanes(set)),
      vectors_(divide_rounding_up(gemm.columns(), lanes_)),
      run_slabs_(divide_rounding_up(gemm.run_length(), kSparseSlabDepth)) {}

double SparseGemm::density(const WeightSource& source) const {
  constexpr size_t kSamples = 128;
  constexpr size_t kPrime = 1'000'003;
  const size_t length = gemm_.run_length();
  const size_t count = gemm_.runs() * length * gemm_.columns();
  size_t zeros = 0;
  for (size_t i = 0; i < kSamples && count > 0; ++i) {
    const size_t k = i * kPrime % (gemm_.runs() * length);
    zeros +=
        is_zero(*weight_at(source, k / length, k % length, i * gemm_.columns() / kSamples)) ? 1 : 0;
  }
  if (zeros < kSamples / 4) return 1;
  zeros = 0;
  const bool by_column = source.depth_step == 1;
  for (size_t run = 0; run < gemm_.runs(); ++run) {
    for (size_t line = 0; line < (by_column ? gemm_.columns() : length); ++line) {
      const float* const first = weight_at(source, run, by_column ? 0 : line, by_column ? line : 0);
      zeros +=
          static_cast<size_t>(std::count_if(first, first + (by_column ? length : gemm_.columns()),
                                            [](float weight) { return is_zero(weight); }));
    }
  }
  return 1 - static_cast<double>(zeros) / static_cast<double>(count);
}

bool SparseGemm::pays(double density, size_t pixels) const {
  // Cycles for one block. A weight takes a load for each vector and one for itself, and at least
  // half of the multiplier's latency. A vector of inputs or sums is transposed in three cycles.
  const auto real = [](size_t count) { return static_cast<double>(count); };
  pixels = std::min(pixels, row_floats());
  const size_t vectors = divide_rounding_up(pixels, lanes_);
  const size_t depth = gemm_.runs() * gemm_.run_length();
  const double per_weight = std::max(real(vectors + 1) * (kNeon ? 0.8 : 0.6), 2.2);
  const size_t transposed = gemm_.runs() * round_up(gemm_.run_length(), lanes_) + vectors_ * lanes_;
  const double sparse = density * real(depth * gemm_.columns()) * per_weight +
                        real(3 * vectors * transposed + 6 * slabs() * vectors_ * lanes_);
  return sparse < 0.45 * real(pixels * vectors_ * (depth + 2));
}

Interval SparseGemm::slab_depth(size_t slab) const {
  const Interval vectors =
      Share{slab % run_slabs_, run_slabs_}.of(divide_rounding_up(gemm_.run_length(), lanes_));
  return {vectors.begin * lanes_, std::min(vectors.end * lanes_, gemm_.run_length())};
}

size_t SparseGemm::entries_offset() const {
  return round_up(lists_offset() + slabs() * vectors_ * lanes_ / 2 * sizeof(SparseList),
                  alignof(SparseEntry));
}

bool SparseGemm::pack(const WeightSource& source, std::byte* packed) const {
  if (entries_offset() > gemm_.packed_bytes()) return false;
  const size_t room =
      std::min<size_t>((gemm_.packed_bytes() - entries_offset()) / sizeof(SparseEntry), UINT32_MAX);
  const size_t row_bytes = row_floats() * sizeof(float);
  auto* firsts = reinterpret_cast<uint32_t*>(packed);
  auto* list = reinterpret_cast<SparseList*>(packed + lists_offset());
  auto* const entries = reinterpret_cast<SparseEntry*>(packed + entries_offset());
  size_t used = 0;
  std::array<NonZeros, kMostLanes> columns;
  std::array<uint8_t, kMostLanes> order{};
  for (size_t index = 0; index < slabs() * vectors_; ++index) {
    const size_t slab = index / vectors_;
    const Interval depth = slab_depth(slab);
    for (size_t lane = 0; lane < lanes_; ++lane) {
      const size_t column = index % vectors_ * lanes_ + lane;
      columns[lane].count = 0;
      if (column < gemm_.columns())
        columns[lane].collect(weight_at(source, slab / run_slabs_, depth.begin, column),
                              source.depth_step, depth.size());
    }
    // Columns of like lengths go together, and need little padding.
    const std::span lanes = std::span(order).first(lanes_);
    std::iota(lanes.begin(), lanes.end(), 0);
    std::ranges::sort(lanes, {}, [&](uint8_t lane) { return columns[lane].count; });
    *firsts++ = static_cast<uint32_t>(used);
    for (size_t i = 0; i < lanes_; i += 2) {
      const size_t count = divide_rounding_up<size_t>(columns[lanes[i + 1]].count, 2);
      if (used + count > room) return false;
      *list++ = {{lanes[i], lanes[i + 1]}, static_cast<uint16_t>(count)};
      for (size_t n = 0; n < count; ++n) {
        SparseEntry entry{};
        for (size_t j = 0; j < 4; ++j) {
          const NonZeros& column = columns[lanes[i + j % 2]];
          const size_t own = 2 * n + j / 2;
          if (own < column.count) entry.values[j] = column.values[own];
          const uint64_t row = own < column.count ? column.rows[own] : kSparseSlabDepth;
          entry.offsets |= row * row_bytes << 16 * j;
        }
        entries[used++] = entry;
      }
    }
  }
  return true;
}

size_t SparseGemm::work_bytes() const {
  const size_t totals = (slabs() > 1 ? vectors_ : 1) * lanes_;
  return (kSparseSlabDepth + 1 + totals) * row_floats() * sizeof(float);
}

void SparseGemm::multiply(const Product& product) const {
  const Windows& windows = *product.windows;
  const Interval columns = gemm_.columns_of(product.columns);
  std::array<const float*, kSparseVectors * kMostLanes> starts{};
  SparseSlab job{};
  job.windows = starts.data();
  job.columns = {product.first_channel + columns.begin, product.first_channel + columns.end};
  job.biases = static_cast<const float*>(product.biases);
  job.epilogue = product.epilogue;
  job.output_step = product.output_step;
  job.transposed = reinterpret_cast<float*>(product.work);
  job.totals = job.transposed + (kSparseSlabDepth + 1) * row_floats();
  std::fill(job.totals - row_floats(), job.totals, 0.0F);

  const size_t vectors = divide_rounding_up(product.pixels, lanes_);
  const size_t blocks = columns.empty() ? 0 : divide_rounding_up(vectors, kSparseVectors);
  const size_t count = windows.run_starts.size() * run_slabs_;
  for (size_t block = 0; block < blocks; ++block) {
    const Interval own = Share{block, blocks}.of(vectors);
    const Interval pixels{own.begin * lanes_, std::min(own.end * lanes_, product.pixels)};
    find_windows(product, pixels, starts.data());
    std::fill(starts.begin() + pixels.size(), starts.end(), starts[pixels.size() - 1]);
    job.pixels = pixels.size();
    job.destination = product.part(pixels).destination;
    for (size_t i = 0; i < count; ++i) {
      const size_t run = i / run_slabs_;
      const size_t packed_run = windows.weight_starts != nullptr
                                    ? windows.weight_starts[run] / gemm_.packed_run_length()
                                    : run;
      const size_t index =
          (packed_run * run_slabs_ + i % run_slabs_) * vectors_ + columns.begin / lanes_;
      const Interval depth = slab_depth(i);
      job.input = windows.run_starts[run] + depth.begin;
      job.depth = depth.size();
      job.is_first = i == 0;
      job.is_last = i + 1 == count;
      job.lists = reinterpret_cast<const SparseList*>(product.weights + lists_offset()) +
                  index * lanes_ / 2;
      job.entries = reinterpret_cast<const SparseEntry*>(product.weights + entries_offset()) +
                    reinterpret_cast<const uint32_t*>(product.weights)[index];
      kernel_(job);
    }
    checkpoint(pixels.size() * columns.size() * count * kSparseSlabDepth / 4);
  }
}

}  // namespace lamina::cpu
