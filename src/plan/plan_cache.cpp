#include "plan/plan_cache.h"

#include "plan/plan.h"

namespace lamina {
namespace {

constexpr size_t kMostCachedBytes = size_t{4} << 20U;
/// However large they are.
constexpr size_t kFewestCachedPlans = 4;

}  // namespace

std::shared_ptr<const Plan> PlanCache::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found->second);
  return found->second->second;
}

std::shared_ptr<const Plan> PlanCache::remember(const std::string& key,
                                                std::shared_ptr<const Plan> plan) {
  // The entry moves into the list only once nothing can fail, and what it evicts moves here, to be
  // destroyed after the lock is released.
  Recent outside;
  outside.emplace_front(key, plan);
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = by_key_.emplace(outside.front().first, outside.begin());
  if (!is_new) return entry->second->second;
  recent_.splice(recent_.begin(), outside);
  bytes_ += key.size() + plan->bytes;
  while (bytes_ > kMostCachedBytes && recent_.size() > kFewestCachedPlans) {
    bytes_ -= recent_.back().first.size() + recent_.back().second->bytes;
    by_key_.erase(recent_.back().first);
    outside.splice(outside.begin(), recent_, std::prev(recent_.end()));
  }
  return plan;
}

bool PlanCache::forget() {
  Recent forgotten;  // Destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  by_key_.clear();
  bytes_ = 0;
  forgotten.swap(recent_);
  return !forgotten.empty();
}

}  // namespace lamina
