#pragma once

#include <compare>
#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "opencl/driver/cache_file.h"
#include "opencl/driver/device.h"

namespace lamina::opencl {

inline constexpr std::string_view kDotProductMacro = " -DDOT_PRODUCT";

/// A program holds one kernel, named after its file, for one size of element and of tile. Shapes
/// are arguments, so there are few programs, and a model compiles only those that it uses.
struct ProgramId {
  std::string_view kernel;
  size_t element_size;
  /// The macros that the file asks for: " -DTILE_PIXELS=4".
  std::string macros{};

  auto operator<=>(const ProgramId&) const = default;
  /// "product/4 -DTILE_PIXELS=4".
  std::string key() const;
};

struct Program {
  ProgramId id;
  Handle<cl_program> handle;
  /// A power of two. A kernel that takes many registers gets less than the device's limit.
  size_t largest_group = 0;

  Handle<cl_kernel> make_kernel() const;
};

/// Identifies what is cached for this device with this version's kernels.
std::string cache_identity(const Device& device);

/// A device's programs, built when first wanted. Safe to use from any thread.
class Programs {
 public:
  /// Without a directory, nothing is kept on disk.
  Programs(const Device& device, const std::string& cache_directory);

  /// It lasts as long as this object. Throws BackendError, with the compiler's log, if it does not
  /// build.
  const Program& get(const ProgramId& id);
  /// Whether `save` would write the program.
  bool is_unsaved(const ProgramId& id);
  /// Has `save` write the program again.
  void mark_unsaved(const ProgramId& id);
  /// Some drivers finish compiling a kernel at its first launch, so call this after one.
  void save(const std::set<ProgramId>& ids);

 private:
  Handle<cl_program> from_cache(const ProgramId& id);
  Handle<cl_program> from_source(const ProgramId& id) const;
  cl_int build(cl_program program, const ProgramId& id) const;

  const Device& device_;
  bool uses_disk_;
  CacheFile binaries_;
  std::mutex mutex_;
  std::map<ProgramId, Program> built_;
  std::set<ProgramId> unsaved_;
};

}  // namespace lamina::opencl
