#pragma once

// How errors become result codes and log lines.

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "NeuralNetworks.h"
#include "lamina/error.h"

namespace lamina::nnapi {

/// An error that names its own result code.
struct Failure : Error {
  Failure(int result, const std::string& message) : Error(message), code(result) {}
  int code;
};

/// Writes a line to standard error if LAMINA_NNAPI_LOG is set.
void log(std::string_view line);

/// Logs the exception that is being handled, and returns its code.
int current_result() noexcept;

/// The body of every exported function, so that no exception reaches C.
template <class Body>
int guarded(Body&& body) noexcept {
  try {
    body();
    return ANEURALNETWORKS_NO_ERROR;
  } catch (...) {
    return current_result();
  }
}

/// Gives BAD_DATA.
template <class... Args>
[[noreturn]] void invalid(fmt::format_string<const Args&...> format, const Args&... args) {
  throw InvalidModel(fmt::vformat(format, fmt::make_format_args(args...)));
}

// These give UNEXPECTED_NULL, BAD_DATA and BAD_STATE.
void require_pointer(bool is_given);
void require_data(bool holds, const char* otherwise);
void require_state(bool holds, const char* otherwise);

template <class... T>
void require_pointers(T*... pointers) {
  require_pointer((... && (pointers != nullptr)));
}

size_t checked_index(int64_t index, size_t count, const char* what);

template <class List>
auto& at(List& list, int64_t index, const char* what) {
  return list[checked_index(index, list.size(), what)];
}

}  // namespace lamina::nnapi
