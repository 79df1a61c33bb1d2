#include "sdk/table/calls.h"

#include <array>
#include <new>

namespace lamina::table {
namespace {

struct FailureKind {
  bool (*matches)(const std::exception&);
  std::exception_ptr (*make)(const std::string&);
};

template <class T>
constexpr FailureKind kKindOf{
    [](const std::exception& error) { return dynamic_cast<const T*>(&error) != nullptr; },
    [](const std::string& message) { return std::make_exception_ptr(T(message)); }};

/// In the order of `lamina_table_failure`.
constexpr std::array kFailureKinds = {kKindOf<InvalidModel>,    kKindOf<UnsupportedModel>,
                                      kKindOf<InvalidArgument>, kKindOf<FileError>,
                                      kKindOf<LimitExceeded>,   kKindOf<OutOfMemory>,
                                      kKindOf<BackendError>,    kKindOf<RunError>,
                                      kKindOf<Cancelled>,       kKindOf<std::runtime_error>};
static_assert(kFailureKinds.size() == LAMINA_TABLE_OTHER_FAILURE + 1);

}  // namespace

lamina_table_held to_held(std::shared_ptr<const void> data, size_t bytes) {
  using Owner = std::shared_ptr<const void>;
  const void* const address = data.get();
  return {address, bytes, new Owner(std::move(data)),
          [](void* owner) { delete static_cast<Owner*>(owner); }};
}

std::shared_ptr<const void> from_held(const lamina_table_held& held) {
  return {std::shared_ptr<void>(held.owner, held.release), held.data};
}

Caller::Caller() : lamina_table_call{} {
  fail = [](lamina_table_call* base, int32_t kind, lamina_table_text message) {
    auto& self = static_cast<Caller&>(*base);
    try {
      const size_t known = std::min(static_cast<size_t>(kind), kFailureKinds.size() - 1);
      self.failure_ = kind == LAMINA_TABLE_CANCELLED && self.interruption_
                          ? self.interruption_
                          : kFailureKinds[known].make(from_text(message));
    } catch (const std::bad_alloc&) {
      self.failure_ = std::current_exception();
    }
  };
  is_cancelled = [](lamina_table_call* base) {
    auto& self = static_cast<Caller&>(*base);
    try {
      if (self.watch_ != nullptr && !self.interruption_) self.watch_->look();
    } catch (...) {
      self.interruption_ = std::current_exception();
    }
    return self.interruption_ != nullptr;
  };
}

void report_failure(lamina_table_call* caller) noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    caller->fail(caller, LAMINA_TABLE_OUT_OF_MEMORY, to_text("out of memory"));
  } catch (const std::exception& error) {
    int32_t kind = 0;
    while (kind < LAMINA_TABLE_OTHER_FAILURE && !kFailureKinds[kind].matches(error)) ++kind;
    caller->fail(caller, kind, to_text(error.what()));
  } catch (...) {
    caller->fail(caller, LAMINA_TABLE_OTHER_FAILURE,
                 to_text("it threw something that is not a std::exception"));
  }
}

}  // namespace lamina::table
