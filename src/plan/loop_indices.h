#pragma once

// How the integers in a loop's body or condition follow from its arguments, and which rows of a
// tensor they pick.

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "lamina/graph.h"

namespace lamina {

/// Sums of numbers up to this size cannot overflow an int32.
inline constexpr int64_t kLargestIndex = int64_t{1} << 29;

/// `sign * argument + offset`, where the argument is one integer. A constant has the sign 0.
struct Affine {
  uint32_t argument = 0;
  int64_t sign = 0;
  int64_t offset = 0;

  bool is(int64_t constant) const { return sign == 0 && offset == constant; }
  Affine plus(int64_t more) const { return {argument, sign, offset + more}; }
  bool operator==(const Affine&) const = default;
};

/// One index of the first axis of `whole`. As `part`, it has `unit_axes` axes of extent 1 in that
/// axis's place.
struct RowAccess {
  TensorId whole;
  TensorId part;
  Affine index;
  size_t unit_axes;
};

/// What it says holds while no argument that it names is larger than `kLargestIndex`, and each
/// index is that of a row.
class LoopIndices {
 public:
  /// The graph is bound. It may gain further layers, which this knows nothing of.
  explicit LoopIndices(const Graph& graph);

  /// Null for an argument or a constant.
  const Node* producer(TensorId tensor) const;
  /// The earliest tensor that reshapes and casts to its own shape and type have turned into this.
  TensorId unchanged(TensorId tensor) const;
  /// Of a tensor of one element.
  std::optional<Affine> scalar(TensorId tensor) const;
  std::optional<RowAccess> row_read_by(const Node& node) const;
  /// If `result` is `whole` with one row replaced by `part`.
  std::optional<RowAccess> row_written_in(TensorId result) const;

 private:
  using Elements = std::vector<Affine>;
  /// Rows from `begin` to before `end`, or to the last.
  struct Rows {
    TensorId whole;
    Affine begin;
    std::optional<Affine> end;
  };

  std::optional<Elements> elements(TensorId tensor) const;
  std::optional<Elements> follow(const Node& node) const;
  std::optional<Rows> sliced_rows(const Node* node) const;
  std::optional<RowAccess> row_between(const Node& join) const;

  const Graph& graph_;
  std::unordered_map<TensorId, size_t> producers_;
  std::unordered_map<TensorId, Elements> known_;
};

}  // namespace lamina
