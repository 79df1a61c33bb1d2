#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "opencl/driver/device.h"
#include "opencl/driver/programs.h"

namespace lamina::opencl {

/// A kernel and its grid.
struct Dispatch {
  const Program* program = nullptr;
  size_t items = 0;
  size_t group = 0;
};

/// Commands that a device carries out in order, for one thread at a time. Only `wait` blocks. Its
/// functions throw as `check` does, after which it must be destroyed.
class Queue {
 public:
  Queue(const Device& device, bool is_timed);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  /// Returns once nothing runs.
  ~Queue();

  /// `layer` is for messages, and must last until the next `wait`.
  void launch(const Dispatch& dispatch, std::string_view arguments, std::span<const cl_mem> buffers,
              std::string_view layer);
  void write(cl_mem to, const void* from, size_t bytes);
  void read(void* to, cl_mem from, size_t bytes);
  void copy(cl_mem to, cl_mem from, size_t bytes);
  /// Maps and unmaps an imported buffer, which is when a driver cleans its caches.
  void synchronize(const Buffer& imported, cl_map_flags direction);

  /// Has the device start on what is queued.
  void flush();
  void wait();
  std::vector<DeviceTiming> take_timings() { return std::exchange(timings_, {}); }

 private:
  struct Command {
    /// The kernel's name, or what a command of no layer does.
    std::string_view action;
    std::string_view layer{};
    Handle<cl_event> event{};

    std::string name() const;
  };

  template <class Function, class... Arguments>
  void enqueue(Command command, Function function, Arguments... arguments);
  double seconds_of(const Command& command) const;

  const Api& api_;
  bool is_timed_;
  Handle<cl_command_queue> handle_;
  /// A kernel object holds its arguments, so threads cannot share one.
  std::unordered_map<const Program*, Handle<cl_kernel>> kernels_;
  std::vector<Command> pending_;
  std::vector<DeviceTiming> timings_;
};

}  // namespace lamina::opencl
