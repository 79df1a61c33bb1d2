#include "lamina/conformance.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <charconv>

#include "conformance/child_processes.h"
#include "conformance/task.h"
#include "core/rounding.h"
#include "lamina/backend/plugin.h"
#include "lamina/error.h"
#include "lamina/text.h"

namespace lamina {
namespace conformance {
namespace {

constexpr size_t kMostJobs = 256;
constexpr size_t kMostCases = 1'000'000'000;
constexpr double kLongestTimeout = 1e6;
constexpr size_t kMostQuotaGrowth = 25;

void validate(const ConformanceOptions& options) {
  const auto require = [](std::string_view name, double value, double least, double most) {
    if (!(value >= least && value <= most)) {
      throw InvalidArgument(
          fmt::format("{} is {}; it must be from {} to {}", name, value, least, most));
    }
  };
  require("cases_per_type", static_cast<double>(options.cases_per_type), 1, kMostCases);
  require("cases", static_cast<double>(options.cases), 0, kMostCases);
  require("jobs", options.jobs, 0, kMostJobs);
  require("timeout_seconds", options.timeout_seconds, 0.001, kLongestTimeout);
  if (!options.only_case.empty() && options.layer.empty()) {
    throw InvalidArgument("a single case needs the name of its layer too");
  }
}

std::vector<Task> tasks_for(const std::string& layer) {
  std::vector<Task> tasks;
  for (const Generator& generator :
       layer.empty() ? generators() : std::span(&generator_named(layer), 1)) {
    for (const Kind kind : members(generator.kinds)) tasks.push_back({&generator, kind});
  }
  return tasks;
}

/// Keeps only the task that `id`, such as "float32/17", belongs to, and returns its index.
size_t select_case(std::vector<Task>& tasks, std::string_view id) {
  const size_t slash = std::min(id.find('/'), id.size());
  const std::string_view number = id.substr(std::min(slash + 1, id.size()));
  size_t index = 0;
  const auto [end, error] = std::from_chars(number.begin(), number.end(), index);
  std::erase_if(tasks,
                [&](const Task& task) { return to_string(task.kind) != id.substr(0, slash); });
  if (error != std::errc() || end != number.end() || tasks.empty()) {
    throw InvalidArgument(fmt::format(
        "there is no case {}; a case is one of the layer's types and a number, as in float32/17",
        quote(id)));
  }
  return index;
}

/// One word for a POSIX shell.
std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-./=").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

/// What the children share besides each task's progress.
struct Board {
  std::atomic<ptrdiff_t> unclaimed;
  /// Only children start the backend, since a device's driver may not survive a fork.
  std::atomic<bool> failed_to_start;
  bool was_misconfigured;
  SharedText start_error;
};

/// Shares tasks among children, and survives their deaths.
class Campaign {
 public:
  Campaign(const ConformanceOptions& options, std::vector<Task> tasks)
      : options_(options),
        tasks_(std::move(tasks)),
        jobs_(std::min(
            tasks_.size(),
            static_cast<size_t>(options.jobs > 0 ? options.jobs : ThreadPool::available_cores()))),
        progress_(tasks_.size()),
        claims_(jobs_),
        board_(1) {}

  void replay(size_t index) {
    progress_[0].next_index = index;
    visit_tasks([&](size_t task, Checker& checker) {
      if (progress_[task].failures == 0)
        tasks_[task].check_next(progress_[task], checker, options_);
    });
  }

  void fill_quotas() {
    fill(options_.cases_per_type);
    size_t weights = 0;
    size_t accepted = 0;
    for (size_t task = 0; task < tasks_.size(); ++task) {
      if (progress_[task].failures > 0) return;
      // Chains come on top of the number asked for, unless they are all that is checked.
      if (tasks_[task].generator->layer == nullptr && options_.layer.empty()) continue;
      accepted += progress_[task].accepted;
      if (progress_[task].accepted > 0) weights += tasks_[task].weight();
    }
    if (accepted == 0 || accepted >= options_.cases) return;
    fill(std::min(divide_rounding_up(options_.cases, weights),
                  kMostQuotaGrowth * options_.cases_per_type));
  }

  ConformanceReport report() const {
    ConformanceReport report{options_.backend, options_.seed};
    for (size_t i = 0; i < tasks_.size(); ++i) {
      const auto& [generator, kind] = tasks_[i];
      const Progress& progress = progress_[i];
      report.tallies.push_back({std::string(generator->name), to_string(kind),
                                generator->layer == nullptr, progress.accepted, progress.refused});
      if (progress.failures > 0) report.failures.push_back(failure(tasks_[i], progress));
    }
    return report;
  }

 private:
  void fill(size_t quota) {
    visit_tasks([&](size_t task, Checker& checker) {
      // A backend with few layers gets many cases of each, but as many chains would take an hour.
      const bool is_extra = tasks_[task].generator->layer == nullptr && options_.layer.empty();
      tasks_[task].advance(progress_[task], checker, options_,
                           is_extra ? std::min(quota, 2 * options_.cases_per_type) : quota);
    });
  }

  /// A claim is a task's index plus one, so that zeroed memory claims nothing. Chains come last in
  /// the list and take longest, so tasks are handed out from the end.
  void visit_tasks(const std::function<void(size_t task, Checker&)>& visit) {
    Board& board = board_[0];
    std::atomic<ptrdiff_t>& unclaimed = board.unclaimed;
    unclaimed = static_cast<ptrdiff_t>(tasks_.size());
    for (size_t job = 0; job < jobs_; ++job) claims_[job] = 0;
    const auto work = [&](size_t job) {
      set_deadline(options_.timeout_seconds);
      std::optional<Checker> checker = start_backend();
      if (!checker) return;
      ptrdiff_t& claim = claims_[job];
      if (claim == 0) claim = unclaimed--;
      for (; claim > 0; claim = unclaimed--) visit(static_cast<size_t>(claim - 1), *checker);
    };
    run_in_children(jobs_, work, [&](size_t job, const Death& death) {
      if (claims_[job] <= 0) {
        throw BackendError(
            fmt::format("{} did not start in a child process: {}", options_.backend, death.cause));
      }
      Progress& progress = progress_[static_cast<size_t>(claims_[job] - 1)];
      progress.record_failure(
          death.timed_out ? fmt::format("it hung: no answer in {} s", options_.timeout_seconds)
                          : "it crashed: " + death.cause);
      if (death.timed_out) unclaimed = 0;
      return !death.timed_out;
    });
    if (!board.failed_to_start) return;
    const std::string error(board.start_error.view());
    if (board.was_misconfigured) throw InvalidArgument(error);
    throw BackendError(error);
  }

  std::optional<Checker> start_backend() const {
    try {
      return Checker(options_.backend, options_.backend_options);
    } catch (const std::exception& error) {
      if (Board& board = board_[0]; !board.failed_to_start.exchange(true)) {
        board.was_misconfigured = dynamic_cast<const InvalidArgument*>(&error) != nullptr;
        board.start_error.assign(error.what());
      }
      return std::nullopt;
    }
  }

  ConformanceFailure failure(const Task& task, const Progress& progress) const {
    const std::string id = fmt::format("{}/{}", to_string(task.kind), progress.failed.index);
    std::string replay =
        fmt::format("lamina conform {} --layer {} --seed {} --case {}",
                    shell_word(options_.backend), task.generator->name, options_.seed, id);
    if (const std::string file = plugin_file(options_.backend); !file.empty()) {
      replay += " --plugin " + shell_word(file);
    }
    for (const Setting& option : options_.backend_options) {
      replay += " --option " + shell_word(fmt::format("{}.{}={}", options_.backend, option.name,
                                                      lamina::to_string(option.value)));
    }
    return {std::string(task.generator->name), id, std::string(progress.problem.view()),
            std::string(progress.failed.description.view()), replay};
  }

  const ConformanceOptions& options_;
  std::vector<Task> tasks_;
  size_t jobs_;
  SharedArray<Progress> progress_;
  SharedArray<ptrdiff_t> claims_;
  SharedArray<Board> board_;
};

}  // namespace
}  // namespace conformance

ConformanceReport check_conformance(const ConformanceOptions& options) {
  conformance::validate(options);
  std::vector<conformance::Task> tasks = conformance::tasks_for(options.layer);
  const bool is_replay = !options.only_case.empty();
  const size_t index = is_replay ? conformance::select_case(tasks, options.only_case) : 0;
  conformance::Campaign campaign(options, std::move(tasks));
  is_replay ? campaign.replay(index) : campaign.fill_quotas();
  return campaign.report();
}

}  // namespace lamina
