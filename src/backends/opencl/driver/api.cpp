#include "opencl/driver/api.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <optional>
#include <vector>

#include "lamina/error.h"
#include "lamina/text.h"

namespace lamina::opencl {
namespace {

/// The process that loaded the library; 0 until one has.
std::atomic<pid_t> owner = 0;

/// Nothing if the library or one of its functions is missing; `dlerror` then says which. It is
/// never closed, since its drivers' threads outlive their contexts.
std::optional<Api> open_library(const char* file) {
  void* library = dlopen(file, RTLD_NOW);
  if (library == nullptr) return std::nullopt;
  Api api{};
#define LAMINA_LOAD(name)                                                      \
  api.name = reinterpret_cast<decltype(api.name)>(dlsym(library, "cl" #name)); \
  if (api.name == nullptr) return std::nullopt;
  LAMINA_OPENCL_FUNCTIONS(LAMINA_LOAD)
#undef LAMINA_LOAD
  return api;
}

/// Vendors' images often have the driver alone, or beside a loader that does not know of it.
std::vector<const char*> library_names() {
  const char* named = secure_getenv("LAMINA_OPENCL_LIBRARY");
  if (named != nullptr && *named != '\0') return {named};
  return {"libOpenCL.so.1", "libOpenCL.so", "libmali.so", "libGLES_mali.so", "libPVROCL.so"};
}

Api load() {
  std::string reason;
  for (const char* file : library_names()) {
    const std::optional<Api> api = open_library(file);
    if (!api) {
      if (reason.empty()) reason = "the OpenCL library cannot be loaded: " + printable(dlerror());
      continue;
    }
    owner = getpid();
    cl_uint platforms = 0;
    if (api->GetPlatformIDs(0, nullptr, &platforms) == CL_SUCCESS && platforms > 0) return *api;
    reason = "no OpenCL driver is installed";
  }
  throw BackendError(reason);
}

/// Names the errors that a correct program can meet.
std::string status_name(cl_int status) {
  switch (status) {
#define LAMINA_NAME(name) \
  case name:              \
    return #name;
    LAMINA_NAME(CL_DEVICE_NOT_AVAILABLE)
    LAMINA_NAME(CL_COMPILER_NOT_AVAILABLE)
    LAMINA_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    LAMINA_NAME(CL_OUT_OF_RESOURCES)
    LAMINA_NAME(CL_OUT_OF_HOST_MEMORY)
    LAMINA_NAME(CL_BUILD_PROGRAM_FAILURE)
    LAMINA_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    LAMINA_NAME(CL_INVALID_COMMAND_QUEUE)
#undef LAMINA_NAME
    default:
      return fmt::format("OpenCL error {}", status);
  }
}

}  // namespace

const Api& cl() {
  require_own_driver();
  static const Api api = load();
  return api;
}

bool is_inherited() { return owner != 0 && owner != getpid(); }

void require_own_driver() {
  if (!is_inherited()) return;
  throw BackendError(
      "this process was forked from one that had started OpenCL, whose drivers do not survive a "
      "fork; fork before GpuAcc is first used, or spawn the process");
}

void check(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  const std::string message = fmt::format("{} failed with {}", action, status_name(status));
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE) throw OutOfMemory(message);
  throw BackendError(message);
}

void Release::operator()(cl_command_queue queue) const {
  if (!is_inherited()) cl().ReleaseCommandQueue(queue);
}

void Release::operator()(cl_context context) const {
  if (!is_inherited()) cl().ReleaseContext(context);
}

void Release::operator()(cl_event event) const {
  if (!is_inherited()) cl().ReleaseEvent(event);
}

void Release::operator()(cl_kernel kernel) const {
  if (!is_inherited()) cl().ReleaseKernel(kernel);
}

void Release::operator()(cl_mem memory) const {
  if (!is_inherited()) cl().ReleaseMemObject(memory);
}

void Release::operator()(cl_program program) const {
  if (!is_inherited()) cl().ReleaseProgram(program);
}

}  // namespace lamina::opencl
