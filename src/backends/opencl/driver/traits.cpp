#include "opencl/driver/traits.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "core/strings.h"
#include "lamina/error.h"

namespace lamina::opencl {
namespace {

template <class T>
T property(cl_device_id device, cl_device_info name) {
  return query<T>(cl().GetDeviceInfo, device, name);
}

std::string raw_text_of(cl_device_id device, cl_device_info name) {
  const std::string bytes = query_bytes(cl().GetDeviceInfo, device, name);
  return bytes.substr(0, bytes.find('\0'));
}

std::string text_of(cl_device_id device, cl_device_info name) {
  return printable(raw_text_of(device, name));
}

bool has_extension(cl_device_id device, std::string_view name) {
  const std::string all = " " + raw_text_of(device, CL_DEVICE_EXTENSIONS) + " ";
  return all.find(fmt::format(" {} ", name)) != std::string::npos;
}

size_t largest_group_of(cl_device_id device) {
  const std::string extents =
      query_bytes(cl().GetDeviceInfo, device, CL_DEVICE_MAX_WORK_ITEM_SIZES);
  size_t first = 0;
  std::memcpy(&first, extents.data(), std::min(extents.size(), sizeof first));
  return std::min(first, property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE));
}

/// Counts four bytes an element whatever the type, since the tables of a quantised layer take that.
int64_t most_elements_of(cl_device_id device) {
  // Kernels index with 32-bit integers, and add two offsets without a check.
  constexpr cl_ulong kMostIndexed = cl_ulong{1} << 30;
  const auto bytes = property<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  return static_cast<int64_t>(std::min((bytes - kSlackBytes) / sizeof(float), kMostIndexed));
}

/// Half precision is of use only if it rounds to nearest, and shows an overflow as an infinity.
bool has_usable_halves(cl_device_id device) {
  constexpr cl_device_info kHalfConfiguration = 0x1033;  // From cl_khr_fp16.
  constexpr cl_device_fp_config kWanted = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN;
  return has_extension(device, "cl_khr_fp16") &&
         (property<cl_device_fp_config>(device, kHalfConfiguration) & kWanted) == kWanted;
}

/// The full profile promises the last four. An embedded one may have them too.
void require_fit(cl_device_id device) {
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) throw BackendError(fmt::format("device {} lacks {}", quote(name_of(device)), what));
  };
  require(text_of(device, CL_DEVICE_VERSION) >= "OpenCL 1.2" &&
              text_of(device, CL_DEVICE_OPENCL_C_VERSION) >= "OpenCL C 1.2",
          "OpenCL C 1.2");
  require(largest_group_of(device) >= kSmallestGroup,
          fmt::format("work-groups of {}", int{kSmallestGroup}));
  require(property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) != 0, "a compiler");
  const auto floats = property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  require((floats & CL_FP_ROUND_TO_NEAREST) != 0, "rounding to nearest");
  require((floats & CL_FP_INF_NAN) != 0, "infinities and NaN");
  require(text_of(device, CL_DEVICE_PROFILE) == "FULL_PROFILE" ||
              has_extension(device, "cles_khr_int64"),
          "64-bit integers");
}

}  // namespace

std::string name_of(cl_device_id device) { return text_of(device, CL_DEVICE_NAME); }

DeviceTraits traits_of(cl_device_id device) {
  require_fit(device);
  const std::string version = text_of(device, CL_DEVICE_VERSION);
  const bool shares_memory = property<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
  const size_t alignment = property<cl_uint>(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8;
  return {
      .name = name_of(device),
      .identity = fmt::format("{}\n{}\n{}\n{}", name_of(device), text_of(device, CL_DEVICE_VENDOR),
                              version, text_of(device, CL_DRIVER_VERSION)),
      .largest_group = largest_group_of(device),
      .most_elements = most_elements_of(device),
      .memory_bytes = property<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE),
      .local_bytes = property<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE),
      .has_local_memory =
          property<cl_device_local_mem_type>(device, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL,
      .compute_units = property<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS),
      .import_alignment = shares_memory ? alignment : 0,
      .has_halves = has_usable_halves(device),
      .has_dot_product =
          version >= "OpenCL 3" && has_extension(device, "cl_khr_integer_dot_product")};
}

}  // namespace lamina::opencl
