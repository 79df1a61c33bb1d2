#include "cpu/chain/tiling.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "support/machines.h"

namespace lamina::test {
namespace {

/// How long equal tasks take if each goes to the first thread that is free, where one fast core
/// would take 1 for all of them.
double finishing_time(size_t tasks, const std::vector<double>& speeds) {
  std::vector<double> free(speeds.size());
  for (size_t task = 0; task < tasks; ++task) {
    const auto first = static_cast<size_t>(std::ranges::min_element(free) - free.begin());
    free[first] += 1 / (static_cast<double>(tasks) * speeds[first]);
  }
  return std::ranges::max(free);
}

TEST(Tiling, LittleCoresDoNotSetThePace) {
  // A 1 x 1 convolution of a million cycles or two for each thread.
  const std::vector<cpu::ChainTensor> chain{{.shape = {128, 128, 32}, .element_bytes = 4},
                                            {.shape = {128, 128, 96},
                                             .element_bytes = 4,
                                             .input = 0,
                                             .row_cycles = 60'000,
                                             .weight_bytes = 12'288,
                                             .fewest_pixels = 48,
                                             .channel_shares = 6}};
  const double little = 414.0 / 1024;
  const std::vector<double> speeds{1, 1, 1, 1, little, little, little, little};
  const double big_cores_alone = 0.25;
  ASSERT_GT(finishing_time(8, speeds), big_cores_alone);
  const Team team = rk3588().team(8);
  const cpu::Tiling tiling = cpu::choose_tiling(chain, 1, team);
  const size_t split = cpu::choose_split(chain, 1, team).tasks;
  EXPECT_LT(finishing_time(tiling.depth_first ? tiling.strips : split, speeds),
            0.8 * big_cores_alone);
  EXPECT_GT(split, cpu::choose_split(chain, 1, Team{8}).tasks);
}

}  // namespace
}  // namespace lamina::test
