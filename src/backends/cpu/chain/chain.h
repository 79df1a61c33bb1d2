#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "cpu/chain/op.h"
#include "cpu/chain/schedule.h"
#include "cpu/chain/tensor.h"
#include "lamina/backend/region.h"
#include "lamina/backend/workload.h"

namespace lamina::cpu {

/// A workload of ops that hand rows to each other through scratch. Build it with `add_source`,
/// `add_op` and `prepare`, and then call `finish`. The last op writes the output; or the last few
/// ops, which are pointwise and read the same tensor, write one each.
class Chain final : public Workload {
 public:
  using Prepare = std::function<void(const void* from, std::byte* to)>;

  Chain() = default;
  /// The same ops on another number of rows, still to be finished.
  Chain(const Chain& other, size_t height);

  /// These return the new tensor's index. `input` indexes `RunContext::inputs`.
  size_t add_source(const ChainTensor& tensor, size_t input);
  size_t add_op(const ChainTensor& tensor, std::unique_ptr<const ChainOp> op);
  /// Has `function` fill `bytes` of scratch from an input at the start of each run.
  Prepared prepare(size_t input, size_t bytes, Prepare function);
  /// Has each run start by finding the range of the first source, which holds floats: one for the
  /// whole batch, or one for each image.
  void measure_range(InstructionSet set, bool by_image) { measure_ = {set, by_image}; }
  void finish(size_t outputs, size_t batch, size_t threads, bool flushes_denormals);

  const ChainTensor& tensor(size_t index) const { return tensors_[index]; }
  const ChainOp* op(size_t tensor) const { return (*ops_)[tensor].get(); }

  void run(const RunContext& context) const override;
  size_t scratch_bytes() const override;
  bool flushes_denormals() const override { return flushes_denormals_; }
  /// Only if it is pointwise, and just the number of rows has changed.
  std::unique_ptr<Workload> resized(const Resizing& tensors) const override;

 private:
  using Ops = std::vector<std::unique_ptr<const ChainOp>>;

  struct Preparation {
    size_t input;
    size_t offset;
    Prepare function;
  };
  struct Measure {
    InstructionSet set;
    bool by_image;
  };
  /// One image, and the memory in which one thread works on it.
  struct Workspace {
    const RunContext& context;
    DynamicRange range;
    size_t image;
    const std::byte* prepared;
    std::byte* rings;
    std::byte* work;
  };

  size_t first_output() const { return tensors_.size() - outputs_; }

  void choose_splits(size_t threads);

  // Scratch holds each worker's own part, and then what they share.
  void lay_out_scratch();
  size_t own_bytes() const;
  size_t shared_offset() const;

  Workspace workspace(const RunContext& context, DynamicRange range, size_t image,
                      size_t worker) const;
  Rows rows_of(const Workspace& workspace, size_t tensor, size_t origin) const;
  void call(const Workspace& workspace, const BandCall& call, Share channels) const;
  void run_depth_first(const RunContext& context, DynamicRange range, size_t first_image) const;
  void run_op_by_op(const RunContext& context, DynamicRange range, size_t image) const;

  std::vector<ChainTensor> tensors_;
  // Null for a source. Resized chains share them.
  std::shared_ptr<Ops> ops_ = std::make_shared<Ops>();
  std::vector<size_t> places_;  // A source's input, or a ring's offset among the rings.
  std::vector<Preparation> preparations_;

  std::optional<Measure> measure_;
  size_t outputs_ = 1;
  size_t rounds_ = 1;  // Each takes `batch_` images, which share a range.
  size_t batch_ = 0;
  size_t workers_ = 1;
  bool flushes_denormals_ = false;
  Tiling tiling_;
  BandSchedule schedule_;
  std::vector<Split> splits_;
  size_t prepared_bytes_ = 0;
  size_t ring_bytes_ = 0;
  size_t work_bytes_ = 0;
};

/// One layer of a chain, whose inputs begin at `first_input` among the chain's.
struct ChainLayer {
  Chain& chain;
  KernelContext& context;
  size_t first_input;

  const Operation& operation() const { return context.operation(); }
  /// The `bytes` that `function` makes of an input, or nothing if it is absent. `format` must tell
  /// apart everything but the input's values that the result depends on.
  Prepared prepare(size_t slot, std::string_view format, size_t bytes,
                   const Chain::Prepare& function) const;
  /// The same for constants, which `fill` reads for itself.
  Prepared pack(std::initializer_list<size_t> slots, std::string_view format, size_t bytes,
                const std::function<void(std::byte* to)>& fill) const;
  /// An input as it is.
  Prepared copy(size_t slot) const;
  /// `count` values that go through a filter's biases again and again.
  template <class Stored, class Wanted>
  Prepared repeated_biases(size_t count) const {
    const size_t own = operation().has_input(2) ? operation().input(2).elements() : 0;
    const std::string format =
        std::string(std::is_integral_v<Wanted> ? "cpu integer" : "cpu float") + " biases of " +
        std::to_string(count) + " times " + std::to_string(sizeof(Wanted));
    return prepare(2, format, count * sizeof(Wanted), [=](const void* from, std::byte* to) {
      for (size_t i = 0; i < count; ++i)
        reinterpret_cast<Wanted*>(to)[i] =
            static_cast<Wanted>(static_cast<const Stored*>(from)[i % own]);
    });
  }
};

}  // namespace lamina::cpu
