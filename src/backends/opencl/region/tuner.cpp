#include "opencl/region/tuner.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "lamina/backend/checkpoint.h"
#include "lamina/error.h"

namespace lamina::opencl {
namespace {

/// The best of these counts, so a first launch that compiles does no harm.
constexpr int kTrials = 4;

std::string key_of(const Launch& launch) {
  std::string content = launch.arguments;
  for (const Variant& variant : launch.variants) content += variant.program.key();
  return fmt::format("{}/{:016x}", launch.variants[0].items, checksum(content));
}

/// As the cache file has it.
std::string choice_of(const Dispatch& dispatch) {
  return fmt::format("{}@{}", dispatch.program->id.key(), dispatch.group);
}

}  // namespace

Tuner::Tuner(const Device& device, Programs& programs, const std::string& cache_directory,
             bool measures)
    : device_(device),
      programs_(programs),
      choices_(cache_directory, "tuning", cache_identity(device)),
      measures_(measures) {}

/// From the smallest work-group up; none if the compiled kernel allows none that it needs.
std::vector<Dispatch> Tuner::dispatches_of(const Variant& variant) {
  const Program& program = programs_.get(variant.program);
  std::vector<Dispatch> dispatches;
  for (size_t group = kSmallestGroup; group <= program.largest_group; group *= 2) {
    if (variant.group == 0 || variant.group == group)
      dispatches.push_back({&program, variant.items, group});
  }
  return dispatches;
}

Dispatch Tuner::usual(const Launch& launch) {
  for (const Variant& variant : launch.variants) {
    const std::vector<Dispatch> dispatches = dispatches_of(variant);
    // The second has 64 work-items, a whole number of warps or wavefronts on every make of GPU.
    if (!dispatches.empty()) return dispatches[std::min<size_t>(1, dispatches.size() - 1)];
  }
  const ProgramId& last = launch.variants.back().program;
  throw BackendError(fmt::format("the device runs kernel {} in work-groups of at most {}",
                                 last.kernel, programs_.get(last).largest_group));
}

std::optional<Dispatch> Tuner::recalled(const Launch& launch, const std::string& choice) {
  for (const Variant& variant : launch.variants) {
    if (!choice.starts_with(variant.program.key() + "@")) continue;
    for (const Dispatch& dispatch : dispatches_of(variant)) {
      if (choice == choice_of(dispatch)) return dispatch;
    }
  }
  return std::nullopt;
}

/// Nothing if the sessions leave no room to try.
std::optional<Dispatch> Tuner::fastest(const Recipe& recipe, const Launch& launch) try {
  size_t largest = 0;
  for (const ValueId id : launch.operands) {
    if (id != kNoValue && !recipe.values[id].constant)
      largest = std::max(largest, recipe.values[id].bytes);
  }
  // Whatever a new buffer held could be NaN or denormal, and so slow.
  const std::vector<std::byte> zeros(largest + 1);
  std::vector<Buffer> own;
  std::vector<cl_mem> operands;
  Queue queue(device_, true);
  for (const ValueId id : launch.operands) {
    const Value* value = id != kNoValue ? &recipe.values[id] : nullptr;
    if (value == nullptr || value->constant) {
      operands.push_back(value != nullptr ? value->constant->memory.get() : nullptr);
      continue;
    }
    operands.push_back(own.emplace_back(device_.allocate(value->bytes)).memory.get());
    queue.write(operands.back(), zeros.data(), value->bytes + 1);
  }

  std::optional<Dispatch> best;
  double shortest = std::numeric_limits<double>::infinity();
  queue.wait();
  queue.take_timings();
  for (const Variant& variant : launch.variants) {
    for (const Dispatch& dispatch : dispatches_of(variant)) {
      checkpoint();
      for (int trial = 0; trial < kTrials; ++trial)
        queue.launch(dispatch, launch.arguments, operands, launch.layer);
      queue.wait();
      const double seconds =
          std::ranges::min(queue.take_timings(), {}, &DeviceTiming::seconds).seconds;
      if (seconds < shortest) best = dispatch;
      shortest = std::min(shortest, seconds);
    }
  }
  return best;
} catch (const OutOfMemory&) {
  return std::nullopt;
}

void Tuner::prepare(Recipe& recipe) {
  CacheFile::Entries measured;
  for (Launch& launch : recipe.launches) {
    const std::string key = key_of(launch);
    std::optional<Dispatch> dispatch =
        recalled(launch, measured.contains(key) ? measured[key] : choices_.find(key).value_or(""));
    if (!dispatch && measures_) {
      dispatch = fastest(recipe, launch);
      if (dispatch) {
        measured[key] = choice_of(*dispatch);
        // Some drivers compile a kernel anew for each size.
        programs_.mark_unsaved(dispatch->program->id);
      }
    }
    launch.dispatch = dispatch ? *dispatch : usual(launch);
  }
  if (!measured.empty()) choices_.add(std::move(measured));
  save_programs(recipe);
}

/// Launches each new kernel with no items, which touches no buffer.
void Tuner::save_programs(const Recipe& recipe) {
  std::set<ProgramId> unsaved;
  std::optional<Queue> queue;
  for (const Launch& launch : recipe.launches) {
    const Program* program = launch.dispatch.program;
    if (!programs_.is_unsaved(program->id) || !unsaved.insert(program->id).second) continue;
    if (!queue) queue.emplace(device_, false);
    queue->launch({program, 0, launch.dispatch.group}, launch.arguments,
                  std::vector<cl_mem>(launch.operands.size()), launch.layer);
  }
  if (queue) queue->wait();
  programs_.save(unsaved);
}

}  // namespace lamina::opencl
