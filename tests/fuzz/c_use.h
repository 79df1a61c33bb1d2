#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "choices.h"
#include "lamina/c.h"
#include "lamina/options.h"
#include "session_use.h"

namespace lamina::fuzz {

/// As `succeeds`, for a status.
bool is_ok(lamina_status status);

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

/// What `make` gives through its last parameter; null if it fails.
template <class Object, class... Arguments>
Owned<Object> own(void (*free)(Object*), auto make, Arguments... arguments) {
  Object* object = nullptr;
  is_ok(make(arguments..., &object));
  return {object, free};
}

/// Reads all that the answer points at, for the sanitizer to check.
void inspect(const lamina_support& support);

/// Takes a model file through the C API. It runs only if C++ could, and must then give the same.
void use_from_c(std::span<const uint8_t> file, const Options& options,
                const std::optional<FirstRun>& first, Choices& choices);

}  // namespace lamina::fuzz
