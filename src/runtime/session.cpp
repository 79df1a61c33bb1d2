#include "lamina/session.h"

#include <algorithm>
#include <functional>

#include "core/checked.h"
#include "core/float_mode.h"
#include "core/strings.h"
#include "runtime/interpreter.h"

namespace lamina {
namespace {

bool overlap(const Tensor& a, const Tensor& b) {
  if (!a || !b) return false;
  const std::span<const std::byte> x = a.bytes();
  const std::span<const std::byte> y = b.bytes();
  return !x.empty() && !y.empty() && std::less()(x.data(), y.data() + y.size()) &&
         std::less()(y.data(), x.data() + x.size());
}

std::vector<Tensor> clones(std::span<const Tensor> tensors) {
  std::vector<Tensor> result;
  for (const Tensor& tensor : tensors) result.push_back(tensor.clone());
  return result;
}

}  // namespace

/// The boundary between a caller's tensors and the main program's, which include the state.
class Executor final : private OutputSink {
 public:
  explicit Executor(Engine& engine)
      : engine_(engine),
        interpreter_(engine),
        state_(clones(engine.initial_state())),
        next_state_(clones(engine.initial_state())) {}

  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, const RunOptions& options) {
    check_counts(inputs.size(), outputs.size());
    inputs_.clear();
    for (size_t index = 0; index < inputs.size(); ++index)
      inputs_.push_back(engine_.checked_input(index, inputs[index]));
    inputs_.insert(inputs_.end(), state_.begin(), state_.end());
    check_overlaps(inputs, outputs);
    outputs_ = outputs;
    new_output_bytes_ = 0;

    const ScopedFloatMode mode;
    interpreter_.begin_run(options);
    interpreter_.run(engine_.main(), frame_, inputs_, *this);
    state_.swap(next_state_);
  }

  std::vector<Tensor> state() const { return clones(state_); }

  void set_state(std::span<const Tensor> state) {
    if (state.size() != state_.size()) {
      throw InvalidArgument(
          fmt::format("{} tensors were given for {} state variables", state.size(), state_.size()));
    }
    for (size_t index = 0; index < state.size(); ++index) {
      if (!fits(state[index], state_[index].info())) {
        throw InvalidArgument(fmt::format("state variable {} is {}, but was given {}", index,
                                          to_string(state_[index].info()),
                                          to_string(state[index].info())));
      }
    }
    for (size_t index = 0; index < state.size(); ++index) {
      std::ranges::copy(state[index].bytes(), state_[index].bytes().begin());
    }
  }

  /// Nothing before the first run.
  std::optional<Report> last_report() const {
    if (frame_.stages_used == 0) return std::nullopt;
    std::vector<Report> reports;
    frame_.report(reports);
    return combined_report(reports, frame_.stages[frame_.stages_used - 1]->plan->later_layers);
  }

 private:
  static bool fits(const Tensor& tensor, const TensorInfo& info) {
    return tensor && tensor.type() == info.type && tensor.shape() == info.shape;
  }

  void check_counts(size_t inputs, size_t outputs) const {
    if (inputs != engine_.inputs().size()) {
      std::vector<std::string> names;
      for (const PortInfo& port : engine_.inputs()) names.push_back(quote(port.name));
      throw InvalidArgument(fmt::format("the model takes {} inputs ({}), but {} were given",
                                        names.size(), join(names), inputs));
    }
    if (outputs != engine_.outputs().size()) {
      throw InvalidArgument(fmt::format("the model has {} outputs, but {} were given",
                                        engine_.outputs().size(), outputs));
    }
  }

  void check_overlaps(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (!outputs[index]) continue;
      const auto collides = [&](const Tensor& other) { return overlap(outputs[index], other); };
      if (std::ranges::any_of(inputs, collides) ||
          std::ranges::any_of(outputs.first(index), collides)) {
        throw InvalidArgument(
            fmt::format("the buffer for output {} ({}) overlaps an input or another output", index,
                        quote(engine_.outputs()[index].name)));
      }
    }
  }

  /// It counts during this run only, since the caller may keep it.
  Tensor new_output(const TensorInfo& info) {
    new_output_bytes_ += info.bytes();
    interpreter_.memory().require_room(new_output_bytes_, "the outputs");
    const MemoryScope callers(nullptr);
    return Tensor::uninitialized(info);
  }

  void* place(size_t index, const TensorInfo& info) override {
    if (index >= outputs_.size()) {
      Tensor& next = next_state_[index - outputs_.size()];
      if (!fits(next, info))
        invalid("a state variable of {} becomes {}", to_string(next.info()), to_string(info));
      return next.data();
    }
    Tensor& output = outputs_[index];
    if (!output) output = new_output(info);
    if (!fits(output, info)) {
      throw InvalidArgument(fmt::format("output {} ({}) is {} {}, but its buffer is {} {}", index,
                                        quote(engine_.outputs()[index].name), to_string(info.type),
                                        to_string(info.shape), to_string(output.type()),
                                        to_string(output.shape())));
    }
    return output.data();
  }

  Engine& engine_;
  Interpreter interpreter_;
  Frame frame_;
  /// A run reads one and writes the other, so a failed run leaves the state whole.
  std::vector<Tensor> state_;
  std::vector<Tensor> next_state_;
  std::vector<Tensor> inputs_;
  std::span<Tensor> outputs_;
  size_t new_output_bytes_ = 0;
};

Session::Session(Model model)
    : model_(std::move(model)), executor_(std::make_unique<Executor>(*model_.engine_)) {
  const auto is_static = [](const PortInfo& port) { return port.info.shape.is_static(); };
  if (!std::ranges::all_of(model_.inputs(), is_static)) return;
  const std::shared_ptr<const Plan> plan = model_.engine_->plan_for_shapes({});
  if (!plan->blockers.empty()) throw UnsupportedModel(plan->blockers);
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::vector<Tensor> Session::run(const std::vector<Tensor>& inputs, const RunOptions& options) {
  std::vector<Tensor> outputs(model_.outputs().size());
  run_into(inputs, outputs, options);
  return outputs;
}

void Session::run_into(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                       const RunOptions& options) {
  executor_->run(inputs, outputs, options);
}

void Session::reset() { executor_->set_state(model_.engine_->initial_state()); }

std::vector<Tensor> Session::state() const { return executor_->state(); }

void Session::set_state(std::span<const Tensor> state) { executor_->set_state(state); }

Report Session::explain() const {
  std::optional<Report> report = executor_->last_report();
  return report ? std::move(*report) : model_.explain();
}

}  // namespace lamina
