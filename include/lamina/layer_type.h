#pragma once

// Layers as data: for code that handles every layer without naming any.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lamina/enum.h"
#include "lamina/export.h"
#include "lamina/layer.h"
#include "lamina/operation.h"

namespace lamina {

class Operands;

struct Slot {
  enum class Arity : uint8_t { Required, Optional, Variadic };

  Slot(const char* name, Arity arity = Arity::Required, bool is_weight = false)  // NOLINT
      : name(name), arity(arity), is_weight(is_weight) {}

  std::string_view name;
  /// Only the last slot may be variadic; it stands for any number of tensors.
  Arity arity;
  /// Weights and biases must be constant unless the backend has `NonConstWeights`.
  bool is_weight;
};

/// An enumerator is held as its name.
using FieldValue =
    std::variant<bool, int64_t, double, std::string, std::vector<int64_t>, DataType, Quantization>;

/// One member of a descriptor.
struct LAMINA_API Field {
  enum class Kind : uint8_t {
    Bool,
    Int32,
    Int64,
    Float,
    Int32Array,
    Int64List,
    String,
    Enum,
    DataType,
    Quantization,
  };

  std::string_view name{};
  Kind kind = Kind::Bool;
  size_t length = 0;        ///< Of an `Int32Array`.
  EnumNames enumeration{};  ///< Of an `Enum`.
  size_t offset = 0;

  FieldValue get(const Layer& layer) const;
  /// A copy of `layer` with this field changed. Throws InvalidArgument if the value does not fit.
  Layer with(const Layer& layer, const FieldValue& value) const;
};

/// Where a sum of products keeps its output channels.
struct ChannelAxes {
  /// In its second input.
  size_t weights;
  size_t output;
};

/// One axis of one of a layer's inputs.
struct InputAxis {
  size_t slot;
  size_t axis;
};

/// A layer's definition, written once for the importers, the support query and every backend.
/// Passes go by the facts stated here, and keep no lists of layers. A pass leaves alone what it
/// knows nothing about, so only `converts_type` and `is_pure` must be stated where they apply.
struct LayerType {
  std::vector<Slot> inputs{"input"};
  std::vector<Slot> outputs{"output"};
  /// For a variadic output.
  size_t (*output_count)(const Layer&) = nullptr;
  int64_t (*macs)(const Operation&) = nullptr;
  /// Work that neither the tensors' sizes nor `macs` show, such as comparisons in a window.
  double (*extra_work)(const Operation&) = nullptr;
  /// For a sum of products that is linear in its second input, and whose third, if any, is a bias.
  std::optional<ChannelAxes> (*channel_axes)(const Operation&) = nullptr;
  /// For a layer that names axes and follows a `Transpose` of this permutation: the layer that does
  /// the same ahead of it, if there is one.
  std::optional<Layer> (*ahead_of_transpose)(const Layer&, std::span<const int64_t>) = nullptr;
  /// The input axes whose extents, broadcast, give that of this axis of this output at any size;
  /// none if it is not so simple. Extents may be unknown. An elementwise layer has this already.
  std::vector<InputAxis> (*axis_sources)(const Operation&, size_t output, size_t axis) = nullptr;
  /// Whether, given quantised inputs, it stays within a step of its float form.
  bool (*has_quantized_form)(const Layer&) = nullptr;
  /// For another spelling of some layer: that layer. Graphs and operations hold it instead.
  Layer (*lower)(const Layer&) = nullptr;
  /// Each output element depends only on the elements at its place in the broadcast inputs.
  bool is_elementwise = false;
  /// Each output element is an element of the first input, unchanged.
  bool only_moves = false;
  /// Its output is its first input whenever the two have one shape, type and quantisation.
  bool is_identity_if_alike = false;
  /// Changing the type is its purpose, so it cannot be run in a wider one.
  bool converts_type = false;
  /// Whether `infer` copes with inputs of unknown rank; otherwise checking waits for planning.
  bool takes_unranked = false;
  /// Whether its inputs and outputs may be int4 or uint4.
  bool takes_4_bit = false;
  /// False if the descriptor holds more than its fields show, or running it has an effect: such a
  /// layer is never folded.
  bool is_pure = true;
  /// The runtime carries it out, not a backend.
  bool is_control_flow = false;

  std::string_view name{};
  std::vector<Field> fields{};
  std::vector<TensorInfo> (*infer)(const Layer&, const Operands&) = nullptr;
  /// A copy of `from`, or the default descriptor if it is null.
  Layer (*make)(const Layer* from) = nullptr;
};

/// Every layer type, by name.
LAMINA_API std::vector<const LayerType*> layer_types();
/// Throws InvalidArgument, listing the known names, if there is no such layer.
LAMINA_API const LayerType& layer_type(std::string_view name);

}  // namespace lamina
