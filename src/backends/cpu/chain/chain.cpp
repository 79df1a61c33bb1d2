#include "cpu/chain/chain.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cpu/products/panel.h"
#include "cpu/workloads/compressed.h"

namespace lamina::cpu {
namespace {

/// Each worker's scratch starts at the same place in nearly every chain, and so stays in its cache.
constexpr size_t kWorkerSpacing = size_t{512} * 1024;

/// Whole cache lines, with room for what an integer product reads past its input.
size_t padded(size_t bytes) { return round_up(bytes + kMostBytesPastRun, 64); }

}  // namespace

size_t Chain::add_source(const ChainTensor& tensor, size_t input) {
  const size_t index = add_op(tensor, nullptr);
  places_[index] = input;
  return index;
}

size_t Chain::add_op(const ChainTensor& tensor, std::unique_ptr<const ChainOp> op) {
  tensors_.push_back(tensor);
  ops_->push_back(std::move(op));
  places_.push_back(0);
  return tensors_.size() - 1;
}

Prepared Chain::prepare(size_t input, size_t bytes, Prepare function) {
  preparations_.push_back({input, prepared_bytes_, std::move(function)});
  return Prepared(std::exchange(prepared_bytes_, prepared_bytes_ + padded(bytes)));
}

void Chain::finish(size_t outputs, size_t batch, size_t threads, bool flushes_denormals) {
  outputs_ = outputs;
  rounds_ = measure_ && measure_->by_image ? std::exchange(batch, 1) : 1;
  batch_ = batch;
  flushes_denormals_ = flushes_denormals;
  share_line_view(tensors_);
  if (std::ranges::all_of(tensors_, &ChainTensor::is_pointwise)) {
    // No window can cross from one image into the next, so they may share a pass over the weights.
    for (ChainTensor& tensor : tensors_) tensor.shape.height *= batch;
    batch_ = 1;
  }
  tiling_ = outputs == 1 ? choose_tiling(tensors_, batch_, team_of(threads))
                         : Tiling{.depth_first = false, .threaded = true};
  workers_ = tiling_.threaded ? threads : 1;
  schedule_ = schedule_bands(tensors_, tiling_);
  if (!tiling_.depth_first) choose_splits(threads);
  lay_out_scratch();
}

void Chain::choose_splits(size_t threads) {
  // A task takes its share of every output, so that the threads meet once for all of them.
  std::vector<ChainTensor> merged(tensors_.begin(),
                                  tensors_.end() - static_cast<ptrdiff_t>(outputs_ - 1));
  for (const ChainTensor& other : std::span(tensors_).last(outputs_ - 1)) {
    ChainTensor& all = merged.back();
    all.shape.channels += other.shape.channels;
    all.row_cycles += other.row_cycles;
    all.weight_bytes += other.weight_bytes;
    all.repeated_cycles += other.repeated_cycles;
    all.channel_shares = std::min(all.channel_shares, other.channel_shares);
  }
  for (size_t tensor = 0; tensor < merged.size(); ++tensor)
    splits_.push_back(op(tensor) ? choose_split(merged, tensor, team_of(threads)) : Split{});
}

std::unique_ptr<Workload> Chain::resized(const Resizing& tensors) const {
  const TensorInfo& output = *tensors.outputs[0];
  const ImageShape image = ImageShape::of(output);
  const ImageShape before = tensors_.back().shape;
  // A single row may have another kernel.
  if (!preparations_.empty() || !std::ranges::all_of(tensors_, &ChainTensor::is_pointwise) ||
      image.width != before.width || std::min(image.height, before.height) < 2 ||
      output.elements() == 0)
    return nullptr;
  const auto rows_of = [](const Shape& shape) { return shape.extents().first(shape.rank() - 1); };
  for (size_t tensor = 0; tensor < tensors_.size(); ++tensor) {
    if (op(tensor) != nullptr) continue;
    const Shape& source = tensors.inputs[places_[tensor]]->shape;
    if (!std::ranges::equal(rows_of(source), rows_of(output.shape)) ||
        as_size(source.back()) != tensors_[tensor].shape.channels)
      return nullptr;
  }
  auto chain = std::make_unique<Chain>(*this, image.height);
  chain->finish(outputs_, batch_of(output), tensors.threads, flushes_denormals_);
  return chain;
}

Chain::Chain(const Chain& other, size_t height)
    : tensors_(other.tensors_), ops_(other.ops_), places_(other.places_), measure_(other.measure_) {
  for (ChainTensor& tensor : tensors_) tensor.shape.height = height;
}

void Chain::lay_out_scratch() {
  for (size_t tensor = 0; tensor < first_output(); ++tensor) {
    if (!op(tensor)) continue;
    places_[tensor] = ring_bytes_;
    ring_bytes_ += padded(schedule_.ring_rows[tensor] * tensors_[tensor].row_bytes());
  }
  const auto reserve_work = [&](size_t tensor, size_t rows) {
    work_bytes_ = std::max(work_bytes_, padded(op(tensor)->work_bytes(rows)));
  };
  for (const std::vector<BandCall>& strip : schedule_.strips) {
    for (const BandCall& call : strip) reserve_work(call.tensor, call.rows.size());
  }
  for (size_t tensor = 0; !tiling_.depth_first && tensor < tensors_.size(); ++tensor) {
    if (op(tensor)) reserve_work(tensor, tensors_[tensor].shape.height);
  }
}

size_t Chain::scratch_bytes() const {
  return shared_offset() + prepared_bytes_ + (tiling_.depth_first ? 0 : ring_bytes_);
}

size_t Chain::own_bytes() const { return work_bytes_ + (tiling_.depth_first ? ring_bytes_ : 0); }

size_t Chain::shared_offset() const {
  return (workers_ - 1) * round_up(own_bytes(), kWorkerSpacing) + own_bytes();
}

Chain::Workspace Chain::workspace(const RunContext& context, DynamicRange range, size_t image,
                                  size_t worker) const {
  std::byte* const own = context.scratch + worker * round_up(own_bytes(), kWorkerSpacing);
  std::byte* const prepared = context.scratch + shared_offset();
  return {context,
          range,
          image,
          prepared,
          tiling_.depth_first ? own + work_bytes_ : prepared + prepared_bytes_,
          own};
}

Rows Chain::rows_of(const Workspace& workspace, size_t tensor, size_t origin) const {
  if (tensor == kNoTensor) return {};
  Rows rows{nullptr, tensors_[tensor].row_bytes(), schedule_.ring_rows[tensor], origin};
  if (tensor >= first_output()) {
    rows.data = workspace.context.output<std::byte>(tensor - first_output()) +
                workspace.image * tensors_[tensor].bytes();
  } else if (op(tensor)) {
    rows.data = workspace.rings + places_[tensor];
  } else {
    // Ops write only to their own output, which a source never is.
    rows.data = const_cast<std::byte*>(workspace.context.input<std::byte>(places_[tensor])) +
                workspace.image * tensors_[tensor].bytes();
  }
  return rows;
}

void Chain::call(const Workspace& workspace, const BandCall& call, Share channels) const {
  const ChainTensor& tensor = tensors_[call.tensor];
  op(call.tensor)
      ->run({rows_of(workspace, tensor.input, call.input_origin),
             rows_of(workspace, tensor.second, call.second_origin),
             rows_of(workspace, call.tensor, call.origin), call.rows, channels, workspace.work,
             workspace.prepared, workspace.range});
  checkpoint(static_cast<size_t>(tensor.row_cycles) * call.rows.size());
}

void Chain::run_depth_first(const RunContext& context, DynamicRange range,
                            size_t first_image) const {
  const auto run_strip = [&](size_t task, size_t worker) {
    const Workspace own = workspace(context, range, first_image + task / tiling_.strips, worker);
    for (const BandCall& step : schedule_.strips[task % tiling_.strips]) call(own, step, {});
  };
  const size_t tasks = batch_ * tiling_.strips;
  if (tiling_.threaded) {
    context.threads.parallel_for(tasks, run_strip);
  } else {
    for (size_t task = 0; task < tasks; ++task) run_strip(task, 0);
  }
}

void Chain::run_op_by_op(const RunContext& context, DynamicRange range, size_t image) const {
  for (size_t first = 0; first < splits_.size(); ++first) {
    if (!op(first)) continue;
    const Split split = splits_[first];
    const size_t end = first == first_output() ? tensors_.size() : first + 1;
    context.threads.parallel_for(split.tasks, [&](size_t task, size_t worker) {
      const Share share{task, split.tasks};
      for (size_t tensor = first; tensor < end; ++tensor) {
        call(workspace(context, range, image, worker),
             {tensor, tensors_[tensor].rows(split.by_channel ? Share{} : share)},
             split.by_channel ? share : Share{});
      }
    });
  }
}

void Chain::run(const RunContext& context) const {
  for (const Preparation& preparation : preparations_) {
    preparation.function(context.input(preparation.input),
                         context.scratch + shared_offset() + preparation.offset);
  }
  for (size_t round = 0; round < rounds_; ++round) {
    DynamicRange range;
    if (measure_) {
      const size_t count = batch_ * tensors_[0].bytes() / sizeof(float);
      range = find_range(measure_->set, {context.input<float>(places_[0]) + round * count, count},
                         context.threads);
    }
    if (tiling_.depth_first) {
      run_depth_first(context, range, round);
    } else {
      for (size_t image = 0; image < batch_; ++image) run_op_by_op(context, range, round + image);
    }
  }
}

Prepared ChainLayer::prepare(size_t slot, std::string_view format, size_t bytes,
                             const Chain::Prepare& function) const {
  if (!operation().has_input(slot)) return {};
  const ConstantData constant = context.constant(slot);
  if (!constant) return chain.prepare(first_input + slot, bytes, function);
  return pack({slot}, format, bytes, [&](std::byte* to) { function(constant.value().data(), to); });
}

Prepared ChainLayer::pack(std::initializer_list<size_t> slots, std::string_view format,
                          size_t bytes, const std::function<void(std::byte* to)>& fill) const {
  return Prepared(context.pack_bytes(format, slots, bytes, fill));
}

Prepared ChainLayer::copy(size_t slot) const {
  const size_t bytes = operation().has_input(slot) ? operation().input(slot).bytes() : 0;
  return prepare(slot, "cpu copy", bytes,
                 [bytes](const void* from, std::byte* to) { std::memcpy(to, from, bytes); });
}

}  // namespace lamina::cpu
