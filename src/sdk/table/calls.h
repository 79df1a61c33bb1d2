// Calls through the C table, which work alike in both directions.
#pragma once

#include <exception>
#include <memory>
#include <string_view>
#include <type_traits>

#include "core/watch.h"
#include "lamina/backend/table.h"
#include "lamina/error.h"

namespace lamina::table {

inline lamina_table_text to_text(std::string_view text) { return {text.data(), text.size()}; }
inline std::string from_text(lamina_table_text text) { return {text.data, text.size}; }

lamina_table_held to_held(std::shared_ptr<const void> data, size_t bytes = 0);
std::shared_ptr<const void> from_held(const lamina_table_held& held);

/// The calling side's part of one call.
class Caller : public lamina_table_call {
 public:
  Caller();

  void throw_any_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  const Watch* watch_ = Watch::innermost();
  std::exception_ptr failure_;
  /// What the watch threw, which comes back as a bare cancellation.
  std::exception_ptr interruption_;
};

/// Calls the other side, and throws what it reports.
template <class Function, class... Arguments>
auto call(Function function, Arguments... arguments) {
  Caller caller;
  if constexpr (std::is_void_v<decltype(function(&caller, arguments...))>) {
    function(&caller, arguments...);
    caller.throw_any_failure();
  } else {
    const auto result = function(&caller, arguments...);
    caller.throw_any_failure();
    return result;
  }
}

/// Call from a handler.
void report_failure(lamina_table_call* caller) noexcept;

/// Does the work that the other side has called for, and lets no exception out.
template <class Work>
auto answer(lamina_table_call* caller, const Work& work) noexcept -> decltype(work()) {
  const auto look = [caller] {
    if (caller->is_cancelled(caller)) throw Cancelled("the run was cancelled");
  };
  const Watch watch(look);
  try {
    return work();
  } catch (...) {
    report_failure(caller);
  }
  if constexpr (!std::is_void_v<decltype(work())>) return {};
}

/// Passes each `Item` that the other side gives to `take`.
template <class Item, class Take>
struct Sink : lamina_table_sink {
  explicit Sink(const Take& take) : lamina_table_sink{pass_on}, take(take) {}

  static void pass_on(lamina_table_call* caller, const lamina_table_sink* sink, const void* item) {
    answer(caller, [&] { static_cast<const Sink*>(sink)->take(*static_cast<const Item*>(item)); });
  }

  const Take& take;
};

/// Calls a function whose last argument is a sink.
template <class Item, class Take, class Function, class... Arguments>
void collect(const Take& take, Function function, Arguments... arguments) {
  const Sink<Item, Take> sink(take);
  call(function, arguments..., static_cast<const lamina_table_sink*>(&sink));
}

template <class Item>
void give(const lamina_table_sink* sink, const Item& item) {
  call(sink->give, sink, static_cast<const void*>(&item));
}

}  // namespace lamina::table
