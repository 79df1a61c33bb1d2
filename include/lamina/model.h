#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lamina/export.h"
#include "lamina/graph.h"
#include "lamina/metadata.h"
#include "lamina/options.h"
#include "lamina/report.h"
#include "lamina/tensor.h"

namespace lamina {

class ModelImpl;

/// An input or output of a model.
struct PortInfo {
  std::string name;
  /// May have unknown extents.
  TensorInfo info;
  /// For an input: the shape to use when the caller has no other.
  Shape usual_shape{};
  /// None, or one for each axis: what the file calls it if it is free, and otherwise empty.
  std::vector<std::string> axis_names{};
};

/// A graph with its backends, packed weights and plans. Copies share them, and any number of
/// threads and sessions may use one at once.
class LAMINA_API Model {
 public:
  /// Throws InvalidArgument on an unknown backend or option. A model with layers that no backend
  /// accepts can still be made and explained; running it throws UnsupportedModel.
  explicit Model(Graph graph, const Options& options = {});

  std::span<const PortInfo> inputs() const;
  std::span<const PortInfo> outputs() const;
  const Metadata& metadata() const;
  int threads() const;
  /// Plans for these input shapes, and gives the outputs'. What only a run can tell is left
  /// unknown.
  std::vector<Shape> output_shapes(std::span<const Shape> inputs) const;

  /// The plan for these input shapes, or for the usual ones.
  Report explain(std::span<const Shape> shapes = {}) const;
  /// The input shapes for which a new session plans, with trial extents on any free axes. Nothing
  /// if the model takes none of those that were tried.
  std::optional<std::vector<Shape>> trial_shapes() const;

 private:
  friend class Session;
  std::shared_ptr<ModelImpl> impl_;
};

/// Reads a `.tflite` or `.onnx` file, whatever its name. Throws FileError or InvalidModel.
/// A file of 8 MiB or more stays open, and its weights are read when a plan wants them. It may be
/// deleted or replaced by renaming; if it is overwritten in place, such a read throws FileError.
LAMINA_API Model load(const std::string& path, const Options& options = {});
/// The same from memory. The model copies what it needs, unless `owner` keeps the bytes alive and
/// unchanged. An ONNX file's external data cannot be found this way; see `StoredModel`.
LAMINA_API Model load(std::span<const std::byte> bytes, const Options& options = {},
                      std::shared_ptr<const void> owner = nullptr);

}  // namespace lamina
