#pragma once

// A TFLite file as plain values, with every index checked. Only the reader sees FlatBuffers, whose
// headers are slow to compile, and a deferred operator can keep its part after the file is gone.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/file.h"
#include "lamina/constant_data.h"
#include "lamina/layers/structural.h"
#include "lamina/metadata.h"
#include "lamina/options.h"

namespace lamina::tflite {

enum class TensorKind : uint8_t {
  Plain,
  /// Held as float32, with a last axis of two for the real and imaginary parts.
  Complex,
  /// The handle of a resource variable.
  Resource,
};

/// Fills the slot of an optional input that is not there.
inline constexpr int32_t kNoTensor = -1;

/// Quantisation by blocks along the last axis, whose parameters are other tensors of the graph.
struct Blocks {
  int32_t size = 0;
  int32_t scales = kNoTensor;
  int32_t zero_points = kNoTensor;
};

struct FileTensor {
  std::string name{};
  /// With the stored shape.
  TensorInfo info{};
  /// False where a scalar's shape may only mean that the converter did not know it.
  bool is_ranked = false;
  /// With `kUnknown` where an extent may change; unranked if the file has none.
  Shape signature = Shape::unranked();
  ConstantData constant{};
  /// The plain codes of a constant that has 4 bits, or blocks. Without blocks, `constant` holds the
  /// same in bytes. With them it is empty, and `info` is of the floats that the codes stand for.
  ConstantData codes{};
  std::optional<Blocks> blocks{};
  TensorKind kind = TensorKind::Plain;
  bool is_variable = false;
  /// For a variable tensor: whether it keeps its value from one call of a subgraph to the next.
  bool outlasts_calls = false;
  /// What Lamina cannot represent about it, if anything: "has type STRING".
  std::string obstacle{};
};

/// An option that the file sets, under the schema's name.
struct Option {
  std::string name{};
  double number = 0;
  std::vector<double> list{};
  std::string text{};
  /// For an integer of 64 bits, which `number` may round.
  int64_t bits = 0;

  bool is_zero() const { return number == 0 && list.empty() && text.empty(); }
};

struct FileOperator {
  /// "CONV_2D", or a custom operator's own name.
  std::string type;
  bool is_custom = false;
  std::vector<int32_t> inputs{};
  std::vector<int32_t> outputs{};
  std::vector<int32_t> intermediates{};
  std::vector<Option> options{};
  std::string custom_options{};
};

struct FileGraph {
  std::vector<FileTensor> tensors;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
  std::vector<FileOperator> operators;
  std::string name{};
};

struct NamedTensor {
  std::string name;
  int32_t tensor;
};

struct Signature {
  std::string key;
  size_t graph = 0;
  std::vector<NamedTensor> inputs{};
  std::vector<NamedTensor> outputs{};
};

struct ModelFile {
  /// The first is the main graph.
  std::vector<FileGraph> graphs;
  std::vector<Signature> signatures;
  /// Without the graph's name, which depends on the signature.
  Metadata metadata{};
};

/// An option that the file leaves out is zero.
Option option_of(const FileOperator& op, std::string_view name);
/// The graph that an option names. Throws InvalidModel if there is none.
size_t subgraph_index(const ModelFile& model, const FileOperator& op, std::string_view option);
/// The same for an option that may be a list.
std::vector<size_t> subgraph_indices(const ModelFile& model, const FileOperator& op,
                                     std::string_view option);

/// Throws InvalidModel or LimitExceeded.
ModelFile read_model(const SharedBytes& file, const Limits& limits,
                     std::span<const Tensor> external = {});

/// The numbers in a FlexBuffers map, which is how most custom operators store their options.
/// Throws UnsupportedModel if it holds anything else.
std::vector<Option> read_option_map(std::string_view bytes);
/// The numbers, texts and lists in such a map. There are none if the bytes are anything else.
std::vector<CustomAttribute> read_custom_attributes(std::string_view bytes);

}  // namespace lamina::tflite
