#pragma once

// What every function of the C API does at its edge: check pointers, and let no exception out.

#include <cstddef>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "lamina/c.h"
#include "lamina/error.h"

namespace lamina::c {

/// Call from a handler. Keeps the message for `lamina_last_error`.
lamina_status status_of_exception() noexcept;

template <class Work>
lamina_status guarded(const Work& work) noexcept {
  try {
    work();
    return LAMINA_OK;
  } catch (...) {
    return status_of_exception();
  }
}

[[noreturn]] void refuse_null(std::string_view name);

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) refuse_null(name);
  return *pointer;
}

inline std::string required_text(const char* text, std::string_view name) {
  return &required(text, name);
}

template <class T>
std::span<T> required_array(T* items, size_t count, std::string_view name) {
  if (items == nullptr && count > 0) refuse_null(name);
  return {items, count};
}

/// C lets an enumeration hold any int. In C++, even to load such a value is undefined.
template <class Enum>
int number_of(const Enum& given) {
  static_assert(sizeof given == sizeof(int));
  int number = 0;
  std::memcpy(&number, &given, sizeof number);
  return number;
}

/// For a function that gives a pointer, which is null unless `make` succeeds.
template <class T, class Make>
lamina_status giving(T** result, std::string_view name, const Make& make) noexcept {
  return guarded([&] {
    required(result, name) = nullptr;
    *result = make();
  });
}

/// Throws InvalidArgument: "inputs[2]: `message`".
[[noreturn]] void refuse_item(std::string_view array, size_t index, std::string_view message);

/// Blames any fault on that item of the caller's array.
template <class Read>
auto read_item(std::string_view array, size_t index, const Read& read) {
  try {
    return read();
  } catch (const InvalidArgument& error) {
    refuse_item(array, index, error.what());
  }
}

}  // namespace lamina::c
