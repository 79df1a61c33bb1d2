#include "boundary.h"

#include <fmt/core.h>
#include <pthread.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <new>

#include "lamina/text.h"

namespace lamina::c {
namespace {

thread_local const char* last_message = "";

/// A key frees each thread's copy. A thread_local string would be gone before `atexit` handlers.
lamina_status fail(lamina_status status, const char* message) noexcept {
  static pthread_key_t key;
  static const bool kHasKey = pthread_key_create(&key, std::free) == 0;
  char* const old = kHasKey ? static_cast<char*>(pthread_getspecific(key)) : nullptr;
  char* const copy = kHasKey ? strdup(message) : nullptr;
  const bool is_kept = copy != nullptr && pthread_setspecific(key, copy) == 0;
  std::free(is_kept ? old : copy);
  last_message = is_kept ? copy : "there was no memory for the message";
  return status;
}

template <class Exception>
bool is(const std::exception& error) {
  return dynamic_cast<const Exception*>(&error) != nullptr;
}

lamina_status status_of(const std::exception& error) {
  if (is<InvalidArgument>(error)) return LAMINA_INVALID_ARGUMENT;
  if (is<InvalidModel>(error)) return LAMINA_INVALID_MODEL;
  if (is<UnsupportedModel>(error)) return LAMINA_UNSUPPORTED_MODEL;
  if (is<FileError>(error)) return LAMINA_FILE_ERROR;
  if (is<LimitExceeded>(error)) return LAMINA_LIMIT_EXCEEDED;
  if (is<OutOfMemory>(error)) return LAMINA_OUT_OF_MEMORY;
  if (is<BackendError>(error)) return LAMINA_BACKEND_ERROR;
  if (is<RunError>(error)) return LAMINA_RUN_ERROR;
  if (is<Cancelled>(error)) return LAMINA_CANCELLED;
  return LAMINA_INTERNAL_ERROR;
}

}  // namespace

lamina_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const std::exception& error) {
    if (is<std::bad_alloc>(error) || is<std::length_error>(error))
      return fail(LAMINA_OUT_OF_MEMORY, "out of memory");
    return fail(status_of(error), error.what());
  } catch (...) {
    return fail(LAMINA_INTERNAL_ERROR, "something threw an exception of an unknown type");
  }
}

void refuse_null(std::string_view name) { throw InvalidArgument(fmt::format("{} is null", name)); }

void refuse_item(std::string_view array, size_t index, std::string_view message) {
  throw InvalidArgument(fmt::format("{}[{}]: {}", array, index, message));
}

}  // namespace lamina::c

const char* lamina_last_error() { return lamina::c::last_message; }

const char* lamina_status_name(lamina_status status) {
  constexpr std::array kNames = {"LAMINA_OK",
                                 "LAMINA_INVALID_ARGUMENT",
                                 "LAMINA_INVALID_MODEL",
                                 "LAMINA_UNSUPPORTED_MODEL",
                                 "LAMINA_FILE_ERROR",
                                 "LAMINA_LIMIT_EXCEEDED",
                                 "LAMINA_OUT_OF_MEMORY",
                                 "LAMINA_BACKEND_ERROR",
                                 "LAMINA_RUN_ERROR",
                                 "LAMINA_CANCELLED",
                                 "LAMINA_INTERNAL_ERROR"};
  const auto number = static_cast<size_t>(lamina::c::number_of(status));
  return number < kNames.size() ? kNames[number] : "unknown";
}

// The view is of a literal, so a zero follows it.
const char* lamina_version() { return lamina::version().data(); }
