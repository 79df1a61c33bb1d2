#pragma once

// Lists of tensors within a run. In a graph, a sequence is a small tensor, its handle, which names
// items that the runtime holds. So it passes through branches and loops as any tensor does, and
// costs neither a copy nor a new plan when it grows.

#include <cstdint>
#include <optional>
#include <string>

#include "graph/editor.h"
#include "graph/open_layers.h"
#include "lamina/backend/elements.h"

namespace lamina {

/// The runtime carries it out. Positions are one int32 or int64, and count from the end if
/// negative.
struct SequenceOperation {
  enum class Kind : uint8_t {
    /// Of any number of tensors.
    Construct,
    /// Of a tensor along `axis`, with optional sizes as `SequenceCuts` takes them.
    Split,
    /// A sequence, a tensor and an optional position; by default the end.
    Insert,
    /// A sequence and an optional position; by default the last.
    Erase,
    /// A sequence and a position give a tensor.
    At,
    /// An int64 scalar.
    Length,
    /// Joins the items along `axis`.
    Concat,
  };

  /// The operator's.
  std::string name{};
  Kind kind = Kind::Construct;
  int64_t axis = 0;
  /// Whether the items lack `axis`: a split drops it, and a join adds it.
  bool items_lack_axis = false;
  /// Of a tensor that it gives. It is only a hint.
  DataType type = DataType::Float32;
  LAMINA_UNLISTED_LAYER
};

TensorInfo sequence_handle_info();

/// `position` counted from the front of `length` items. Nothing if it is not below `limit` then.
std::optional<int64_t> sequence_position(int64_t position, int64_t length, int64_t limit);

/// The pieces into which an axis is split.
class SequenceCuts {
 public:
  /// Without `sizes`, each piece has one index. A scalar is the size of all but a shorter last one,
  /// and a vector lists them. The sizes must outlive this. Throws InvalidModel if they do not fit.
  SequenceCuts(int64_t extent, const TensorInfo* sizes, const void* data);

  int64_t count() const { return count_; }
  int64_t size(int64_t piece) const;

 private:
  int64_t extent_;
  int64_t count_;
  int64_t common_size_ = 1;
  std::optional<ElementReader> listed_;
};

/// During a sweep: ordinary layers in place of a `SequenceOperation`, if its sequence was made in
/// this graph and its position is a constant. The run then need not stop for it.
Replacement resolve_sequence(GraphEditor& editor, const Node& node);

}  // namespace lamina
