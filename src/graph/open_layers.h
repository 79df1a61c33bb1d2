#pragma once

// Layers whose parameters are still open. They exist only between binding a graph with names and
// binding it with numbers, when each turns into an ordinary layer or a constant. No backend meets
// them.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/dims.h"
#include "lamina/graph.h"
#include "layers/index_geometry.h"

/// `LAMINA_LAYER` for a descriptor that the library neither exports nor shows.
#define LAMINA_UNLISTED_LAYER                      \
  static const ::lamina::LayerType& layer_type();  \
  static constexpr std::string_view kFieldNames{}; \
  void visit_fields(auto&& visitor) const { visitor(); }

namespace lamina {

/// A list of integers, some of which are extents of the layer's inputs.
struct ExtentList {
  static constexpr int64_t kNumber = -1;

  std::vector<int64_t> numbers{};
  /// For each entry: `kNumber`, or `Shape::kMaxRank` times the slot plus the axis.
  std::vector<int64_t> sources{};

  /// The list for `dims`. Each name is read from one of `inputs`, or else from a witness, which is
  /// appended to them. Throws NeedsNumber if there is none.
  static ExtentList of(const Dims& dims, const Graph& graph, std::vector<TensorId>& inputs);
  Dims dims(const Graph& graph, std::span<const TensorId> inputs) const;
};

/// A constant that lists extents. It reads nothing of its inputs but their shapes.
struct OpenList {
  ExtentList list{};
  std::vector<int64_t> shape{};
  DataType type = DataType::Int64;
  LAMINA_UNLISTED_LAYER
};

/// A reshape of its first input. It reads nothing of the others but their shapes.
struct OpenReshape {
  ExtentList shape{};
  LAMINA_UNLISTED_LAYER
};

/// Data, and a begin and an end for each of `axes`, which count and clamp as ONNX's do. If a run
/// supplies the bounds, the runtime carries it out, and only the size decides what is planned next.
struct OpenSlice {
  enum class Bound : uint8_t {
    Range,
    /// In place of the end stands a size, or -1 for the rest. Neither bound clamps.
    Size,
    /// One element, which must exist. The end is ignored.
    Index,
  };
  struct Axis {
    size_t axis;
    int64_t step = 1;
    Bound bound = Bound::Range;
    bool ignores_begin = false;
    bool ignores_end = false;

    /// Throws InvalidModel if the bounds do not fit.
    AxisSlice resolve(int64_t begin, int64_t end, int64_t extent) const;
  };

  /// The operator's.
  std::string name{};
  std::vector<Axis> axes{};
  LAMINA_UNLISTED_LAYER
};

bool is_open(const Layer& layer);
Reshape closed(const OpenReshape& layer, const Graph& graph, std::span<const TensorId> inputs);
/// Adds what an open layer stands for. The inputs' shapes must be known, and a slice's bounds.
TensorId close(const Layer& layer, Graph& graph, std::span<const TensorId> inputs);
/// Adds a `Slice` or a `StridedSlice`, unless the layer keeps everything. The extents of the axes
/// that it cuts must be known.
TensorId add_slice(const OpenSlice& layer, std::span<const int64_t> begins,
                   std::span<const int64_t> ends, Graph& graph, TensorId input);

}  // namespace lamina
