// Asynchronous executions, and what they wait for.

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <future>

#include "api/execution.h"

using namespace lamina::nnapi;

namespace lamina::nnapi {

/// A duplicate of a file descriptor that becomes readable once it is signalled.
class Fence {
 public:
  explicit Fence(int fd) : fd_(duplicate(fd)) {}
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  ~Fence() { close(fd_); }

  int share() const { return duplicate(fd_); }

  int wait() const {
    pollfd request{fd_, POLLIN, 0};
    while (poll(&request, 1, -1) < 0) {
      if (errno != EINTR && errno != EAGAIN) return ANEURALNETWORKS_OP_FAILED;
    }
    return (request.revents & POLLIN) != 0 ? ANEURALNETWORKS_NO_ERROR : ANEURALNETWORKS_OP_FAILED;
  }

 private:
  static int duplicate(int fd) {
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 1);
    if (copy < 0) invalid("file descriptor {} cannot be duplicated", fd);
    return copy;
  }

  int fd_;
};

}  // namespace lamina::nnapi

struct ANeuralNetworksEvent {
  std::shared_future<int> result;
  std::shared_ptr<const Fence> fence{};
};

namespace {

/// Whether an execution is likely to end sooner than a thread could be started for it.
bool is_brief(const ANeuralNetworksCompilation& compilation) {
  constexpr uint64_t kThreadNanoseconds = 20'000;
  const Definition& model = *compilation.model;
  const auto is_fixed = [](const Operand& operand) {
    return operand.lifetime == Lifetime::NoValue || operand.type.info.shape.is_static();
  };
  // The last one tells nothing if loops, branches or shapes may differ.
  return compilation.last_nanoseconds.load(std::memory_order_relaxed) < kThreadNanoseconds &&
         model.total_operations == model.operations.size() &&
         std::ranges::all_of(model.operands, is_fixed);
}

/// The results are copies, so the caller may free their events.
ANeuralNetworksEvent* start(ANeuralNetworksExecution& execution,
                            std::vector<std::shared_future<int>> awaited) {
  auto event = std::make_unique<ANeuralNetworksEvent>();
  execution.begin();
  try {
    const bool is_immediate = awaited.empty() && is_brief(execution.compilation);
    const std::launch policy = is_immediate ? std::launch::deferred : std::launch::async;
    event->result = std::async(policy, [&execution, awaited = std::move(awaited)] {
      for (const std::shared_future<int>& earlier : awaited) {
        if (earlier.get() != ANEURALNETWORKS_NO_ERROR)
          return execution.complete(ANEURALNETWORKS_OP_FAILED);
      }
      return execution.complete();
    });
    if (is_immediate) event->result.wait();
  } catch (...) {
    execution.complete(ANEURALNETWORKS_OP_FAILED);
    throw;
  }
  return event.release();
}

}  // namespace

int ANeuralNetworksExecution_startCompute(ANeuralNetworksExecution* execution,
                                          ANeuralNetworksEvent** event) {
  return guarded([&] {
    require_pointers(event);
    *event = nullptr;
    require_pointers(execution);
    *event = start(*execution, {});
  });
}

int ANeuralNetworksExecution_startComputeWithDependencies(
    ANeuralNetworksExecution* execution, const ANeuralNetworksEvent* const* dependencies,
    uint32_t count, uint64_t timeout, ANeuralNetworksEvent** event) {
  return guarded([&] {
    require_pointers(event);
    *event = nullptr;
    require_pointer(execution != nullptr && (dependencies != nullptr || count == 0));
    std::vector<std::shared_future<int>> awaited;
    for (const ANeuralNetworksEvent* earlier : require_entries(dependencies, count)) {
      awaited.push_back(earlier->result);
    }
    if (timeout != 0) execution->compilation.require_one_device();
    require_state(execution->progress == Progress::Preparing, "the execution has started");
    for (const auto& output : execution->outputs) {
      require_data(output && (output->bytes.empty() || output->type.info.shape.is_static()),
                   "an output is not bound, or its shape is unknown");
    }
    if (timeout != 0 && (execution->timeout == 0 || timeout < execution->timeout))
      execution->timeout = timeout;
    *event = start(*execution, std::move(awaited));
  });
}

int ANeuralNetworksEvent_wait(ANeuralNetworksEvent* event) {
  int result = ANEURALNETWORKS_NO_ERROR;
  const int refusal = guarded([&] {
    require_pointers(event);
    result = std::shared_future(event->result).get();  // Each waiting thread needs its own copy.
  });
  return refusal != ANEURALNETWORKS_NO_ERROR ? refusal : result;
}

void ANeuralNetworksEvent_free(ANeuralNetworksEvent* event) {
  if (event != nullptr) ANeuralNetworksEvent_wait(event);
  delete event;
}

int ANeuralNetworksEvent_createFromSyncFenceFd(int fd, ANeuralNetworksEvent** event) {
  return guarded([&] {
    require_pointers(event);
    *event = nullptr;
    if (fd <= 0) invalid("{} is not a fence's file descriptor", fd);
    const auto fence = std::make_shared<const Fence>(fd);
    *event = new ANeuralNetworksEvent{
        std::async(std::launch::deferred, [fence] { return fence->wait(); }), fence};
  });
}

int ANeuralNetworksEvent_getSyncFenceFd(const ANeuralNetworksEvent* event, int* fd) {
  return guarded([&] {
    require_pointers(fd);
    *fd = -1;
    require_pointers(event);
    require_data(event->fence != nullptr, "there is no fence behind the event");
    *fd = event->fence->share();
  });
}
