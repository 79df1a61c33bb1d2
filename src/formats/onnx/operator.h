#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/checked.h"
#include "graph/value.h"
#include "onnx/reader/file_model.h"

namespace lamina::onnx {

class Operator;

enum class Trait : uint8_t {
  None,
  /// 16-bit floats are widened, and the float outputs narrowed to the first input's type.
  Widens,
  /// After the node's own inputs come the two `RandomInputs`: the seed, unless the node has its
  /// own, and the tick.
  Random,
};

/// How one operator becomes layers, in every opset that `old_opsets.h` has no other form for.
struct Translator {
  /// With its domain, unless it is ONNX's own: "Conv", "com.microsoft.QGemm".
  std::string_view name;
  /// Gives the outputs in order. One that is not wanted may be absent.
  Values (*expand)(const Operator&);
  /// The inputs' names. `$` marks one whose value the expansion reads, and `...` any number.
  std::string_view inputs;
  /// Every attribute that the expansion honours, or that has no effect on inference.
  std::string_view attributes{};
  Trait trait = Trait::None;
};

/// Null if the operator has none.
const Translator* find_translator(std::string_view name);
/// For a Dropout whose `training_mode` is not a constant false. Only such a one is random.
const Translator& training_dropout_translator();

/// All of a node that does not depend on shapes, with its translator and attributes looked up.
struct ResolvedNode {
  const Translator* translator;
  int64_t opset;
  std::vector<Attribute> attributes;
  std::vector<bool> wanted_outputs;
  Limits limits;
  /// Tells the node from all others in the model.
  uint64_t ordinal;
};

/// Thrown on meeting something valid that has no translation. The node then becomes a StandIn.
struct Untranslatable {
  std::string reason;
};

/// Ends a translator that has to wait for numbers, with what it can tell of its one output.
[[noreturn]] void postpone(DataType type, Dims dims);

/// A node as its translator sees it. The translator is first tried when only ranks are sure to be
/// known. If it reads an extent or a value that is not, it is called again for each shape. An input
/// or attribute that is missing, or of the wrong kind, throws InvalidModel.
class Operator {
 public:
  Operator(const ResolvedNode& resolved, Graph& graph, Values inputs)
      : node_(resolved), graph_(graph), inputs_(std::move(inputs)) {}

  /// The same node on other inputs.
  Operator with_inputs(Values inputs) const { return {node_, graph_, std::move(inputs)}; }

  /// Adds the same node, of one output, on other inputs and with a further attribute. It waits
  /// there.
  Value defer_with(std::string attribute, Integers integers, const Values& inputs) const;

  Graph& graph() const { return graph_; }
  std::string_view name() const { return node_.translator->name; }
  int64_t opset() const { return node_.opset; }
  const Limits& limits() const { return node_.limits; }
  uint64_t ordinal() const { return node_.ordinal; }

  /// Whether every extent is known, and every value that the translator marks with `$`.
  bool is_bound() const;

  const Values& inputs() const { return inputs_; }
  bool has(size_t slot) const { return optional(slot).is_present(); }
  Value operator[](size_t slot) const;
  Value optional(size_t slot) const { return slot < inputs_.size() ? inputs_[slot] : Value(); }

  size_t output_count() const { return node_.wanted_outputs.size(); }
  bool wants(size_t output) const {
    return output < output_count() && node_.wanted_outputs[output];
  }

  bool has(std::string_view attribute) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  int32_t int32(std::string_view name, std::optional<int64_t> fallback = {}) const;
  /// An integer of at least one.
  int32_t count(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const;
  float real(std::string_view name, float fallback) const;
  std::string_view text(std::string_view name) const;
  /// The position of a string among `choices`, of which the first is the default.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  DataType type(std::string_view name, std::optional<DataType> fallback = {}) const;
  /// Lists that are missing are empty.
  Integers integers(std::string_view name) const;
  std::vector<float> reals(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  /// A list that was an attribute in older opsets and is an input in newer ones.
  Integers integers(size_t slot, std::string_view name) const;
  Value tensor(std::string_view name) const;

 private:
  const Attribute* find(std::string_view name, Attribute::Kind kind, bool required) const;

  const ResolvedNode& node_;
  Graph& graph_;
  Values inputs_;
};

/// The words of a translator's `inputs` or `attributes`.
std::vector<std::string_view> words(std::string_view text);

/// The slots that the translator marks with `$`.
std::vector<int64_t> value_inputs(const Translator& translator, size_t input_count);

/// Runs the node's translator, and gives the outputs that are wanted.
Values expand(const ResolvedNode& resolved, Graph& graph, Values inputs);

}  // namespace lamina::onnx
