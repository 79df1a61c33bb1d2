#include "core/budget.h"

#include <fmt/core.h>

#include <array>

#include "lamina/error.h"

namespace lamina {
namespace {

thread_local const MemoryScope* innermost_scope = nullptr;

Allowance*& innermost(Allowance::Kind kind) {
  thread_local std::array<Allowance*, 2> by_kind{};
  return by_kind[static_cast<size_t>(kind)];
}

[[noreturn]] void exceed_layers(size_t count, size_t limit) {
  exceed(fmt::format("the model expands to {} layers or more", count), "layers", limit);
}

}  // namespace

void exceed(std::string_view finding, std::string_view limit, size_t value) {
  throw LimitExceeded(
      fmt::format("{0}; the limit is {1} (to raise it, set Limits.{2} or pass --limit {2}=N)",
                  finding, value, limit));
}

void check_tensor_bytes(const TensorInfo& info, const Limits& limits) {
  if (!info.shape.is_static() || info.bytes() <= limits.tensor_bytes) return;
  exceed(fmt::format("{} takes {} bytes", to_string(info), info.bytes()), "tensor_bytes",
         limits.tensor_bytes);
}

void check_layer_count(size_t count, const Limits& limits) {
  if (count > limits.layers) exceed_layers(count, limits.layers);
}

void check_depth(size_t depth, const Limits& limits) {
  if (depth <= limits.subgraph_depth) return;
  exceed(fmt::format("branches, loops and functions nest {} deep", depth), "subgraph_depth",
         limits.subgraph_depth);
}

MemoryBudget::Charge& MemoryBudget::Charge::operator=(Charge&& other) noexcept {
  used_.swap(other.used_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

MemoryBudget::Charge::~Charge() {
  if (used_) *used_ -= bytes_;
}

MemoryBudget::MemoryBudget(size_t limit)
    : limit_(limit), used_(std::make_shared<std::atomic<size_t>>(0)) {}

MemoryBudget MemoryBudget::remainder() const {
  MemoryBudget rest(limit_);
  rest.used_by_whole_ = used_;
  return rest;
}

void MemoryBudget::require_room(size_t bytes, std::string_view what) const {
  const size_t used = saturating_add(*used_, used_by_whole_ ? used_by_whole_->load() : 0);
  const size_t total = saturating_add(used, bytes);
  if (total <= limit_) return;
  exceed(
      fmt::format("with {} bytes for {}, all tensors together take {} bytes", bytes, what, total),
      "memory_bytes", limit_);
}

MemoryBudget::Charge MemoryBudget::charge(size_t bytes, std::string_view what) const {
  require_room(bytes, what);
  Charge charge;
  charge.used_ = used_;
  charge.bytes_ = bytes;
  *used_ += bytes;
  return charge;
}

MemoryScope::MemoryScope(const MemoryBudget* budget)
    : budget_(budget), outer_(std::exchange(innermost_scope, this)) {}

MemoryScope::~MemoryScope() { innermost_scope = outer_; }

MemoryBudget::Charge MemoryScope::charge(size_t bytes, std::string_view what) {
  const auto is_open = [](const MemoryScope* scope) {
    return scope != nullptr && scope->budget_ != nullptr;
  };
  const MemoryScope* const inner = innermost_scope;
  if (!is_open(inner)) return {};
  for (const MemoryScope* outer = inner->outer_; is_open(outer); outer = outer->outer_) {
    outer->budget_->require_room(bytes, what);
  }
  return inner->budget_->charge(bytes, what);
}

Allowance::Allowance(Kind kind, size_t limit)
    : kind_(kind), limit_(limit), outer_(std::exchange(innermost(kind), this)) {}

Allowance::~Allowance() { innermost(kind_) = outer_; }

void Allowance::spend(Kind kind, size_t amount) {
  Allowance* const open = innermost(kind);
  if (open == nullptr) return;
  const size_t total = open->spent_ = saturating_add(open->spent_, amount);
  if (total <= open->limit_) return;
  if (kind == Kind::Layers) exceed_layers(total, open->limit_);
  exceed(fmt::format("with {} operations here, computing constants takes {}", amount, total),
         "folding_work", open->limit_);
}

}  // namespace lamina
