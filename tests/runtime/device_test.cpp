#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <thread>

#include "lamina/lamina.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/graphs.h"

namespace lamina::test {
namespace {

using testing::ElementsAre;

bool is_not_floor(const Operation& operation) { return !operation.layer().is<Floor>(); }
bool is_arithmetic(const Operation& operation) {
  return is_not_floor(operation) && operation.output().type == DataType::Float32;
}

TensorId doubled(Graph& graph, TensorId x) { return graph.add(ElementwiseBinary{}, {x, x}); }

/// 8x, in three layers.
Graph eightfold(const Shape& shape) {
  Graph graph;
  graph.add_output("y",
                   doubled(graph, doubled(graph, doubled(graph, graph.add_input("x", {shape})))));
  return graph;
}

/// Gives floor(x), and adds 2x to its state. It shows the state only if `shows_total`.
Graph running_total(bool shows_total) {
  Graph graph;
  const TensorId x = graph.add_input("x", {{2}});
  const TensorId total = graph.add_state("total", floats({2}, {100, 200}));
  const TensorId next = graph.add(ElementwiseBinary{}, {total, doubled(graph, x)});
  graph.update_state(total, next);
  graph.add_output("y", graph.add(Floor{}, {shows_total ? total : x}));
  return graph;
}

class OnADevice : public testing::Test {
 protected:
  Session session(const Graph& graph) { return Session(Model(graph, on({"Device", "CpuRef"}))); }
  std::array<int, 3> traffic() {
    return {log.uploads.exchange(0), log.downloads.exchange(0), log.waits.exchange(0)};
  }

  DeviceLog log;
  MockDevice device{"Device", log, is_arithmetic};
};

TEST_F(OnADevice, ARegionUploadsDownloadsAndWaitsOnceAndSharesItsBuffers) {
  Session running = session(eightfold({2}));
  for (const float x : {1.0F, 2.0F}) {
    EXPECT_THAT(running.run({floats({2}, {x, -x})})[0].to_reals(), ElementsAre(8 * x, -8 * x));
    EXPECT_THAT(traffic(), ElementsAre(1, 1, 1));
  }
  EXPECT_EQ(log.allocations, 2);
  EXPECT_EQ(log.opened, 1);
}

TEST_F(OnADevice, NoStepWritesOverATensorThatWaitsToBeUploaded) {
  Graph graph;
  const TensorId whole = graph.add(Floor{}, {graph.add_input("x", {{2}})});
  graph.add_output("y", doubled(graph, doubled(graph, whole)));
  Options options = on({"Device", "CpuRef"});
  options.threads = 1;
  EXPECT_THAT(run(graph, {floats({2}, {1.5, -2.5})}, options), ElementsAre(4, -12));
}

TEST_F(OnADevice, ATensorStaysThereWhileTheHostWorksOnAnother) {
  Graph graph;
  const TensorId twice = doubled(graph, graph.add_input("x", {{2}}));
  const TensorId whole = graph.add(Floor{}, {doubled(graph, twice)});
  graph.add_output("y", graph.add(ElementwiseBinary{}, {twice, whole}));
  EXPECT_THAT(session(graph).run({floats({2}, {0.375, 1})})[0].to_reals(), ElementsAre(1.75, 6));
  EXPECT_THAT(traffic(), ElementsAre(2, 2, 2));
}

TEST_F(OnADevice, TwoDevicesPassATensorThroughTheHost) {
  DeviceLog other_log;
  const MockDevice other("Other", other_log, std::not_fn(is_not_floor));
  Graph graph;
  const TensorId x = graph.add_input("x", {{1}});
  graph.add_output("y", doubled(graph, graph.add(Floor{}, {doubled(graph, x)})));
  graph.add_output("z", graph.add(Floor{}, {x}));
  const auto outputs = Session(Model(graph, on({"Device", "Other"}))).run({floats({1}, {1.75})});
  EXPECT_THAT(outputs[0].to_reals(), ElementsAre(6));
  EXPECT_THAT(outputs[1].to_reals(), ElementsAre(1));
}

TEST_F(OnADevice, StateStaysThereBetweenRunsAndComesBackWhenAskedFor) {
  Session running = session(running_total(false));
  running.run({floats({2}, {1, 2})});
  EXPECT_THAT(traffic(), ElementsAre(2, 0, 1));
  running.run({floats({2}, {1, 2})});
  EXPECT_THAT(traffic(), ElementsAre(1, 0, 1));
  EXPECT_THAT(running.state()[0].to_reals(), ElementsAre(104, 208));
  running.set_state(std::vector{floats({2}, {7, 8})});
  running.run({floats({2}, {1, 2})});
  EXPECT_THAT(running.state()[0].to_reals(), ElementsAre(9, 12));
}

TEST_F(OnADevice, TheHostAndAnotherSessionSeeStateThatTheDeviceWrote) {
  Session first = session(running_total(true));
  Session second(first.model(), first);
  for (int turn = 0; turn < 5; ++turn) {
    EXPECT_THAT((turn % 3 == 0 ? second : first).run({floats({2}, {1, 2})})[0].to_reals(),
                ElementsAre(100 + (2 * turn), 200 + (4 * turn)));
  }
}

TEST_F(OnADevice, ARunThatEndsAtAnyPointLeavesTheStateWhole) {
  for (int fatal = 0; fatal < 4; ++fatal) {
    Session running = session(running_total(false));
    int done = 0;
    log.before_work = [&] { ++done; };
    EXPECT_THROW(running.run({floats({2}, {1, 2})}, {.cancelled = [&] { return done > fatal; }}),
                 Cancelled);
    log.before_work = [] { throw RunError("it overheated"); };
    EXPECT_ERROR(running.run({floats({2}, {1, 2})}), RunError, "Device: it overheated");
    log.before_work = nullptr;
    running.run({floats({2}, {1, 2})});
    EXPECT_THAT(running.state()[0].to_reals(), ElementsAre(102, 204)) << fatal;
  }
}

TEST_F(OnADevice, WhatALoopCarriesStaysThereFromTurnToTurn) {
  const TensorInfo count{{}, DataType::Int32};
  const auto integer = [](Graph& graph, int32_t value) {
    return graph.add_constant(Tensor::of<int32_t>({}, {value}));
  };
  auto condition = std::make_shared<Graph>();
  const TensorId asked = condition->add_input("turn", count);
  condition->add_input("x", {{2}});
  condition->add_output("more", condition->add(Comparison{ComparisonOperation::Less},
                                               {asked, integer(*condition, 10)}));
  auto body = std::make_shared<Graph>();
  body->add_output(
      "turn", body->add(ElementwiseBinary{}, {body->add_input("turn", count), integer(*body, 1)}));
  body->add_output("x", doubled(*body, body->add_input("x", {{2}})));
  Graph graph;
  graph.add_output("y", graph.add_multi(While{condition, body, 2},
                                        {integer(graph, 0), graph.add_input("x", {{2}})})[1]);
  Session running = session(graph);
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(running.run({floats({2}, {1, 3})})[0].to_reals(), ElementsAre(1024, 3072));
    EXPECT_THAT(traffic(), ElementsAre(1, 1, 2));
  }
}

TEST_F(OnADevice, ImportedMemoryIsUsedInPlaceOrElseCopied) {
  Session running = session(eightfold({2}));
  const int file = memfd_create("frame", 0);
  ASSERT_EQ(ftruncate(file, 128), 0);
  alignas(64) std::array<float, 4> own{};
  std::vector<Tensor> outputs{running.import_descriptor({{2}}, file, 64)};
  EXPECT_ERROR(running.import_descriptor({{32}}, file, 4), InvalidArgument,
               "it has 128 bytes, but the tensor ends at 132");
  for (const size_t start : {0, 1}) {
    const std::vector<Tensor> inputs{running.import_memory({{2}}, &own[start])};
    for (const float x : {1.0F, 2.0F}) {
      own[start] = x;
      running.run_into(inputs, outputs);
      float written = 0;
      ASSERT_EQ(pread(file, &written, sizeof written, 64), sizeof written);
      EXPECT_EQ(written, 8 * x);
      EXPECT_THAT(traffic(), ElementsAre(start, 0, 1));
    }
  }
  EXPECT_EQ(log.imports, 2);
  close(file);
  EXPECT_ERROR(running.import_descriptor({{2}}, file), InvalidArgument, "Bad file descriptor");
}

TEST_F(OnADevice, ChangingShapesFitASmallMemory) {
  Graph graph;
  for (const char* name : {"a", "b"})
    graph.add_output(name, doubled(graph, graph.add_input(name, {{kUnknown}})));
  graph.add_output("again", doubled(graph, graph.outputs()[0].tensor));
  Session running = session(graph);
  log.capacity = 8400;
  for (int64_t turn = 0; turn < 6; ++turn) {
    const std::array lengths{turn % 2 == 0 ? 1000 - turn : 2, turn % 2 == 0 ? 2 : 1000 - turn};
    const Tensor b = random_floats({lengths[1]}, 1);
    EXPECT_EQ(running.run({random_floats({lengths[0]}, 0), b})[1].to_reals().back(),
              2 * b.to_reals().back());
  }
  EXPECT_ERROR(running.run({random_floats({2000}, 0), random_floats({2}, 0)}), OutOfMemory,
               "the device is full");
}

TEST_F(OnADevice, AnObserverGetsResultsTrafficAndTheDevicesOwnTimes) {
  std::vector<double> results;
  std::vector<size_t> timed;
  Traffic total;
  const auto observe = [&](const WorkloadRun& run) {
    results.push_back(run.outputs[0].to_reals()[0]);
    timed.push_back(run.device_timings.size());
    total += run.traffic;
  };
  session(eightfold({1})).run({floats({1}, {1})}, {.observer = observe});
  EXPECT_THAT(results, ElementsAre(2, 4, 8));
  EXPECT_THAT(timed, ElementsAre(2, 1, 2));
  EXPECT_THAT((std::array{total.uploads, total.downloads, total.waits, total.bytes}),
              ElementsAre(1, 1, 1, 8));
}

TEST(SerialDevice, SessionsOfDifferentModelsNeverHaveWorkThereAtOnce) {
  DeviceLog log;
  std::atomic<int> inside = 0;
  std::atomic<int> overlaps = 0;
  log.before_work = [&] {
    overlaps += inside++;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    --inside;
  };
  const MockDevice device("Serial", log, is_not_floor, {.async_execution = false});
  const auto work = [] {
    Session session(Model(eightfold({1}), on({"Serial"})));
    for (int turn = 0; turn < 10; ++turn) session.run({floats({1}, {1})});
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(overlaps, 0);
}

}  // namespace
}  // namespace lamina::test
