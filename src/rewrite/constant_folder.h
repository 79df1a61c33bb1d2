#pragma once

#include <memory>
#include <vector>

#include "core/budget.h"
#include "graph/editor.h"
#include "lamina/backend/backend.h"

namespace lamina {

/// What the passes may assume of the user and the backends.
struct Permissions {
  /// Whether a product with compressed weights may quantise its input, though the file does not
  /// ask.
  bool quantize_inputs = false;
  /// Whether the preferred backend decompresses during a run, so that tables can stay compressed.
  bool decompress_in_runs = false;
};

/// What all folding for one model is done with.
struct FoldingContext {
  std::shared_ptr<const Backend> reference;
  /// If there is one, moves and rescales large constants in the reference's place: those results
  /// are exact on any backend, and loading should not wait for plain loops.
  std::shared_ptr<const Backend> bulk_folder;
  Limits limits;
  Permissions permissions;
  mutable WeightCache weights;
};

/// How a constant is computed when it is wanted. One that is simply stored has no layer.
struct Origin {
  /// How many computations stand behind it.
  int depth = 0;
  std::optional<Layer> layer{};
  std::vector<ConstantData> inputs{};
};

/// Replaces layers whose results are known at planning with constants. A result keeps its identity
/// from plan to plan, so weights that are derived from the file's are still packed only once; and a
/// large one is not computed until a backend asks for it.
class ConstantFolder {
 public:
  explicit ConstantFolder(const FoldingContext& context) : context_(context) {}

  Replacement fold(Graph& graph, const Node& node);
  /// The results of a pure node whose inputs are constants that follow from the shapes. They are
  /// computed now, and not remembered. Nothing if they are too large to
  /// keep.
  std::optional<std::vector<Tensor>> evaluate(const Graph& graph, const Node& node) const;
  /// Throws LimitExceeded, before anything is computed, if folding the graph would pass the limit.
  void refuse_excess(const Graph& graph) const;

  /// Folding large weights computes nothing yet, so a pass can still choose their stored form.
  std::shared_ptr<const Origin> origin(const ConstantData& constant) const;
  /// A constant that is the same in every plan that asks for these values.
  ConstantData shared(const Tensor& value);
  const Permissions& permissions() const { return context_.permissions; }

  /// What a plan must hold for later plans to find the same constants.
  std::vector<std::shared_ptr<const void>> take_results() { return std::move(results_); }

 private:
  using Constants = std::vector<ConstantData>;

  void check_work(size_t work) const;
  Constants compute(const Operation& operation, const Constants& inputs);
  Constants compute_or_recall(const Operation& operation, const Constants& inputs);

  const FoldingContext& context_;
  std::vector<std::shared_ptr<const void>> results_;
  /// What computing each result once takes: too much is refused before any is asked for.
  size_t promised_work_ = 0;
};

}  // namespace lamina
