#include <gtest/gtest.h>

#include <algorithm>
#include <optional>

#include "core/poison.h"
#include "heap.h"
#include "lamina/layers/normalization.h"
#include "lamina/read_graph.h"
#include "support/errors.h"
#include "support/graphs.h"
#include "support/samples.h"

namespace lamina::test {
namespace {

const Options kTwoThreads{.threads = 2};

/// Makes calls into Lamina, of whose allocations, counted across them all, one fails, and perhaps
/// the rest of that call's too. A call that fails is made again.
class Ordeal {
 public:
  Ordeal() = default;
  Ordeal(size_t first_failing, size_t failing) : first_(first_failing), failing_(failing) {}

  /// Only `call` is short of memory, and not `prepare`, which comes before each try.
  void attempt(const std::function<void()>& call, const std::function<void()>& prepare = [] {}) {
    prepare();
    const size_t used = ends_.empty() ? 0 : ends_.back();
    const size_t before = allocations();
    bool failed = false;
    try {
      const Shortage shortage(first_ - std::min(used, first_), used <= first_ ? failing_ : 0);
      call();
    } catch (const OutOfMemory&) {
      failed = true;
    }
    ends_.push_back(used + allocations() - before);
    if (!failed) return;
    ++failures_;
    prepare();
    call();
  }

  size_t failures() const { return failures_; }

  /// Which allocations to fail: all, or an even sample and those near the end of each call, where
  /// its work is committed.
  std::vector<size_t> targets() const {
    const size_t stride = is_exhaustive() ? 1 : (ends_.back() / (kPoisons ? 25 : 100)) + 1;
    const size_t near = kPoisons ? 8 : 24;
    std::vector<size_t> targets;
    for (size_t number = 0; number < ends_.back(); ++number) {
      if (number % stride == 0 || *std::ranges::upper_bound(ends_, number) - number <= near) {
        targets.push_back(number);
      }
    }
    return targets;
  }

 private:
  size_t first_ = 0;
  size_t failing_ = 0;
  size_t failures_ = 0;
  /// How many allocations had been made by the end of each call.
  std::vector<size_t> ends_;
};

/// `story` returns what it saw, which must not depend on what failed.
void expect_recovery(const std::function<std::string(Ordeal&)>& story) {
  Ordeal warming;
  const std::string expected = story(warming);
  Ordeal counting;
  story(counting);
  const std::vector<size_t> targets = counting.targets();
  size_t failures = 0;
  for (const size_t target : targets) {
    for (const size_t failing : {size_t{1}, SIZE_MAX}) {
      if (!is_exhaustive() && (target % 2 == 0) != (failing == 1)) continue;
      SCOPED_TRACE(testing::Message() << failing << " failing from allocation " << target);
      const size_t before = live_bytes();
      {
        Ordeal ordeal(target, failing);
        bool is_right = false;
        ASSERT_NO_THROW(is_right = story(ordeal) == expected);
        ASSERT_TRUE(is_right);
        failures += ordeal.failures();
      }
      ASSERT_EQ(live_bytes(), before);
    }
  }
  // A sort or a thread can do without.
  EXPECT_GT(failures, targets.size() * 3 / 4);
}

/// A failure must not leave a lesser plan behind.
std::string kernels_of(const Report& report) {
  std::string text;
  for (const WorkloadReport& step : report.workloads) text += step.backend + step.kernel;
  for (const LayerReport& layer : report.layers) text += std::to_string(layer.refusals.size());
  return text;
}

std::string load_and_run(const Sample& sample, Ordeal& ordeal) {
  Graph graph;
  std::optional<Model> model;
  ordeal.attempt([&] { model.emplace(std::move(graph), kTwoThreads); },
                 [&] { graph = sample.graph; });
  std::optional<Session> session;
  ordeal.attempt([&] { session.emplace(*model); });
  std::string seen;
  std::vector<Tensor> tensors;
  for (const std::vector<Tensor>& inputs : sample.runs) {
    ordeal.attempt([&] { tensors = session->run(inputs); });
    seen += contents_of(tensors);
  }
  ordeal.attempt([&] { tensors = session->state(); });
  Report report;
  ordeal.attempt([&] { report = session->explain(); });
  return seen + contents_of(tensors) + kernels_of(report);
}

TEST(FailedAllocation, LeavesTheModelAndTheSessionUsable) {
  for (const Sample& sample : samples()) {
    SCOPED_TRACE(sample.name);
    expect_recovery([&](Ordeal& ordeal) { return load_and_run(sample, ordeal); });
  }
}

TEST(FailedAllocation, IsNotTakenForAFaultInTheFile) {
  const std::string path = tflite_path();
  const std::span<const std::byte> bytes = onnx_bytes();
  for (const bool is_tflite : {true, false}) {
    expect_recovery([&](Ordeal& ordeal) {
      std::optional<Model> model;
      Report report;
      ordeal.attempt(
          [&] { model = is_tflite ? load(path, kTwoThreads) : load(bytes, kTwoThreads); });
      ordeal.attempt([&] { report = model->explain(); });
      return kernels_of(report);
    });
  }
}

TEST(FailedAllocation, SaysWhatWasUnderWay) {
  Graph graph;
  graph.add_output("y", graph.add(Softmax{}, {graph.add_input("x", {{kUnknown}})}));
  Session session{Model(graph)};
  const std::vector<Tensor> inputs{Tensor({{3}})};
  const auto run_short = [&] {
    const Shortage shortage(20, 1);
    session.run(inputs);
  };
  EXPECT_ERROR(run_short(), OutOfMemory, "out of memory while running the model");

  const auto too_long = [](KernelContext&) { throw std::length_error("vector::reserve"); };
  const MockBackend greedy("Greedy", {{Softmax::layer_type(), {}, too_long}});
  EXPECT_ERROR(Model(graph, on({"Greedy"})).explain(), OutOfMemory, "while planning the model");
}

/// Cancels the first try of a run at the given poll, counted across all runs. Nothing if there are
/// fewer polls.
std::optional<std::vector<std::string>> results_after_cancelling(const Sample& sample, int poll) {
  Session session(Model(sample.graph, kTwoThreads));
  const RunOptions options{.cancelled = [&] { return poll-- == 0; }};
  bool was_cancelled = false;
  std::vector<std::string> results;
  for (const std::vector<Tensor>& inputs : sample.runs) {
    try {
      results.push_back(contents_of(session.run(inputs, options)));
    } catch (const Cancelled&) {
      was_cancelled = true;
      session.explain();
      results.push_back(contents_of(session.run(inputs)));
    }
  }
  results.push_back(contents_of(session.state()));
  EXPECT_EQ(was_cancelled, poll < 0);
  return was_cancelled ? std::optional(results) : std::nullopt;
}

TEST(CancelledRun, LeavesTheSessionUsableWhereverItStops) {
  for (const Sample& sample : samples()) {
    Session session(Model(sample.graph, kTwoThreads));
    const std::vector<std::string> expected = results_of(sample, session);
    int poll = 0;
    for (; const auto results = results_after_cancelling(sample, poll); ++poll) {
      EXPECT_TRUE(results == expected) << sample.name << ", at poll " << poll;
    }
    EXPECT_GE(poll, sample.runs.size()) << sample.name;
  }
}

}  // namespace
}  // namespace lamina::test
