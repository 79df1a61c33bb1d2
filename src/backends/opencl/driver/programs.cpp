#include "opencl/driver/programs.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "lamina/error.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/reduction.h"
#include "lamina/text.h"
#include "opencl/kernels/arguments.h"
#include "opencl/kernels/sources.h"

namespace lamina::opencl {
namespace {

/// The most of a compiler's log that goes into a message.
constexpr size_t kLogBytes = 2000;

/// The text of "enums.h": `#define BinaryOperation_Add 0`, and so on.
std::string enum_definitions() {
  std::string text;
  for (const EnumNames& names : {enum_names(ActivationFunction{}), enum_names(UnaryOperation{}),
                                 enum_names(BinaryOperation{}), enum_names(ReduceOperation{})}) {
    int value = 0;
    for (const std::string_view name : names.values()) {
      text += fmt::format("#define {}_{} {}\n", names.type, name, value++);
    }
  }
  return text;
}

/// A file with its `#include` lines replaced, since a driver would look for them on disk.
std::string expanded_source(std::string_view name) {
  if (name == "enums.h") return enum_definitions();
  const std::span<const SourceFile> files = source_files();
  const auto file = std::ranges::find(files, name, &SourceFile::name);
  if (file == files.end()) throw BackendError(fmt::format("there is no kernel file {}", name));
  constexpr std::string_view kInclude = "#include \"";
  std::string text(file->text);
  for (size_t at = text.find(kInclude); at != std::string::npos; at = text.find(kInclude, at)) {
    const size_t first = at + kInclude.size();
    const size_t end = text.find('"', first);
    text.replace(at, end + 1 - at, expanded_source(text.substr(first, end - first)));
  }
  return text;
}

std::string build_options(const ProgramId& id) {
  // Compilers declare the integer dot product only from OpenCL C 3.0 on.
  const bool needs_3 = id.macros.find(kDotProductMacro) != std::string::npos;
  return fmt::format("-cl-std=CL{} -w -DELEMENT_SIZE={}{}", needs_3 ? "3.0" : "1.2",
                     id.element_size, id.macros);
}

std::string binary_of(cl_program program) {
  std::string binary(query<size_t>(cl().GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  char* data = binary.data();
  check(cl().GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof data, &data, nullptr),
        "reading a compiled program");
  return binary;
}

}  // namespace

std::string ProgramId::key() const { return fmt::format("{}/{}{}", kernel, element_size, macros); }

Handle<cl_kernel> Program::make_kernel() const {
  const std::string name(id.kernel);
  return create("creating kernel " + name, cl().CreateKernel, handle.get(), name.c_str());
}

std::string cache_identity(const Device& device) {
  std::string sources = build_options({}) + enum_definitions();
  for (const SourceFile& file : source_files()) sources += file.text;
  return fmt::format("{}\n{:016x}", device.traits().identity, checksum(sources));
}

Programs::Programs(const Device& device, const std::string& cache_directory)
    : device_(device),
      uses_disk_(!cache_directory.empty()),
      binaries_(cache_directory, "programs", cache_identity(device)) {}

const Program& Programs::get(const ProgramId& id) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = built_.find(id); known != built_.end()) return known->second;
  Program program{id, from_cache(id)};
  const bool is_new = !program.handle;
  if (is_new) program.handle = from_source(id);
  const auto own_limit = query<size_t>(cl().GetKernelWorkGroupInfo, program.make_kernel().get(),
                                       device_.id(), CL_KERNEL_WORK_GROUP_SIZE);
  program.largest_group =
      std::bit_floor(std::min({own_limit, device_.traits().largest_group, size_t{kLargestGroup}}));
  if (is_new) unsaved_.insert(id);
  return built_.emplace(id, std::move(program)).first->second;
}

bool Programs::is_unsaved(const ProgramId& id) {
  const std::scoped_lock lock(mutex_);
  return uses_disk_ && unsaved_.contains(id);
}

void Programs::mark_unsaved(const ProgramId& id) {
  const std::scoped_lock lock(mutex_);
  unsaved_.insert(id);
}

void Programs::save(const std::set<ProgramId>& ids) {
  const std::scoped_lock lock(mutex_);
  CacheFile::Entries entries;
  for (const ProgramId& id : ids) {
    if (uses_disk_ && unsaved_.erase(id) > 0)
      entries[id.key()] = binary_of(built_.at(id).handle.get());
  }
  if (!entries.empty()) binaries_.add(std::move(entries));
}

Handle<cl_program> Programs::from_cache(const ProgramId& id) {
  const std::optional<std::string> binary = binaries_.find(id.key());
  if (!binary) return nullptr;
  cl_device_id device = device_.id();
  const size_t size = binary->size();
  const auto* data = reinterpret_cast<const unsigned char*>(binary->data());
  Handle<cl_program> program(
      cl().CreateProgramWithBinary(device_.context(), 1, &device, &size, &data, nullptr, nullptr));
  // A driver can change, and refuse its old binaries, without changing its version.
  if (!program || build(program.get(), id) != CL_SUCCESS) return nullptr;
  return program;
}

Handle<cl_program> Programs::from_source(const ProgramId& id) const {
  const std::string source = expanded_source(fmt::format("{}.cl", id.kernel));
  const char* text = source.c_str();
  const std::string action = "building program " + id.key();
  Handle<cl_program> program =
      create(action, cl().CreateProgramWithSource, device_.context(), 1U, &text, nullptr);
  const cl_int status = build(program.get(), id);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    const std::string log =
        query_bytes(cl().GetProgramBuildInfo, program.get(), device_.id(), CL_PROGRAM_BUILD_LOG);
    throw BackendError(fmt::format("{} failed: {}", action, printable(log.substr(0, kLogBytes))));
  }
  check(status, action);
  return program;
}

cl_int Programs::build(cl_program program, const ProgramId& id) const {
  cl_device_id device = device_.id();
  return cl().BuildProgram(program, 1, &device, build_options(id).c_str(), nullptr, nullptr);
}

}  // namespace lamina::opencl
