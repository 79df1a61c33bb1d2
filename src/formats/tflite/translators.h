#pragma once

// The table from operators to layers. To add an operator, write a function from a `Site` to the
// operator's outputs, and list it in its family's file under operators/.

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "tflite/site.h"

namespace lamina::tflite {

/// A set of input slots.
class Slots {
 public:
  constexpr Slots() = default;
  constexpr Slots(std::initializer_list<size_t> slots) {
    for (const size_t slot : slots) mask_ |= uint64_t{1} << slot;
  }
  constexpr bool contains(size_t slot) const { return slot < 64 && ((mask_ >> slot) & 1) != 0; }

 private:
  uint64_t mask_ = 0;
};

/// Which extents of its inputs a translator reads. It can always rely on their ranks.
enum class Extents : uint8_t {
  None,
  /// The last of each input.
  Channels,
  All,
};

/// What must be known before a translator can run. Where it is not yet, the operator becomes a
/// `Deferred` layer that runs the same translator later.
struct Needs {
  /// The inputs that must be constants.
  Slots values{};
  Extents extents = Extents::None;
  /// Whether it is also worth trying while some of those values are left to the run. Reading one
  /// then makes it wait.
  bool can_leave_values = false;
  /// Whether the one input in `values` lists the output's extents, so that its length is the rank.
  bool lists_extents = false;
};

struct Translator {
  /// The builtin operator's name, or "CUSTOM:" and the custom one's.
  std::string_view name;
  /// Returns the operator's outputs, then the next value of each of `states`.
  Values (*convert)(Site&);
  Needs needs{};
  /// The inputs that are variable tensors, which the operator updates.
  Slots states{};
  /// The options that name its subgraphs.
  std::array<std::string_view, 2> subgraphs{};
  bool takes_complex = false;
};

/// Null if the operator is unknown.
const Translator* find_translator(const FileOperator& op);

/// Adds the operator's layers, or a `Deferred` that will, or a `StandIn` if the translator refuses.
Tensors apply(const Translator& translator, Operator op, Graph& graph, const Tensors& inputs);
/// Adds a `StandIn` for the operator.
Tensors stand_in(const Operator& op, std::string reason, Graph& graph, const Tensors& inputs);

std::span<const Translator> control_flow_translators();
std::span<const Translator> conversion_translators();
std::span<const Translator> convolution_translators();
std::span<const Translator> detection_translators();
std::span<const Translator> elementwise_translators();
std::span<const Translator> indexing_translators();
std::span<const Translator> lstm_translators();
std::span<const Translator> matrix_translators();
std::span<const Translator> movement_translators();
std::span<const Translator> random_translators();
std::span<const Translator> reduce_window_translators();
std::span<const Translator> reduction_translators();
std::span<const Translator> rnn_translators();
std::span<const Translator> scatter_translators();
std::span<const Translator> spectrum_translators();
std::span<const Translator> stablehlo_indexing_translators();
std::span<const Translator> unpooling_translators();

}  // namespace lamina::tflite
