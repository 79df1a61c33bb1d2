#include <gmock/gmock.h>

#include <cfenv>

#include "core/float_mode.h"
#include "core/poison.h"
#include "lamina/backend/backend.h"
#include "lamina/lamina.h"
#include "support/errors.h"
#include "support/graphs.h"
#include "support/samples.h"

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

/// Its workloads, which compute nothing, check as they end that it is still there.
std::shared_ptr<const Backend> outlasting_backend(std::span<const Setting> /*options*/) {
  const auto life = std::make_shared<int>();
  KernelTable kernels;
  kernels.add<Floor>("floor", {}, [watch = std::weak_ptr(life)](KernelContext&) {
    const std::shared_ptr<void> end(nullptr, [watch](void*) { EXPECT_FALSE(watch.expired()); });
    return make_workload([end](const RunContext&) {});
  });
  return {new Backend("Outlasting", {}, std::move(kernels)),
          [life = life](const Backend* backend) mutable {
            life.reset();
            delete backend;
          }};
}

TEST(Session, EndsItsWorkloadsBeforeTheirBackendWhenItIsAssignedTo) {
  register_backend({"Outlasting", {{"Own", false}}, outlasting_backend});
  Graph graph;
  graph.add_output("y", graph.add(Floor{}, {graph.add_input("x", {{kUnknown}})}));
  Session session{Model(
      graph, {.backends = {"Outlasting"}, .backend_options = {{"Outlasting", {{"Own", true}}}}})};
  unregister_backend("Outlasting");
  session.run({random_floats({2}, 1)});
  session = Session(Model(graph));
}

TEST(Session, RefusesOutputBuffersThatAreWrongOrOverlap) {
  Session session{Model(convolutions({1, 16, 2, 2}))};
  Tensor image = random_floats({1, 16, 2, 2}, 1);
  Tensor small({{3}});
  EXPECT_ERROR(session.run_into({&image, 1}, {&small, 1}), InvalidArgument,
               "its buffer is float32 [3]");
  EXPECT_ERROR(session.run_into({&image, 1}, {&image, 1}), InvalidArgument, "overlaps");
}

TEST(Session, FindsEveryOverlapOfAnOutputAndNoOther) {
  Graph graph;
  graph.add_input("long", {{3}});
  const TensorId x = graph.add_input("short", {{1}});
  graph.add_output("one", x);
  graph.add_output("two", graph.add(Concat{}, {x, x}));
  Session session{Model(graph)};
  std::array<float, 8> memory{};
  for (int places = 0; places < 6 * 6 * 6 * 6; ++places) {
    std::vector<Tensor> tensors;
    std::vector<unsigned> cells;
    int rest = places;
    for (const int length : {3, 1, 1, 2}) {
      tensors.push_back(Tensor::borrow({{length}}, memory.data() + (rest % 6)));
      cells.push_back(((1U << length) - 1) << (rest % 6));
      rest /= 6;
    }
    const auto run = [&] { session.run_into({tensors.data(), 2}, {&tensors[2], 2}); };
    const bool overlaps =
        (((cells[0] | cells[1]) & (cells[2] | cells[3])) | (cells[2] & cells[3])) != 0;
    EXPECT_EQ(message_of<InvalidArgument>(run).find("overlaps") != std::string::npos, overlaps)
        << places;
  }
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

TEST(Session, ReusesAResultOnlyOnceNothingRefersToIt) {
  auto session = std::make_unique<Session>(Model(accumulator()));
  const auto next = [&](int32_t x) { return session->run({Tensor::of<int32_t>({}, {x})})[0]; };
  const Tensor kept = next(1);
  Tensor dropped = next(1);
  const std::weak_ptr<const void> watched = dropped.owner();
  dropped = {};
  const Tensor last = next(1);
  EXPECT_TRUE(watched.expired());
  session.reset();
  EXPECT_THAT(kept.to_reals(), ElementsAre(1));
  EXPECT_THAT(last.to_reals(), ElementsAre(9));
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
  EXPECT_EQ(built, 80) << "and so are many, while they are small";
  for (int64_t height = 41; height <= 4000; ++height)
    session.model().explain(std::vector<Shape>{{1, 16, height, 2}});
  built = 0;
  session.run({random_floats({1, 16, 2, 2}, 1)});
  EXPECT_EQ(built, 2) << "but not all";
  EXPECT_EQ(packed, 2);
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

/// The parameter sets an unusual mode, which lasts until the test ends.
class CallersFloatMode : public testing::TestWithParam<void (*)()> {
 public:
  CallersFloatMode() { std::fegetenv(&saved_); }
  ~CallersFloatMode() override { std::fesetenv(&saved_); }

  /// The mode without the flags that any arithmetic may raise.
  static FloatMode mode() {
    std::feclearexcept(FE_ALL_EXCEPT);
    return current_float_mode();
  }

 private:
  std::fenv_t saved_{};
};

INSTANTIATE_TEST_SUITE_P(Session, CallersFloatMode,
                         testing::Values(
                             +[] { std::fesetround(FE_UPWARD); },
                             +[] { std::fesetround(FE_TOWARDZERO); },
                             +[] { feenableexcept(FE_INVALID | FE_INEXACT); }));

TEST_P(CallersFloatMode, ChangesNoResult) {
  const std::vector<Sample> all = samples();
  const auto results = [&] {
    Session tflite(load(tflite_path(), {.threads = 2}));
    Session onnx(load(onnx_bytes(), {.threads = 2}));
    return std::pair(results_of(all[0], tflite), results_of(all[1], onnx));
  };
  const auto usual = results();
  GetParam()();
  const FloatMode before = mode();
  EXPECT_TRUE(results() == usual);
  EXPECT_EQ(mode(), before);
  const ScopedFloatMode flushing(FloatMode::Flushing);
  EXPECT_TRUE(results() == usual);
  EXPECT_EQ(mode(), FloatMode::Flushing);
}

TEST_P(CallersFloatMode, HoldsInCallbacksAndAfterFailures) {
  GetParam()();
  const FloatMode before = mode();
  EXPECT_THROW(load(onnx_bytes().first(100)), InvalidModel);
  EXPECT_THROW(Model(accumulator(), on({"None"})), InvalidArgument);
  Session session{Model(accumulator())};
  EXPECT_THROW(step(session, 9), RunError);
  EXPECT_EQ(mode(), before);

  std::vector<FloatMode> seen;
  const auto note = [&](const auto&... /*workload*/) {
    return seen.emplace_back(mode()) != before;
  };
  session.run({Tensor::of<int32_t>({}, {1})}, {.cancelled = note, .observer = note});
  EXPECT_THAT(seen, ElementsAre(before, before, before, before));
}

TEST(Session, RoundsToNearestWhateverTheCallerDoes) {
  Graph graph;
  graph.add_output("y", graph.add(Quantize{DataType::Int8, {1, 0}}, {graph.add_input("x", {{2}})}));
  std::fesetround(FE_UPWARD);
  const std::vector<double> result = run(graph, {floats({2}, {0.25, 2.5})});
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(result, ElementsAre(0, 2));
}

}  // namespace
}  // namespace lamina::test
