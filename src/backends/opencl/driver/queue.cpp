#include "opencl/driver/queue.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/checked.h"

namespace lamina::opencl {

std::string Queue::Command::name() const {
  return layer.empty() ? std::string(action) : fmt::format("kernel {} of {}", action, layer);
}

Queue::Queue(const Device& device, bool is_timed)
    : api_(cl()),
      is_timed_(is_timed),
      handle_(create("creating a queue", api_.CreateCommandQueue, device.context(), device.id(),
                     cl_command_queue_properties{is_timed ? CL_QUEUE_PROFILING_ENABLE : 0U})) {}

Queue::~Queue() {
  if (!pending_.empty() && !is_inherited()) api_.Finish(handle_.get());
}

template <class Function, class... Arguments>
void Queue::enqueue(Command command, Function function, Arguments... arguments) {
  Command& queued = pending_.emplace_back(std::move(command));
  cl_event event = nullptr;
  const cl_int status = function(handle_.get(), arguments..., 0, nullptr, &event);
  if (status != CL_SUCCESS) check(status, queued.name());
  queued.event.reset(event);
}

void Queue::launch(const Dispatch& dispatch, std::string_view arguments,
                   std::span<const cl_mem> buffers, std::string_view layer) {
  Handle<cl_kernel>& kernel = kernels_[dispatch.program];
  if (!kernel) kernel = dispatch.program->make_kernel();
  Command command{dispatch.program->id.kernel, layer};
  cl_uint position = 0;
  const auto pass = [&](const void* value, size_t size) {
    const cl_int status = api_.SetKernelArg(kernel.get(), position++, size, value);
    if (status != CL_SUCCESS) check(status, command.name());
  };
  const auto items = static_cast<cl_int>(dispatch.items);
  pass(&items, sizeof items);
  pass(arguments.data(), arguments.size());
  for (const cl_mem& buffer : buffers) pass(static_cast<const void*>(&buffer), sizeof(cl_mem));

  // The longest row of a grid. It keeps both axes within 16 bits.
  constexpr size_t kGridWidth = 32768;
  const size_t count = std::max<size_t>(dispatch.items, 1);
  const size_t rows = divide_rounding_up(count, kGridWidth);
  const std::array grid{round_up(divide_rounding_up(count, rows), dispatch.group), rows};
  const std::array<size_t, 2> group{dispatch.group, 1};
  enqueue(std::move(command), api_.EnqueueNDRangeKernel, kernel.get(), 2U, nullptr, grid.data(),
          group.data());
}

void Queue::write(cl_mem to, const void* from, size_t bytes) {
  enqueue({"an upload"}, api_.EnqueueWriteBuffer, to, cl_bool{CL_FALSE}, 0U, bytes, from);
}

void Queue::read(void* to, cl_mem from, size_t bytes) {
  enqueue({"a download"}, api_.EnqueueReadBuffer, from, cl_bool{CL_FALSE}, 0U, bytes, to);
}

void Queue::copy(cl_mem to, cl_mem from, size_t bytes) {
  if (bytes > 0) enqueue({"a copy"}, api_.EnqueueCopyBuffer, from, to, 0U, 0U, bytes);
}

void Queue::synchronize(const Buffer& imported, cl_map_flags direction) {
  cl_int status = CL_SUCCESS;
  void* const address =
      api_.EnqueueMapBuffer(handle_.get(), imported.memory.get(), CL_FALSE, direction, 0,
                            imported.bytes, 0, nullptr, nullptr, &status);
  check(status, "a mapping");
  enqueue({"a mapping"}, api_.EnqueueUnmapMemObject, imported.memory.get(), address);
}

void Queue::flush() { check(api_.Flush(handle_.get()), "starting the device"); }

double Queue::seconds_of(const Command& command) const {
  const auto clock = [&](cl_profiling_info moment) {
    return query<cl_ulong>(api_.GetEventProfilingInfo, command.event.get(), moment);
  };
  return static_cast<double>(clock(CL_PROFILING_COMMAND_END) - clock(CL_PROFILING_COMMAND_START)) *
         1e-9;
}

void Queue::wait() {
  if (pending_.empty()) return;
  const cl_int finished = api_.Finish(handle_.get());
  // Only its event tells which command failed, and some drivers tell in no other way.
  for (const Command& command : pending_) {
    cl_int state = CL_COMPLETE;
    const cl_int asked = api_.GetEventInfo(command.event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS,
                                           sizeof state, &state, nullptr);
    if (std::min(asked, state) < CL_SUCCESS) check(std::min(asked, state), command.name());
    if (is_timed_) timings_.push_back({command.name(), seconds_of(command)});
  }
  check(finished, "waiting for the device");
  pending_.clear();
}

}  // namespace lamina::opencl
