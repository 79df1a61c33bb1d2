#include "core/errors.h"

#include <new>

#include "core/checked.h"
#include "core/out_of_memory.h"
#include "core/strings.h"
#include "lamina/error.h"

namespace lamina {
namespace {

/// Its copies share its message, and so need no memory.
const OutOfMemory kSpareOutOfMemory("out of memory");

template <class First, class... Rest>
[[noreturn]] void throw_as_same_type(const Error& error, const std::string& message) {
  if constexpr (sizeof...(Rest) > 0) {
    if (dynamic_cast<const First*>(&error) == nullptr) throw_as_same_type<Rest...>(error, message);
  }
  throw First(message);
}

}  // namespace

void throw_invalid(fmt::string_view format, fmt::format_args arguments) {
  throw InvalidModel(fmt::vformat(format, arguments));
}

void rethrow_with_context(std::string_view context) {
  try {
    throw;
  } catch (const Error& error) {
    throw_as_same_type<InvalidModel, UnsupportedModel, InvalidArgument, FileError, LimitExceeded,
                       OutOfMemory, BackendError, RunError, Cancelled, Error>(
        error, fmt::format("{}: {}", context, error.what()));
  }
}

void rethrow_if_out_of_memory() {
  try {
    throw;
  } catch (const std::exception& error) {
    if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
        dynamic_cast<const OutOfMemory*>(&error) != nullptr) {
      throw;
    }
  }
}

void throw_out_of_memory(std::string_view activity) {
  try {
    throw OutOfMemory(fmt::format("out of memory while {}", activity));
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(kSpareOutOfMemory);
  }
}

std::string describe_layer(std::string_view name, std::string_view type) {
  return name.empty() ? printable(type)
                      : fmt::format("layer {} ({})", quote(name), printable(type));
}

}  // namespace lamina
