#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "conformance/generators.h"
#include "core/poison.h"
#include "heap.h"
#include "lamina/layers/matrix.h"
#include "lamina/npy.h"
#include "support/graphs.h"
#include "support/samples.h"

namespace lamina::test {
namespace {

namespace fs = std::filesystem;

template <class Action>
size_t allocations_in(const Action& action) {
  const size_t before = allocations();
  action();
  return allocations() - before;
}

/// In a second pass over the runs, each into outputs of its own.
size_t warm_allocations(const Model& model, std::span<const std::vector<Tensor>> runs) {
  Session session(model);
  std::vector outputs(runs.size(), std::vector<Tensor>(model.outputs().size()));
  const RunOptions options{.cancelled = [] { return false; }, .timeout_seconds = 600};
  const auto pass = [&] {
    session.reset();
    for (size_t run = 0; run < runs.size(); ++run)
      session.run_into(runs[run], outputs[run], options);
  };
  pass();
  return allocations_in(pass);
}

TEST(WarmRun, AllocatesNothingWithStateStagesBranchesAndLoops) {
  for (const Sample& sample : samples()) {
    for (const char* backend : {"CpuAcc", "CpuRef"}) {
      for (const int threads : {1, 3}) {
        const Model model(sample.graph, {.backends = {backend, "CpuRef"}, .threads = threads});
        EXPECT_EQ(warm_allocations(model, sample.runs), 0) << sample.name << " on " << backend;
      }
    }
  }
}

TEST(WarmRun, AllocatesNothingInSessionsThatShareTheirState) {
  for (const Sample& sample : samples()) {
    Session first{Model(sample.graph)};
    Session second(first.model(), first);
    std::vector<Tensor> outputs(first.model().outputs().size());
    const auto pass = [&] {
      first.reset();
      for (Session* session : {&first, &second}) session->run_into(sample.runs[0], outputs);
    };
    pass();
    EXPECT_EQ(allocations_in(pass), 0) << sample.name;
  }
}

void expect_no_allocations(const conformance::Generator& generator, conformance::Kind kind,
                           size_t index) {
  using conformance::Size;
  const Size size = is_exhaustive() ? size_of_case(kind, index) : Size::Medium;
  const conformance::Case drawn = generator.draw(kind, 1, index, size);
  const std::vector<Tensor> inputs = drawn.draw_inputs(drawn.shapes(), 0);
  for (const char* backend : {"CpuAcc", "CpuRef"}) {
    const Model model(conformance::with_shapes(drawn.tested(), drawn.shapes()),
                      {.backends = {backend, "CpuRef"},
                       .threads = 1 + static_cast<int>(index % 3),
                       .simplify = generator.layer == nullptr});
    if (!model.explain().is_placed()) continue;  // Such as StandIn, which is for plug-ins.
    EXPECT_EQ(warm_allocations(model, {&inputs, 1}), 0) << backend << "\n" << to_string(drawn);
  }
}

TEST(WarmRun, AllocatesNothingInAnyLayerOrChain) {
  for (const conformance::Generator& generator : conformance::generators()) {
    for (const conformance::Kind kind : members(generator.kinds)) {
      const size_t cases =
          (contains(conformance::kCommon, kind) ? 3 : 1) * (is_exhaustive() ? 20 : 1);
      for (size_t index = 0; index < cases; ++index) expect_no_allocations(generator, kind, index);
    }
  }
}

TEST(WarmRun, AllocatesNothingInRealModels) {
  const char* corpus = std::getenv("LAMINA_CORPUS");
  if (corpus == nullptr || *corpus == '\0') GTEST_SKIP() << "LAMINA_CORPUS is not set";
  size_t models = 0;
  for (const auto& entry : fs::recursive_directory_iterator(fs::path(corpus) / "models")) {
    if (entry.path().stem() != "model") continue;
    const Model model = load(entry.path(), {.threads = 2});
    std::vector<Tensor> inputs;
    while (inputs.size() < model.inputs().size()) {
      const std::string name = "input_" + std::to_string(inputs.size()) + ".npy";
      inputs.push_back(read_npy(entry.path().parent_path() / name));
    }
    EXPECT_EQ(warm_allocations(model, {&inputs, 1}), 0) << entry.path();
    ++models;
  }
  EXPECT_GT(models, 0);
}

TEST(WarmRun, AllocatesOnlyTheVectorForACallerWhoDropsItsResults) {
  for (const Sample& sample : samples()) {
    Session session{Model(sample.graph)};
    session.run(sample.runs[0]);
    EXPECT_EQ(allocations_in([&] { session.run(sample.runs[0]); }), 1) << sample.name;
  }
}

size_t entries_in(const char* folder) {
  return static_cast<size_t>(std::distance(fs::directory_iterator(folder), {}));
}

size_t mappings() {
  std::ifstream maps("/proc/self/maps");
  size_t count = 0;
  for (std::string line; std::getline(maps, line);) ++count;
  return count;
}

/// The system lists a thread for a moment after it has been joined.
bool threads_fall_to(size_t count) {
  for (int tries = 0; tries < 10'000 && entries_in("/proc/self/task") > count; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return entries_in("/proc/self/task") <= count;
}

/// Runs `cycle` until it is warm, and then `count` times. A leak would take at least 8 bytes each
/// time; what may differ is only how far the heap has rounded up the blocks that were replaced.
template <class Cycle>
void expect_flat(size_t count, const Cycle& cycle) {
  // AddressSanitizer is slow, finds leaks itself, and maps memory of its own as it goes.
  if (kPoisons) count /= 20;
  for (int turn = 0; turn < 40; ++turn) cycle();
  const size_t threads = entries_in("/proc/self/task");
  const size_t files = entries_in("/proc/self/fd");
  const size_t mapped = mappings();
  const size_t bytes = live_bytes();
  for (size_t turn = 0; turn < count; ++turn) cycle();
  EXPECT_LT(live_bytes(), bytes + (4 * count));
  EXPECT_TRUE(threads_fall_to(threads));
  EXPECT_EQ(entries_in("/proc/self/fd"), files);
  EXPECT_TRUE(kPoisons || mappings() <= mapped + 8) << mappings() << " mappings, from " << mapped;
}

TEST(Memory, IsFlatOverLoadsAndUnloads) {
  const std::vector<Sample> all = samples();
  const Options options{.threads = 2};
  expect_flat(1000, [&] { Session(load(tflite_path(), options)).run(all[0].runs[0]); });
  expect_flat(1000, [&] { Session(load(onnx_bytes(), options)).run(all[1].runs[0]); });
}

TEST(Memory, IsFlatOverRuns) {
  for (const Sample& sample : samples()) {
    SCOPED_TRACE(sample.name);
    const bool is_slow = sample.runs[0][0].info().elements() > 4;
    Session session(Model(sample.graph, {.threads = 2}));
    expect_flat((is_slow && !is_exhaustive() ? 1000 : 100'000) / sample.runs.size(), [&] {
      session.reset();
      for (const std::vector<Tensor>& inputs : sample.runs) session.run(inputs);
    });
  }
}

TEST(Memory, IsFlatOverShapesThatNeverRepeat) {
  Graph graph;
  graph.add_output("y", graph.add(BatchMatMul{}, {graph.add_input("x", {{kUnknown, kUnknown, 0}}),
                                                  graph.add_constant(Tensor({{0, 0}}))}));
  Session session{Model(graph)};
  int64_t rows = 1000;
  const auto run = [&] { session.run({Tensor({{1, ++rows, 0}})}); };
  while (rows < 6000) run();  // Until the cache of plans is full.
  expect_flat(2000, run);
}

}  // namespace
}  // namespace lamina::test
