#include "runtime/session_cache.h"

#include <algorithm>
#include <cstring>

#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"

namespace lamina {
namespace {

bool counts_positions(const CacheEntry& entry) {
  return entry.position_axis && !entry.is_written_once;
}

/// Keeps the first `length` positions, and moves them together.
Tensor shortened(Tensor held, size_t axis, size_t length) {
  Shape shape = held.shape();
  const auto planes = static_cast<size_t>(shape.elements(0, axis));
  const size_t row_bytes =
      static_cast<size_t>(shape.elements(axis + 1, shape.rank())) * size_of(held.type());
  const auto before = static_cast<size_t>(std::exchange(shape[axis], static_cast<int64_t>(length)));
  std::byte* const data = held.bytes().data();
  for (size_t plane = 1; plane < planes; ++plane)
    std::memmove(data + (plane * length * row_bytes), data + (plane * before * row_bytes),
                 length * row_bytes);
  return Tensor::borrow(held.info().with_shape(shape), data);
}

}  // namespace

SessionCache::SessionCache(CacheLayout layout)
    : layout_(std::move(layout)), stores_(layout_.entries.size()) {}

size_t SessionCache::length() const {
  int64_t longest = 0;
  for (size_t index = 0; is_filled_ && index < stores_.size(); ++index) {
    const CacheEntry& entry = layout_.entries[index];
    if (counts_positions(entry))
      longest = std::max(longest, stores_[index].held.shape()[entry.position_axis.value_or(0)]);
  }
  return static_cast<size_t>(longest);
}

void SessionCache::add_inputs(int64_t batch, std::vector<Tensor>& inputs) {
  for (size_t index = 0; index < stores_.size(); ++index) {
    Store& store = stores_[index];
    store.next = {};
    if (!is_filled_) {
      const CacheEntry& entry = layout_.entries[index];
      TensorInfo info = entry.info;
      if (entry.batch_axis) info.shape[*entry.batch_axis] = batch;
      if (entry.position_axis) info.shape[*entry.position_axis] = 0;
      store.held = view_with_room(entry, info, store.memory);
      std::ranges::fill(store.held.bytes(), std::byte{0});
    }
    inputs.push_back(store.held);
  }
  if (layout_.has_flag) inputs.push_back(Tensor::borrow({{1}, DataType::Bool}, &is_filled_));
}

void* SessionCache::place(size_t index, const TensorInfo& info, const void* extendable) {
  const CacheEntry& entry = layout_.entries[index];
  Store& store = stores_[index];
  // A model gives anything at all in place of what it wrote once.
  if (entry.is_written_once && is_filled_) return view_with_room(entry, info, store.spare).data();
  if (info.type != entry.info.type || !info.shape.is_compatible_with(entry.info.shape))
    throw InvalidArgument(fmt::format("the cache {} is {}, but becomes {}", quote(entry.name),
                                      to_string(entry.info), to_string(info)));
  if (!fits(entry, info)) {
    throw InvalidArgument(
        fmt::format("the key-value cache is full: it holds {} positions, this run needs {}, and "
                    "kv_cache is {}; rewind or reset the session, or raise kv_cache",
                    length(), info.shape[entry.position_axis.value_or(0)], layout_.capacity));
  }
  // After a reset, the memory of the last sequence is free.
  if (store.held.info().elements() == 0 && !store.spare) std::swap(store.memory, store.spare);
  // Without positions, an update in place would change what a failed run has to leave whole.
  const bool is_in_place = extendable == store.held.data() && counts_positions(entry) &&
                           store.held.info().elements() > 0 &&
                           info.bytes() <= store.memory.bytes().size();
  store.next = view_with_room(entry, info, is_in_place ? store.memory : store.spare);
  return store.next.data();
}

void SessionCache::commit() {
  for (Store& store : stores_) {
    if (!store.next) continue;
    if (store.next.data() == store.spare.data()) std::swap(store.memory, store.spare);
    store.held = std::exchange(store.next, {});
  }
  is_filled_ = true;
}

void SessionCache::rewind(size_t length) {
  if (length == 0) return clear();
  for (const CacheEntry& entry : layout_.entries) {
    if (!entry.position_axis && !entry.is_written_once)
      throw InvalidArgument(
          fmt::format("the cache {} has no free axis of positions, so it can only be reset",
                      quote(entry.name)));
  }
  const size_t held = this->length();
  if (length > held)
    throw InvalidArgument(
        fmt::format("the cache holds {} positions, and cannot be rewound to {}", held, length));
  for (size_t index = 0; index < stores_.size(); ++index) {
    const CacheEntry& entry = layout_.entries[index];
    const size_t axis = entry.position_axis.value_or(0);
    // A sliding window has let go of positions that an earlier run would need.
    if (counts_positions(entry) && std::cmp_less(stores_[index].held.shape()[axis], held))
      throw InvalidArgument(
          fmt::format("the cache {} no longer holds its first positions, so it can only be reset",
                      quote(entry.name)));
  }
  for (size_t index = 0; index < stores_.size(); ++index) {
    const CacheEntry& entry = layout_.entries[index];
    if (counts_positions(entry))
      stores_[index].held = shortened(stores_[index].held, entry.position_axis.value_or(0), length);
  }
}

void SessionCache::clear() { is_filled_ = false; }

std::vector<Tensor> SessionCache::save() const {
  std::vector<Tensor> saved;
  for (size_t index = 0; index < stores_.size(); ++index)
    saved.push_back(is_filled_ ? stores_[index].held.clone()
                               : Tensor({{0}, layout_.entries[index].info.type}));
  return saved;
}

void SessionCache::restore(std::span<const Tensor> saved) {
  if (std::ranges::all_of(
          saved, [](const Tensor& tensor) { return tensor && tensor.shape() == Shape{0}; }))
    return clear();
  std::vector<Store> stores(saved.size());
  for (size_t index = 0; index < saved.size(); ++index) {
    const CacheEntry& entry = layout_.entries[index];
    const TensorInfo& given = saved[index].info();
    if (!saved[index] || given.type != entry.info.type ||
        !given.shape.is_compatible_with(entry.info.shape) || !fits(entry, given)) {
      throw InvalidArgument(fmt::format(
          "the cache {} is {} with at most {} positions, but was given {}", quote(entry.name),
          to_string(entry.info), layout_.capacity, to_string(given)));
    }
    stores[index].held =
        view_with_room(entry, entry.info.with_shape(given.shape), stores[index].memory);
    std::ranges::copy(saved[index].bytes(), stores[index].held.bytes().begin());
  }
  stores_ = std::move(stores);
  is_filled_ = true;
}

Tensor SessionCache::view_with_room(const CacheEntry& entry, const TensorInfo& info,
                                    Tensor& memory) const {
  if (info.elements() > 0 && (!memory || memory.bytes().size() < info.bytes())) {
    // Pages that no position has reached yet cost nothing.
    Shape whole = info.shape;
    if (counts_positions(entry))
      whole[entry.position_axis.value_or(0)] = checked_cast<int64_t>(layout_.capacity, "kv_cache");
    memory = {};
    memory = Tensor::uninitialized(info.with_shape(whole));
  }
  return Tensor::borrow(info, memory.data());
}

bool SessionCache::fits(const CacheEntry& entry, const TensorInfo& info) const {
  return !counts_positions(entry) ||
         std::cmp_less_equal(info.shape[entry.position_axis.value_or(0)], layout_.capacity);
}

}  // namespace lamina
