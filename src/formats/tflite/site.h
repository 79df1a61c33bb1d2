#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/value.h"
#include "lamina/error.h"
#include "tflite/model_file.h"
#include "tflite/stored_codes.h"

namespace lamina::tflite {

using Tensors = std::vector<TensorId>;

/// One operator of a file, with all that converting it takes apart from its inputs.
struct Operator {
  std::string type;
  /// Its first output's name, which all its layers take.
  std::string name;
  std::vector<Option> options{};
  std::string custom_options{};
  /// The file's types and quantisation, and as much of the shapes as can be relied on.
  std::vector<TensorInfo> outputs{};
  /// The same for the variable tensors that it updates, or the variables that its subgraphs use.
  /// Those are the last inputs and outputs of the operator and of each subgraph.
  std::vector<TensorInfo> states{};
  /// Of the outputs. They are often stale, so only an operator that has nothing else uses them.
  std::vector<Shape> stored_shapes{};
  std::vector<Quantization> intermediates{};
  /// Whether its output is complex.
  bool is_complex = false;
  /// Those that `Translator::subgraphs` lists.
  std::vector<std::shared_ptr<const Graph>> subgraphs{};
  Limits limits{};
  /// By slot, the inputs that have a smaller form than the tensor that stands there.
  std::map<size_t, StoredCodes> codes{};
};

/// Gives up on a valid operator, which then becomes a `StandIn` with this reason.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... arguments) {
  throw UnsupportedModel(fmt::format(format, std::forward<Args>(arguments)...));
}

/// An operator at the place in a graph where its layers go: what a translator works with. It notes
/// which inputs and options the translator looks at, so that none is silently ignored.
class Site {
 public:
  Site(const Operator& op, Graph& graph, std::span<const TensorId> inputs)
      : op_(op), graph_(graph), inputs_(inputs), options_(op.options) {}

  const Operator& op() const { return op_; }
  Graph& graph() { return graph_; }

  /// Throws InvalidModel if the input is absent.
  Value in(size_t slot);
  Value optional(size_t slot);
  bool has(size_t slot) { return optional(slot).is_present(); }
  /// All the inputs.
  Values inputs();
  TensorInfo info(size_t slot) { return in(slot).info(); }
  Shape shape(size_t slot) { return graph_.info(in(slot).id()).shape; }
  /// The same, but throws InvalidModel unless the rank is from `least` to `most`.
  Shape shape(size_t slot, size_t least, size_t most = Shape::kMaxRank);
  const TensorInfo& output(size_t slot = 0) const;

  // The values of an input that the translator lists in `Needs::values`.
  Integers integers(size_t slot) { return in(slot).integers(); }
  /// These two take exactly one element.
  int64_t integer(size_t slot);
  double real(size_t slot);
  int32_t axis(size_t slot);

  // Options, by the schema's names.
  bool has_option(std::string_view name) { return find_option(name) != nullptr; }
  int32_t option(std::string_view name, int32_t fallback = 0);
  bool flag(std::string_view name, bool fallback = false);
  float real_option(std::string_view name);
  std::vector<double> list_option(std::string_view name);
  /// A list whose entries must fit 32 bits.
  Integers integer_list_option(std::string_view name);
  /// All of an integer of 64 bits.
  int64_t wide_option(std::string_view name);
  /// Marks an option that has no effect on the result.
  void pass_over(std::string_view name) { find_option(name); }
  /// Takes the options from the FlexBuffers map of a custom operator.
  void use_custom_options();
  /// The options of a custom operator that stores a C struct of int32 fields: the first `count`,
  /// of which those past `required` are zero if the file stops short.
  std::vector<int32_t> custom_fields(size_t required, size_t count) const;

  /// Adds the layer that computes the operator's first output, quantised as the file says.
  Value compute(Layer layer, const Values& inputs) const;

  /// Refuses if an input or a non-zero option has not been looked at.
  void require_all_read() const;

 private:
  const Option* find_option(std::string_view name);
  Tensor single_value(size_t slot);

  const Operator& op_;
  Graph& graph_;
  std::span<const TensorId> inputs_;
  std::span<const Option> options_;
  std::vector<Option> custom_options_;
  std::vector<bool> input_is_read_ = std::vector<bool>(inputs_.size());
  std::vector<bool> option_is_read_ = std::vector<bool>(options_.size());
};

}  // namespace lamina::tflite
