#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "plan/plan.h"
#include "plan/schedule.h"
#include "plan/tape.h"

namespace lamina {

/// A summary of a block's inputs, for finding the earlier plan that is most likely to suit them.
struct Likeness {
  static constexpr double kUnlike = 1e9;

  /// A hash of which extents are 0 and which are 1, since layers come and go with those.
  uint64_t degeneracy = 0;
  /// The logarithm of the number of elements.
  double size = 0;

  static Likeness of(std::span<const BoundInput> inputs);
  double distance(const Likeness& other) const;
};

/// Derives plans for other shapes from one that was made in full. It keeps that plan's backends and
/// steps. A step whose layers are unchanged keeps its workload, and any other is compiled from its
/// own layers alone. One thread uses it at a time.
class Replanner {
 public:
  /// Whether each layer's backend follows from asking about that layer, and it is in one step.
  static bool can_follow(const Description& description);

  /// `first` was made for `inputs` from the graph that `tape` has bound.
  Replanner(Plan first, std::shared_ptr<const Tape> tape, std::span<const BoundInput> inputs);

  const Likeness& likeness() const { return likeness_; }
  size_t bytes() const { return 3 * first_->bytes; }

  /// Nothing if the inputs need other layers, backends or steps. After an exception, call `reset`.
  std::optional<Plan> plan(std::span<const BoundInput> inputs, const PlanContext& context);
  void reset() { work_.reset(); }

 private:
  /// The graph and the plan for the latest shapes.
  struct Workspace {
    Workspace(const Plan& first, const Tape& recorded);

    /// Each step's nodes are adjacent here.
    Graph graph;
    Tape tape;
    std::vector<uint32_t> readers;
    std::vector<Work> works;
    /// Where each step's nodes begin.
    std::vector<size_t> first_nodes;
    /// The steps that read or write each tensor.
    TensorIndex steps;
    /// Twin steps share one workload.
    Twins twins;
    /// By step, where it differs from the first plan's.
    std::map<size_t, std::string> other_kernels;
    Room room;
    std::shared_ptr<const Schedule> schedule;
    std::vector<std::shared_ptr<const void>> constants;
    /// Whether a step has outgrown the schedule.
    bool is_cramped = false;
    /// Roughly what the next plan will hold that the last one does not.
    size_t new_bytes = 0;
    /// Only room to work in.
    std::vector<const TensorInfo*> infos;
  };

  bool is_far_from(const Likeness& likeness) const;
  bool is_of_similar_size() const;
  bool update_steps(const PlanContext& context);
  void copy_step(size_t from, size_t to);
  bool compile_again(size_t step, const PlanContext& context);
  void make_room_for(size_t step);
  std::unique_ptr<Workload> resize(size_t step, std::span<const Node> nodes,
                                   const PlanContext& context);
  void update_schedule(const PlanContext& context);

  std::shared_ptr<const Plan> first_;
  std::shared_ptr<const Tape> tape_;
  Likeness likeness_;
  /// In the first plan.
  TensorId largest_;
  std::optional<Workspace> work_;
};

/// The plan's own description. One for a derived plan is worked out now.
std::shared_ptr<const Description> describe(const Plan& plan, const PlanContext& context);

}  // namespace lamina
