#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/machines.h"

namespace lamina::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Topology, LittleCoresGetNoThreadByDefault) {
  const Topology machine = rk3588();
  EXPECT_EQ(machine.default_threads(), 4);
  EXPECT_FALSE(machine.team(4).is_uneven());
  EXPECT_THAT(machine.processors_for(2), ElementsAre(4, 5, 6, 7));
  EXPECT_THAT(machine.processors_for(4), ElementsAre(4, 5, 6, 7));
}

TEST(Topology, LittleCoresJoinInWhenAsked) {
  const Topology machine = rk3588();
  EXPECT_THAT(machine.processors_for(5), IsEmpty());
  const Team team = machine.team(8);
  EXPECT_TRUE(team.is_uneven());
  EXPECT_DOUBLE_EQ(team.slowest, 414.0 / 1024);
  EXPECT_DOUBLE_EQ(team.mean, (1024 + 414) / 2048.0);
}

TEST(Topology, AProcessThatHasOnlyLittleCoresUsesThemAll) {
  const Topology part = rk3588().within(std::vector{0, 1, 2});
  EXPECT_EQ(part.default_threads(), 3);
  EXPECT_DOUBLE_EQ(part.team(3).slowest, 1);
}

TEST(Topology, APhoneUsesItsPrimeAndMiddleCores) {
  const Topology phone = mocked_machine({{4, 1, 325}, {3, 1, 828}, {1, 1, 1024}});
  EXPECT_EQ(phone.default_threads(), 4);
  EXPECT_THAT(phone.processors_for(4), ElementsAre(7, 4, 5, 6));
}

TEST(Topology, FrequenciesStandInForMissingCapacities) {
  EXPECT_EQ(mocked_machine({{2, 1, 0, 900'000}, {2, 1, 0, 2'000'000}}).default_threads(), 2);
}

TEST(Topology, HardwareThreadsShareTheirCore) {
  const Topology desktop = mocked_machine({{4, 2, 1024, 4'800'000}, {2, 2, 1024, 4'900'000}});
  EXPECT_EQ(desktop.default_threads(), 6);
  EXPECT_THAT(desktop.processors_for(2), IsEmpty());
  EXPECT_FALSE(desktop.team(6).is_uneven());
  EXPECT_TRUE(desktop.team(8).is_uneven());
  EXPECT_FALSE(desktop.team(12).is_uneven());
  EXPECT_EQ(desktop.within(std::vector{0, 1, 2}).default_threads(), 2);
}

TEST(Topology, EfficiencyCoresTakeSmallerShares) {
  const Topology laptop = mocked_machine({{2, 2, 1024, 4'400'000}, {8, 1, 1024, 3'300'000, true}});
  EXPECT_EQ(laptop.default_threads(), 10);
  EXPECT_TRUE(laptop.team(10).is_uneven());
  EXPECT_THAT(laptop.processors_for(2), ElementsAre(0, 1, 2, 3));
}

TEST(Topology, ASystemThatSaysNothingHasEqualCores) {
  const Topology unknown = Topology::read("/nonexistent").within(std::vector{0, 1, 5});
  EXPECT_EQ(unknown.default_threads(), 3);
  EXPECT_FALSE(unknown.team(8).is_uneven());
}

}  // namespace
}  // namespace lamina::test
