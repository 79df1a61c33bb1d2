#include "runtime/planned_turns.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "plan/loop_planner.h"
#include "runtime/loop.h"
#include "runtime/stacked.h"

namespace lamina {
namespace {

/// A batch has at most so many turns, and reads about so many bytes, so that it stays in cache.
constexpr int64_t kMostBatchTurns = 128;
constexpr size_t kBatchBytes = size_t{256} * 1024;
/// Beyond any counter that a plan follows.
constexpr int64_t kEndless = 8 * kLargestIndex;

/// How often `step` can be taken from `start` before it is outside `low` to `high`.
int64_t steps_within(int64_t start, int64_t step, int64_t low, int64_t high) {
  if (start < low || start > high) return 0;
  if (step == 0) return kEndless;
  return ((step > 0 ? high - start : start - low) / std::abs(step)) + 1;
}

/// `unit_axes` axes of extent 1 take the place of the first.
TensorInfo row_info(const TensorInfo& whole, size_t unit_axes) {
  Shape shape;
  for (size_t axis = 0; axis < unit_axes; ++axis) shape.push_back(1);
  for (const int64_t extent : whole.shape.extents().subspan(1)) shape.push_back(extent);
  return whole.with_shape(shape);
}

const std::byte* moved_by(const void* data, ptrdiff_t bytes) {
  return static_cast<const std::byte*>(data) + bytes;
}

class PlannedTurns {
 public:
  PlannedTurns(PlanRunner& runner, const Instruction& loop, InstructionFrame& frame)
      : runner_(runner),
        loop_(loop),
        frame_(frame),
        parts_(*frame.parts),
        plan_(*parts_.plan),
        values_(parts_.values) {
    std::ranges::copy(frame.arguments, values_.begin());
  }

  LoopProgress take() {
    if (!count_turns()) return {};
    if (limit_ == 0 || !goes_on()) return {0, true};
    call(plan_.setup, parts_.setup);
    for (const auto* rows : {&plan_.reads, &plan_.writes}) {
      for (const LoopPlan::Row& row : *rows) cover(row);
    }
    if (covered_ == 0) return {};
    begin();
    bool has_ended = false;
    while (!has_ended && turn_ < covered_ && (turn_ < batch_end_ || run_batch()) && take_turn() &&
           is_alike_)
      has_ended = turn_ == limit_ || !goes_on();
    std::copy_n(values_.begin(), loop_.carried, frame_.arguments.begin());
    return {turn_, has_ended};
  }

 private:
  int64_t first_value(uint32_t argument) const {
    const Argument& given = frame_.arguments[argument];
    return given.info->type == DataType::Int32 ? *static_cast<const int32_t*>(given.data())
                                               : *static_cast<const int64_t*>(given.data());
  }
  /// `kEndless` stands for any greater size.
  int64_t first_value(const Affine& value) const {
    const auto bounded = [](int64_t x) { return std::clamp(x, -kEndless, kEndless); };
    return (value.sign != 0 ? value.sign * bounded(first_value(value.argument)) : 0) +
           bounded(value.offset);
  }

  /// Returns false if the limits cannot be worked out.
  bool count_turns() {
    for (uint32_t argument = 0; argument < loop_.carried; ++argument) {
      if (const int64_t step = plan_.increments[argument]; step != 0) {
        // The condition also reads its value after the last turn.
        const int64_t steps =
            steps_within(first_value(argument), step, -kLargestIndex, kLargestIndex);
        covered_ = std::min(covered_, steps - 1);
      }
    }
    const auto is_small = [&](const Affine& value) {
      return value.sign == 0 || std::abs(first_value({value.argument, 1, 0})) <= kLargestIndex;
    };
    for (const LoopPlan::Limit& limit : plan_.limits) {
      if (!is_small(limit.lesser) || !(limit.is_plain || is_small(limit.greater))) return false;
      const int64_t gap = first_value(limit.greater) - first_value(limit.lesser);
      const int64_t change = plan_.change(limit.greater) - plan_.change(limit.lesser);
      if (gap <= 0 || change < 0) limit_ = std::min(limit_, steps_within(gap, change, 1, gap));
    }
    covered_ = std::min(covered_, limit_);
    return covered_ >= 0;
  }

  bool goes_on() {
    runner_.throw_if_cancelled();
    if (!plan_.asks_condition)
      return std::ranges::all_of(plan_.flags,
                                 [&](uint32_t flag) { return is_true(values_[flag]); });
    runner_.run(*loop_.blocks[0], frame_.blocks[0],
                std::span(values_).first(frame_.arguments.size()), frame_.verdict);
    return is_true(frame_.verdict[0]);
  }

  HeldOutputs& run(const LoopPlan::Stage& stage, LoopFrame::Stage& held, size_t side) {
    held.arguments.resize(stage.inputs.size());
    for (size_t slot = 0; slot < stage.inputs.size(); ++slot)
      held.arguments[slot] = values_[stage.inputs[slot]];
    if (stage.block) runner_.run(*stage.block, held.frame, held.arguments, held.outputs[side]);
    return held.outputs[side];
  }
  void call(const LoopPlan::Stage& stage, LoopFrame::Stage& held) {
    const HeldOutputs& outputs = run(stage, held, 0);
    for (size_t slot = 0; slot < stage.outputs.size(); ++slot)
      values_[stage.outputs[slot]] = outputs[slot];
  }

  void cover(const LoopPlan::Row& row) {
    const int64_t last = values_[row.whole].info->shape[0] - 1;
    covered_ =
        std::min(covered_, steps_within(first_value(row.index), plan_.change(row.index), 0, last));
  }

  static Argument aim(LoopFrame::Cursor& cursor, const Argument& whole, size_t unit_axes,
                      int64_t first, int64_t step) {
    cursor.info = row_info(*whole.info, unit_axes);
    const auto bytes = static_cast<ptrdiff_t>(cursor.info.bytes());
    // With one row, the step is never taken, and may be too long to count in bytes.
    cursor.stride = std::abs(step) < whole.info->shape[0] ? step * bytes : 0;
    return {&cursor.info, moved_by(whole.data(), first * bytes)};
  }

  void begin() {
    for (uint32_t argument = 0; argument < loop_.carried; ++argument) {
      if (plan_.increments[argument] == 0) continue;
      std::memcpy(&parts_.counters[argument], values_[argument].data(),
                  values_[argument].info->bytes());
      values_[argument] = {values_[argument].info, &parts_.counters[argument]};
    }
    for (const LoopPlan::Row& row : plan_.reads) {
      values_[row.part] = aim(parts_.cursors[row.part], values_[row.whole], row.unit_axes,
                              first_value(row.index), plan_.change(row.index));
    }
    const MemoryScope scope(&runner_.memory());
    for (size_t index = 0; index < plan_.writes.size(); ++index) {
      const LoopPlan::Row& row = plan_.writes[index];
      Argument& whole = values_[row.whole];
      void* const copy = parts_.written.place(index, *whole.info);
      if (whole.info->bytes() > 0) std::memcpy(copy, whole.data(), whole.info->bytes());
      whole = {whole.info, copy};
      parts_.targets[index] = row_info(*whole.info, row.unit_axes);
    }
  }

  /// Returns false if it has not given a row for each turn.
  bool run_batch() {
    size_t bytes = 1;
    for (const LoopPlan::Stack& stack : plan_.batch_inputs)
      bytes += values_[stack.part].info->bytes();
    const int64_t most =
        std::clamp<int64_t>(static_cast<int64_t>(kBatchBytes / bytes), 1, kMostBatchTurns);
    const int64_t turns = plan_.batch.block ? std::min(covered_ - turn_, most) : covered_;
    batch_end_ = turn_ + turns;
    if (!plan_.batch.block) return true;
    for (const LoopPlan::Stack& stack : plan_.batch_inputs) {
      const LoopFrame::Cursor& row = parts_.cursors[stack.part];
      TensorInfo& info = parts_.cursors[stack.whole].info;
      Shape shape{turns};
      for (const int64_t extent : row.info.shape) shape.push_back(extent);
      info = row.info.with_shape(shape);
      values_[stack.whole] = {&info, moved_by(values_[stack.part].address,
                                              stack.direction < 0 ? (turns - 1) * row.stride : 0)};
    }
    call(plan_.batch, parts_.batch);
    return std::ranges::all_of(plan_.batch_outputs, [&](const LoopPlan::Stack& stack) {
      const Argument& whole = values_[stack.whole];
      if (whole.info->shape.rank() == 0 || whole.info->shape[0] != turns) return false;
      values_[stack.part] = aim(parts_.cursors[stack.part], whole, 0,
                                stack.direction < 0 ? turns - 1 : 0, stack.direction);
      return true;
    });
  }

  /// Returns false, and has changed nothing, if a row to be written has another shape.
  bool take_turn() {
    const HeldOutputs& outputs = run(plan_.step, parts_.step, static_cast<size_t>(turn_ % 2));
    const size_t states = plan_.states.size();
    const size_t writes = plan_.writes.size();
    for (size_t index = 0; index < writes; ++index) {
      if (*outputs[states + index].info != parts_.targets[index]) return false;
    }
    for (size_t index = 0; index < states; ++index) {
      values_[plan_.states[index]] = outputs[index];
      is_alike_ &= *outputs[index].info == *frame_.arguments[plan_.states[index]].info;
    }
    for (size_t index = 0; index < writes; ++index)
      write_row(plan_.writes[index], outputs[states + index]);
    for (size_t index = 0; index < frame_.stacked.size(); ++index)
      append_item(frame_.stacked[index], outputs[states + writes + index], turn_, runner_);
    move_on();
    return true;
  }

  void write_row(const LoopPlan::Row& row, const Argument& part) {
    const size_t bytes = part.info->bytes();
    const int64_t index = first_value(row.index) + (turn_ * plan_.change(row.index));
    // `begin` has made the whole the frame's own.
    auto* const whole = static_cast<std::byte*>(const_cast<void*>(values_[row.whole].address));
    if (bytes > 0) std::memcpy(whole + (static_cast<size_t>(index) * bytes), part.data(), bytes);
  }

  void move_on() {
    ++turn_;
    for (uint32_t argument = 0; argument < loop_.carried; ++argument) {
      if (plan_.increments[argument] == 0) continue;
      const int64_t wide = first_value(argument) + (turn_ * plan_.increments[argument]);
      const auto narrow = static_cast<int32_t>(wide);
      if (values_[argument].info->type == DataType::Int32) {
        std::memcpy(&parts_.counters[argument], &narrow, sizeof(narrow));
      } else {
        parts_.counters[argument] = wide;
      }
    }
    const auto advance = [&](uint32_t part) {
      values_[part].address = moved_by(values_[part].address, parts_.cursors[part].stride);
    };
    if (turn_ < covered_) std::ranges::for_each(plan_.reads, advance, &LoopPlan::Row::part);
    if (turn_ < batch_end_)
      std::ranges::for_each(plan_.batch_outputs, advance, &LoopPlan::Stack::part);
  }

  PlanRunner& runner_;
  const Instruction& loop_;
  InstructionFrame& frame_;
  LoopFrame& parts_;
  const LoopPlan& plan_;
  std::span<Argument> values_;
  /// The turns that the loop's limits allow, and how many of those the plan is right for.
  int64_t limit_ = kEndless;
  int64_t covered_ = kEndless - 1;
  int64_t turn_ = 0;
  int64_t batch_end_ = 0;
  /// Whether the states still have the shapes that they started with.
  bool is_alike_ = true;
};

std::unique_ptr<LoopFrame> frame_for(std::shared_ptr<const LoopPlan> plan) {
  auto parts = std::make_unique<LoopFrame>();
  parts->values.resize(plan->value_count);
  parts->cursors.resize(plan->value_count);
  parts->counters.resize(plan->increments.size());
  parts->targets.resize(plan->writes.size());
  parts->plan = std::move(plan);
  return parts;
}

}  // namespace

LoopProgress take_planned_turns(PlanRunner& runner, const Instruction& loop,
                                InstructionFrame& frame) {
  if (!loop.planner) return {};
  std::shared_ptr<const LoopPlan> plan = loop.planner->plan(frame.arguments, runner.context());
  if (!plan) return {};
  if (!frame.parts || frame.parts->plan != plan) frame.parts = frame_for(std::move(plan));
  return PlannedTurns(runner, loop, frame).take();
}

}  // namespace lamina
