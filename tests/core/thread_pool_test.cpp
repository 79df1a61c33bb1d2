#include "lamina/backend/thread_pool.h"

#include <gmock/gmock.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "core/cpu_quota.h"
#include "core/float_mode.h"
#include "support/errors.h"

namespace lamina {
namespace {

std::vector<int> visits(ThreadPool& pool, size_t tasks) {
  std::vector<int> counts(tasks);
  pool.parallel_for(
      tasks, [&](size_t task, size_t worker) { counts[task] += worker < pool.size() ? 1 : 100; });
  return counts;
}

namespace fs = std::filesystem;

/// The folders in /proc of the threads that `action` leaves running.
template <class Action>
std::vector<fs::path> threads_started_by(const Action& action) {
  const std::set<fs::path> before(fs::directory_iterator("/proc/self/task"), {});
  action();
  std::vector<fs::path> started;
  for (const fs::path& task : fs::directory_iterator("/proc/self/task")) {
    if (!before.contains(task)) started.push_back(task);
  }
  return started;
}

/// A thread's state, and how often it has left a core.
std::string activity_of(const fs::path& task) {
  std::ifstream status(task / "status");
  std::string activity;
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("State") || line.find("ctxt_switches") != std::string::npos)
      activity += line;
  }
  return activity;
}

/// Lets this thread use only some of its cores while it lives.
class FewerCores {
 public:
  explicit FewerCores(int count) {
    sched_getaffinity(0, sizeof all_, &all_);
    cpu_set_t some = all_;
    for (int core = 0; CPU_COUNT(&some) > count; ++core) CPU_CLR(core, &some);
    sched_setaffinity(0, sizeof some, &some);
  }
  ~FewerCores() { sched_setaffinity(0, sizeof all_, &all_); }

 private:
  cpu_set_t all_{};
};

class TwoCores : public testing::Test {
 protected:
  void SetUp() override {
    if (ThreadPool::available_cores() < 2) GTEST_SKIP() << "there is only one";
    // A sanitizer starts a thread of its own with the program's first.
    ThreadPool first(2);
    visits(first, 2);
  }

  FewerCores two_{2};
  ThreadPool pool_{16};
};

TEST(ThreadPool, RunsEveryTaskOnce) {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (size_t tasks = 0; tasks < 200; ++tasks) ASSERT_THAT(visits(pool, tasks), testing::Each(1));
  }
}

TEST(ThreadPool, PassesOnAnExceptionAndStaysUsable) {
  ThreadPool pool(3);
  const auto fail_late = [](size_t task, size_t) {
    if (task == 90) throw RunError("task 90");
  };
  EXPECT_ERROR(pool.parallel_for(100, fail_late), RunError, "task 90");
  EXPECT_THAT(visits(pool, 100), testing::Each(1));
}

TEST_F(TwoCores, APoolStartsNoMoreThreadsThanThereAreCores) {
  EXPECT_EQ(threads_started_by([&] { visits(pool_, 100); }).size(), 1);
  const FewerCores one(1);
  EXPECT_EQ(ThreadPool::available_cores(), 1);
  ThreadPool pool(16);
  EXPECT_EQ(threads_started_by([&] { visits(pool, 100); }).size(), 0);
}

TEST_F(TwoCores, AnIdleWorkerSleepsAndIsNeverWoken) {
  const fs::path worker = threads_started_by([&] { visits(pool_, 100); }).at(0);
  // It may first sleep on a lock as it starts. One that spins or polls never comes to rest.
  std::string last;
  int unchanged = 0;
  for (int look = 0; look < 1000 && unchanged < 10; ++look) {
    usleep(10'000);
    const std::string now = activity_of(worker);
    unchanged = now == last && now.find("sleeping") != std::string::npos ? unchanged + 1 : 0;
    last = now;
  }
  EXPECT_EQ(unchanged, 10) << last;
}

TEST_F(TwoCores, APoolWorksWithoutAThreadThatCannotStartAndTriesAgainLater) {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60U);
  pthread_setattr_default_np(&impossible);
  const auto without = threads_started_by([&] { EXPECT_THAT(visits(pool_, 9), testing::Each(1)); });
  pthread_setattr_default_np(&usual);
  EXPECT_EQ(without.size(), 0);
  const auto many_jobs = [&] {
    for (int job = 0; job < 1024; ++job) visits(pool_, 2);
  };
  EXPECT_EQ(threads_started_by(many_jobs).size(), 1);
}

TEST(CpuQuota, IsTheLeastOfTheGroupAndThoseAboveItRoundedUp) {
  const fs::path root = testing::TempDir() + "lamina-quota-" + std::to_string(getpid());
  const auto quota_after = [&](const char* file, const char* text) {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
    return cpu_quota(root);
  };
  EXPECT_EQ(quota_after("proc/self/cgroup", "0::/pod/app\n"), std::nullopt);
  EXPECT_EQ(quota_after("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"), std::nullopt);
  EXPECT_EQ(quota_after("sys/fs/cgroup/cpu.max", "400000 100000\n"), 4);
  EXPECT_EQ(quota_after("sys/fs/cgroup/pod/cpu.max", "250000 100000\n"), 3);
  EXPECT_EQ(quota_after("sys/fs/cgroup/pod/app/cpu.max", "1000 100000\n"), 1);

  // Version 1, in a container whose own group is mounted as the topmost.
  EXPECT_EQ(quota_after("proc/self/cgroup", "5:cpuset:/a\n4:cpu,cpuacct:/docker/1f\n"),
            std::nullopt);
  quota_after("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  EXPECT_EQ(quota_after("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"), std::nullopt);
  EXPECT_EQ(quota_after("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n"), 2);
  fs::remove_all(root);
}

TEST(ThreadPool, WorksAndEndsInTheChildOfAFork) {
  auto pool = std::make_unique<ThreadPool>(2);
  visits(*pool, 10);
  const pid_t child = fork();
  if (child == 0) {
    const bool right = visits(*pool, 10) == std::vector(10, 1);
    pool.reset();
    _exit(right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, WorkersFollowTheCallersFloatMode) {
  ThreadPool pool(2);
  for (const FloatMode mode : {FloatMode::Flushing, FloatMode::Standard}) {
    const ScopedFloatMode scope(mode);
    std::atomic<int> flushed = 0;
    pool.parallel_for(64, [&](size_t, size_t) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      volatile float tiny = 1e-30F;
      flushed += tiny * 1e-10F == 0 ? 1 : 0;
    });
    EXPECT_EQ(flushed, mode == FloatMode::Flushing ? 64 : 0);
  }
}

}  // namespace
}  // namespace lamina
