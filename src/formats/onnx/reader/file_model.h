#pragma once

// An ONNX file as plain values. The string views point into the file; attributes do not, since they
// live as long as the operators that wait for their shapes.

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/file.h"
#include "lamina/constant_data.h"
#include "lamina/metadata.h"
#include "lamina/options.h"
#include "lamina/tensor.h"

namespace lamina::onnx {

struct StoredTensor {
  /// Empty if Lamina cannot hold the values.
  ConstantData data{};
  /// What it is, unless Lamina has its type: "string". A `NarrowType` counts, yet has data.
  std::string_view foreign{};
};

/// What a value's tensors are wrapped in. With both, it is an optional sequence.
struct Wrapping {
  bool is_sequence = false;
  bool is_optional = false;

  bool operator==(const Wrapping&) const = default;
};

struct FileGraph;

struct Attribute {
  /// Numbered as in the file.
  enum class Kind : uint8_t { Other, Float, Int, String, Tensor, Graph, Floats, Ints, Strings };

  std::string name;
  Kind kind = Kind::Other;
  /// Within a function: the attribute of the call that this one stands for.
  std::string reference;
  /// A single value is a list of one.
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::vector<std::string> texts;
  StoredTensor tensor;
  std::shared_ptr<const FileGraph> graph;
  /// Of a type.
  Wrapping wrapping;
};

struct FileNode {
  std::string_view name;
  /// Empty for ONNX's own operators.
  std::string_view domain;
  std::string_view op_type;
  std::string_view overload;
  /// An empty name stands for one that is left out.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Attribute> attributes;
  /// The whole NodeProto.
  std::string_view encoded;

  /// Its name, or else its first output's.
  std::string_view label() const;
};

/// What the file says of a value's type and shape.
struct Declaration {
  std::string_view name;
  TensorInfo info{Shape::unranked()};
  bool is_typed = false;
  /// As in `StoredTensor`.
  std::string_view foreign;
  /// One for each axis; empty where it has a number or nothing.
  std::vector<std::string_view> axis_names{};
  Wrapping wrapping{};
};

struct Initializer {
  std::string_view name;
  StoredTensor tensor;
};

struct FileGraph {
  std::vector<FileNode> nodes;
  std::vector<Initializer> initializers;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Declaration> intermediates;
  /// For a subgraph: the names that it takes from the graphs around it.
  std::set<std::string_view> free_names;
};

struct FileFunction {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Attribute> defaults;
  std::vector<FileNode> nodes;
  /// The version of ONNX's own operators, or 0 if none is imported.
  int64_t opset = 0;
};

struct FileModel {
  FileGraph graph;
  std::vector<FileFunction> functions;
  int64_t opset = 0;
  Metadata metadata;
};

class ExternalFiles;

struct Source {
  const SharedBytes& file;
  const Limits& limits;
  ExternalFiles& external;
};

/// Throws InvalidModel, FileError or LimitExceeded.
FileModel parse_model(const Source& source);

}  // namespace lamina::onnx
