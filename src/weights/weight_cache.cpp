#include "lamina/backend/weight_cache.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "core/constant_keys.h"
#include "core/spare_blocks.h"
#include "weights/programs.h"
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
  Tensor make_bytes(std::string_view format, std::span<const ConstantData> sources, size_t bytes,
                    const Fill& fill) {
    const auto filled = [&](Tensor memory) {
      const SpareBlocks::Temporaries originals;
      fill(memory.bytes().data());
      return memory;
    };
    if (!folder || bytes < kSmallestOnDisk) return filled(slabs.allocate(bytes));
    std::string key = derived_key(format, sources, &ConstantData::fingerprint);
    append_key(key, bytes);
    if (Tensor found = folder->find(key, bytes)) return found;
    const SpareBlocks::Temporaries unstored;
    // Cleared, so that gaps in the layout carry none of the process's other data to the disk.
    return folder->store(key, filled(Tensor({{static_cast<int64_t>(bytes)}, DataType::UInt8})));
  }

  void keep(std::string key, std::shared_ptr<const void> latest) {
    const std::scoped_lock lock(mutex);
    kept[std::move(key)].swap(latest);
  }

  std::mutex mutex;
  std::unordered_map<std::string, std::weak_ptr<const void>> by_key;
  size_t sweep_at = 0;
  /// The values and the latest packed form of each constant that is left in a file, as far as plans
  /// have wanted them. Evicting those plans must not send the model back to the file.
  std::unordered_map<std::string, std::shared_ptr<const void>> kept;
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
  auto packed = get(key_of(format, sources),
                    [&] { return entries_->make_bytes(format, sources, bytes, fill); });
  if (!sources.empty() && sources[0] && sources[0].is_in_file())
    entries_->keep("packed" + sources[0].key(), packed);
  return packed;
}

std::shared_ptr<const Tensor> WeightCache::get_program(const std::string& key,
                                                       const Compile& compile) {
  std::optional<WeightFolder>& folder = entries_->folder;
  bool is_new = false;
  std::shared_ptr<const Tensor> program = shared_program(key, [&] {
    Tensor found = folder ? folder->find(key, std::nullopt) : Tensor();
    if (found) return found;
    const std::vector<std::byte> bytes = compile();
    is_new = true;
    return Tensor::copy_of({{static_cast<int64_t>(bytes.size())}, DataType::UInt8}, bytes);
  });
  // Another model may have compiled it without this folder.
  if (folder && (is_new || !folder->has(key))) folder->store(key, *program);
  return program;
}

std::shared_ptr<const void> WeightCache::get_values(const ConstantData& constant) {
  if (!constant.is_in_file()) {
    const Tensor value = constant.value();
    return {value.owner(), value.data()};
  }
  const std::string key = key_of("values", {&constant, 1});
  const std::shared_ptr<const Tensor> values = get(key, [&] {
    if (!entries_->folder) return constant.value();
    return entries_->make_bytes("values", {&constant, 1}, constant.info().bytes(),
                                [&](std::byte* to) {
                                  const Tensor value = constant.value();
                                  std::ranges::copy(value.bytes(), to);
                                });
  });
  entries_->keep(key, values);
  return {values, values->data()};
}

std::shared_ptr<const void> WeightCache::get_erased(const std::string& key, const Make& make) {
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
