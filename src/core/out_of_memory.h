#pragma once

#include <string_view>

namespace lamina {

/// Call from a handler that would take a failure for a fact about the model: lets the exception in
/// hand go on if it only says that memory ran out, which may not happen next time.
void rethrow_if_out_of_memory();

/// Throws OutOfMemory, even if there is no memory for a message.
[[noreturn]] void throw_out_of_memory(std::string_view activity);

}  // namespace lamina
