#pragma once

// How `Limits` are kept. Memory, work and layers are counted where they are spent, against whatever
// scope the calling thread has open, so no importer, pass or backend can forget to ask.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "lamina/options.h"
#include "lamina/tensor.h"

namespace lamina {

/// The initial value, the one that a run reads and the one that it writes.
inline constexpr size_t kCopiesOfState = 3;

/// Throws LimitExceeded with `finding`, the limit's name and value, and how to raise it.
[[noreturn]] void exceed(std::string_view finding, std::string_view limit, size_t value);

/// Throws LimitExceeded if the tensor has a known size that is past `tensor_bytes`.
void check_tensor_bytes(const TensorInfo& info, const Limits& limits);
void check_layer_count(size_t count, const Limits& limits);
void check_depth(size_t depth, const Limits& limits);

/// A count of bytes in use, under `memory_bytes`. Safe to use from any thread.
class MemoryBudget {
  using Counter = std::shared_ptr<std::atomic<size_t>>;

 public:
  /// Gives its bytes back when it is destroyed, which may be after the budget is.
  class Charge {
   public:
    Charge() = default;
    Charge(Charge&& other) noexcept = default;
    Charge& operator=(Charge&& other) noexcept;
    ~Charge();

   private:
    friend class MemoryBudget;
    Counter used_;
    size_t bytes_ = 0;
  };

  explicit MemoryBudget(size_t limit = SIZE_MAX);
  /// A budget that has only the room which this one leaves, and takes none from it.
  MemoryBudget remainder() const;

  /// These two throw LimitExceeded, naming `what`, unless so many more bytes fit.
  void require_room(size_t bytes, std::string_view what) const;
  Charge charge(size_t bytes, std::string_view what) const;

 private:
  size_t limit_;
  Counter used_;
  Counter used_by_whole_;
};

/// While it lasts, the tensors that this thread allocates are charged to `budget`, and must also
/// fit the budgets of the scopes around it. A null budget sets all of them aside.
class MemoryScope {
 public:
  explicit MemoryScope(const MemoryBudget* budget);
  MemoryScope(const MemoryScope&) = delete;
  MemoryScope& operator=(const MemoryScope&) = delete;
  ~MemoryScope();

  /// Empty if no scope is open.
  static MemoryBudget::Charge charge(size_t bytes, std::string_view what);

 private:
  const MemoryBudget* budget_;
  const MemoryScope* outer_;
};

/// While it lasts, this thread may spend only so much. It hides any outer one of its kind.
class Allowance {
 public:
  enum class Kind : uint8_t { Layers, FoldingWork };

  Allowance(Kind kind, size_t limit);
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  ~Allowance();

  /// Throws LimitExceeded if that is more than is left. Does nothing if no allowance is open.
  static void spend(Kind kind, size_t amount);

 private:
  Kind kind_;
  size_t limit_;
  size_t spent_ = 0;
  Allowance* outer_;
};

/// All the scopes that reading a model needs.
class ImportScope {
 public:
  explicit ImportScope(const Limits& limits)
      : budget_(limits.memory_bytes),
        layers_(Allowance::Kind::Layers, limits.layers),
        work_(Allowance::Kind::FoldingWork, limits.folding_work) {}

 private:
  MemoryBudget budget_;
  MemoryScope memory_{&budget_};
  Allowance layers_;
  Allowance work_;
};

/// The sum, or the largest size if it overflows.
inline size_t saturating_add(size_t a, size_t b) { return b > SIZE_MAX - a ? SIZE_MAX : a + b; }

}  // namespace lamina
