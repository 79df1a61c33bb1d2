#include "lamina/session.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "core/api_call.h"
#include "core/checked.h"
#include "core/strings.h"
#include "core/watch.h"
#include "plan/reporting.h"
#include "runtime/imports.h"
#include "runtime/output_slot.h"
#include "runtime/plan_runner.h"
#include "runtime/seed_supply.h"
#include "runtime/session_cache.h"

namespace lamina {
/// The bytes of one of a run's inputs or outputs.
struct ByteRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  std::optional<size_t> output{};
};

/// A run reads `current` and writes `next`, so a failed run leaves the state whole.
struct SessionState {
  std::vector<Tensor> current;
  std::vector<Tensor> next;
  SessionCache cache;
  /// For each of those tensors, which a device may have the only good copy of.
  std::vector<Residence> current_residences = std::vector<Residence>(current.size());
  std::vector<Residence> next_residences = std::vector<Residence>(current.size());

  void reset_residences() {
    for (size_t index = 0; index < current.size(); ++index)
      current_residences[index].reset(current[index].data(), current[index].bytes().size());
  }
};

namespace {

constexpr const char* kRunning = "running the model";

/// An output that overlaps anything else; inputs may overlap each other. Sorts `ranges`.
std::optional<size_t> find_overlap(std::span<ByteRange> ranges) {
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  ByteRange furthest;
  for (const ByteRange& range : ranges) {
    // An output that reaches this far is `furthest`, or it would have overlapped that one.
    if (range.begin < furthest.end && (range.output || furthest.output)) {
      return std::max(range.output, furthest.output);
    }
    if (range.end > furthest.end) furthest = range;
  }
  return std::nullopt;
}

std::vector<Tensor> clones(std::span<const Tensor> tensors) {
  std::vector<Tensor> result;
  for (const Tensor& tensor : tensors) result.push_back(tensor.clone());
  return result;
}

std::shared_ptr<SessionState> new_state(const ModelImpl& model) {
  const std::span<const Tensor> initial = model.initial_state();
  auto state = std::make_shared<SessionState>(
      SessionState{clones(initial), clones(initial), SessionCache(model.cache())});
  state->reset_residences();
  return state;
}

void require_shareable(std::span<const Tensor> own, std::span<const Tensor> others) {
  if (own.size() != others.size()) {
    throw InvalidArgument(
        fmt::format("the model has {} state variables, but the other session has {}", own.size(),
                    others.size()));
  }
  for (size_t index = 0; index < own.size(); ++index) {
    if (own[index].info() == others[index].info()) continue;
    throw InvalidArgument(fmt::format("state variable {} is {}, but the other session's is {}",
                                      index, to_string(own[index].info()),
                                      to_string(others[index].info())));
  }
}

}  // namespace

/// The boundary between a caller's tensors and the main block's, which include the state.
class SessionImpl final : private OutputSink {
 public:
  /// Shares the state of `other`, unless that is null.
  SessionImpl(ModelImpl& model, const SessionImpl* other, std::shared_ptr<ThreadPool> threads)
      : model_(model),
        runner_(model, {}, std::move(threads)),
        state_(other != nullptr ? other->state_ : new_state(model)),
        slots_(model.outputs().size()) {
    require_shareable(model.initial_state(), state_->current);
    if (model.cache() != cache().layout())
      throw InvalidArgument("the model's key-value cache is unlike the other session's");
  }

  SessionCache& cache() const { return state_->cache; }
  Imports& imports() { return imports_; }

  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, const RunOptions& options) {
    runner_.begin_run(options);
    const auto work = [&] {
      const auto look = [&] { runner_.throw_if_cancelled(); };
      const Watch watch(look);
      bind(inputs, outputs, options);
      const std::optional<size_t> seed = model_.seed_state();
      const bool draws = seed && state_->current[*seed].values<uint64_t>()[0] == 0;
      if (draws) inputs_[inputs.size() + *seed] = draw_seed();
      const std::unique_ptr<Imports, decltype([](Imports* used) { used->end_run(); })> in_run(
          &imports_);
      list_arguments(inputs.size());
      try {
        run_making_room();
        imports_.fetch();
      } catch (const InvalidModel&) {
        std::vector<Shape> shapes;
        for (const Tensor& input :
             std::span(inputs_).first(inputs.size() + model_.cache().inputs()))
          shapes.push_back(input.shape());
        model_.blame_shapes(shapes);
      }
      if (draws) state_->next[*seed].values<uint64_t>()[0] = 0;
    };
    api_call(kRunning, work);
    state_->current.swap(state_->next);
    state_->current_residences.swap(state_->next_residences);
    cache().commit();
  }

  // A model with a cache has no other state.
  std::vector<Tensor> state() const {
    for (Residence& residence : state_->current_residences) residence.fetch();
    return has_cache() ? cache().save() : clones(state_->current);
  }

  void reset() { has_cache() ? cache().clear() : set_state(model_.initial_state()); }

  void set_state(std::span<const Tensor> state) {
    std::vector<Tensor>& current = state_->current;
    const size_t count = current.size() + model_.cache().entries.size();
    if (state.size() != count) {
      throw InvalidArgument(
          fmt::format("{} tensors were given for {} state variables", state.size(), count));
    }
    if (has_cache()) return api_call("setting the state", [&] { cache().restore(state); });
    for (size_t index = 0; index < state.size(); ++index) {
      if (!fits(state[index], current[index].info())) {
        throw InvalidArgument(fmt::format("state variable {} is {}, but was given {}", index,
                                          to_string(current[index].info()),
                                          to_string(state[index].info())));
      }
    }
    for (size_t index = 0; index < state.size(); ++index) {
      std::memmove(current[index].data(), state[index].data(), state[index].bytes().size());
    }
    state_->reset_residences();
  }

  /// Nothing before the first run.
  std::optional<Report> last_report() const {
    if (!frame_.plan) return std::nullopt;
    std::vector<Report> reports;
    frame_.report(reports, model_.context());
    return combine_reports(reports, {}, model_.context());
  }

 private:
  bool has_cache() const { return model_.cache().capacity > 0; }

  static bool fits(const Tensor& tensor, const TensorInfo& info) {
    return tensor && tensor.type() == info.type && tensor.shape() == info.shape;
  }

  void list_arguments(size_t callers) {
    arguments_.clear();
    for (const Tensor& input : inputs_) arguments_.push_back({&input.info(), input.data()});
    for (Argument& input : std::span(arguments_).first(callers))
      input.residence = imports_.use(input.address, input.info->bytes());
    const std::span states = std::span(arguments_).last(state_->current.size());
    for (size_t index = 0; index < states.size(); ++index) {
      if (index != model_.seed_state())
        states[index].residence = &state_->current_residences[index];
    }
  }

  /// A request that a new session could serve is never refused for what earlier ones left behind.
  void run_making_room() {
    const bool has_run_before = frame_.was_called;
    try {
      return runner_.run_to_end(model_.main(), frame_, arguments_, *this);
    } catch (const LimitExceeded&) {
      if (!model_.forget_plans() && !has_run_before) throw;
    } catch (const OutOfMemory&) {
      if (!runner_.devices().free_buffers()) throw;
    }
    runner_.start_afresh(frame_);
    runner_.run_to_end(model_.main(), frame_, arguments_, *this);
  }

  void bind(std::span<const Tensor> inputs, std::span<Tensor> outputs, const RunOptions& options) {
    check_counts(inputs.size(), outputs.size());
    if (const size_t count = options.buffers.size(); count != 0 && count != outputs.size()) {
      throw InvalidArgument(
          fmt::format("{} buffers were given for {} outputs", count, outputs.size()));
    }
    options_ = &options;
    inputs_.clear();
    for (size_t index = 0; index < inputs.size(); ++index)
      inputs_.push_back(model_.checked_input(index, inputs[index]));
    if (has_cache()) {
      const MemoryScope scope(&runner_.memory());
      cache().add_inputs(!inputs.empty() && inputs[0].shape().rank() > 0 ? inputs[0].shape()[0] : 1,
                         inputs_);
    }
    inputs_.insert(inputs_.end(), state_->current.begin(), state_->current.end());
    check_overlaps(inputs, outputs);
    outputs_ = outputs;
    new_output_bytes_ = 0;
  }

  Tensor draw_seed() { return Tensor::borrow({{}, DataType::UInt64}, &seeds_.next()); }

  void check_counts(size_t inputs, size_t outputs) const {
    if (inputs != model_.inputs().size()) {
      std::vector<std::string> names;
      for (const PortInfo& port : model_.inputs()) names.push_back(quote(port.name));
      throw InvalidArgument(fmt::format("the model takes {} inputs ({}), but {} were given",
                                        names.size(), join(names), inputs));
    }
    if (outputs != model_.outputs().size()) {
      throw InvalidArgument(fmt::format("the model has {} outputs, but {} were given",
                                        model_.outputs().size(), outputs));
    }
  }

  void check_overlaps(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    ranges_.clear();
    ranges_.reserve(inputs.size() + outputs.size());
    const auto add = [&](std::span<const std::byte> bytes, std::optional<size_t> output) {
      const auto begin = reinterpret_cast<uintptr_t>(bytes.data());
      if (!bytes.empty()) ranges_.push_back({begin, saturating_add(begin, bytes.size()), output});
    };
    for (size_t index = 0; index < outputs.size(); ++index)
      add(outputs[index] ? outputs[index].bytes() : buffer(index).memory, index);
    if (ranges_.empty()) return;
    for (const Tensor& input : inputs) add(input.bytes(), std::nullopt);
    if (const std::optional<size_t> index = find_overlap(ranges_)) {
      throw InvalidArgument(
          fmt::format("the buffer for output {} ({}) overlaps an input or another output", *index,
                      quote(model_.outputs()[*index].name)));
    }
  }

  OutputBuffer buffer(size_t index) const {
    return options_->buffers.empty() ? OutputBuffer{} : options_->buffers[index];
  }

  /// No tensor if the output is to be allocated.
  Tensor output_in_buffer(size_t index, const TensorInfo& info) const {
    const auto [memory, is_optional] = buffer(index);
    if (memory.data() == nullptr) return {};
    const bool is_aligned = reinterpret_cast<uintptr_t>(memory.data()) % size_of(info.type) == 0;
    if (is_aligned && info.bytes() <= memory.size()) return Tensor::borrow(info, memory.data());
    if (is_optional) return {};
    throw InvalidArgument(fmt::format(
        "output {} ({}) is {} {} and takes {} bytes, but its buffer {}", index,
        quote(model_.outputs()[index].name), to_string(info.type), to_string(info.shape),
        info.bytes(), is_aligned ? fmt::format("has {}", memory.size()) : "is misaligned"));
  }

  /// It counts during this run only, since the caller may keep it.
  Tensor new_output(size_t index, const TensorInfo& info) {
    if (const void* given = options_->allocate ? options_->allocate(index, info) : nullptr)
      return Tensor::borrow(info, given);
    runner_.memory().require_room(new_output_bytes_ + info.bytes(), "the outputs");
    new_output_bytes_ += info.bytes();
    const MemoryScope callers(nullptr);
    return slots_[index].make(info);
  }

  void* place(size_t index, const TensorInfo& info, const void* extendable) override {
    if (index >= outputs_.size() && has_cache())
      return cache().place(index - outputs_.size(), info, extendable);
    if (index >= outputs_.size()) {
      Tensor& next = state_->next[index - outputs_.size()];
      if (!fits(next, info))
        invalid("a state variable of {} becomes {}", to_string(next.info()), to_string(info));
      state_->next_residences[index - outputs_.size()].reset(next.data(), info.bytes());
      return next.data();
    }
    Tensor& output = outputs_[index];
    if (!output) output = output_in_buffer(index, info);
    if (!output) output = new_output(index, info);
    if (!fits(output, info)) {
      throw InvalidArgument(fmt::format("output {} ({}) is {} {}, but its buffer is {} {}", index,
                                        quote(model_.outputs()[index].name), to_string(info.type),
                                        to_string(info.shape), to_string(output.type()),
                                        to_string(output.shape())));
    }
    if (Residence* imported = imports_.use(output.data(), info.bytes()))
      imported->reset(output.data(), info.bytes());
    return output.data();
  }

  Residence* keep(size_t index) override {
    if (index < outputs_.size())
      return imports_.use(outputs_[index].data(), outputs_[index].bytes().size());
    index -= outputs_.size();
    return has_cache() || index == model_.seed_state() ? nullptr : &state_->next_residences[index];
  }

  ModelImpl& model_;
  PlanRunner runner_;
  Frame frame_;
  std::shared_ptr<SessionState> state_;
  std::vector<OutputSlot> slots_;
  std::vector<ByteRange> ranges_;
  std::vector<Tensor> inputs_;
  std::vector<Argument> arguments_;
  std::span<Tensor> outputs_;
  const RunOptions* options_ = nullptr;
  size_t new_output_bytes_ = 0;
  SeedSupply seeds_;
  Imports imports_;
};

Session::Session(Model model) : Session(std::move(model), nullptr, nullptr) {}

Session::Session(Model model, Session& other)
    : Session(std::move(model), other.impl_.get(), nullptr) {}

Session::Session(Model model, std::shared_ptr<ThreadPool> threads)
    : Session(std::move(model), nullptr, std::move(threads)) {}

Session::Session(Model model, const SessionImpl* sharing, std::shared_ptr<ThreadPool> threads)
    : model_(std::move(model)) {
  api_call("creating a session", [&] {
    impl_ = std::make_unique<SessionImpl>(*model_.impl_, sharing, std::move(threads));
    model_.impl_->require_runnable();
  });
}

Session::Session(Session&&) noexcept = default;

Session& Session::operator=(Session&& other) noexcept {
  // The workloads must go before the backends that made them.
  impl_ = std::move(other.impl_);
  model_ = std::move(other.model_);
  return *this;
}

Session::~Session() = default;

std::vector<Tensor> Session::run(const std::vector<Tensor>& inputs, const RunOptions& options) {
  auto outputs = api_call(kRunning, [&] { return std::vector<Tensor>(model_.outputs().size()); });
  run_into(inputs, outputs, options);
  return outputs;
}

void Session::run_into(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                       const RunOptions& options) {
  impl_->run(inputs, outputs, options);
}

Tensor Session::import_memory(const TensorInfo& info, void* address) {
  return impl_->imports().add(info, address);
}

Tensor Session::import_descriptor(const TensorInfo& info, int descriptor, size_t offset) {
  return impl_->imports().add(info, descriptor, offset);
}

void Session::reset() { impl_->reset(); }

size_t Session::cached_length() const { return impl_->cache().length(); }

void Session::rewind(size_t length) { impl_->cache().rewind(length); }

std::vector<Tensor> Session::state() const {
  return api_call("copying the state", [&] { return impl_->state(); });
}

void Session::set_state(std::span<const Tensor> state) { impl_->set_state(state); }

Report Session::explain() const {
  std::optional<Report> report =
      api_call("describing the plan", [&] { return impl_->last_report(); });
  return report ? std::move(*report) : model_.explain();
}

}  // namespace lamina
