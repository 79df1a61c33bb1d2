#pragma once

// OpenCL, loaded when it is first wanted so that Lamina starts on a machine without it.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>

namespace lamina::opencl {

// clang-format off
#define LAMINA_OPENCL_FUNCTIONS(X)                                                                \
  X(BuildProgram) X(CreateBuffer) X(CreateCommandQueue) X(CreateContext) X(CreateKernel)          \
  X(CreateProgramWithBinary) X(CreateProgramWithSource) X(EnqueueCopyBuffer) X(EnqueueMapBuffer)  \
  X(EnqueueNDRangeKernel) X(EnqueueReadBuffer) X(EnqueueUnmapMemObject) X(EnqueueWriteBuffer)     \
  X(Finish) X(Flush) X(GetDeviceIDs) X(GetDeviceInfo) X(GetEventInfo) X(GetEventProfilingInfo)    \
  X(GetKernelWorkGroupInfo) X(GetPlatformIDs) X(GetProgramBuildInfo) X(GetProgramInfo)            \
  X(ReleaseCommandQueue) X(ReleaseContext) X(ReleaseEvent) X(ReleaseKernel) X(ReleaseMemObject)   \
  X(ReleaseProgram) X(SetKernelArg)
// clang-format on

struct Api {
#define LAMINA_DECLARE(name) decltype(&::cl##name) name;
  LAMINA_OPENCL_FUNCTIONS(LAMINA_DECLARE)
#undef LAMINA_DECLARE
};

/// Throws BackendError if no library with a driver can be loaded, or as `require_own_driver` does.
const Api& cl();

/// A driver's threads and locks do not survive `fork`, so using it in a child could hang. This
/// says whether it was a parent of this process that loaded the library.
bool is_inherited();
/// Throws BackendError if so.
void require_own_driver();

/// Throws BackendError, "`action` failed with CL_OUT_OF_RESOURCES", unless `status` is success. For
/// a buffer that found no room, it throws OutOfMemory instead.
void check(cl_int status, std::string_view action);

/// Does nothing in a forked child.
struct Release {
  void operator()(cl_command_queue queue) const;
  void operator()(cl_context context) const;
  void operator()(cl_event event) const;
  void operator()(cl_kernel kernel) const;
  void operator()(cl_mem memory) const;
  void operator()(cl_program program) const;
};

template <class Object>
using Handle = std::unique_ptr<std::remove_pointer_t<Object>, Release>;

/// Calls a function that makes an object, and whose last parameter receives the status.
template <class Function, class... Arguments>
auto create(std::string_view action, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Handle<decltype(function(arguments..., &status))> made(function(arguments..., &status));
  check(status, action);
  return made;
}

/// Calls a `clGet...Info` function for an answer of any length.
template <class Function, class... Arguments>
std::string query_bytes(Function function, Arguments... arguments) {
  size_t size = 0;
  check(function(arguments..., 0, nullptr, &size), "a query");
  std::string bytes(size, '\0');
  check(function(arguments..., size, bytes.data(), nullptr), "a query");
  return bytes;
}

/// The same for a `T`.
template <class T, class Function, class... Arguments>
T query(Function function, Arguments... arguments) {
  T value{};
  check(function(arguments..., sizeof value, &value, nullptr), "a query");
  return value;
}

}  // namespace lamina::opencl
