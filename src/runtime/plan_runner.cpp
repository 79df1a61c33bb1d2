#include "runtime/plan_runner.h"

#include <cstring>

#include "core/checked.h"
#include "core/errors.h"
#include "core/poison.h"
#include "lamina/layer_type.h"
#include "lamina/layers/structural.h"
#include "plan/reporting.h"
#include "runtime/routine_run.h"

namespace lamina {
namespace {

/// A routine has routines within it for its branches and loops, and wherever binding could not see
/// past an operator. This bounds that recursion.
constexpr size_t kMostNestedRoutines = 512;

/// Applies `mark` to each part of the arena that `call` may touch.
[[maybe_unused]] void mark_operands(const Plan& plan, const Call& call, const std::byte* arena,
                                    void (*mark)(const void*, size_t)) {
  const size_t count = call.input_count + call.output_count;
  for (const Location& operand :
       std::span(plan.schedule->locations).subspan(call.first_location, count)) {
    if (operand.area == Location::Area::Arena) mark(arena + operand.index, operand.bytes);
  }
  mark(arena + call.scratch_offset, plan.works[call.step].workload->scratch_bytes());
}

}  // namespace

PlanRunner::PlanRunner(ModelImpl& model, PlanObserver observer, std::shared_ptr<ThreadPool> threads)
    : model_(model), observer_(std::move(observer)), threads_(std::move(threads)) {
  const size_t planned = model.context().threads;
  if (!threads_) threads_ = std::make_shared<ThreadPool>(static_cast<int>(planned));
  if (threads_->size() != planned) {
    throw InvalidArgument(fmt::format("the pool has {} threads, but the model is planned for {}",
                                      threads_->size(), planned));
  }
}

void PlanRunner::begin_run(const RunOptions& options) {
  options_ = &options;
  callers_mode_ = current_float_mode();
  depth_ = 0;
  sequences_.clear();
  if (options.timeout_seconds > 0) started_ = Clock::now();
}

void PlanRunner::run_to_end(Block& block, Frame& frame, Arguments arguments, OutputSink& sink) {
  try {
    run(block, frame, arguments, sink);
    devices_.wait();
  } catch (...) {
    devices_.abandon();
    throw;
  }
}

void PlanRunner::run(Block& block, Frame& frame, Arguments arguments, OutputSink& sink) {
  if (!frame.fits(arguments)) change_plan(block, frame, arguments);
  frame.was_called = true;
  const Plan& plan = *frame.plan;
  if (!plan.blockers.empty()) throw UnsupportedModel(plan.blockers);
  if (!plan.routine) {
    if (observer_) observer_(frame.plan, arguments);
    return run_schedule(frame, arguments, sink);
  }
  if (++depth_ > kMostNestedRoutines) {
    throw LimitExceeded(
        fmt::format("the run has to stop for its own values within more than {} other such stops",
                    kMostNestedRoutines));
  }
  run_routine(*this, frame, arguments, sink);
  --depth_;
}

void PlanRunner::start_afresh(Frame& frame) {
  frame = {};
  arena_ = {};
  devices_.free_buffers();
  sequences_ = {};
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

void PlanRunner::change_plan(Block& block, Frame& frame, Arguments arguments) {
  const MemoryScope scope(&memory_);
  std::shared_ptr<const Plan> plan = block.plan(arguments, key_, context());
  // Each place that calls a graph has its own plan of it.
  const size_t others = planned_layers_ - frame.share.layers();
  const size_t layers = plan->layers;
  if (others > 0 && others + layers > limits().layers) {
    exceed(fmt::format("the plans for the run's branches and loops hold {} layers or more",
                       others + layers),
           "layers", limits().layers);
  }
  // The old plan's workloads may go with it, and must not be in a queue then.
  if (frame.plan) devices_.wait();
  frame.adopt(std::move(plan), arguments);
  frame.share = {planned_layers_, layers};
}

/// Places the outputs, and returns the arena.
std::byte* PlanRunner::reserve_memory(const Plan& plan, Arguments arguments, OutputSink& sink) {
  const MemoryScope scope(&memory_);
  std::byte* const arena = arena_.reserve(plan.schedule->arena_bytes);
  outputs_.assign(plan.outputs.size(), nullptr);
  for (const auto& [step, input, output] : plan.schedule->successions) {
    const Workload* const workload = plan.works[step].workload.get();
    if (workload != nullptr && workload->extends_input())
      outputs_[output] = const_cast<void*>(arguments[input].data());
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    outputs_[index] = sink.place(index, plan.outputs[index], outputs_[index]);
  }
  return arena;
}

void PlanRunner::run_schedule(Frame& frame, Arguments arguments, OutputSink& sink) {
  const Plan& plan = *frame.plan;
  const Schedule& schedule = *plan.schedule;
  std::byte* const arena = reserve_memory(plan, arguments, sink);
  const Devices::Ports ports{plan, arguments, sink, outputs_, arena};
  addresses_.resize(schedule.locations.size());
  for (size_t index = 0; index < addresses_.size(); ++index)
    addresses_[index] = const_cast<void*>(ports.address(schedule.locations[index]));
  for (const OutputCopy& copy : schedule.copies) ports.address(copy.from);

  // A device goes on using the arena after its call.
  const bool has_devices = !schedule.device_tensors.empty();
  has_devices ? devices_.begin(ports) : poison(arena, schedule.arena_bytes);
  // Changing the mode stalls the processor, so it lasts until a workload needs another. After a
  // failure, `api_call` restores it.
  FloatMode mode = FloatMode::Standard;
  for (const Call& call : schedule.calls) {
    const Work& work = plan.works[call.step];
    if (!work.workload && !call.is_on_device) continue;
    throw_if_cancelled();
    if (work.mode != mode) set_float_mode(mode = work.mode);
    if (kPoisons && !has_devices) mark_operands(plan, call, arena, unpoison);
    DeviceLink* const link = devices_.turn_to(call);
    options_->observer ? observe_call(frame, ports, call, link) : run_call(ports, call, link);
    if (kPoisons && !has_devices) mark_operands(plan, call, arena, poison);
  }
  if (mode != FloatMode::Standard) set_float_mode(FloatMode::Standard);
  devices_.settle();
  for (const OutputCopy& copy : schedule.copies) {
    const size_t bytes = plan.outputs[copy.output].bytes();
    if (bytes > 0) std::memcpy(outputs_[copy.output], ports.address(copy.from), bytes);
  }
}

void PlanRunner::run_call(const Devices::Ports& ports, const Call& call, DeviceLink* link) {
  const std::span operands =
      std::span(addresses_).subspan(call.first_location, call.input_count + call.output_count);
  try {
    if (call.is_on_device) devices_.prepare(ports, call, operands);
    if (const Workload* workload = ports.plan.works[call.step].workload.get()) {
      workload->run({{operands.data(), call.input_count},
                     operands.last(call.output_count),
                     ports.arena + call.scratch_offset,
                     *threads_,
                     link != nullptr ? link->enter() : nullptr});
    }
    if (call.is_on_device) devices_.download(ports, call);
  } catch (const Cancelled&) {
    throw;
  } catch (const Error&) {
    // Its names are those of the plan that it was derived from.
    const WorkloadReport report = report_workload(*ports.plan.description, call.step);
    // Only the backend knows where in a whole region it failed, and its message says so.
    const bool is_region = report.type == PreCompiled::layer_type().name;
    rethrow_with_context(is_region ? report.backend
                                   : describe_layer(report.layers[0], report.type));
  }
}

void PlanRunner::observe_call(Frame& frame, const Devices::Ports& ports, const Call& call,
                              DeviceLink* link) {
  Traffic traffic;
  std::vector<DeviceTiming> timings;
  if (link != nullptr) link->begin_observing();
  const Clock::time_point start = Clock::now();
  run_call(ports, call, link);
  if (link != nullptr) timings = link->end_observing(traffic);
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();

  const Description& description = frame.description(context());
  std::vector<Tensor> outputs;
  for (const TensorId output : description.steps[call.step].outputs) {
    const TensorInfo& info = description.graph.info(output);
    void* const data = addresses_[call.first_location + call.input_count + outputs.size()];
    outputs.push_back(call.is_on_device ? link->copy_of(info, *static_cast<DeviceBuffer*>(data))
                                        : Tensor::borrow(info, data));
  }
  const WorkloadReport report = report_workload(description, call.step);
  const ScopedFloatMode mode(callers_mode_);
  options_->observer({report, seconds, outputs, traffic, timings});
}

}  // namespace lamina
