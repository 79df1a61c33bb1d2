#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/float_mode.h"
#include "lamina/session.h"
#include "runtime/buffer.h"
#include "runtime/model_impl.h"

namespace lamina {

/// Says where a program's outputs go, once their shapes are known.
class OutputSink {
 public:
  virtual ~OutputSink() = default;
  virtual void* place(size_t index, const TensorInfo& info) = 0;
};

/// Outputs that stay within the session.
class HeldOutputs final : public OutputSink {
 public:
  void* place(size_t index, const TensorInfo& info) override;

  /// Entries past the last program's outputs are stale.
  std::vector<Tensor> tensors;

 private:
  std::vector<Buffer> buffers_;
};

struct LoopFrame;

/// What a session keeps between runs of one program: for each stage, its last plan and the tensors
/// that it hands on.
struct Frame {
  struct Stage {
    Stage();
    ~Stage();

    std::string key;
    std::shared_ptr<const Plan> plan;
    HeldOutputs outputs;
    std::vector<Tensor> values;
    std::vector<Tensor> next_inputs;
    std::unique_ptr<LoopFrame> loop;
  };

  std::vector<std::unique_ptr<Stage>> stages;
  /// How many of them the last run went through.
  size_t stages_used = 0;

  /// Appends the reports of the plans that the last run followed.
  void report(std::vector<Report>& reports, const PlanContext& context) const;
};

/// Runs programs for one session, stage by stage, planning each as its inputs become known.
class PlanRunner {
 public:
  /// Called with each plan that is about to run, and its inputs.
  using StageObserver =
      std::function<void(const std::shared_ptr<const Plan>&, std::span<const Tensor>)>;

  explicit PlanRunner(ModelImpl& model, StageObserver observer = {});

  /// Starts the clock. `options` must last until the next call; its callbacks get the float mode
  /// that this is called in.
  void begin_run(const RunOptions& options);
  void run(const Program& program, Frame& frame, std::span<const Tensor> inputs, OutputSink& sink);

  /// The plan for a program's first stage.
  std::shared_ptr<const Plan> first_plan(const Program& program, std::span<const Tensor> inputs);
  void throw_if_cancelled() const;
  /// Frees all that earlier runs have left, in the session's only frame and in the model's cache.
  void start_afresh(Frame& frame);
  const Limits& limits() const { return model_.context().limits; }
  const MemoryBudget& memory() const { return memory_; }

 private:
  using Clock = std::chrono::steady_clock;

  const Plan& current_plan(const Program& program, Frame::Stage& stage,
                           std::span<const Tensor> inputs);
  void count_layers(const Plan* dropped, const Plan& added);
  std::byte* reserve_memory(const Plan& plan, OutputSink& sink);
  void run_schedule(const Plan& plan, std::span<const Tensor> inputs, OutputSink& sink);
  void run_call(const Plan& plan, const Call& call, std::byte* arena);

  ModelImpl& model_;
  StageObserver observer_;
  ThreadPool threads_;
  MemoryBudget memory_ = model_.context().memory.remainder();
  /// In all the plans that the session's frames hold.
  size_t planned_layers_ = 0;
  Buffer arena_;
  std::string key_;
  std::vector<void*> outputs_;
  std::vector<void*> addresses_;
  const RunOptions* options_ = nullptr;
  FloatMode callers_mode_{};
  Clock::time_point started_;
  /// Stages that are under way, those of enclosing loops included.
  size_t depth_ = 0;
};

}  // namespace lamina
