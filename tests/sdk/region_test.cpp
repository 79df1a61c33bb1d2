#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "lamina/lamina.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/graphs.h"

namespace lamina::test {
namespace {

using testing::ElementsAre;

/// `layers` products by a constant, each named by its position.
Graph scalings(int layers, float factor) {
  Graph graph;
  TensorId x = graph.add_input("x", {{32}});
  const TensorId constant = graph.add_constant(floats({32}, std::vector(32, factor)));
  for (int layer = 0; layer < layers; ++layer)
    x = graph.add(ElementwiseBinary{BinaryOperation::Mul}, {x, constant}, {std::to_string(layer)});
  graph.add_output("y", x);
  return graph;
}

/// Hands back the layer named "2", and counts the programs that it makes.
class CompilingBackend : public testing::Test {
 protected:
  std::vector<Step> compile(const Region& region, const Backend& reference) {
    const auto unwanted = std::ranges::find(region.nodes, "2", &Node::name);
    if (unwanted != region.nodes.end()) throw HandBack({&*unwanted}, "it is unlucky");
    const auto program = region.program("test", [&] {
      ++compiled;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      return std::vector(region.nodes.size(), std::byte{7});
    });
    EXPECT_EQ(program->to_integers(), std::vector<int64_t>(region.nodes.size(), 7));
    std::vector<Step> steps;
    steps.push_back(as_one_program(region, reference, [program](size_t, Tensor&) {}));
    return steps;
  }

  std::atomic<int> compiled = 0;
  Options options = on({"Npu", "CpuRef"});
  ChoosyBackend backend{"Npu", [](const Operation&) { return true; },
                        std::bind_front(&CompilingBackend::compile, this)};
};

TEST_F(CompilingBackend, HandsBackOneLayerWithItsReason) {
  const Report report = Model(scalings(6, 2), options).explain();
  std::vector<std::string> backends;
  for (const LayerReport& layer : report.layers) backends.push_back(*layer.backend);
  EXPECT_THAT(backends, ElementsAre("Npu", "Npu", "CpuRef", "Npu", "Npu", "Npu"));
  EXPECT_EQ(report.layers[2].refusals.at(0).refusals.at(0).text,
            "Npu handed it back: it is unlucky");
  EXPECT_EQ(run(scalings(6, 2), {floats({32}, std::vector(32, 1.0F))}, options)[0], 64);
  EXPECT_ERROR(Session(Model(scalings(6, 2), on({"Npu"}))), UnsupportedModel, "it is unlucky");
}

TEST_F(CompilingBackend, ModelsThatLoadAtOnceShareAProgramUnlessTheirWeightsDiffer) {
  std::optional<Session> other;
  std::thread thread([&] { other.emplace(Model(scalings(2, 2), options)); });
  const Session same(Model(scalings(2, 2), options));
  thread.join();
  EXPECT_EQ(compiled, 1);
  const Session different(Model(scalings(2, 3), options));
  EXPECT_EQ(compiled, 2);
}

TEST_F(CompilingBackend, AProgramComesFromItsFileUnlessThatIsDamaged) {
  options.weight_cache = testing::TempDir() + "programs" + std::to_string(getpid());
  for (int load = 0; load < 2; ++load) const Session session(Model(scalings(2, 2), options));
  EXPECT_EQ(compiled, 1);
  std::fstream(std::filesystem::directory_iterator(options.weight_cache)->path()) << 'x';
  for (int load = 0; load < 2; ++load) const Session session(Model(scalings(2, 2), options));
  EXPECT_EQ(compiled, 2);
  std::filesystem::remove_all(options.weight_cache);
}

TEST(Region, ListsWhatCrossesItsEdges) {
  Graph graph;
  const TensorId x = graph.add_input("x", {{1}});
  const TensorId constant = graph.add_constant(floats({1}, {2}));
  const TensorId a = graph.add(Floor{}, {x});
  const TensorId b = graph.add(ElementwiseBinary{}, {a, constant});
  const TensorId c = graph.add(ElementwiseBinary{}, {b, x});
  graph.add_output("y", graph.add(ElementwiseBinary{}, {c, a}));
  const std::vector<uint32_t> readers{2, 1, 2, 1, 1, 1};
  WeightCache weights;
  const Region whole{graph, graph.nodes(), readers, 1, weights};
  EXPECT_THAT(whole.part(0, 3).inputs(), ElementsAre(x));
  EXPECT_THAT(whole.part(0, 3).outputs(), ElementsAre(a, c));
  EXPECT_THAT(whole.part(1, 2).inputs(), ElementsAre(a, x));
  EXPECT_THAT(whole.constants(), ElementsAre(constant));
  EXPECT_EQ(whole.part(2, 1).key(), whole.part(3, 1).key());
  EXPECT_NE(whole.part(1, 1).key(), whole.part(2, 1).key());
  EXPECT_ERROR(whole.part(3, 2), InvalidArgument, "4 layers has no 2");
}

TEST(FixedPoint, RoundsOnceOrTwice) {
  const FixedPointScale quarter = FixedPointScale::of(0.25);
  EXPECT_EQ(quarter.multiplier, 1 << 30);
  EXPECT_EQ(quarter.shift, -1);
  // 1 / 4 is first 1 / 2 rounded up, and then 1 / 2 rounded away from zero.
  EXPECT_THAT((std::array{quarter.once(1), quarter.once(2), quarter.once(-2), quarter.once(-3)}),
              ElementsAre(0, 1, 0, -1));
  EXPECT_THAT(
      (std::array{quarter.twice(1), quarter.twice(2), quarter.twice(-2), quarter.twice(-1)}),
      ElementsAre(1, 1, -1, 0));
  EXPECT_EQ(FixedPointScale::of(1e30).once(-5), INT32_MIN);
  EXPECT_EQ(FixedPointScale::of(1e-30).once(INT32_MAX), 0);
}

}  // namespace
}  // namespace lamina::test
