#include "lamina/backend/weight_cache.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "core/constant_keys.h"
#include "weights/slabs.h"
#include "weights/weight_folder.h"

namespace lamina {
namespace {

/// Less is packed sooner than a file is opened and mapped.
constexpr size_t kSmallestOnDisk = size_t{64} << 10U;

std::string derived_key(std::string_view format, std::span<const ConstantData> sources,
                        const std::string& (ConstantData::*identify)() const) {
  std::string key;
  append_key(key, format);
  for (const ConstantData& source : sources)
    append_key(key, source ? (source.*identify)() : std::string_view());
  return key;
}

}  // namespace

struct WeightCache::Entries {
  std::mutex mutex;
  std::unordered_map<std::string, std::weak_ptr<const void>> by_key;
  size_t sweep_at = 0;
  Slabs slabs;
  std::optional<WeightFolder> folder;
};

WeightCache::WeightCache() : entries_(std::make_unique<Entries>()) {}

WeightCache::~WeightCache() = default;

void WeightCache::use_folder(const std::string& folder) { entries_->folder.emplace(folder); }

std::string WeightCache::key_of(std::string_view format, std::span<const ConstantData> sources) {
  return derived_key(format, sources, &ConstantData::key);
}

std::shared_ptr<const Tensor> WeightCache::get_bytes(std::string_view format,
                                                     std::span<const ConstantData> sources,
                                                     size_t bytes, const Fill& fill) {
  const auto filled = [&](Tensor memory) {
    fill(memory.bytes().data());
    return memory;
  };
  return get(key_of(format, sources), [&] {
    std::optional<WeightFolder>& folder = entries_->folder;
    if (!folder || bytes < kSmallestOnDisk) return filled(entries_->slabs.allocate(bytes));
    std::string key = derived_key(format, sources, &ConstantData::fingerprint);
    append_key(key, bytes);
    if (Tensor found = folder->find(key, bytes)) return found;
    // Cleared, so that gaps in the layout carry none of the process's other data to the disk.
    return folder->store(key, filled(Tensor({{static_cast<int64_t>(bytes)}, DataType::UInt8})));
  });
}

std::shared_ptr<const void> WeightCache::get_values(const ConstantData& constant) {
  // Any other is in memory already, or may be wanted for just one shape.
  if (!entries_->folder || !constant.is_in_file()) {
    const Tensor value = constant.value();
    return {value.owner(), value.data()};
  }
  const auto copy =
      get_bytes("values", {&constant, 1}, constant.info().bytes(),
                [&](std::byte* to) { std::ranges::copy(constant.value().bytes(), to); });
  return {copy, copy->data()};
}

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
