#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "lamina/model.h"
#include "plan/planner.h"

namespace lamina {

/// What a model's sessions share: its graph, backends, packed weights and recent plans.
class ModelImpl {
 public:
  ModelImpl(Graph graph, std::unique_ptr<const PlanContext> context);

  const PlanContext& context() const { return *context_; }
  std::span<const PortInfo> inputs() const { return inputs_; }
  std::span<const PortInfo> outputs() const { return outputs_; }
  /// The main program takes these after the model's inputs, and gives them after its outputs.
  std::span<const Tensor> initial_state() const { return initial_state_; }
  /// Which of them is `kRandomSeedState`, if any.
  std::optional<size_t> seed_state() const { return seed_state_; }
  const Program& main() const { return main_; }
  /// Whether one plan serves every run.
  bool is_fixed() const { return fixed_; }

  /// Throws InvalidArgument unless input `index` can have this type and shape.
  void check_input(size_t index, DataType type, const Shape& shape) const;
  /// The caller's data under the model's description. Throws InvalidArgument if they do not fit.
  Tensor checked_input(size_t index, const Tensor& input) const;

  /// Sets `key` to what tells `program`'s plans apart. It allocates only if `key` must grow.
  static void make_key(std::string& key, const Program& program, std::span<const Tensor> inputs);
  /// The plan for these inputs, under their key. `stage` counts the plans before it in the run.
  std::shared_ptr<const Plan> plan(const Program& program, std::span<const Tensor> inputs,
                                   const std::string& key, size_t stage);
  /// The main program's plan if only the model's input shapes are known; none means the usual ones.
  std::shared_ptr<const Plan> plan_for_shapes(std::span<const Shape> shapes);
  /// Makes room under the limit on memory. Returns whether there were any plans to forget.
  bool forget_plans();

 private:
  using Recent = std::list<std::pair<std::string, std::shared_ptr<const Plan>>>;

  Plan plan_afresh(const Program& program, std::span<const BoundInput> inputs);
  std::shared_ptr<const Plan> fixed_plan();
  std::shared_ptr<const Plan> find(const std::string& key);
  std::shared_ptr<const Plan> remember(const std::string& key, Plan plan, size_t stage);

  std::unique_ptr<const PlanContext> context_;
  MemoryBudget::Charge own_memory_;
  std::vector<PortInfo> inputs_;
  std::vector<PortInfo> outputs_;
  std::optional<size_t> seed_state_;
  std::vector<Tensor> initial_state_;
  Program main_;
  bool fixed_;

  std::mutex mutex_;
  std::shared_ptr<const Plan> fixed_plan_;
  /// Most recently used first.
  Recent recent_;
  std::unordered_map<std::string_view, Recent::iterator> by_key_;
  size_t most_stages_ = 0;
};

}  // namespace lamina
