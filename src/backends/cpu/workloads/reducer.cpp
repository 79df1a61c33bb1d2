#include "cpu/workloads/reducer.h"

#include "cpu/workloads/parallel.h"
#include "lamina/backend/quantized.h"

namespace lamina::cpu {

Reducer::Reducer(const Operation& operation, FoldKind kind, InstructionSet set)
    : kernel_(fold_kernel(set, kind, operation.output().type)),
      element_bytes_(size_of(operation.output().type)),
      input_format_(code_format(operation.input(0))),
      output_format_(code_format(operation.output())),
      input_scale_(operation.input(0).quantization.scale()),
      output_scale_(operation.output().quantization.scale()) {
  // The extreme of nothing is the output's own limit.
  if (kind != FoldKind::Sum && operation.input(0).elements() != 0) {
    requantize_ = ByteTable::requantizing(operation.input(0), operation.output(), set);
  }
}

void Reducer::fold(FoldBlock block, size_t from, size_t to, int64_t divisor) const {
  block.input = static_cast<const std::byte*>(block.input) + from * element_bytes_;
  block.output = static_cast<std::byte*>(block.output) + to * element_bytes_;
  block.scale = mean_scale(input_scale_, output_scale_, divisor);
  block.input_format = input_format_;
  block.output_format = output_format_;
  kernel_(block);
  if (!requantize_) return;
  const bool dense = block.channels == block.output_step;
  for (size_t pixel = 0; pixel < (dense ? 1 : block.pixels); ++pixel) {
    uint8_t* results = static_cast<uint8_t*>(block.output) + pixel * block.output_step;
    requantize_->apply(results, results, block.channels * (dense ? block.pixels : 1));
  }
}

void Reducer::fold_shared(const FoldBlock& block, int64_t divisor, ThreadPool& pool) const {
  const size_t taps = block.rows.count * block.columns.count;
  if (block.pixels == 1) {
    return share_elements(pool, block.channels, taps, [&](Interval channels) {
      FoldBlock part = block;
      part.channels = channels.size();
      fold(part, channels.begin, channels.begin, divisor);
    });
  }
  share_out(pool, block.pixels, block.channels * taps, [&](Interval pixels, size_t) {
    FoldBlock part = block;
    part.pixels = pixels.size();
    fold(part, pixels.begin * block.input_step, pixels.begin * block.output_step, divisor);
  });
}

}  // namespace lamina::cpu
