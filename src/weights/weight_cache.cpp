#include "lamina/backend/weight_cache.h"

#include <mutex>
#include <unordered_map>

namespace lamina {

struct WeightCache::Entries {
  std::mutex mutex;
  std::unordered_map<std::string, std::weak_ptr<const void>> by_key;
  size_t sweep_at = 0;
};

WeightCache::WeightCache() : entries_(std::make_unique<Entries>()) {}

WeightCache::~WeightCache() = default;

std::shared_ptr<const void> WeightCache::get_erased(
    const std::string& key, const std::function<std::shared_ptr<const void>()>& make) {
  auto& by_key = entries_->by_key;
  std::unique_lock lock(entries_->mutex);
  if (const auto found = by_key.find(key); found != by_key.end()) {
    if (auto held = found->second.lock()) return held;
  }
  lock.unlock();  // `make` may be slow, and may itself use the cache.
  std::shared_ptr<const void> made = make();
  lock.lock();

  // Sweeping each time the table has doubled bounds it at a constant cost per entry.
  if (by_key.size() >= entries_->sweep_at) {
    std::erase_if(by_key, [](const auto& entry) { return entry.second.expired(); });
    entries_->sweep_at = (2 * by_key.size()) + 64;
  }
  std::weak_ptr<const void>& entry = by_key[key];
  if (auto rival = entry.lock()) return rival;
  entry = made;
  return made;
}

}  // namespace lamina
