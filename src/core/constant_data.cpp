#include "lamina/constant_data.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "core/budget.h"
#include "core/checked.h"
#include "core/constant_keys.h"
#include "core/hash.h"

namespace lamina {
namespace {

std::string unique_key() {
  static std::atomic<uint64_t> next{0};
  return "#" + std::to_string(next++);
}

std::string content_key(const Tensor& value) {
  std::string key;
  append_key(key, value.info());
  return key.append(static_cast<const char*>(value.data()), value.info().bytes());
}

}  // namespace

void append_key(std::string& key, const Quantization& quantization) {
  append_key(key, quantization.axis());
  append_key(key, quantization.scales());
  append_key(key, quantization.zero_points());
}

void append_key(std::string& key, const TensorInfo& info) {
  key += static_cast<char>('A' + static_cast<int>(info.type));
  append_key(key, info.shape.extents());
  append_key(key, info.quantization);
}

struct ConstantData::State {
  TensorInfo info;
  std::string key;
  Tensor stored;

  Origin origin;
  std::mutex mutex;
  std::weak_ptr<const void> last_owner;
  const void* last_data = nullptr;

  std::mutex fingerprint_mutex;
  std::string fingerprint;
};

ConstantData::ConstantData(const Tensor& value) : state_(std::make_shared<State>()) {
  state_->info = value.info();
  state_->info.constant = true;
  state_->stored = value.owner() ? value : value.clone();
  state_->key = value.info().bytes() <= kContentKeyedBytes ? content_key(value) : unique_key();
}

ConstantData::ConstantData(const TensorInfo& info, std::function<Tensor()> compute)
    : ConstantData(info, Origin{.produce = std::move(compute)}) {}

ConstantData::ConstantData(const TensorInfo& info, Origin origin)
    : state_(std::make_shared<State>()) {
  state_->info = info;
  state_->info.constant = true;
  // Marked, since another copy of Lamina numbers its constants from the same start.
  state_->key = origin.key.empty() ? unique_key() : "=" + std::exchange(origin.key, {});
  state_->origin = std::move(origin);
}

const TensorInfo& ConstantData::info() const { return state_->info; }

bool ConstantData::is_in_file() const { return state_->origin.kind == Origin::Kind::InFile; }

const std::string& ConstantData::key() const { return state_->key; }

const std::string& ConstantData::fingerprint() const {
  const std::scoped_lock lock(state_->fingerprint_mutex);
  if (state_->fingerprint.empty()) {
    const auto& identify = state_->origin.identify;
    std::string description =
        identify ? "origin" + identify() : "values" + hash_of(value().bytes());
    append_key(description, state_->info);
    state_->fingerprint = hash_of(description);
  }
  return state_->fingerprint;
}

ConstantData ConstantData::viewed_as(const TensorInfo& info) const {
  if (state_->stored) return ConstantData(state_->stored.viewed_as(info));
  if (!info.shape.is_static() || info.bytes() != state_->info.bytes()) {
    throw InvalidArgument(
        fmt::format("{} cannot be viewed as {}", to_string(state_->info), to_string(info)));
  }
  return {info, Origin{state_->origin.kind, [whole = *this] { return whole.value(); },
                       [whole = *this] { return whole.fingerprint(); }}};
}

Tensor ConstantData::value() const {
  if (state_->stored) return state_->stored;
  const std::scoped_lock lock(state_->mutex);
  if (auto owner = state_->last_owner.lock()) {
    return Tensor::borrow(state_->info, state_->last_data, std::move(owner));
  }
  if (state_->origin.kind == Origin::Kind::Computed)
    Allowance::spend(Allowance::Kind::FoldingWork, state_->info.elements());
  Tensor value = state_->origin.produce().viewed_as(state_->info);
  state_->last_owner = value.owner();
  state_->last_data = value.data();
  return value;
}

}  // namespace lamina
