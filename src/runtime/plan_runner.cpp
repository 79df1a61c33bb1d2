#include "runtime/plan_runner.h"

#include <cstring>

#include "core/checked.h"
#include "core/errors.h"
#include "core/poison.h"
#include "lamina/layer_type.h"
#include "lamina/layers/structural.h"
#include "plan/reporting.h"
#include "runtime/loop.h"

namespace lamina {
namespace {

/// Each stage's plan owns the next one's program, so their number bounds a recursion.
constexpr size_t kMostStages = 2048;

/// Applies `mark` to each part of the arena that `call` may touch.
[[maybe_unused]] void mark_operands(const Schedule& schedule, const Call& call,
                                    const std::byte* arena, void (*mark)(const void*, size_t)) {
  const size_t count = call.input_count + call.outputs.size();
  for (const Location& operand :
       std::span(schedule.locations).subspan(call.first_location, count)) {
    if (operand.area == Location::Area::Arena) mark(arena + operand.index, operand.bytes);
  }
  mark(arena + call.scratch_offset, call.workload->scratch_bytes());
}

}  // namespace

void* HeldOutputs::place(size_t index, const TensorInfo& info) {
  if (index >= tensors.size()) {
    buffers_.resize(index + 1);
    tensors.resize(index + 1);
  }
  tensors[index] = buffers_[index].tensor(info);
  return tensors[index].data();
}

Frame::Stage::Stage() = default;
Frame::Stage::~Stage() = default;

void Frame::report(std::vector<Report>& reports, const PlanContext& context) const {
  for (const auto& stage : std::span(stages).first(stages_used)) {
    reports.push_back(report_plan(*stage->plan, context));
    const std::optional<Continuation>& next = stage->plan->continuation;
    if (!next || !next->loop || !stage->loop) continue;
    reports.back().layers.push_back(report_loop(*next->loop));
    stage->loop->condition.report(reports, context);
    stage->loop->body.report(reports, context);
  }
}

PlanRunner::PlanRunner(ModelImpl& model, StageObserver observer)
    : model_(model),
      observer_(std::move(observer)),
      threads_(static_cast<int>(model.context().threads)) {}

void PlanRunner::begin_run(const RunOptions& options) {
  options_ = &options;
  callers_mode_ = current_float_mode();
  depth_ = 0;
  if (options.timeout_seconds > 0) started_ = Clock::now();
}

void PlanRunner::run(const Program& program, Frame& frame, std::span<const Tensor> inputs,
                     OutputSink& sink) {
  const size_t outer_depth = depth_;
  frame.stages_used = 0;
  for (const Program* next = &program;;) {
    if (frame.stages_used == frame.stages.size())
      frame.stages.push_back(std::make_unique<Frame::Stage>());
    Frame::Stage& stage = *frame.stages[frame.stages_used];
    const Plan& plan = current_plan(*next, stage, inputs);
    ++frame.stages_used;
    if (!plan.blockers.empty()) throw UnsupportedModel(plan.blockers);
    if (observer_) observer_(stage.plan, inputs);
    if (!plan.continuation) {
      run_schedule(plan, inputs, sink);
      depth_ = outer_depth;
      return;
    }
    if (++depth_ > kMostStages) {
      throw LimitExceeded(
          fmt::format("the run waits for its own values more than {} times", kMostStages));
    }

    run_schedule(plan, inputs, stage.outputs);
    const auto outputs = std::span(stage.outputs.tensors).first(plan.outputs.size());
    stage.values.assign(inputs.begin(), inputs.end());
    stage.values.insert(stage.values.end(), outputs.begin(), outputs.end());
    if (const std::optional<Loop>& loop = plan.continuation->loop) {
      if (!stage.loop) stage.loop = std::make_unique<LoopFrame>();
      run_loop(*this, *loop, *stage.loop, stage.values);
    }
    stage.next_inputs.clear();
    for (const size_t index : plan.continuation->arguments) {
      stage.next_inputs.push_back(stage.values[index]);
    }
    inputs = stage.next_inputs;
    next = plan.continuation->program.get();
  }
}

std::shared_ptr<const Plan> PlanRunner::first_plan(const Program& program,
                                                   std::span<const Tensor> inputs) {
  ModelImpl::make_key(key_, program, inputs);
  return model_.plan(program, inputs, key_, depth_);
}

void PlanRunner::start_afresh(Frame& frame) {
  frame = {};
  arena_ = {};
  planned_layers_ = 0;
  depth_ = 0;
  model_.forget_plans();
}

void PlanRunner::throw_if_cancelled() const {
  if (options_->cancelled) {
    const ScopedFloatMode mode(callers_mode_);
    if (options_->cancelled()) throw Cancelled("the run was cancelled");
  }
  const double timeout = options_->timeout_seconds;
  if (timeout > 0 && std::chrono::duration<double>(Clock::now() - started_).count() > timeout) {
    throw Cancelled(fmt::format("the run took longer than {} seconds", timeout));
  }
}

const Plan& PlanRunner::current_plan(const Program& program, Frame::Stage& stage,
                                     std::span<const Tensor> inputs) {
  if (stage.plan && model_.is_fixed() && &program == &model_.main()) return *stage.plan;
  ModelImpl::make_key(key_, program, inputs);
  if (!stage.plan || key_ != stage.key) {
    const MemoryScope scope(&memory_);
    std::shared_ptr<const Plan> plan = model_.plan(program, inputs, key_, depth_);
    stage.key.reserve(key_.size());  // Nothing may fail once the layers are counted.
    count_layers(stage.plan.get(), *plan);
    stage.key = key_;
    stage.plan = std::move(plan);
  }
  return *stage.plan;
}

/// Each stage carries all that follows it, and each loop has its own plans of its body.
void PlanRunner::count_layers(const Plan* dropped, const Plan& added) {
  const size_t others = planned_layers_ - (dropped != nullptr ? dropped->count_layers() : 0);
  const size_t total = others + added.count_layers();
  if (others > 0 && total > limits().layers) {
    exceed(fmt::format("the plans for the run's stages and loops hold {} layers or more", total),
           "layers", limits().layers);
  }
  planned_layers_ = total;
}

/// Places the outputs, and returns the arena.
std::byte* PlanRunner::reserve_memory(const Plan& plan, OutputSink& sink) {
  const MemoryScope scope(&memory_);
  std::byte* const arena = arena_.reserve(plan.schedule.arena_bytes);
  outputs_.resize(plan.outputs.size());
  for (size_t index = 0; index < outputs_.size(); ++index) {
    outputs_[index] = sink.place(index, plan.outputs[index]);
  }
  return arena;
}

void PlanRunner::run_schedule(const Plan& plan, std::span<const Tensor> inputs, OutputSink& sink) {
  const Schedule& schedule = plan.schedule;
  std::byte* const arena = reserve_memory(plan, sink);
  const auto address = [&](const Location& location) -> const void* {
    switch (location.area) {
      case Location::Area::Arena:
        return arena + location.index;
      case Location::Area::Input:
        return inputs[location.index].data();
      case Location::Area::Output:
        return outputs_[location.index];
      case Location::Area::Constant:
        return schedule.constants[location.index].data();
      case Location::Area::Nowhere:
        break;
    }
    return nullptr;
  };
  addresses_.resize(schedule.locations.size());
  for (size_t index = 0; index < addresses_.size(); ++index) {
    addresses_[index] = const_cast<void*>(address(schedule.locations[index]));
  }

  poison(arena, schedule.arena_bytes);
  // Changing the mode stalls the processor, so it lasts until a workload needs another. After a
  // failure, `api_call` restores it.
  FloatMode mode = FloatMode::Standard;
  for (const Call& call : schedule.calls) {
    throw_if_cancelled();
    if (call.mode != mode) set_float_mode(mode = call.mode);
    if constexpr (kPoisons) mark_operands(schedule, call, arena, unpoison);
    run_call(plan, call, arena);
    if constexpr (kPoisons) mark_operands(schedule, call, arena, poison);
  }
  if (mode != FloatMode::Standard) set_float_mode(FloatMode::Standard);
  for (const OutputCopy& copy : schedule.copies) {
    const size_t bytes = plan.outputs[copy.output].bytes();
    if (bytes > 0) std::memcpy(outputs_[copy.output], address(copy.from), bytes);
  }
}

void PlanRunner::run_call(const Plan& plan, const Call& call, std::byte* arena) {
  void* const* const first = addresses_.data() + call.first_location;
  const RunContext context{{first, call.input_count},
                           {first + call.input_count, call.outputs.size()},
                           arena + call.scratch_offset,
                           threads_};
  const Clock::time_point start = options_->observer ? Clock::now() : Clock::time_point();
  try {
    const auto turn =
        call.turn != nullptr ? std::unique_lock(*call.turn) : std::unique_lock<std::mutex>();
    call.workload->run(context);
  } catch (const Cancelled&) {
    throw;
  } catch (const Error&) {
    const WorkloadReport report = report_workload(plan, call.step);
    // Only the backend knows where in a whole region it failed, and its message says so.
    const bool is_region = report.type == PreCompiled::layer_type().name;
    rethrow_with_context(is_region ? report.backend
                                   : describe_layer(report.layers[0], report.type));
  }
  if (!options_->observer) return;
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  std::vector<Tensor> outputs;
  for (size_t slot = 0; slot < call.outputs.size(); ++slot) {
    outputs.push_back(Tensor::borrow(call.outputs[slot], context.outputs[slot]));
  }
  const WorkloadReport report = report_workload(plan, call.step);
  const WorkloadRun done{report, elapsed.count(), outputs};
  const ScopedFloatMode mode(callers_mode_);
  options_->observer(done);
}

}  // namespace lamina
