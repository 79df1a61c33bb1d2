#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/backend/weight_cache.h"
#include "lamina/backend/workload.h"
#include "lamina/error.h"
#include "lamina/export.h"
#include "lamina/graph.h"

namespace lamina {

/// A workload and its place in the graph.
struct Step {
  std::unique_ptr<Workload> workload;
  /// What `RunContext::inputs` holds; `kAbsent` gives null.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  /// The region's layers that it carries out.
  std::vector<const Node*> layers;
  /// For reports and profiles.
  std::string kernel;
  /// Whether it is an opaque program for the whole region rather than one kernel.
  bool precompiled = false;
};

/// Consecutive layers that one backend has accepted. All their shapes are static.
struct LAMINA_API Region {
  const Graph& graph;
  /// A part of `graph.nodes()`.
  std::span<const Node> nodes;
  /// For each tensor, how many input slots and graph outputs read it, inside the region or not.
  std::span<const uint32_t> reader_counts;
  /// The size of the pool that the workloads will be given.
  size_t threads;
  WeightCache& weights;
  /// Whether these layers made one step at similar sizes. If they do again, a new shape costs only
  /// this call, so a backend that searches for its steps can spare itself the search.
  bool was_one_step = false;

  /// A tensor with one reader can be fused away.
  uint32_t readers(TensorId tensor) const { return reader_counts[index_of(tensor)]; }

  /// The run-time tensors that it reads and does not compute, in the order of first use.
  std::vector<TensorId> inputs() const;
  /// The tensors that it computes and that something outside it reads, in order.
  std::vector<TensorId> outputs() const;
  /// The constants that it reads. `graph.constant(tensor).value()` has their values.
  std::vector<TensorId> constants() const;
  /// Some of its layers, as a region of their own.
  Region part(size_t first, size_t count) const;

  /// Text that is equal for two regions, in any process, only if they compute the same from the
  /// same inputs. Names do not count, but the constants' values do.
  std::string key() const;
  /// What `compile` makes of the region. It is called only if no model in the process holds that
  /// already, and the folder of `Options::weight_cache` has no file of it. `format` must tell apart
  /// all else that the bytes depend on: the backend, its version, its options and the device.
  std::shared_ptr<const Tensor> program(std::string_view format,
                                        const WeightCache::Compile& compile) const;
  /// The one step that runs all of it, on `inputs()` and `outputs()`.
  Step step(std::unique_ptr<Workload> workload, std::string kernel) const;
};

/// Thrown by `Backend::compile` to give up some of a region's layers. They go to the next backend,
/// with the message as the reason, and the rest are compiled again without them.
struct LAMINA_API HandBack : BackendError {
  HandBack(std::vector<const Node*> layers, const std::string& reason)
      : BackendError(reason), layers(std::move(layers)) {}

  std::vector<const Node*> layers;
};

/// What a kernel builds one layer's workload from.
class LAMINA_API KernelContext {
 public:
  KernelContext(const Region& region, const Node& node);

  const Operation& operation() const { return operation_; }
  size_t threads() const { return region_.threads; }
  /// Tests false if the input is absent or arrives at run time.
  ConstantData constant(size_t slot) const;

  /// Turns the constants in `slots` (absent ones are skipped) into whatever `make()` returns, once
  /// for all plans of the model. `format` must tell apart everything else that the result depends
  /// on. The workload keeps the pointer, and no longer receives those inputs.
  template <class Make>
  auto pack(std::string_view format, std::span<const size_t> slots, const Make& make) {
    return region_.weights.get(WeightCache::key_of(format, consume(slots)), make);
  }
  template <class Make>
  auto pack(std::string_view format, std::initializer_list<size_t> slots, const Make& make) {
    return pack(format, std::span(slots), make);
  }

  /// Like `pack`, for a result that is plain bytes with no pointer in them. These may lie in huge
  /// pages, or come from the cache on disk without a call of `fill`. So `format` must also tell
  /// apart processors, options and versions of a plug-in, if they change the bytes.
  std::shared_ptr<const Tensor> pack_bytes(std::string_view format, std::span<const size_t> slots,
                                           size_t bytes, const WeightCache::Fill& fill) {
    return region_.weights.get_bytes(format, consume(slots), bytes, fill);
  }
  std::shared_ptr<const Tensor> pack_bytes(std::string_view format,
                                           std::initializer_list<size_t> slots, size_t bytes,
                                           const WeightCache::Fill& fill) {
    return pack_bytes(format, std::span(slots), bytes, fill);
  }

  /// The step that runs `workload` for this layer alone.
  Step step(std::unique_ptr<Workload> workload, std::string kernel) const;

 private:
  std::vector<ConstantData> consume(std::span<const size_t> slots);

  const Region& region_;
  const Node& node_;
  Operation operation_;
  std::vector<TensorId> run_time_inputs_;
};

}  // namespace lamina
