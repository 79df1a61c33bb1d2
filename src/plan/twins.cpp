#include "plan/twins.h"

#include <algorithm>

namespace lamina {

Looks::Looks(const Graph& graph) : numbers_(graph.tensor_count()) {
  for (size_t index = 0; index < numbers_.size(); ++index)
    update(graph, static_cast<TensorId>(index));
}

void Looks::update(const Graph& graph, TensorId tensor) {
  uint64_t& number = numbers_[index_of(tensor)];
  number = ++last_;
  if (graph.constant(tensor)) return;
  const TensorInfo& info = graph.info(tensor);
  for (const auto& [known, its_number] : recent_) {
    if (its_number == 0 || known != info) continue;
    number = its_number;
    return;
  }
  recent_[oldest_++ % recent_.size()] = {info, number};
}

void Twins::add(const std::string& kind, std::span<const TensorId> tensors) {
  kinds_.push_back(numbers_.try_emplace(kind, numbers_.size()).first->second);
  tensors_.insert(tensors_.end(), tensors.begin(), tensors.end());
  starts_.push_back(static_cast<uint32_t>(tensors_.size()));
}

void Twins::start_round() { latest_.assign(numbers_.size(), kNone); }

size_t Twins::find(size_t item, const Looks& looks) const {
  const size_t other = kinds_[item] == kNone ? kNone : latest_[kinds_[item]];
  if (other == kNone) return kNone;
  const auto tensors_of = [&](size_t index) {
    return std::span(tensors_).subspan(starts_[index], starts_[index + 1] - starts_[index]);
  };
  const auto look = [&](TensorId tensor) { return looks[tensor]; };
  return std::ranges::equal(tensors_of(item), tensors_of(other), {}, look, look) ? other : kNone;
}

void Twins::done(size_t item) {
  if (kinds_[item] != kNone) latest_[kinds_[item]] = static_cast<uint32_t>(item);
}

}  // namespace lamina
