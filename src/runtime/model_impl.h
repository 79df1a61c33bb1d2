#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lamina/model.h"
#include "plan/block.h"
#include "plan/preview.h"
#include "runtime/cache_layout.h"

namespace lamina {

/// What a model's sessions share: its graph, backends, packed weights and recent plans.
class ModelImpl {
 public:
  ModelImpl(Graph graph, size_t cache_capacity, std::unique_ptr<const PlanContext> context);

  const PlanContext& context() const { return *context_; }
  const Metadata& metadata() const { return metadata_; }
  /// Those that a caller gives and gets. The main block has the cache's after them.
  std::span<const PortInfo> inputs() const {
    return std::span(inputs_).first(inputs_.size() - cache_.inputs());
  }
  std::span<const PortInfo> outputs() const {
    return std::span(outputs_).first(outputs_.size() - cache_.entries.size());
  }
  const CacheLayout& cache() const { return cache_; }
  /// The main block takes these after the model's inputs, and gives them after its outputs.
  std::span<const Tensor> initial_state() const { return initial_state_; }
  /// Which of them is `kRandomSeedState`, if any.
  std::optional<size_t> seed_state() const { return seed_state_; }
  Block& main() { return *main_; }

  /// Throws InvalidArgument unless input `index` can have this type and shape.
  void check_input(size_t index, DataType type, const Shape& shape) const;
  /// The caller's data under the model's description. Throws InvalidArgument if they do not fit.
  Tensor checked_input(size_t index, const Tensor& input) const;

  /// For these shapes of the model's inputs; none means the usual ones.
  Report explain(std::span<const Shape> shapes);
  std::vector<Shape> output_shapes(std::span<const Shape> shapes);
  /// Plans the model, at shapes of its own choosing if it has to. Throws UnsupportedModel if it
  /// could not run at any of them.
  void require_runnable();
  /// Those shapes, for the caller's inputs; nothing if none were found.
  std::optional<std::vector<Shape>> valid_shapes();
  /// Call from a handler of InvalidModel, which planning for these shapes has thrown. If the caller
  /// was free to choose them, it becomes an InvalidArgument that names the axes at fault.
  [[noreturn]] void blame_shapes(std::span<const Shape> shapes);
  /// Makes room under the limit on memory. Returns whether that may have freed anything.
  bool forget_plans();

 private:
  /// What trying the model out has shown.
  struct Verdict {
    std::string blockers{};
    /// Shapes that the model takes; empty if none were found.
    std::vector<Shape> valid_shapes{};
  };

  /// Checks a caller's shapes, or takes the usual ones, and adds the cache's.
  std::vector<Shape> completed(std::span<const Shape> shapes) const;
  Preview preview(std::span<const Shape> shapes);
  bool takes(std::span<const Shape> shapes);
  std::string blockers_at(std::span<const Shape> shapes);
  Verdict try_out();
  const Verdict& verdict();

  std::unique_ptr<const PlanContext> context_;
  Metadata metadata_;
  MemoryBudget::Charge own_memory_;
  CacheLayout cache_;
  std::vector<PortInfo> inputs_;
  std::vector<PortInfo> outputs_;
  std::optional<size_t> seed_state_;
  std::vector<Tensor> initial_state_;
  bool is_fixed_;
  std::unique_ptr<Block> main_;

  std::mutex mutex_;
  std::optional<Verdict> verdict_;
};

}  // namespace lamina
