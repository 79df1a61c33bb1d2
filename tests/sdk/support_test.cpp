#include <gmock/gmock.h>

#include "lamina/lamina.h"
#include "lamina/layer_type.h"
#include "support/errors.h"
#include "support/graphs.h"

namespace lamina::test {
namespace {

using enum DataType;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> texts(const Support& support) {
  std::vector<std::string> result;
  for (const Refusal& refusal : support.refusals) result.push_back(refusal.text);
  return result;
}

TensorInfo constant(TensorInfo info) {
  info.constant = true;
  return info;
}

class Queries : public testing::Test {
 protected:
  MockBackend picky{
      "Picky",
      {{Softmax::layer_type(),
        {type_in(input(0), {Float32}), rank_at_most(input(0), 2), field_in("beta", {"1"})}},
       {Softmax::layer_type(), {type_in(input(0), {Int8, UInt8})}},
       {Floor::layer_type(), {extent_at_most(input(0), -1, 16)}}}};
};

TEST_F(Queries, ANoHoldsEveryFailedRuleAsData) {
  const Support support = layer_support("Picky").check(Softmax{.beta = 2}, {TensorInfo{{1, 2, 3}}});
  EXPECT_THAT(texts(support), ElementsAre("input 0 is rank 3; Picky takes up to rank 2",
                                          "beta is 2; Picky takes 1"));
  const Refusal& rank = support.refusals.at(0);
  EXPECT_EQ(rank.rule, "rank");
  EXPECT_EQ(rank.slot, "input 0");
  EXPECT_EQ(rank.found, "rank 3");
}

TEST_F(Queries, AWrongTypeListsWhatAllKernelsTake) {
  EXPECT_THAT(texts(layer_support("Picky").check(Softmax{}, {TensorInfo{{3}, Int16, {1, 0}}})),
              ElementsAre("input 0 is int16; Picky takes float32, int8 or uint8"));
  EXPECT_THAT(texts(layer_support("Picky").check(Activation{}, {TensorInfo{{3}}})),
              ElementsAre("Picky has no kernel for Activation"));
}

TEST_F(Queries, ARuleThatNeedsAnUnknownExtentRefuses) {
  const LayerSupport support("Picky");
  EXPECT_TRUE(support.check(Floor{}, {TensorInfo{{kUnknown, 16}}}));
  EXPECT_FALSE(support.check(Floor{}, {TensorInfo{{16, kUnknown}}}));
}

TEST_F(Queries, AListKeepsEachRefusalApart) {
  const Choice choice =
      first_supporting({"Nope", "Picky", "CpuRef", "CpuAcc"}, Activation{}, {TensorInfo{{3}}});
  EXPECT_EQ(choice.backend, "CpuRef");
  ASSERT_EQ(choice.refusals.size(), 2);
  EXPECT_THAT(texts(choice.refusals[0]), ElementsAre(HasSubstr("'Nope' is not registered")));
  EXPECT_THAT(texts(choice.refusals[1]), ElementsAre("Picky has no kernel for Activation"));
}

TEST_F(Queries, InvalidIsNotUnsupported) {
  const LayerSupport support("Picky");
  EXPECT_ERROR(support.check(Softmax{.axis = 5}, {TensorInfo{{3}}}), InvalidModel, "axis 5");
  EXPECT_ERROR(support.check(Softmax{}, {TensorInfo{{3}}}, {{{4}}}), InvalidModel,
               "would be float32 [3]");
}

TEST(Refusal, ComesAtEveryRankThoughEachAdaptationIsTried) {
  const MockBackend idle("Idle", {});
  const LayerSupport support("Idle");
  int refused = 0;
  for (const LayerType* type : lamina::layer_types()) {
    for (size_t rank = 0; rank <= 5; ++rank) {
      const auto count = std::ranges::count(type->inputs, Slot::Arity::Required, &Slot::arity);
      const TensorInfo input{Shape(std::vector<int64_t>(rank, 2))};
      try {
        refused += support.check(type->make(nullptr), InputInfos(count, input)) ? 0 : 1;
      } catch (const InvalidModel&) {  // NOLINT(bugprone-empty-catch): it takes no such inputs.
      }
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_FALSE(support.check(Normalization{}, {TensorInfo{{3}}}));
}

TEST_F(Queries, OptionsAreTypedAndNamed) {
  const auto with = [](const Setting& option) { return LayerSupport("Picky", {&option, 1}); };
  EXPECT_TRUE(with({"Level", 3}).is_available());
  EXPECT_ERROR(with({"Levle", 3}), InvalidArgument, "no option 'Levle'; it takes Level");
  EXPECT_ERROR(with({"Level", true}), InvalidArgument, "is an int, but was given a bool");
}

TEST(Capabilities, MatchOnlyWithTheSameType) {
  const Capabilities list = {{"Cores", 1}, {"Fast", false}};
  EXPECT_TRUE(has_capability(list, "Fast"));
  EXPECT_TRUE(has_matching_capability(list, {"Cores", 1}));
  EXPECT_FALSE(has_matching_capability(list, {"Cores", 1U}));
  EXPECT_FALSE(has_matching_capability(list, {"Cores", true}));
  EXPECT_EQ(get_capability(list, "Slow"), std::nullopt);
}

TEST(Capabilities, AreLookedUpById) {
  for (const std::string& id : backend_ids()) {
    if (layer_support(id).is_available()) {
      EXPECT_GE(layer_support(id).capabilities().size(), 10) << id;
    }
  }
  EXPECT_TRUE(has_matching_capability("CpuRef", {"NonConstWeights", true}));
  EXPECT_FALSE(has_capability("Nope", "NonConstWeights"));
  EXPECT_EQ(number_of_cache_files("Nope"), 0);
}

TEST(NonConstWeights, GateEveryWeightAndBias) {
  const TensorInfo image{{1, 4, 4, 2}};
  const TensorInfo volume{{1, 4, 4, 4, 2}};
  const TensorInfo bias{{2}};
  const std::vector<std::tuple<Layer, TensorInfo, TensorInfo>> cases = {
      {Convolution2d{}, image, {{2, 1, 1, 2}}},
      {DepthwiseConvolution2d{}, image, {{1, 1, 1, 2}}},
      {TransposeConvolution2d{}, image, {{2, 1, 1, 2}}},
      {Convolution3d{}, volume, {{1, 1, 1, 2, 2}}},
      {TransposeConvolution3d{}, volume, {{1, 1, 1, 2, 2}}},
      {FullyConnected{}, image, {{2, 2}}}};
  for (const auto& [layer, data, weights] : cases) {
    SCOPED_TRACE(layer.type_name());
    const MockBackend rigid("Rigid", {{layer.type()}}, {.non_const_weights = false});
    const LayerSupport support("Rigid");
    EXPECT_TRUE(support.check(layer, {data, constant(weights), constant(bias)}));
    EXPECT_TRUE(support.check(layer, {data, constant(weights)}));
    EXPECT_THAT(texts(support.check(layer, {data, weights, bias})),
                ElementsAre("input 1 (weights) is a run-time tensor; Rigid lacks NonConstWeights",
                            "input 2 (bias) is a run-time tensor; Rigid lacks NonConstWeights"));
    EXPECT_TRUE(layer_support("CpuRef").check(layer, {data, weights, bias}));
  }
  for (const char* name : {"Lstm", "QLstm", "QuantizedLstm", "UnidirectionalSequenceLstm"}) {
    for (size_t slot = 0; slot < lstm_slot::kCount; ++slot) {
      EXPECT_EQ(layer_type(name).inputs.at(slot).is_weight, slot >= lstm_slot::kInputWeights)
          << name;
    }
  }
}

TEST(Registry, RefusesATakenIdAndListsTheKnownOnes) {
  EXPECT_ERROR(MockBackend("CpuRef", {}), InvalidArgument, "already registered");
  EXPECT_ERROR(Model(Graph(), on({"CpuAc"})), InvalidArgument, "the backends are CpuAcc, CpuRef");
}

TEST(Registry, ABackendThatCannotStartSaysWhyAndIsPassedOver) {
  register_backend({"Npu", {}, [](std::span<const Setting>) -> std::shared_ptr<const Backend> {
                      throw BackendError("no device");
                    }});
  Graph graph;
  graph.add_output("y", graph.add(Floor{}, {graph.add_input("x", {{1}})}));
  const LayerReport layer = Model(graph, on({"Npu", "CpuRef"})).explain().layers.at(0);
  EXPECT_EQ(layer.backend, "CpuRef");
  EXPECT_THAT(texts(layer.refusals.at(0)), ElementsAre("Npu is not available: no device"));
  EXPECT_FALSE(layer_support("Npu").is_available());
  unregister_backend("Npu");
}

}  // namespace
}  // namespace lamina::test
