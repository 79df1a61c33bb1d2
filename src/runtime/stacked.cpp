#include "runtime/stacked.h"

#include <algorithm>

#include "core/checked.h"

namespace lamina {
namespace {

void make_room(Stacked& stacked, size_t bytes, const PlanRunner& runner) {
  if (bytes <= stacked.bytes.capacity()) return;
  const size_t limit = runner.limits().tensor_bytes;
  if (bytes > limit) {
    exceed(fmt::format("a stacked output grows to {} bytes", bytes), "tensor_bytes", limit);
  }
  const size_t room = std::clamp(2 * stacked.bytes.capacity(), bytes, limit);
  MemoryBudget::Charge charge = runner.memory().charge(room, "a stacked output");
  stacked.bytes.reserve(room);
  stacked.charge = std::move(charge);
}

}  // namespace

void append_item(Stacked& stacked, const Argument& item, int64_t turn, const PlanRunner& runner) {
  if (turn == 0) stacked.item = *item.info;
  if (*item.info != stacked.item) {
    throw RunError(fmt::format("an output to be stacked is {} at first, but {} in turn {}",
                               to_string(stacked.item), to_string(*item.info), turn));
  }
  const std::span bytes(static_cast<const std::byte*>(item.data()), item.info->bytes());
  make_room(stacked, stacked.bytes.size() + bytes.size(), runner);
  stacked.bytes.insert(stacked.bytes.end(), bytes.begin(), bytes.end());
}

}  // namespace lamina
