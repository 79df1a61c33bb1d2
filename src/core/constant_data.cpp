#include "lamina/constant_data.h"

#include <atomic>
#include <mutex>

#include "core/budget.h"
#include "core/constant_keys.h"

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

  std::function<Tensor()> compute;
  std::mutex mutex;
  std::weak_ptr<const void> last_owner;
  const void* last_data = nullptr;
};

ConstantData::ConstantData(const Tensor& value) : state_(std::make_shared<State>()) {
  state_->info = value.info();
  state_->info.constant = true;
  state_->stored = value.owner() ? value : value.clone();
  state_->key = value.info().bytes() <= kContentKeyedBytes ? content_key(value) : unique_key();
}

ConstantData::ConstantData(const TensorInfo& info, std::function<Tensor()> compute)
    : state_(std::make_shared<State>()) {
  state_->info = info;
  state_->info.constant = true;
  state_->key = unique_key();
  state_->compute = std::move(compute);
}

const TensorInfo& ConstantData::info() const { return state_->info; }

const std::string& ConstantData::key() const { return state_->key; }

Tensor ConstantData::value() const {
  if (state_->stored) return state_->stored;
  const std::scoped_lock lock(state_->mutex);
  if (auto owner = state_->last_owner.lock()) {
    return Tensor::borrow(state_->info, state_->last_data, std::move(owner));
  }
  Allowance::spend(Allowance::Kind::FoldingWork, state_->info.elements());
  Tensor value = state_->compute().viewed_as(state_->info);
  state_->last_owner = value.owner();
  state_->last_data = value.data();
  return value;
}

}  // namespace lamina
