#include "failure.h"

#include <cstdio>
#include <cstdlib>
#include <new>

#include "lamina/text.h"

namespace lamina::nnapi {
namespace {

template <class... Kinds>
bool is_one_of(const std::exception& error) {
  return (... || (dynamic_cast<const Kinds*>(&error) != nullptr));
}

int result_of(const std::exception& error) {
  if (const auto* failure = dynamic_cast<const Failure*>(&error)) return failure->code;
  if (is_one_of<InvalidModel, InvalidArgument, UnsupportedModel>(error)) {
    return ANEURALNETWORKS_BAD_DATA;
  }
  if (is_one_of<Cancelled>(error)) return ANEURALNETWORKS_MISSED_DEADLINE_TRANSIENT;
  if (is_one_of<LimitExceeded>(error)) return ANEURALNETWORKS_RESOURCE_EXHAUSTED_PERSISTENT;
  if (is_one_of<OutOfMemory, std::bad_alloc>(error)) return ANEURALNETWORKS_OUT_OF_MEMORY;
  return ANEURALNETWORKS_OP_FAILED;
}

}  // namespace

void log(std::string_view line) {
  const char* setting = secure_getenv("LAMINA_NNAPI_LOG");
  if (setting == nullptr || *setting == '\0' || std::string_view(setting) == "0") return;
  std::fprintf(stderr, "nnapi: %s\n", printable(line).c_str());
}

int current_result() noexcept {
  try {
    try {
      throw;
    } catch (const std::exception& error) {
      log(error.what());
      return result_of(error);
    }
  } catch (...) {
    return ANEURALNETWORKS_OP_FAILED;
  }
}

void require_pointer(bool is_given) {
  if (!is_given) throw Failure(ANEURALNETWORKS_UNEXPECTED_NULL, "a required pointer is null");
}

void require_data(bool holds, const char* otherwise) {
  if (!holds) throw Failure(ANEURALNETWORKS_BAD_DATA, otherwise);
}

void require_state(bool holds, const char* otherwise) {
  if (!holds) throw Failure(ANEURALNETWORKS_BAD_STATE, otherwise);
}

size_t checked_index(int64_t index, size_t count, const char* what) {
  if (static_cast<uint64_t>(index) >= count)
    invalid("there is no {} {} among {}", what, index, count);
  return static_cast<size_t>(index);
}

}  // namespace lamina::nnapi
