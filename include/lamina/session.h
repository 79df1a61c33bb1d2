#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lamina/backend/device.h"
#include "lamina/export.h"
#include "lamina/model.h"
#include "lamina/report.h"
#include "lamina/tensor.h"

namespace lamina {

class SessionImpl;
class ThreadPool;

/// What passed between the host and a device. An imported tensor does not count.
struct Traffic {
  size_t uploads = 0;
  size_t downloads = 0;
  size_t bytes = 0;
  /// Those that a run makes when nothing observes it.
  size_t waits = 0;

  Traffic& operator+=(const Traffic& more) {
    return *this = {uploads + more.uploads, downloads + more.downloads, bytes + more.bytes,
                    waits + more.waits};
  }
};

/// A workload that has just run, with the copies that it needed.
struct WorkloadRun {
  const WorkloadReport& workload;
  double seconds;
  /// Valid only during the callback.
  std::span<const Tensor> outputs;
  Traffic traffic{};
  std::span<const DeviceTiming> device_timings{};
};

/// The caller's memory for an output whose shape the caller need not know.
struct OutputBuffer {
  /// Aligned for the output's type. With a null address, the output is allocated.
  std::span<std::byte> memory{};
  /// Whether an output that does not fit is allocated too. Otherwise it throws InvalidArgument.
  bool is_optional = false;
};

struct RunOptions {
  /// Asked between workloads, and now and then during a long one; true ends the run with Cancelled.
  std::function<bool()> cancelled{};
  /// Ends the run with Cancelled once it has taken this long. 0 means no limit.
  double timeout_seconds = 0;
  /// Called after each workload.
  std::function<void(const WorkloadRun&)> observer{};
  /// None, or one for each output. An output that holds no tensor goes at the start of its buffer,
  /// which must overlap no input and no other output.
  std::span<const OutputBuffer> buffers{};
  /// Asked for the memory of each output that is still without any, once its shape is known. That
  /// must be aligned for the type and overlap no input or other output. Null lets Lamina allocate.
  std::function<void*(size_t output, const TensorInfo&)> allocate{};
};

/// One caller's memory, threads and recurrent state for running a model. Use a session from one
/// thread at a time. It keeps working in the child of a `fork`.
class LAMINA_API Session {
 public:
  /// Plans at once, with trial extents for any free axes, and so may throw UnsupportedModel, which
  /// lists every layer that nobody accepts.
  explicit Session(Model model);
  /// A session that shares `other`'s recurrent state, as the signatures of one TFLite file share
  /// their variables: running, resetting or setting either changes both. Use the two from one
  /// thread at a time; either may outlive the other. Throws InvalidArgument unless the models'
  /// states have the same types and shapes.
  Session(Model model, Session& other);
  /// A session that works on `threads`, which other sessions may use too, even at the same time.
  /// Throws InvalidArgument unless the pool's size is `model.threads()`.
  Session(Model model, std::shared_ptr<ThreadPool> threads);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const Model& model() const { return model_; }

  /// Runs on inputs in the model's order, and returns new tensors. Quantised inputs hold the stored
  /// integers. Throws InvalidArgument if an input has the wrong type or shape. A run that throws
  /// leaves the recurrent state as it was.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const RunOptions& options = {});
  /// Runs into `outputs`. One that holds no tensor is allocated; one that does must have the right
  /// type and shape and overlap no other input or output. Given all, a run allocates nothing.
  void run_into(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                const RunOptions& options = {});

  /// A tensor in the caller's memory, for this session's inputs and outputs. A device that can use
  /// that memory does so with no copy. It must stay valid while the tensor or a copy of it lives.
  Tensor import_memory(const TensorInfo& info, void* address);
  /// The same for a file descriptor, such as a dma-buf's, which is duplicated and mapped. Throws
  /// InvalidArgument if it cannot be, or is too short.
  Tensor import_descriptor(const TensorInfo& info, int descriptor, size_t offset = 0);

  /// Returns the recurrent state to its initial value, and empties the key-value cache.
  void reset();
  /// The positions that the cache of `Options::kv_cache` holds.
  size_t cached_length() const;
  /// Forgets all but the first `length` of them. Throws InvalidArgument if there are fewer, or if
  /// part of the cache has no positions and `length` is not 0.
  void rewind(size_t length);
  /// A copy of the recurrent state, and the way to put one back. For a TFLite file it covers all
  /// the signatures, and has the same order in each. With `Options::kv_cache`, it is the cache.
  std::vector<Tensor> state() const;
  void set_state(std::span<const Tensor> state);

  /// The plan that the last run followed, or before any run the plan for the usual shapes.
  Report explain() const;

 private:
  Session(Model model, const SessionImpl* sharing, std::shared_ptr<ThreadPool> threads);

  Model model_;
  std::unique_ptr<SessionImpl> impl_;
};

}  // namespace lamina
