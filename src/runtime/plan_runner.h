#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "core/float_mode.h"
#include "lamina/session.h"
#include "runtime/devices.h"
#include "runtime/frame.h"
#include "runtime/model_impl.h"
#include "runtime/sequences.h"

namespace lamina {

/// Runs blocks for one session, planning each as its arguments become known. It must outlive the
/// frames that it has been given.
class PlanRunner {
 public:
  /// Called with each plan that is about to run its workloads, and its arguments.
  using PlanObserver = std::function<void(const std::shared_ptr<const Plan>&, Arguments)>;

  /// Without `threads`, it has a pool of its own.
  explicit PlanRunner(ModelImpl& model, PlanObserver observer = {},
                      std::shared_ptr<ThreadPool> threads = nullptr);

  /// Starts the clock. `options` must last until the next call; its callbacks get the float mode
  /// that this is called in.
  void begin_run(const RunOptions& options);
  /// Returns or throws only once no device has any work left.
  void run_to_end(Block& block, Frame& frame, Arguments arguments, OutputSink& sink);
  void run(Block& block, Frame& frame, Arguments arguments, OutputSink& sink);

  void throw_if_cancelled() const;
  /// Frees all that earlier runs have left, in the session's outermost frame and in the model.
  void start_afresh(Frame& frame);
  Devices& devices() { return devices_; }
  const PlanContext& context() const { return model_.context(); }
  const Limits& limits() const { return context().limits; }
  const MemoryBudget& memory() const { return memory_; }
  SequenceStore& sequences() { return sequences_; }

 private:
  using Clock = std::chrono::steady_clock;

  void change_plan(Block& block, Frame& frame, Arguments arguments);
  std::byte* reserve_memory(const Plan& plan, Arguments arguments, OutputSink& sink);
  void run_schedule(Frame& frame, Arguments arguments, OutputSink& sink);
  void run_call(const Devices::Ports& ports, const Call& call, DeviceLink* link);
  void observe_call(Frame& frame, const Devices::Ports& ports, const Call& call, DeviceLink* link);

  ModelImpl& model_;
  PlanObserver observer_;
  std::shared_ptr<ThreadPool> threads_;
  MemoryBudget memory_ = model_.context().memory.remainder();
  /// In all the plans that the session's frames hold.
  size_t planned_layers_ = 0;
  Buffer arena_;
  Devices devices_{model_.context()};
  SequenceStore sequences_;
  std::string key_;
  std::vector<void*> outputs_;
  std::vector<void*> addresses_;
  const RunOptions* options_ = nullptr;
  FloatMode callers_mode_{};
  Clock::time_point started_;
  /// Routines that are under way.
  size_t depth_ = 0;
};

}  // namespace lamina
