// Stands in front of the real OpenCL library, to count calls, to fail on request and to impose a
// phone's limits. Whatever it does not define is found in the real one.

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

// Counts.
int compilations, launches, waits, writes, reads, constants, last_group;

// Requests, where 0 asks for nothing. Launches are numbered as `launches` counts them.
int refused_launch, crashed_launch, refuses_memory, refuses_binaries;
int largest_allocation, largest_group, driver_letter;

int reported_memory, has_local_memory, lists_old_device;
// 1 for the embedded profile with 64-bit integers, and 2 without.
int embedded;

// As on a real device, any buffer can be made, but using one fails while more than this is held.
int real_memory;
long held_bytes;
char last_kernel[64];

static cl_event crashed_event;
// A GPU of OpenCL 1.1, in front of the real device.
static char old_device;
static cl_device_id real_device;

static cl_int answer(const char* text, size_t size, void* value, size_t* needed) {
  if (needed) *needed = strlen(text) + 1;
  if (value) strncpy(value, text, size);
  return CL_SUCCESS;
}

static int is_overdrawn(void) { return real_memory && held_bytes > real_memory; }

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint size,
                      cl_device_id* devices, cl_uint* count) {
  if (!lists_old_device) return REAL(clGetDeviceIDs)(platform, type, size, devices, count);
  if (count) *count = 2;
  const cl_int status = REAL(clGetDeviceIDs)(platform, type, 1, &real_device, NULL);
  if (devices) devices[0] = (cl_device_id)&old_device, devices[1] = real_device;
  return status;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value,
                       size_t* needed) {
  const int is_old = device == (cl_device_id)&old_device;
  if (is_old && name == CL_DEVICE_NAME) return answer("Old", size, value, needed);
  if (is_old && name == CL_DEVICE_VERSION) return answer("OpenCL 1.1", size, value, needed);
  if (embedded && name == CL_DEVICE_PROFILE) return answer("EMBEDDED_PROFILE", size, value, needed);
  if (embedded && name == CL_DEVICE_EXTENSIONS) {
    return answer(embedded == 1 ? "cles_khr_int64" : "", size, value, needed);
  }
  const cl_int status =
      REAL(clGetDeviceInfo)(is_old ? real_device : device, name, size, value, needed);
  if (!value) return status;
  if (name == CL_DEVICE_TYPE && is_old) *(cl_device_type*)value = CL_DEVICE_TYPE_GPU;
  if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE && largest_allocation) {
    *(cl_ulong*)value = largest_allocation;
  }
  if (name == CL_DEVICE_GLOBAL_MEM_SIZE && reported_memory) *(cl_ulong*)value = reported_memory;
  if (name == CL_DEVICE_LOCAL_MEM_TYPE && has_local_memory) *(cl_uint*)value = CL_LOCAL;
  if (name == CL_DEVICE_MAX_COMPUTE_UNITS) *(cl_uint*)value = 2;
  if (name == CL_DEVICE_MAX_WORK_GROUP_SIZE && largest_group) *(size_t*)value = largest_group;
  if (name == CL_DRIVER_VERSION && driver_letter) *(char*)value = driver_letter;
  return status;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts,
                                     const size_t* sizes, cl_int* status) {
  ++compilations;
  return REAL(clCreateProgramWithSource)(context, count, texts, sizes, status);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id* devices,
                                     const size_t* sizes, const unsigned char** binaries,
                                     cl_int* statuses, cl_int* status) {
  if (refuses_binaries) return NULL;
  return REAL(clCreateProgramWithBinary)(context, count, devices, sizes, binaries, statuses,
                                         status);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* status) {
  if (refuses_memory) {
    *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return NULL;
  }
  constants += host != NULL;
  held_bytes += size;
  return REAL(clCreateBuffer)(context, flags, size, host, status);
}

cl_int clReleaseMemObject(cl_mem memory) {
  size_t size = 0;
  clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof size, &size, NULL);
  held_bytes -= size;
  return REAL(clReleaseMemObject)(memory);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                              const size_t* origin, const size_t* grid, const size_t* group,
                              cl_uint count, const cl_event* awaited, cl_event* event) {
  if (++launches == refused_launch) return CL_OUT_OF_RESOURCES;
  if (is_overdrawn()) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof last_kernel, last_kernel, NULL);
  last_group = (int)group[0];
  const cl_int status =
      REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, origin, grid, group, count, awaited, event);
  if (launches == crashed_launch) crashed_event = *event;
  return status;
}

cl_int clGetEventInfo(cl_event event, cl_event_info name, size_t size, void* value,
                      size_t* needed) {
  if (event != crashed_event) return REAL(clGetEventInfo)(event, name, size, value, needed);
  crashed_event = NULL;
  *(cl_int*)value = CL_OUT_OF_RESOURCES;
  return CL_SUCCESS;
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                            size_t size, const void* host, cl_uint count, const cl_event* awaited,
                            cl_event* event) {
  if (is_overdrawn()) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  ++writes;
  waits += blocks;
  return REAL(clEnqueueWriteBuffer)(queue, memory, blocks, offset, size, host, count, awaited,
                                    event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                           size_t size, void* host, cl_uint count, const cl_event* awaited,
                           cl_event* event) {
  ++reads;
  waits += blocks;
  return REAL(clEnqueueReadBuffer)(queue, memory, blocks, offset, size, host, count, awaited,
                                   event);
}

cl_int clFinish(cl_command_queue queue) {
  ++waits;
  return REAL(clFinish)(queue);
}
