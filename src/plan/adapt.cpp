#include "plan/adapt.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "core/checked.h"
#include "graph/nodes.h"
#include "lamina/layer_type.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/structural.h"
#include "rewrite/passes/decompose.h"
#include "rewrite/passes/other_forms.h"
#include "rewrite/passes/other_shapes.h"
#include "rewrite/passes/passes.h"
#include "rewrite/simplify.h"

namespace lamina {
namespace {

bool is_conversion(const Layer& layer) {
  return layer.is<ConvertFp16ToFp32>() || layer.is<ConvertFp32ToFp16>();
}

bool can_widen(const Graph& graph, const Node& node) {
  const Layer& layer = node.layer;
  if (!layer.type().is_pure || layer.type().converts_type) return false;
  if (layer.is<Constant>()) return false;  // Its input would no longer be one.
  const auto is_half = [&](TensorId tensor) {
    return tensor != kAbsent && graph.info(tensor).type == DataType::Float16;
  };
  return std::ranges::any_of(node.inputs, is_half) || std::ranges::any_of(node.outputs, is_half);
}

/// The node as float32, between conversions.
Replacement widen(Rewriter& graph, const Node& node) {
  if (!can_widen(graph.graph(), node)) return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  for (TensorId& input : inputs) {
    if (input != kAbsent && graph.info(input).type == DataType::Float16) {
      input = add_layer(ConvertFp16ToFp32{}, {graph[input]}).id();
    }
  }
  std::vector<TensorId> outputs = graph.rebuild(node, node.layer, std::move(inputs));
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    if (graph.info(node.outputs[slot]).type == DataType::Float16) {
      outputs[slot] = add_layer(ConvertFp32ToFp16{}, {graph[outputs[slot]]}).id();
    }
  }
  return outputs;
}

struct Adaptation {
  const char* text;
  /// Each must change something. The second may be null.
  std::array<Rewrite, 2> rewrites;
};

constexpr std::array kAdaptations = {
    Adaptation{"as float32, with float16 weights", {widen_around_weights}},
    Adaptation{"as float32", {widen}},
    Adaptation{"in pieces", {decompose}},
    Adaptation{"as float32, in pieces", {widen, decompose}},
    Adaptation{"with its weights transposed", {transpose_weights}},
    Adaptation{"as float32, with its weights transposed", {transpose_weights, widen}},
    Adaptation{"as plain float layers", {expand_compressed}},
    Adaptation{"with axes merged", {merge_axes}},
    Adaptation{"as float32, with axes merged", {widen, merge_axes}},
    Adaptation{"as slices, some reversed", {pad_with_reversed_slices}},
    Adaptation{"as slices", {pad_with_slices}},
    Adaptation{"as slices, with axes merged", {merge_axes, pad_with_slices}}};

class Adapter {
 public:
  Adapter(Graph& graph, ConstantFolder& folder, const PlanContext& context)
      : editor_(graph), graph_(graph), folder_(folder), context_(context) {}

  AdaptationNotes run() {
    editor_.sweep([&](const Node& node) { return visit(node); },
                  rewriting_room(graph_, context_.limits));
    return std::move(notes_);
  }

 private:
  Replacement visit(const Node& node) {
    if (node.layer.is<ConvertFp16ToFp32>() && added_.contains(node.outputs[0])) {
      const Node* narrowing = editor_.producer(node.inputs[0]);
      if (narrowing != nullptr && narrowing->layer.is<ConvertFp32ToFp16>() &&
          added_.contains(node.inputs[0])) {
        return {{narrowing->inputs[0]}};
      }
    }
    if (node.layer.is<Reshape>() && added_.contains(node.outputs[0])) {
      if (Replacement shorter = skip_earlier_reshape(node)) return shorter;
    }
    if (!can_widen(graph_, node) && !is_composite(node.layer) && !has_other_forms(node.layer) &&
        !has_other_shapes(node.layer))
      return std::nullopt;
    const Operation operation = graph_.operation(node);
    for (const ListedBackend& backend : context_.candidates(node)) {
      const Support support = backend.check(operation);
      if (support) break;
      for (const Adaptation& adaptation : kAdaptations) {
        const std::optional<Graph> trial = adapted(node, adaptation);
        if (!trial || !accepts(backend, *trial, node, adaptation)) continue;
        notes_[node.name] =
            fmt::format("{} takes {} {}, since {}", backend.id, node.layer.type_name(),
                        adaptation.text, support.refusals[0].text);
        return substitute(node, *trial);
      }
    }
    return std::nullopt;
  }

  /// Between two layers with merged axes, the rank that the backend refuses need not come back.
  Replacement skip_earlier_reshape(const Node& node) {
    const Node* earlier = editor_.producer(node.inputs[0]);
    if (earlier == nullptr || !earlier->layer.is<Reshape>()) return std::nullopt;
    const Value source(graph_, earlier->inputs[0]);
    const TensorId output = reshape(source, Value(graph_, node.outputs[0]).shape()).id();
    if (output != source.id()) added_.insert(output);
    return {{output}};
  }

  /// The node alone, adapted, in a graph whose inputs are its run-time inputs.
  std::optional<Graph> adapted(const Node& node, const Adaptation& adaptation) {
    Graph trial;
    std::vector<TensorId> inputs = node.inputs;
    for (TensorId& input : inputs) {
      if (input == kAbsent) continue;
      input = graph_.constant(input) ? trial.add_constant(graph_.constant(input))
                                     : trial.add_input("", graph_.info(input));
    }
    const LayerOptions options{node.name, stated_quantization(graph_, node)};
    for (const TensorId output : trial.add_multi(node.layer, std::move(inputs), options)) {
      trial.add_output("", output);
    }
    GraphEditor editor(trial);
    Rewriter rewriter(editor, folder_);
    const auto apply = [&](const std::function<Replacement(Rewriter&, const Node&)>& rewrite) {
      return editor.sweep([&](const Node& piece) { return rewrite(rewriter, piece); },
                          rewriting_room(trial, context_.limits));
    };
    const auto fold = [&](Rewriter&, const Node& piece) { return folder_.fold(trial, piece); };
    for (const Rewrite rewrite : adaptation.rewrites) {
      if (rewrite == nullptr) continue;
      if (!apply(rewrite)) return std::nullopt;
      apply(fold);
    }
    return trial;
  }

  /// Any backend may do the conversions, and the reshapes around merged axes.
  bool accepts(const ListedBackend& backend, const Graph& trial, const Node& node,
               const Adaptation& adaptation) const {
    const bool merges = std::ranges::count(adaptation.rewrites, &merge_axes) > 0;
    // The reshapes around it would be adapted in their turn, without end.
    if (merges && node.layer.is<Reshape>()) return false;
    return std::ranges::all_of(trial.nodes(), [&](const Node& piece) {
      const bool is_around = piece.layer.is<Reshape>()
                                 ? merges
                                 : is_conversion(piece.layer) && !is_conversion(node.layer);
      const Operation operation = trial.operation(piece);
      const auto takes = [&](const ListedBackend& other) {
        return other.check(operation).supported();
      };
      return is_around ? std::ranges::any_of(context_.backends, takes) : takes(backend);
    });
  }

  Replacement substitute(const Node& node, const Graph& trial) {
    std::vector<TensorId> inputs = node.inputs;
    std::erase_if(inputs,
                  [&](TensorId input) { return input == kAbsent || graph_.constant(input); });
    std::vector<TensorId> outputs = graph_.append(trial, inputs);
    for (const Node& piece : graph_.nodes()) added_.insert(piece.outputs[0]);
    if (graph_.info(node.outputs[0]).type == DataType::Float16) editor_.mark_added_as_float16();
    return outputs;
  }

  GraphEditor editor_;
  Graph& graph_;
  ConstantFolder& folder_;
  const PlanContext& context_;
  /// Only conversions added here may cancel; the model's own are meant to round.
  std::unordered_set<TensorId> added_;
  AdaptationNotes notes_;
};

}  // namespace

AdaptationNotes adapt(Graph& graph, ConstantFolder& folder, const PlanContext& context) {
  return Adapter(graph, folder, context).run();
}

}  // namespace lamina
