#include "conformance/checker.h"

#include <fmt/core.h>

#include <algorithm>

#include "conformance/cases/evaluate.h"
#include "lamina/backend/backend.h"
#include "lamina/backend/elements.h"
#include "lamina/compare.h"
#include "lamina/error.h"
#include "lamina/layer_type.h"
#include "lamina/session.h"
#include "lamina/text.h"

namespace lamina::conformance {
namespace {

constexpr const char* kReference = "CpuRef";
/// What `compare` allows a float16 workload.
constexpr double kHalfTolerance = 1e-2;

std::shared_ptr<const Backend> install_guarded(const std::string& id,
                                               std::span<const Setting> options,
                                               const std::shared_ptr<Guard>& guard) {
  reference(Rounding::Lamina);  // It may be the one that is about to be replaced.
  std::shared_ptr<const Backend> backend = guarded(create_backend(id, options), guard);
  unregister_backend(id);
  register_backend({id, {}, [backend](std::span<const Setting>) { return backend; }});
  return backend;
}

Operation only_layer(const Graph& graph) { return graph.operation(graph.nodes().front()); }

/// Unknown wherever the two differ.
std::vector<Shape> either_of(std::vector<Shape> shapes, std::span<const Shape> others) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (size_t axis = 0; axis < shapes[i].rank(); ++axis) {
      if (shapes[i][axis] != others[i][axis]) shapes[i][axis] = kUnknown;
    }
  }
  return shapes;
}

std::string to_string(std::span<const Shape> shapes) {
  std::vector<std::string> texts;
  for (const Shape& shape : shapes) texts.push_back(lamina::to_string(shape));
  return join(texts);
}

std::vector<int64_t> indices_outside(int64_t extent, DataType type) {
  std::vector<int64_t> indices{extent, -extent - 1, range_of(type).min, range_of(type).max};
  // Its lower half is in range.
  if (type == DataType::Int64) indices.push_back(int64_t{1} << 32);
  return indices;
}

/// Passes delete layers on the strength of this trait, after which nothing else can check it. It is
/// asked about `open`, whose extents are unknown, and must hold for `real`.
void check_axis_sources(const Operation& open, const Operation& real) {
  const auto sources = open.layer().type().axis_sources;
  for (size_t output = 0; sources != nullptr && output < open.outputs().size(); ++output) {
    for (size_t axis = 0; axis < open.output(output).shape.rank(); ++axis) {
      if (open.output(output).shape[axis] != kUnknown) continue;
      std::optional<int64_t> extent;
      for (const InputAxis source : sources(open, output, axis)) {
        if (extent.value_or(1) == 1) extent = real.input(source.slot).shape[source.axis];
      }
      if (extent && extent != real.output(output).shape[axis]) {
        throw Violation(
            fmt::format("the layer's axis_sources give {} for axis {} of output {}, which is {}",
                        *extent, axis, output, lamina::to_string(real.output(output).shape)));
      }
    }
  }
}

bool is_quantized(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return !node.outputs.empty() && graph.info(node.outputs[0]).is_quantized();
  });
}

/// One case on one backend.
class Trial {
 public:
  Trial(const Case& sample, const LayerSupport& backend, Guard& guard, Latitude latitude)
      : case_(sample),
        backend_(backend),
        guard_(guard),
        latitude_(latitude),
        shapes_(sample.shapes()) {
    Random random = sample.random.branch("trial");
    options_.backends = {backend.id()};
    options_.threads = sample.is_large ? random.small(1, 3) : random.pick({1, 1, 1, 2, 3});
    if (random.one_in(sample.is_large ? 6 : 3)) grown_ = grown_shapes(sample, random);
    guard.compile_error.clear();
    guard.was_handed_back = false;
  }

  /// Returns whether a model that leaves the grown extents open should run as the case does.
  bool check_grown(const Support& answer) {
    const std::vector<Shape>& shapes = grown_.value();
    const std::vector<Shape> open = either_of(shapes_, shapes);
    const Support grown = ask(with_shapes(case_.graph, shapes));
    check_promise(open, shapes_, answer.supported());
    check_promise(open, shapes, grown.supported());
    // A form that depends on the extents promises nothing for such a model.
    return grown && grown.adaptation == answer.adaptation &&
           (answer.adaptation.empty() || ask(with_shapes(case_.graph, open)));
  }

  bool check_single_layer() {
    const Support answer = ask(case_.graph);
    const bool accepted = answer.supported();
    // A layer that it refuses in every form must not build in any.
    options_.simplify = false;
    options_.adapt = !accepted || !answer.adaptation.empty();
    std::vector<Shape> unknown;
    for (const Shape& shape : shapes_) unknown.push_back(Shape::unknown(shape.rank()));
    check_promise(unknown, shapes_, accepted);
    check_axis_sources(only_layer(with_shapes(case_.graph, unknown)), only_layer(case_.graph));
    if (grown_ && !check_grown(answer)) grown_.reset();
    if (!accepted) {
      expect_refusal_to_build();
      return false;
    }
    try {
      run_session();
    } catch (const UnsupportedModel& error) {
      // Only its constants' values were hidden from the query.
      const auto is_constant = [](const auto& input) { return input && input->constant; };
      if (guard_.was_handed_back &&
          std::ranges::any_of(only_layer(case_.graph).inputs(), is_constant))
        return false;
      throw Violation(fmt::format("it accepted, but {}", error.what()));
    }
    return answer.adaptation.empty();
  }

  /// Holds each layer to the reference's result for the inputs that the backend itself gave it.
  bool check_by_cutting(bool simplify, bool is_region) {
    options_.simplify = simplify;
    if (backend_.id() != kReference) options_.backends.emplace_back(kReference);
    guard_.end = GuardedEnd::Back;
    CompareOptions how;
    if (latitude_.halves_float32) how.tolerance = kHalfTolerance;
    const PlanComparison comparison =
        compare(case_.tested(), options_, case_.draw_inputs(shapes_, 0), how);
    require_built();
    const bool judges_outputs = is_region && latitude_.rounding == Rounding::Lamina;
    if (comparison.first_divergence || (judges_outputs && comparison.first_wrong_output))
      throw Violation(fmt::format("{}, with threads={}", verdict(comparison), options_.threads));
    if (latitude_.rounding != Rounding::Lamina) require_same_unguarded();
    return std::ranges::any_of(comparison.workloads, [&](const WorkloadComparison& each) {
      return each.workload.backend == backend_.id();
    });
  }

  /// A chain counts as accepted if any of it ran on the backend.
  bool check_with_fallback(bool simplify) {
    options_.simplify = simplify;
    if (backend_.id() != kReference) options_.backends.emplace_back(kReference);
    const Report report = run_session();
    return std::ranges::count(report.workloads, backend_.id(), &WorkloadReport::backend) > 0;
  }

 private:
  /// Cutting and guarding wait after each step, which would hide a fault in the queue.
  void require_same_unguarded() {
    const Model model(case_.tested(), options_);
    const std::vector<Tensor> inputs = case_.draw_inputs(shapes_, 0);
    const std::vector<Tensor> guarded = Session(model).run(inputs);
    guard_.end.reset();
    const std::vector<Tensor> queued = Session(model).run(inputs);
    for (size_t i = 0; i < queued.size(); ++i) {
      if (!std::ranges::equal(queued[i].bytes(), guarded[i].bytes()))
        throw Violation(fmt::format("output {} changes when its steps are not waited for", i));
    }
  }

  Support ask(const Graph& graph) const {
    Support answer = backend_.check(only_layer(graph));
    for (const Refusal& refusal : answer.refusals) {
      if (refusal.rule.empty() || refusal.slot.empty() || refusal.found.empty() ||
          refusal.text.empty()) {
        throw Violation(
            fmt::format("a refusal must name its rule, its slot and what it found, but has only {}",
                        quote(refusal.text)));
      }
    }
    return answer;
  }

  void check_promise(std::span<const Shape> unknown, std::span<const Shape> real,
                     bool accepted) const {
    if (ask(with_shapes(case_.graph, unknown)) && !accepted) {
      throw Violation(
          fmt::format("it accepts inputs {}, but refuses {}", to_string(unknown), to_string(real)));
    }
  }

  void expect_refusal_to_build() const {
    try {
      const Session session(Model(case_.graph, options_));
    } catch (const UnsupportedModel&) {
      return;
    }
    throw Violation("it refuses the layer, but a session was built all the same");
  }

  void require_built() const {
    if (!guard_.compile_error.empty())
      throw Violation("it accepted, but did not build: " + guard_.compile_error);
  }

  Report run_session() {
    try {
      Report report = run_rounds();
      require_built();
      return report;
    } catch (const Error&) {
      require_built();
      throw;
    }
  }

  Report run_rounds() {
    const Model model(with_shapes(case_.tested(), either_of(shapes_, grown_.value_or(shapes_))),
                      options_);
    guard_.end.reset();
    Session session(model);
    const Round first = prepare(shapes_, 0);
    run(session, first, GuardedEnd::Back, "the first run");
    // CpuRef takes too long over a large case to work it out twice.
    run(session, case_.is_large ? first : prepare(shapes_, 1), GuardedEnd::Front, "the second run");
    if (grown_) {
      run(session, prepare(*grown_, 2), GuardedEnd::Back,
          "a run re-planned for " + to_string(*grown_));
    }
    for (size_t input = 0; input < shapes_.size() && case_.graph.nodes().size() == 1; ++input) {
      if (case_.values[input].pattern == Values::Pattern::Indices) run_bad_indices(session, input);
    }
    run(session, first, std::nullopt, "a run in the planner's memory");
    return session.explain();
  }

  /// Puts each kind of bad index in one place among good ones.
  void run_bad_indices(Session& session, size_t input) {
    std::vector<Tensor> inputs = case_.draw_inputs(shapes_, 0);
    const TensorInfo info = inputs[input].info();
    if (info.elements() == 0) return;
    const size_t place = case_.random.branch("bad index").below(info.elements());
    const std::vector<int64_t>& extents = case_.values[input].extents;
    for (const int64_t index : indices_outside(extents[place % extents.size()], info.type)) {
      ElementWriter(info, inputs[input].data()).set_integer(place, index);
      guard_.end = index < 0 ? GuardedEnd::Front : GuardedEnd::Back;
      try {
        session.run(inputs);
      } catch (const RunError& error) {
        if (std::string_view(error.what()).find(std::to_string(index)) != std::string::npos)
          continue;
        throw Violation(fmt::format("its error does not name index {}: {}", index, error.what()));
      }
      throw Violation(fmt::format("index {} is out of range, but the run did not fail", index));
    }
  }

  struct Round {
    std::vector<Tensor> inputs;
    std::vector<Expectation> outputs;
  };

  Round prepare(const std::vector<Shape>& shapes, uint64_t number) const {
    const std::vector<Tensor> inputs = case_.draw_inputs(shapes, number);
    Latitude latitude = latitude_;
    latitude.may_be_adapted = options_.adapt;
    if (shapes == shapes_)
      return {inputs, expect(case_.graph, inputs, case_.has_qdq_groups, latitude)};
    return {inputs,
            expect(with_shapes(case_.graph, shapes), inputs, case_.has_qdq_groups, latitude)};
  }

  void run(Session& session, const Round& round, std::optional<GuardedEnd> end,
           std::string_view occasion) {
    guard_.end = end;
    const std::vector<Tensor> outputs = session.run(round.inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::optional<std::string> wrong = mismatch(round.outputs[i], outputs[i]);
      if (!wrong) continue;
      std::vector<std::string> kernels;
      for (const WorkloadReport& step : session.explain().workloads) kernels.push_back(step.kernel);
      throw Violation(fmt::format("output {} {}, in {} with threads={} and kernels {}", i, *wrong,
                                  occasion, options_.threads, join(kernels)));
    }
  }

  const Case& case_;
  const LayerSupport& backend_;
  Guard& guard_;
  Latitude latitude_;
  Options options_;
  std::vector<Shape> shapes_;
  std::optional<std::vector<Shape>> grown_;
};

}  // namespace

Checker::Checker(const std::string& backend, std::span<const Setting> options)
    : guard_(std::make_shared<Guard>()),
      backend_(install_guarded(backend, options, guard_)),
      support_(backend) {
  const auto is_set = [](std::span<const Setting> settings, const char* name) {
    return get_capability(settings, name) == SettingValue(true);
  };
  latitude_.rounding = rounding_of(support_.capabilities());
  latitude_.halves_float16 = is_set(support_.capabilities(), "HasFp16");
  latitude_.halves_float32 = latitude_.halves_float16 && is_set(options, "FastMathEnabled");
}

bool Checker::check(const Generator& generator, const Case& sample) {
  Trial trial(sample, support_, *guard_, latitude_);
  if (is_single_layer(generator)) return trial.check_single_layer();
  const bool simplify = generator.layer == nullptr && !generator.is_region;
  // Steps that are allowed in each layer would soon add up to a bound that lets anything pass.
  if (generator.is_region || (latitude_.rounding != Rounding::Lamina && is_quantized(sample.graph)))
    return trial.check_by_cutting(simplify, generator.is_region);
  return trial.check_with_fallback(simplify);
}

bool is_single_layer(const Generator& generator) {
  return generator.layer != nullptr && !generator.layer->is_control_flow;
}

Survey survey(const Backend& backend, const Generator& generator, Kind kind) {
  constexpr uint64_t kSeed = 0;
  Survey result;
  for (size_t index = 0; index < Survey::kCases; ++index) {
    const Case sample = generator.draw(kind, kSeed, index, Size::Medium);
    const Support answer = backend.check(only_layer(sample.graph));
    if (answer) ++result.accepted;
    const bool has_no_kernel = !answer && answer.refusals[0].rule == "layer";
    if (has_no_kernel) break;
  }
  return result;
}

}  // namespace lamina::conformance
