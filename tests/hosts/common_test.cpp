#include <gmock/gmock.h>

#include <filesystem>
#include <thread>

#include "common/host_options.h"
#include "common/judgement.h"
#include "common/node_log.h"
#include "common/shared_threads.h"
#include "lamina/lamina.h"
#include "support/errors.h"
#include "support/graphs.h"

namespace lamina::hosts {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

HostOptions parsed(const std::vector<TextOption>& given) { return parse_options(given); }

Report plan_of(const Layer& layer, const TensorInfo& input, const HostOptions& options = {}) {
  Graph graph;
  graph.add_output("y", graph.add(layer, {graph.add_input("x", input)}, {"node"}));
  return Model(graph, options.model).explain();
}

size_t live_threads() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
}

TEST(HostOptions, TakesLaminasNamesAndArmNns) {
  const HostOptions options = parsed({{"enable-fast-math", "True"},
                                      {"gpu-tuning-level", "2"},
                                      {"CpuAcc.NumberOfThreads", "4"},
                                      {"threads", "3"},
                                      {"number-of-threads", "2"},
                                      {"backends", "CpuRef, CpuAcc"},
                                      {"logging-severity", "info"},
                                      {"disable-tflite-runtime-fallback", "true"},
                                      {"weight_cache", "folder"}});
  EXPECT_THAT(options.model.backends, ElementsAre("CpuRef", "CpuAcc"));
  EXPECT_EQ(options.model.threads, 3);
  EXPECT_EQ(options.model.weight_cache, "folder");
  EXPECT_TRUE(options.explain);
  EXPECT_FALSE(options.fallback);
  ASSERT_EQ(options.model.backend_options.size(), 2);
  EXPECT_EQ(options.model.backend_options[0].options[0], (Setting{"FastMathEnabled", true}));
  EXPECT_EQ(options.model.backend_options[1].options[0], (Setting{"NumberOfThreads", 4U}));
}

TEST(HostOptions, NamesTheOptionAtFault) {
  const std::pair<TextOption, const char*> cases[] = {
      {{"thread", "1"}, "option 'thread': it is unknown"},
      {{"threads", "-1"}, "option 'threads': found '-1', expected a whole number"},
      {{"backends", "CpuAcc,Npu"}, "found 'Npu', expected one of"},
      {{"backends", ""}, "found '', expected one of"},
      {{"explain", "yes"}, "expected true or false"},
      {{"CpuAcc.Fast", "1"}, "CpuAcc has no option 'Fast'"},
      {{"CpuAcc.NumberOfThreads", "100000"}, "NumberOfThreads is 100000"},
      {{"GpuAcc.Device", "x"}, "expected one of the listed backends"},
      {{"dynamic-backends-path", "no such folder"}, "expected a folder"}};
  for (const auto& entry : cases)
    EXPECT_ERROR(parsed({entry.first}), InvalidArgument, entry.second);
}

TEST(Judgement, LeavesWhatWouldTakeTimeOnTheReference) {
  const TensorInfo large{{100, 100}};
  const HostOptions reference = parsed({{"backends", "CpuRef"}});
  const Report slow = plan_of(Softmax{}, large, reference);
  const std::vector<Objection> found = objections(slow, {});
  ASSERT_EQ(found.size(), 1);
  EXPECT_THAT(found[0].layers, ElementsAre("node"));
  EXPECT_THAT(found[0].reason, HasSubstr("Softmax would be slow on CpuRef"));
  EXPECT_TRUE(objections(slow, reference).empty());
  EXPECT_TRUE(objections(plan_of(Softmax{}, large), {}).empty());

  const Report trifling = plan_of(Softmax{}, {{1, 4}}, reference);
  EXPECT_TRUE(objections(trifling, {}).empty());
  EXPECT_EQ(objections(trifling, parsed({{"backends", "CpuAcc"}})).size(), 1);
}

TEST(Judgement, LeavesWhatNobodyTakes) {
  const TensorInfo info{{4}};
  const std::vector<Objection> found = objections(
      plan_of(StandIn{.name = "Odd", .reason = "a reason", .outputs = {info}}, info), {});
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].reason, "a reason");
}

TEST(Judgement, ASmallPartitionIsNotWorthItsBoundary) {
  EXPECT_THAT(not_worth_a_boundary(plan_of(Softmax{}, {{1, 10}}), {}).value_or(""),
              HasSubstr("20 units of work"));
  EXPECT_FALSE(not_worth_a_boundary(plan_of(Softmax{}, {{1000, 100}}), {}));
}

TEST(NodeLog, TellsWhoGotEachNode) {
  NodeLog log;
  log.taken("ADD", "sum", 0);
  EXPECT_NO_THROW(log.conclude({.fallback = false}));
  log.left("SIN", "wave", "a reason");
  EXPECT_EQ(log.text(),
            "lamina: took 1 of 2 nodes, in 1 partition\n"
            "lamina:   ADD 'sum' runs in partition 0\n"
            "lamina:   SIN 'wave' stays with the host: a reason\n");
  EXPECT_ERROR(log.conclude({.fallback = false}), UnsupportedModel, "SIN 'wave' stays");
}

TEST(SharedThreads, SessionsUseOnePoolEvenAtOnce) {
  Graph graph;
  const Tensor x = test::random_floats({512, 512}, 1);
  graph.add_output("y", graph.add(Softmax{}, {graph.add_input("x", x.info())}));
  const Model model(graph, {.threads = 2});
  const std::vector<double> expected = Session(model).run({x})[0].to_reals();
  EXPECT_ERROR(Session(model, std::make_shared<ThreadPool>(3)), InvalidArgument, "has 3 threads");

  SharedThreads threads;
  Session first = threads.session(model);
  Session second = threads.session(model);
  first.run({x});
  const size_t before = live_threads();
  second.run({x});
  EXPECT_LE(live_threads(), before);

  const auto repeat = [&](Session& session) {
    for (int run = 0; run < 20; ++run) EXPECT_EQ(session.run({x})[0].to_reals(), expected);
  };
  const std::jthread other([&] { repeat(second); });
  repeat(first);
}

}  // namespace
}  // namespace lamina::hosts
