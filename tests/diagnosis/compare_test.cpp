#include "lamina/compare.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include <thread>
#include "lamina/backend/elements.h"
#include "lamina/error.h"
#include "lamina/layer_type.h"
#include "lamina/layers.h"
#include "lamina/npy.h"
#include "lamina/read_graph.h"
#include "support/graphs.h"

namespace lamina::test {
namespace {

struct Fault {
  std::string layer;
  bool only_when_fused = false;
};

/// CpuAcc, fusions and all, except that whatever computes one layer gets one element wrong.
class FaultyBackend final : public Backend {
 public:
  FaultyBackend(std::shared_ptr<const Backend> sound, Fault fault)
      : Backend("Faulty", sound->capabilities(), table_of(*sound)),
        sound_(std::move(sound)),
        fault_(std::move(fault)) {}

  std::vector<Step> compile(const Region& region) const override {
    std::vector<Step> steps = sound_->compile(region);
    for (Step& step : steps) {
      if (std::ranges::find(step.layers, fault_.layer, &Node::name) == step.layers.end()) continue;
      if (!fault_.only_when_fused || step.layers.size() > 1)
        spoil(step, region.graph.info(step.outputs[0]));
    }
    return steps;
  }

 private:
  static KernelTable table_of(const Backend& sound) {
    const Rule accepts = [&sound](const Operation& operation) -> std::optional<Refusal> {
      const Support support = sound.check(operation);
      return support ? std::nullopt : std::optional(support.refusals[0]);
    };
    KernelTable table;
    for (const LayerType* type : lamina::layer_types()) table.add({type, "any", {accepts}, {}});
    return table;
  }

  static void spoil(Step& step, const TensorInfo& info) {
    const std::shared_ptr<const Workload> sound = std::move(step.workload);
    const auto run = [sound, info](const RunContext& context) {
      sound->run(context);
      const size_t middle = info.elements() / 2;
      const ElementReader reader(info, context.output());
      const ElementWriter writer(info, context.output());
      if (info.is_quantized()) {
        writer.set_integer(middle, reader.integer(middle) ^ 1);
      } else {
        writer.set_real(middle, reader.real(middle) + 0.5);
      }
    };
    step.workload = make_workload(run, sound->scratch_bytes());
  }

  std::shared_ptr<const Backend> sound_;
  Fault fault_;
};

PlanComparison compare_with(const Fault& fault, const Graph& graph, const Tensor& input) {
  const auto backend =
      std::make_shared<FaultyBackend>(Model(graph).explain().backends.at(0), fault);
  register_backend({"Faulty", {}, [backend](std::span<const Setting>) { return backend; }});
  PlanComparison comparison = compare(graph, on({"Faulty", "CpuRef"}), {input});
  unregister_backend("Faulty");
  return comparison;
}

const Shape kImage{1, 8, 8, 8};

/// Three of MobileNet's blocks, each followed by a softmax that nothing fuses with.
Graph small_mobilenet() {
  Graph graph;
  TensorId x = graph.add_input("x", {kImage});
  unsigned seed = 0;
  const auto weights = [&](const Shape& shape) {
    return graph.add_constant(random_floats(shape, ++seed));
  };
  for (const std::string block : {"1", "2", "3"}) {
    x = graph.add(DepthwiseConvolution2d{.padding = Padding::Same}, {x, weights({1, 3, 3, 8})},
                  {"depthwise" + block});
    x = graph.add(Convolution2d{}, {x, weights({8, 1, 1, 8})}, {"pointwise" + block});
    x = graph.add(Activation{ActivationFunction::Relu}, {x}, {"relu" + block});
    x = graph.add(Softmax{}, {x}, {"softmax" + block});
  }
  graph.add_output("y", x);
  return graph;
}

TEST(Compare, ASoundBackendPasses) {
  const PlanComparison found = compare_with({}, small_mobilenet(), random_floats(kImage, 0));
  EXPECT_TRUE(found.passed());
  EXPECT_LT(found.outputs.at(0).error, 1e-5);
}

TEST(Compare, NamesTheWrongLayerWithinAFusedWorkload) {
  const PlanComparison found = compare_with({"relu2"}, small_mobilenet(), random_floats(kImage, 0));
  EXPECT_EQ(found.first_divergence, "relu2");
  EXPECT_GT(found.outputs.at(0).error, 1e-3);
  const auto is_wrong = [](const WorkloadComparison& row) { return row.own_error > 1e-4; };
  ASSERT_EQ(std::ranges::count_if(found.workloads, is_wrong), 1);
  const WorkloadComparison& wrong = *std::ranges::find_if(found.workloads, is_wrong);
  EXPECT_EQ(wrong.workload.type, "Fused");
  EXPECT_FALSE(wrong.only_when_fused);
  EXPECT_GT(found.workloads.back().accumulated_error, 1e-3);
}

TEST(Compare, SaysWhenOnlyTheFusionIsWrong) {
  const PlanComparison found =
      compare_with({"relu2", true}, small_mobilenet(), random_floats(kImage, 0));
  const auto wrong = std::ranges::find(found.workloads, true, &WorkloadComparison::only_when_fused);
  ASSERT_NE(wrong, found.workloads.end());
  EXPECT_EQ(found.first_divergence, "relu2");
  EXPECT_EQ(wrong->workload.layers.back(), "relu2");
}

TEST(Compare, FindsOneWrongBitInTheMiddleOfMobileNet) {
  const char* corpus = std::getenv("LAMINA_CORPUS");
  if (corpus == nullptr || *corpus == 0) GTEST_SKIP() << "LAMINA_CORPUS is not set";
  const std::string folder = std::string(corpus) + "/models/mobilenet_v2_int8/";
  const Graph graph = read_graph(folder + "model.tflite");
  const std::span<const Node> later = graph.nodes().subspan(graph.nodes().size() / 2);
  const Node& victim = *std::ranges::find_if(
      later, [](const Node& node) { return node.layer.is<DepthwiseConvolution2d>(); });
  const PlanComparison found = compare_with({victim.name}, graph, read_npy(folder + "input_0.npy"));
  EXPECT_EQ(found.first_divergence, victim.name);
}

TEST(Compare, ATimeoutCoversTheReferencesLayersToo) {
  Graph graph;
  const TensorId x = graph.add_input("x", {{64, 64}});
  graph.add_output("y", graph.add(BatchMatMul{}, {graph.add(Floor{}, {x}), x}));
  // Each run of the whole model is quick. The time goes between them.
  const auto dawdle = [](std::string_view task, size_t, size_t) {
    if (task == "comparing workloads") std::this_thread::sleep_for(std::chrono::milliseconds(300));
  };
  EXPECT_THROW(compare(graph, {}, {random_floats({64, 64}, 1)},
                       {.timeout_seconds = 0.2, .progress = dawdle}),
               Cancelled);
}

}  // namespace
}  // namespace lamina::test
