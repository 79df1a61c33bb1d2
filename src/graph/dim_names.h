#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/dims.h"
#include "lamina/graph.h"

namespace lamina {

class GraphEditor;

/// One axis of one tensor.
struct TensorAxis {
  TensorId tensor;
  size_t axis;
};

/// While it lasts, each unknown extent of a graph has a name, which layers pass on to their
/// outputs.
class DimNames {
 public:
  /// Whether to take for granted what is merely likely. That is right only if each shape is checked
  /// against the result, and can fall back on the graph as it was.
  enum class Trust : uint8_t { OnlyProofs, Assumptions };

  DimNames(Graph& graph, Trust trust);
  DimNames(const DimNames&) = delete;
  DimNames& operator=(const DimNames&) = delete;
  ~DimNames();

  /// Null unless the graph has names.
  static DimNames* of(const Graph& graph) { return graph.names_.current; }

  Dim fresh();
  /// The highest name so far.
  uint32_t count() const { return static_cast<uint32_t>(facts_.size() - 1); }

  /// Of a tensor whose rank is known.
  Dims dims(TensorId tensor);
  /// Records that the tensor's unknown extents equal the names in the same places.
  void equate(TensorId tensor, const Dims& dims);
  /// Names a node's outputs after its inputs, as far as its layer's traits say.
  void pass_on(const Node& node);

  /// The elements of a small tensor of integers, with a name for each that is not known.
  Dims elements(TensorId tensor);
  void set_elements(TensorId tensor, Dims elements);
  /// Whether it is a name for some tensor's extent, and so not negative.
  bool is_extent(Dim dim) const { return !dim.is_number() && facts_[dim.name()].is_extent; }

  /// Lets layers that are added from now on read the tensor's extents, if nothing else has them.
  void add_witness(TensorId tensor);
  /// During a sweep: where a layer that is added now can read the number for this name.
  std::optional<TensorAxis> witness(Dim dim) const;

  bool may_assume() const { return trust_ == Trust::Assumptions; }
  /// These two throw NeedsNumber if only proofs will do.
  void assume();
  void assume_positive(Dim dim);
  bool has_assumed() const { return has_assumed_; }
  bool is_assumed_positive(Dim dim) const { return facts_[dim.name()].is_assumed_positive; }

 private:
  friend class GraphEditor;

  struct Facts {
    /// An older name for the same number, or itself.
    uint32_t same_as;
    bool is_extent = false;
    bool is_assumed_positive = false;
    TensorAxis witness{kAbsent, 0};
  };

  uint32_t oldest(uint32_t name);
  void equate(TensorId tensor, size_t axis, uint32_t name);
  uint32_t& name_at(TensorId tensor, size_t axis);
  std::optional<Dim> passed_on(const Node& node, const Operation& operation, size_t output,
                               size_t axis);

  Graph& graph_;
  Trust trust_;
  bool has_assumed_ = false;
  /// The one that is sweeping the graph, if any.
  const GraphEditor* editor_ = nullptr;
  /// By name.
  std::vector<Facts> facts_{{0}};
  /// By tensor and axis; 0 until there is a name.
  std::vector<std::array<uint32_t, Shape::kMaxRank>> names_;
  std::unordered_map<TensorId, Dims> elements_;
};

}  // namespace lamina
