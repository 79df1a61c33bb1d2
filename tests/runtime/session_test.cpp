#include <gmock/gmock.h>

#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <thread>

#include "core/poison.h"
#include "lamina/lamina.h"
#include "support/errors.h"
#include "support/graphs.h"

namespace {

std::atomic<size_t> allocations{0};

}  // namespace

void* operator new(size_t bytes) {
  ++allocations;
  void* block = std::malloc(bytes);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

namespace lamina::test {
namespace {

using testing::ElementsAre;

/// Two convolutions with channels first, so that their weights are derived and not just packed.
Graph convolutions(const Shape& shape) {
  Graph graph;
  TensorId x = graph.add_input("image", {shape});
  for (const unsigned seed : {1U, 2U}) {
    const TensorId weights = graph.add_constant(random_floats({16, 16, 3, 3}, seed));
    x = graph.add(Convolution2d{.padding = Padding::Same, .layout = Layout::ChannelsFirst},
                  {x, weights});
  }
  graph.add_output("y", graph.add(Softmax{}, {x}));
  return graph;
}

/// Adds its input to a running total, which it looks up in a table of squares.
Graph accumulator() {
  Graph graph;
  const TensorId total = graph.add_state("total", Tensor::of<int32_t>({}, {0}));
  const TensorId next =
      graph.add(ElementwiseBinary{}, {total, graph.add_input("x", {{}, DataType::Int32})});
  graph.update_state(total, next);
  graph.add_output(
      "y", graph.add(Gather{}, {graph.add_constant(floats({4}, {0, 1, 4, 9})), next}, {"square"}));
  return graph;
}

double step(Session& session, int32_t x) {
  return session.run({Tensor::of<int32_t>({}, {x})})[0].to_reals()[0];
}

TEST(Session, NamesTheInputThatIsWrong) {
  Session session{Model(convolutions({1, 16, kUnknown, 4}))};
  EXPECT_ERROR(
      session.run({random_floats({1, 16, 4, 5}, 1)}), InvalidArgument,
      "input 0 ('image') is float32 [1, 16, 4, 5], but the model takes float32 [1, 16, ?, 4]");
  EXPECT_ERROR(session.run({Tensor({{1, 16, 4, 4}, DataType::Int8})}), InvalidArgument, "is int8");
  EXPECT_ERROR(session.run({}), InvalidArgument, "takes 1 inputs ('image'), but 0");
}

TEST(Session, RefusesOutputBuffersThatAreWrongOrOverlap) {
  Session session{Model(convolutions({1, 16, 2, 2}))};
  Tensor image = random_floats({1, 16, 2, 2}, 1);
  Tensor small({{3}});
  EXPECT_ERROR(session.run_into({&image, 1}, {&small, 1}), InvalidArgument,
               "its buffer is float32 [3]");
  EXPECT_ERROR(session.run_into({&image, 1}, {&image, 1}), InvalidArgument, "overlaps");
}

TEST(Session, WritesOutputsThatAreInputsConstantsOrEachOther) {
  Graph graph;
  const TensorId x = graph.add_input("x", {{2}});
  const TensorId y = graph.add(Floor{}, {x});
  for (const TensorId output :
       {x, graph.add_constant(floats({2}, {7, 8})), graph.add(Reshape{{1, 2}}, {y}), y, y}) {
    graph.add_output("", output);
  }
  std::vector<std::vector<double>> results;
  for (const Tensor& output : Session(Model(graph)).run({floats({2}, {1.5, 2.5})}))
    results.push_back(output.to_reals());
  EXPECT_EQ(results,
            (std::vector<std::vector<double>>{{1.5, 2.5}, {7, 8}, {1, 2}, {1, 2}, {1, 2}}));
}

TEST(Session, OwnsItsStateAndKeepsItThroughAFailedRun) {
  const Model model(accumulator());
  Session session(model);
  EXPECT_EQ(step(session, 1), 1);
  EXPECT_EQ(step(session, 1), 4);
  EXPECT_ERROR(step(session, 5), RunError, "layer 'square'");
  Session other(model);
  EXPECT_EQ(step(other, 1), 1);
  other.set_state(session.state());
  EXPECT_EQ(step(other, 1), 9);
  session.reset();
  EXPECT_EQ(step(session, 1), 1);
}

TEST(Session, AllocatesNothingOnceWarm) {
  for (const int64_t height : {int64_t{32}, kUnknown}) {
    for (const char* backend : {"CpuAcc", "CpuRef"}) {
      Session session(
          Model(convolutions({1, 16, height, 32}), {.backends = {backend}, .threads = 2}));
      const Tensor input = random_floats({1, 16, 32, 32}, 1);
      Tensor output;
      session.run_into({&input, 1}, {&output, 1});
      const size_t before = allocations;
      session.run_into({&input, 1}, {&output, 1});
      EXPECT_EQ(allocations - before, 0) << backend;
    }
  }
}

TEST(Session, ReplansWithoutPackingAgain) {
  int built = 0;
  int packed = 0;
  const auto count = [&](KernelContext& context) {
    ++built;
    static std::vector<std::shared_ptr<const int>> held;
    static WeightCache cache;
    held.push_back(cache.get(context.constant(1).key(), [&] { return ++packed; }));
  };
  const MockBackend counting("Counting", {{Convolution2d::layer_type(), {}, count}});
  Session session(Model(convolutions({1, 16, kUnknown, 2}), on({"Counting", "CpuRef"})));
  for (int64_t height = 1; height <= 40; ++height) {
    for (int repeat = 0; repeat < 2; ++repeat) {
      EXPECT_EQ(session.run({random_floats({1, 16, height, 2}, 1)})[0].shape(),
                (Shape{1, 16, height, 2}));
    }
  }
  EXPECT_EQ(built, 80);
  EXPECT_EQ(packed, 2);
  session.run({random_floats({1, 16, 39, 2}, 1)});
  EXPECT_EQ(built, 80) << "a recent plan is kept";
  session.run({random_floats({1, 16, 1, 2}, 1)});
  EXPECT_EQ(built, 82) << "an old plan is not";
}

TEST(Session, LetsGoOfTheOriginalWeightsOfAFixedModel) {
  Graph graph;
  std::weak_ptr<const void> original;
  {
    const Tensor weights = random_floats({64, 64}, 1);
    original = weights.owner();
    graph.add_output("y", graph.add(BatchMatMul{}, {graph.add_input("x", {{1, 64}}),
                                                    graph.add_constant(weights)}));
  }
  const Session session{Model(std::move(graph))};
  EXPECT_TRUE(original.expired());
}

TEST(Session, ManyShareAModelAcrossThreads) {
  const Graph graph = convolutions({1, 16, kUnknown, 8});
  const Model shared(graph);
  std::vector<std::vector<double>> results(8);
  const auto input = [](size_t index) {
    return random_floats({1, 16, static_cast<int64_t>(1 + (index % 3)), 8}, 1);
  };
  std::vector<std::thread> threads;
  for (size_t index = 0; index < results.size(); ++index) {
    threads.emplace_back(
        [&, index] { results[index] = Session(shared).run({input(index)})[0].to_reals(); });
  }
  for (size_t index = 0; index < results.size(); ++index) {
    threads[index].join();
    EXPECT_EQ(results[index], run(graph, {input(index)}));
  }
}

TEST(SessionDeathTest, ShowsAWorkloadsOverrunToAddressSanitizer) {
  if (!kPoisons) GTEST_SKIP() << "it needs the asan preset";
  // The first two results lie side by side in the arena, and the third is the caller's.
  Graph graph;
  TensorId x = graph.add_input("x", {{16}});
  for (int layer = 0; layer < 3; ++layer) x = graph.add(Softmax{}, {x});
  graph.add_output("y", x);
  const auto touch = [&](int culprit, int element) {
    int layer = 0;
    const auto stray = [&](const RunContext& run) {
      if (layer++ == culprit) run.output<float>()[element] = 0;
    };
    const MockBackend careless("Careless", {{.layer = Softmax::layer_type(), .after_run = stray}});
    run(graph, {Tensor({{16}})}, on({"Careless"}));
  };
  for (int culprit = 0; culprit < 3; ++culprit) {
    touch(culprit, 15);
    EXPECT_DEATH(touch(culprit, 16), "AddressSanitizer");
  }
  EXPECT_DEATH(touch(1, -1), "use-after-poison");
}

TEST(Session, IgnoresAndRestoresTheCallersRounding) {
  Graph graph;
  graph.add_output("y", graph.add(Quantize{DataType::Int8, {1, 0}}, {graph.add_input("x", {{2}})}));
  std::fesetround(FE_UPWARD);
  const std::vector<double> result = run(graph, {floats({2}, {0.25, 2.5})});
  const int after = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(result, ElementsAre(0, 2));
  EXPECT_EQ(after, FE_UPWARD);
}

}  // namespace
}  // namespace lamina::test
