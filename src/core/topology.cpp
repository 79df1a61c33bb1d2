#include "core/topology.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <numeric>
#include <thread>

namespace lamina {
namespace {

/// What each of two hardware threads gets of a core that runs vector arithmetic.
constexpr double kSiblingSpeed = 0.55;
/// What one of Intel's efficiency cores does in a cycle, beside a performance core.
constexpr double kEfficiencyCore = 0.75;

/// Linux writes these as in "0-3,8".
std::vector<int> read_processor_list(const std::string& path) {
  std::vector<int> list;
  std::ifstream file(path);
  for (int first = 0; file >> first; file.ignore()) {
    int last = first;
    if (file.peek() == '-') file.ignore() >> last;
    for (; first <= std::min(last, CPU_SETSIZE - 1); ++first) list.push_back(first);
  }
  return list;
}

std::string processor_file(const std::string& root, int processor, const char* name) {
  return fmt::format("{}/sys/devices/system/cpu/cpu{}/{}", root, processor, name);
}

}  // namespace

Topology Topology::read(const std::string& root) {
  Topology machine;
  std::vector<Core>& cores = machine.cores_;
  std::vector<int> left = read_processor_list(root + "/sys/devices/system/cpu/online");
  while (!left.empty()) {
    std::vector<int> siblings =
        read_processor_list(processor_file(root, left[0], "topology/thread_siblings_list"));
    siblings.push_back(left[0]);
    const auto others = std::ranges::stable_partition(
        left, [&](int each) { return std::ranges::count(siblings, each) > 0; });
    cores.push_back({{left.begin(), others.begin()}, 1});
    left.erase(left.begin(), others.begin());
  }
  // Returns whether the file tells the cores apart.
  const auto read_speeds = [&](const char* name) {
    for (Core& core : cores) {
      double speed = 0;
      std::ifstream(processor_file(root, core.processors[0], name)) >> speed;
      core.speed = std::max(speed, 1.0);
    }
    return std::ranges::adjacent_find(cores, std::not_equal_to(), &Core::speed) != cores.end();
  };
  if (!read_speeds("cpu_capacity")) {
    read_speeds("cpufreq/cpuinfo_max_freq");
    const std::vector<int> efficient = read_processor_list(root + "/sys/devices/cpu_atom/cpus");
    for (Core& core : cores)
      core.speed *= std::ranges::count(efficient, core.processors[0]) > 0 ? kEfficiencyCore : 1;
  }
  machine.rank_cores();
  return machine;
}

Topology Topology::within(std::span<const int> processors) const {
  Topology part;
  std::vector<int> unknown(processors.begin(), processors.end());
  for (Core core : cores_) {
    std::erase_if(core.processors, [&](int each) { return std::erase(unknown, each) == 0; });
    if (!core.processors.empty()) part.cores_.push_back(std::move(core));
  }
  // These have come online since, or the system does not say.
  for (const int processor : unknown) part.cores_.push_back({{processor}, 1});
  part.rank_cores();
  return part;
}

Topology Topology::of_this_thread() {
  static const Topology kMachine = read("");
  return kMachine.within(allowed_processors());
}

void Topology::rank_cores() {
  std::ranges::stable_sort(cores_, std::greater(), &Core::speed);
  const double fastest = cores_.empty() ? 1 : cores_[0].speed;
  for (Core& core : cores_) core.speed /= fastest;
}

size_t Topology::default_threads() const {
  return static_cast<size_t>(
      std::ranges::count_if(cores_, [](const Core& core) { return core.speed >= 0.5; }));
}

Team Topology::team(size_t threads) const {
  Team team{threads, 0, 1};
  size_t running = std::min(threads, cores_.size());
  for (const Core& core : std::span(cores_).first(running)) {
    const size_t siblings = std::min(threads - running, core.processors.size() - 1);
    const double total = core.speed * (siblings > 0 ? 2 * kSiblingSpeed : 1);
    running += siblings;
    team.mean += total;
    team.slowest = std::min(team.slowest, total / static_cast<double>(siblings + 1));
  }
  team.mean /= static_cast<double>(running);
  return team;
}

std::vector<int> Topology::processors_for(size_t threads) const {
  const double least = Team::kNearlyEqual * cores_[std::min(threads, cores_.size()) - 1].speed;
  if (cores_.back().speed >= least) return {};
  std::vector<int> processors;
  for (const Core& core : cores_) {
    if (core.speed >= least)
      processors.insert(processors.end(), core.processors.begin(), core.processors.end());
  }
  return processors;
}

std::vector<int> allowed_processors() {
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  std::vector<int> processors(is_known ? CPU_SETSIZE
                                       : std::max(std::thread::hardware_concurrency(), 1U));
  std::iota(processors.begin(), processors.end(), 0);
  if (is_known)
    std::erase_if(processors, [&](int processor) { return !CPU_ISSET(processor, &allowed); });
  return processors;
}

Team team_of(size_t threads) {
  if (threads == 1) return {};
  static const Topology kTopology = Topology::of_this_thread();
  return kTopology.team(threads);
}

}  // namespace lamina
