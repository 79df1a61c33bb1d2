#pragma once

// What a session keeps from one run to the next, so that a steady run allocates nothing.

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "lamina/report.h"
#include "plan/input_pattern.h"
#include "plan/loop_plan.h"
#include "plan/plan.h"
#include "runtime/buffer.h"

namespace lamina {

/// Says where a block's outputs go, once their shapes are known.
class OutputSink {
 public:
  virtual ~OutputSink() = default;
  /// `extendable` is null, or the address of an input, which the output may have as well.
  virtual void* place(size_t index, const TensorInfo& info, const void* extendable) = 0;
  /// Lets an output that has been placed stay on a device; null if it must reach the host.
  virtual Residence* keep(size_t /*index*/) { return nullptr; }
};

/// Outputs that stay within the session.
class HeldOutputs final : public OutputSink {
 public:
  void* place(size_t index, const TensorInfo& info, const void* /*extendable*/) override {
    return place(index, info);
  }
  void* place(size_t index, const TensorInfo& info);
  /// Describes an output whose values lie elsewhere.
  void refer(size_t index, const Argument& value);
  Residence* keep(size_t index) override;

  /// It lasts until an output is next placed or referred to.
  Argument operator[](size_t index) const {
    return {&slots_[index].info, slots_[index].data, slots_[index].residence};
  }

 private:
  struct Slot {
    TensorInfo info;
    const void* data = nullptr;
    Residence* residence = nullptr;
    Buffer buffer;
    std::unique_ptr<Residence> own_residence;
  };

  Slot& slot(size_t index, const TensorInfo& info);

  std::vector<Slot> slots_;
};

/// A frame's part in a session's count of layers.
class LayerShare {
 public:
  LayerShare() = default;
  LayerShare(size_t& total, size_t layers) : total_(&total), layers_(layers) { total += layers; }
  LayerShare(LayerShare&& other) noexcept { *this = std::move(other); }
  LayerShare& operator=(LayerShare&& other) noexcept;
  ~LayerShare();

  size_t layers() const { return layers_; }

 private:
  size_t* total_ = nullptr;
  size_t layers_ = 0;
};

struct InstructionFrame;

/// For one place from which a block is called.
struct Frame {
  /// Whether `plan` was made for these.
  bool fits(Arguments arguments) const;
  void adopt(std::shared_ptr<const Plan> other, Arguments arguments);
  /// Of a plan that is no routine.
  const Description& description(const PlanContext& context);
  /// Appends the reports of the plans that the last call followed.
  void report(std::vector<Report>& reports, const PlanContext& context) const;

  std::shared_ptr<const Plan> plan;
  std::vector<TensorInfo> infos;
  std::string deciding_values;
  std::shared_ptr<const Description> described;
  LayerShare share;
  /// Whether the last run of the routine around it has called it.
  bool was_called = false;

  // For a routine:
  std::vector<Argument> values;
  std::vector<InstructionFrame> instructions;
  /// How many of them the last call came to.
  size_t reached = 0;
};

/// One of a loop's further outputs, over the turns so far.
struct Stacked {
  TensorInfo item;
  std::vector<std::byte> bytes;
  MemoryBudget::Charge charge;
};

/// For a loop that has been taken apart.
struct LoopFrame {
  struct Stage {
    Frame frame;
    std::vector<Argument> arguments;
    /// The step reads one turn's outputs while it writes the next's.
    std::array<HeldOutputs, 2> outputs;
  };
  /// A value that is a row of some tensor, and moves on by so many bytes in each turn.
  struct Cursor {
    TensorInfo info;
    ptrdiff_t stride;
  };

  std::shared_ptr<const LoopPlan> plan;
  Stage setup;
  Stage batch;
  Stage step;
  std::vector<Argument> values;
  /// By value; only rows and their stacks have one.
  std::vector<Cursor> cursors;
  /// By argument: a counter's value, in its own type.
  std::vector<int64_t> counters;
  /// The tensors whose rows are replaced, and what such a row must be.
  HeldOutputs written;
  std::vector<TensorInfo> targets;
};

struct InstructionFrame {
  std::array<Frame, 2> blocks;
  std::vector<Argument> arguments;
  HeldOutputs outputs;

  // For a loop:
  std::unique_ptr<LoopFrame> parts;
  HeldOutputs verdict;
  /// The body reads one turn's outputs while it writes the next's.
  std::array<HeldOutputs, 2> turns;
  std::vector<Stacked> stacked;
  /// The body's outputs if it takes no turn, and the arguments that they were worked out for.
  std::vector<TensorInfo> untaken_outputs;
  std::vector<TensorInfo> untaken_arguments;
};

}  // namespace lamina
