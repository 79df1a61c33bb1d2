#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <latch>
#include <mutex>
#include <thread>

#include "conformance/generators.h"
#include "lamina/c.h"
#include "lamina/lamina.h"
#include "lamina/read_graph.h"
#include "support/graphs.h"
#include "support/samples.h"

namespace lamina::test {
namespace {

constexpr int kRunners = 8;
const Options kTwoThreads{.threads = 2};

/// Starts `work` on eight threads at once, and repeats each chore on another until they finish.
void run_together(const std::function<void(int)>& work,
                  const std::vector<std::function<void()>>& chores = {}) {
  std::latch ready(kRunners + static_cast<ptrdiff_t>(chores.size()));
  // Relaxed, since any ordering that the test adds would hide races from ThreadSanitizer.
  std::atomic<int> working = kRunners;
  std::vector<std::jthread> threads;
  for (int index = 0; index < kRunners; ++index) {
    threads.emplace_back([&, index] {
      ready.arrive_and_wait();
      EXPECT_NO_THROW(work(index));
      working.fetch_sub(1, std::memory_order_relaxed);
    });
  }
  for (const std::function<void()>& chore : chores) {
    threads.emplace_back([&] {
      ready.arrive_and_wait();
      do {
        EXPECT_NO_THROW(chore());
        std::this_thread::yield();
      } while (working.load(std::memory_order_relaxed) > 0);
    });
  }
}

void load_and_unload() {
  EXPECT_TRUE(Session(load(tflite_path())).explain().is_placed());
  EXPECT_TRUE(load(onnx_bytes()).explain().is_placed());
}

void query_backends() {
  EXPECT_EQ(first_supporting({"Passing", "CpuAcc"}, Softmax{}, {TensorInfo{{2, 3}}}).backend,
            "CpuAcc");
  EXPECT_FALSE(layer_support("CpuAcc").check(LogSoftmax{}, {TensorInfo{{3}, DataType::Float64}}));
  EXPECT_TRUE(has_capability("CpuRef", "NonConstWeights"));
  EXPECT_GE(backend_ids().size(), 3);
}

void register_and_remove_a_backend() {
  const MockBackend passing("Passing", {{Floor::layer_type()}});
}

/// More heights than a model keeps plans for.
Sample evicting_sample() {
  Sample sample{"evicting", read_graph(onnx_bytes()), {}};
  for (int64_t height = 1; height <= 20; ++height) {
    sample.runs.push_back({random_floats({1, 16, height, 32}, 1)});
  }
  return sample;
}

TEST(Concurrency, SessionsOfOneModelGiveTheSerialResults) {
  std::vector<Sample> all = samples();
  all.push_back(evicting_sample());
  for (const Sample& sample : all) {
    Session alone(Model(sample.graph, kTwoThreads));
    const std::vector<std::string> expected = results_of(sample, alone);
    // A new model, so that the threads meet in planning too.
    const Model shared(sample.graph, kTwoThreads);
    const auto run_sessions = [&](int /*thread*/) {
      for (int round = 0; round < 2; ++round) {
        Session session(shared);
        EXPECT_TRUE(results_of(sample, session) == expected) << sample.name;
        EXPECT_TRUE(session.explain().is_placed());
      }
    };
    run_together(run_sessions, {load_and_unload, query_backends, register_and_remove_a_backend,
                                [&] { EXPECT_TRUE(shared.explain().is_placed()); }});
  }
}

TEST(Concurrency, ABackendThatGoesAwayDuringAQueryAnswersNo) {
  const auto query = [](int /*thread*/) {
    for (int round = 0; round < 2000; ++round) {
      EXPECT_FALSE(layer_support("Passing").check(Softmax{}, {TensorInfo{{2, 3}}}));
    }
  };
  run_together(query, {register_and_remove_a_backend});
}

/// The conformance kit checks the values. Here two sessions run each of its large cases at once, so
/// that a kernel shows any state that it keeps, and any bytes that two tasks write.
TEST(Concurrency, KernelsShareLargeCasesAmongThreadsAndSessions) {
  for (const conformance::Generator& generator : conformance::generators()) {
    for (const conformance::Kind kind : members(generator.kinds)) {
      if (!contains(conformance::kCommon, kind)) continue;
      const conformance::Case drawn = generator.draw(kind, 1, 0, conformance::Size::Large);
      const Model model(conformance::with_shapes(drawn.tested(), drawn.shapes()),
                        {.threads = 3, .simplify = generator.layer == nullptr});
      if (!model.explain().is_placed()) continue;  // Such as StandIn, which is for plug-ins.
      const std::vector<Tensor> inputs = drawn.draw_inputs(drawn.shapes(), 0);
      const auto result = [&] { return contents_of(Session(model).run(inputs)); };
      std::future<std::string> other = std::async(std::launch::async, result);
      const std::string own = result();
      EXPECT_TRUE(own == other.get()) << to_string(drawn);
    }
  }
}

TEST(Concurrency, ModelsShareAConstantThatIsComputedOnDemand) {
  Graph graph;
  const ConstantData weights({{32, 32}}, [] { return random_floats({32, 32}, 1); });
  graph.add_output("y", graph.add(BatchMatMul{},
                                  {graph.add_input("x", {{1, 32}}), graph.add_constant(weights)}));
  const Tensor x = random_floats({1, 32}, 2);
  const std::vector<double> expected = run(graph, {x});
  run_together([&](int /*thread*/) {
    for (int round = 0; round < 10; ++round) EXPECT_EQ(run(graph, {x}), expected);
  });
}

TEST(Concurrency, ModelsFillAndReadOneWeightCache) {
  Graph graph;
  const TensorId weights = graph.add_constant(random_floats({160, 160}, 1));
  graph.add_output("y", graph.add(BatchMatMul{}, {graph.add_input("x", {{1, 160}}), weights}));
  const Tensor x = random_floats({1, 160}, 2);
  const std::vector<double> expected = run(graph, {x}, kTwoThreads);
  std::string folder = testing::TempDir() + "lamina-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  run_together([&](int /*thread*/) {
    for (int round = 0; round < 3; ++round)
      EXPECT_EQ(run(graph, {x}, {.threads = 2, .weight_cache = folder}), expected);
  });
  // The folder and one entry.
  EXPECT_EQ(std::filesystem::remove_all(folder), 2);
}

TEST(Concurrency, ACSessionServesOneThreadAtATimeAndEachHasItsOwnError) {
  lamina_model* model = nullptr;
  lamina_session* session = nullptr;
  const lamina_model_info* info = nullptr;
  ASSERT_EQ(lamina_model_load(tflite_path().c_str(), nullptr, &model), LAMINA_OK);
  ASSERT_EQ(lamina_model_describe(model, &info), LAMINA_OK);
  ASSERT_EQ(lamina_session_create(model, &session), LAMINA_OK);
  lamina_tensor input{info->inputs[0].info, nullptr, 0};
  ASSERT_EQ(lamina_tensor_bytes(&input.info, &input.bytes), LAMINA_OK);
  const std::vector<std::byte> zeros(input.bytes);
  input.data = zeros.data();

  run_together([&](int thread) {
    lamina_tensor output{};
    while (lamina_session_run(session, &input, 1, &output, 1) != LAMINA_OK) {
      ASSERT_STREQ(lamina_last_error(), "the session is busy with another call");
      std::this_thread::yield();
    }
    const lamina_shape shape{100 + thread, {}};
    lamina_report* report = nullptr;
    EXPECT_EQ(lamina_model_explain(model, &shape, 1, &report), LAMINA_INVALID_ARGUMENT);
    EXPECT_THAT(lamina_last_error(), testing::HasSubstr(std::to_string(shape.rank)));
  });
  lamina_session_free(session);
  lamina_model_free(model);
}

TEST(Concurrency, ResultsMayBeReadAndDroppedOnOtherThreads) {
  Graph graph;
  graph.add_output("y", graph.add(Floor{}, {graph.add_input("x", {{2}})}));
  const Model model(graph);
  std::mutex mutex;
  std::pair<Tensor, float> passed{floats({2}, {0, 0}), 0};
  run_together([&](int thread) {
    Session session(model);
    for (int round = 0; round < 200; ++round) {
      const auto value = static_cast<float>((thread * 1000) + round);
      std::pair held{session.run({floats({2}, {value, value})})[0], value};
      {
        const std::scoped_lock lock(mutex);
        held.swap(passed);
      }
      std::this_thread::yield();
      ASSERT_EQ(held.first.to_reals(), std::vector<double>(2, held.second));
    }
  });
}

}  // namespace
}  // namespace lamina::test
