#include "session_use.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>

#include "findings.h"

namespace lamina::fuzz {
namespace {

class SessionUser {
 public:
  SessionUser(Session& session, const FirstRun& first, Choices& choices)
      : session_(session), first_(first), choices_(choices) {}

  void run_other_shapes() {
    const std::vector<Shape> shapes = other_shapes();
    // A new shape is planned by the run, whose tensors are within the limits; not so made-up ones.
    const auto is_small = [](const Shape& shape) { return shape.elements() <= 1 << 16; };
    if (!std::ranges::all_of(shapes, is_small)) return;
    const Report report = session_.model().explain(shapes);
    require_promises_kept(report);
    if (is_quick(report)) run(make_inputs(session_.model(), shapes, choices_));
  }

  void cancel_a_run() { run(first_.inputs, static_cast<int>(choices_.below(6))); }

  void repeat_from_saved_state() {
    const std::vector<Tensor> saved = session_.state();
    const auto once = run(first_.inputs);
    session_.set_state(saved);
    const auto again = run(first_.inputs);
    if (once && again && first_.is_repeatable) require_same(*once, *again, "from a restored state");
  }

  /// A state may come from a file, so it is no more trusted than an input.
  void make_up_state() {
    std::vector<Tensor> state = session_.state();
    const int64_t changed = extent();
    const size_t axis = choices_.below(8);
    for (Tensor& tensor : state) {
      Shape shape = tensor.shape();
      if (axis < shape.rank() && !choices_.one_in(8)) shape[axis] = changed;
      tensor = choices_.tensor(tensor.info().with_shape(shape));
    }
    session_.set_state(state);
    run(first_.inputs);
  }

  void rewind() {
    const size_t length = choices_.below(session_.cached_length() + 2);
    session_.rewind(length);
    if (session_.cached_length() != length) report_finding("the cache was not rewound");
  }

  void share_state() {
    Session other(session_.model(), session_);
    try_run(other, first_.inputs);
    require_same(other.state(), session_.state(), "between sessions that share them");
  }

 private:
  std::optional<std::vector<Tensor>> run(const std::vector<Tensor>& inputs,
                                         int steps = kMostSteps) {
    const std::vector<Tensor> before = session_.state();
    auto outputs = try_run(session_, inputs, steps);
    if (!outputs) require_same(before, session_.state(), "in the state after a failed run");
    return outputs;
  }

  /// A decoder's mask covers the cache and the new positions.
  int64_t extent() {
    constexpr std::array<int64_t, 10> kExtents = {0, 1, 1, 2, 3, 4, 5, 9, 17, 33};
    const auto held = static_cast<int64_t>(session_.cached_length());
    return choices_.pick(kExtents) + (choices_.one_in(3) ? held : 0);
  }

  /// Free axes that had the same name and extent mostly change together, or few runs would start.
  std::vector<Shape> other_shapes() {
    std::map<std::pair<std::string, int64_t>, int64_t> changes;
    std::vector<Shape> shapes;
    for (const PortInfo& port : session_.model().inputs()) {
      Shape shape = first_.inputs[shapes.size()].shape();
      for (size_t axis = 0; axis < shape.rank(); ++axis) {
        if (port.info.shape.is_ranked() && port.info.shape[axis] != kUnknown) continue;
        const std::string name = port.axis_names.empty() ? "" : port.axis_names[axis];
        const int64_t own = choices_.one_in(3) ? shape[axis] : extent();
        const int64_t shared = changes.try_emplace({name, shape[axis]}, own).first->second;
        shape[axis] = choices_.one_in(12) ? own : shared;
      }
      shapes.push_back(shape);
    }
    return shapes;
  }

  Session& session_;
  const FirstRun& first_;
  Choices& choices_;
};

}  // namespace

bool is_quick(const Report& report) {
  int64_t allowed = int64_t{1} << 22U;
  return std::ranges::all_of(
      report.layers, [&](const LayerReport& layer) { return (allowed -= layer.macs) >= 0; });
}

std::optional<std::vector<Tensor>> try_run(Session& session, const std::vector<Tensor>& inputs,
                                           int steps) {
  std::optional<std::vector<Tensor>> outputs;
  succeeds([&] { outputs = session.run(inputs, {.cancelled = [&] { return steps-- <= 0; }}); });
  return outputs;
}

std::vector<Tensor> make_inputs(const Model& model, std::span<const Shape> shapes,
                                Choices& choices) {
  std::vector<Tensor> inputs;
  for (const PortInfo& port : model.inputs())
    inputs.push_back(choices.tensor(port.info.with_shape(shapes[inputs.size()])));
  return inputs;
}

void keep_using(Session& session, const FirstRun& first, Choices& choices) {
  std::vector uses = {&SessionUser::cancel_a_run};
  const auto is_free = [](const PortInfo& port) { return !port.info.shape.is_static(); };
  const bool has_free_axes = std::ranges::any_of(session.model().inputs(), is_free);
  const bool has_state = !session.state().empty();
  if (has_free_axes) uses.insert(uses.end(), 4, &SessionUser::run_other_shapes);
  if (has_state) {
    uses.insert(uses.end(), {&SessionUser::repeat_from_saved_state, &SessionUser::make_up_state,
                             &SessionUser::rewind, &SessionUser::share_state});
  }
  SessionUser user(session, first, choices);
  for (uint64_t left = 1 + choices.below(uses.size()); left > 0; --left)
    succeeds([&] { (user.*choices.pick(uses))(); });
  session.reset();
  if (const auto outputs = try_run(session, first.inputs))
    first.require_repeated(*outputs, "after a reset");
}

}  // namespace lamina::fuzz
