// Times each row of CpuAcc's table of products: `make bench-products`.

#include "support/products.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstring>

namespace {

using lamina::Tensor;
using lamina::test::ProductProblem;

constexpr size_t kColumns = 1536;
constexpr size_t kDepth = 576;
constexpr size_t kManyRows = 64;
/// Far more than a cache holds, as a language model's weights are.
constexpr size_t kStreamedBytes = size_t{256} << 20U;

template <class Work>
double best_seconds(int turns, const Work& work) {
  using Clock = std::chrono::steady_clock;
  Clock::duration best = Clock::duration::max();
  for (int turn = 0; turn < turns; ++turn) {
    const Clock::time_point start = Clock::now();
    work();
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double>(best).count();
}

double products_a_second(const lamina::cpu::ProductKernel& kernel) {
  ProductProblem problem(kernel, {kManyRows, kColumns, kDepth, false, 32});
  return kManyRows * kColumns * kDepth / best_seconds(20, [&] { problem.run(); });
}

double streamed_bytes_a_second(const lamina::cpu::ProductKernel& kernel, Tensor& memory) {
  ProductProblem problem(kernel, {1, kColumns, kDepth, false, 32});
  const size_t bytes = problem.packed_bytes();
  const size_t copies = kStreamedBytes / bytes;
  std::byte* const first = memory.bytes().data();
  problem.pack_to(first);
  for (size_t copy = 1; copy < copies; ++copy) std::memcpy(first + copy * bytes, first, bytes);
  return static_cast<double>(copies * bytes) / best_seconds(5, [&] {
           for (size_t copy = 0; copy < copies; ++copy) problem.run(first + copy * bytes);
         });
}

}  // namespace

int main(int count, char** arguments) {
  Tensor memory({{static_cast<int64_t>(kStreamedBytes)}, lamina::DataType::UInt8});
  const void* volatile found = nullptr;
  const double reading = kStreamedBytes / best_seconds(5, [&] {
                           found = std::memchr(memory.data(), 1, kStreamedBytes);
                         });
  fmt::print("A plain read of memory takes {:.1f} GB/s. Products are {} deep and {} wide.\n\n",
             reading / 1e9, kDepth, kColumns);
  fmt::print("| Set | Kernel | {} rows, GMAC/s | One row, GB/s |\n| --- | --- | --: | --: |\n",
             kManyRows);
  for (const lamina::cpu::ProductKernel* kernel : lamina::test::runnable_product_kernels()) {
    if (count > 1 && !name_of(kernel->needs).starts_with(arguments[1])) continue;
    fmt::print("| {} | {} | {:.0f} | {:.1f} |\n", name_of(kernel->needs), kernel->name,
               products_a_second(*kernel) / 1e9, streamed_bytes_a_second(*kernel, memory) / 1e9);
  }
}
