#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "plan/routine.h"

namespace lamina {

/// Layers of one moment make one block, or are instructions that follow each other.
struct Moment {
  /// How many times the run has had to stop before.
  uint32_t level = 0;
  bool is_instruction = false;
  /// Layers with the same guard lie behind the same sides of the same switches; 0 behind none.
  uint32_t guard = 0;

  auto operator<=>(const Moment&) const = default;
};

/// The earliest that each layer of a bound graph can be planned and run.
class Timeline {
 public:
  /// The values of `deciding_inputs` will be at hand when the graph is planned. If `folds`, so will
  /// all that follows from shapes and constants.
  Timeline(const Graph& graph, std::span<const size_t> deciding_inputs, bool folds);

  /// Whether anything is later than the first block.
  bool has_stops() const { return has_stops_; }
  Moment moment(size_t node) const { return nodes_[node].moment; }
  Instruction::Kind kind(size_t node) const { return nodes_[node].kind; }
  /// Whether its outputs follow from shapes and constants, so that each block that reads them had
  /// better work them out for itself.
  bool is_copyable(size_t node) const { return nodes_[node].is_copyable; }
  /// The node that computes `tensor`, if it is such a one.
  std::optional<size_t> copyable_source(TensorId tensor) const;
  /// Whether what the graph says of its shape is all that could be known before a run.
  bool is_foreseen(TensorId tensor) const;

 private:
  /// What a value depends on.
  enum class Origin : uint8_t {
    Constants,
    Shapes,
    /// On an operator that could not be translated yet, and may read only a shape.
    Unknown,
    Data,
  };
  struct TensorFacts {
    Origin origin = Origin::Constants;
    /// From which blocks with its guard can read it.
    uint32_t level = 0;
    /// From which it is at hand before a block is planned.
    uint32_t finished = 0;
    uint32_t guard = 0;
    bool follows_call = false;
    bool is_awaited = false;
    size_t source = SIZE_MAX;
  };
  struct NodeFacts {
    Moment moment;
    Instruction::Kind kind;
    bool is_copyable;
  };

  TensorFacts& facts(TensorId tensor) { return tensors_[index_of(tensor)]; }
  void add(const Node& node);
  Instruction::Kind kind_of(const Node& node);
  Origin origin_of(const Node& node);
  uint32_t guard_of(const Node& node);

  const Graph& graph_;
  bool folds_;
  bool has_stops_ = false;
  std::vector<TensorFacts> tensors_;
  std::vector<NodeFacts> nodes_;
  uint32_t guards_ = 0;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> joint_guards_;
};

}  // namespace lamina
