#include "cpu/chain/chain.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cpu/products/gemm_tiles.h"

namespace lamina::cpu {
namespace {

/// Each worker's scratch starts at the same place in nearly every chain, and so stays in its cache.
constexpr size_t kWorkerSpacing = size_t{512} * 1024;

/// Whole cache lines, with room for what an integer product reads past its input.
size_t padded(size_t bytes) { return round_up(bytes + kMostBytesPastRun, 64); }

}  // namespace

size_t Chain::add_source(const Link& link, size_t input) {
  const size_t index = add_stage(link, nullptr);
  places_[index] = input;
  return index;
}

size_t Chain::add_stage(const Link& link, std::unique_ptr<const Stage> stage) {
  links_.push_back(link);
  stages_.push_back(std::move(stage));
  places_.push_back(0);
  return links_.size() - 1;
}

Prepared Chain::prepare(size_t input, size_t bytes, Prepare function) {
  preparations_.push_back({input, prepared_bytes_, std::move(function)});
  return Prepared(std::exchange(prepared_bytes_, prepared_bytes_ + padded(bytes)));
}

void Chain::finish(size_t batch, size_t threads, bool flushes_denormals) {
  batch_ = batch;
  flushes_denormals_ = flushes_denormals;
  if (std::ranges::all_of(links_, &Link::is_pointwise)) {
    // No window can cross from one image into the next, so they may share a pass over the weights.
    for (Link& link : links_) link.shape.height *= batch;
    batch_ = 1;
  }
  pace_ = choose_pace(links_, batch_, threads);
  workers_ = pace_.threaded ? threads : 1;
  schedule_ = make_schedule(links_, pace_);
  for (size_t link = 0; !pace_.depth_first && link < links_.size(); ++link) {
    splits_.push_back(stages_[link] ? choose_split(links_, link, threads) : Split{});
  }
  lay_out_scratch();
}

void Chain::lay_out_scratch() {
  for (size_t link = 0; link + 1 < links_.size(); ++link) {
    if (!stages_[link]) continue;
    places_[link] = ring_bytes_;
    ring_bytes_ += padded(schedule_.ring_rows[link] * links_[link].row_bytes());
  }
  const auto reserve_work = [&](size_t link, size_t rows) {
    work_bytes_ = std::max(work_bytes_, padded(stages_[link]->work_bytes(rows)));
  };
  for (const std::vector<Call>& strip : schedule_.strips) {
    for (const Call& call : strip) reserve_work(call.link, call.rows.size());
  }
  for (size_t link = 0; link < splits_.size(); ++link) {
    if (stages_[link]) reserve_work(link, links_[link].shape.height);
  }
}

size_t Chain::scratch_bytes() const {
  return shared_offset() + prepared_bytes_ + (pace_.depth_first ? 0 : ring_bytes_);
}

size_t Chain::own_bytes() const { return work_bytes_ + (pace_.depth_first ? ring_bytes_ : 0); }

size_t Chain::shared_offset() const {
  return (workers_ - 1) * round_up(own_bytes(), kWorkerSpacing) + own_bytes();
}

Chain::Frame Chain::frame(const RunContext& context, size_t image, size_t worker) const {
  std::byte* const own = context.scratch + worker * round_up(own_bytes(), kWorkerSpacing);
  std::byte* const prepared = context.scratch + shared_offset();
  return {context, image, prepared,
          pace_.depth_first ? own + work_bytes_ : prepared + prepared_bytes_, own};
}

Rows Chain::rows_of(const Frame& frame, size_t link, size_t origin) const {
  if (link == kNoLink) return {};
  Rows rows{nullptr, links_[link].row_bytes(), schedule_.ring_rows[link], origin};
  if (link + 1 == links_.size()) {
    rows.data = frame.context.output<std::byte>() + frame.image * links_[link].bytes();
  } else if (stages_[link]) {
    rows.data = frame.rings + places_[link];
  } else {
    // Stages write only to their own output, which a source never is.
    rows.data = const_cast<std::byte*>(frame.context.input<std::byte>(places_[link])) +
                frame.image * links_[link].bytes();
  }
  return rows;
}

void Chain::call(const Frame& frame, const Call& call, Share channels) const {
  const Link& link = links_[call.link];
  stages_[call.link]->run({rows_of(frame, link.input, call.input_origin),
                           rows_of(frame, link.second, call.second_origin),
                           rows_of(frame, call.link, call.origin), call.rows, channels, frame.work,
                           frame.prepared});
  checkpoint(static_cast<size_t>(link.row_cycles) * call.rows.size());
}

void Chain::run_depth_first(const RunContext& context) const {
  const auto run_strip = [&](size_t task, size_t worker) {
    const Frame own = frame(context, task / pace_.strips, worker);
    for (const Call& step : schedule_.strips[task % pace_.strips]) call(own, step, {});
  };
  const size_t tasks = batch_ * pace_.strips;
  if (pace_.threaded) {
    context.threads.parallel_for(tasks, run_strip);
  } else {
    for (size_t task = 0; task < tasks; ++task) run_strip(task, 0);
  }
}

void Chain::run_stage_by_stage(const RunContext& context, size_t image) const {
  for (size_t link = 0; link < links_.size(); ++link) {
    if (!stages_[link]) continue;
    const Split split = splits_[link];
    context.threads.parallel_for(split.tasks, [&](size_t task, size_t worker) {
      const Share share{task, split.tasks};
      call(frame(context, image, worker),
           {link, links_[link].rows(split.by_channel ? Share{} : share)},
           split.by_channel ? share : Share{});
    });
  }
}

void Chain::run(const RunContext& context) const {
  for (const Preparation& preparation : preparations_) {
    preparation.function(context.input(preparation.input),
                         context.scratch + shared_offset() + preparation.offset);
  }
  if (pace_.depth_first) {
    run_depth_first(context);
  } else {
    for (size_t image = 0; image < batch_; ++image) run_stage_by_stage(context, image);
  }
}

Prepared ChainLayer::prepare(size_t slot, std::string_view format, size_t bytes,
                             const Chain::Prepare& function) const {
  if (!operation().has_input(slot)) return {};
  const ConstantData constant = context.constant(slot);
  if (!constant) return chain.prepare(first_input + slot, bytes, function);
  return Prepared(context.pack(format, {slot}, [&] {
    Tensor result = Tensor::uninitialized({{static_cast<int64_t>(bytes)}, DataType::UInt8});
    function(constant.value().data(), result.bytes().data());
    return result;
  }));
}

Prepared ChainLayer::copy(size_t slot) const {
  const size_t bytes = operation().has_input(slot) ? operation().input(slot).bytes() : 0;
  return prepare(slot, "cpu copy", bytes,
                 [bytes](const void* from, std::byte* to) { std::memcpy(to, from, bytes); });
}

}  // namespace lamina::cpu
