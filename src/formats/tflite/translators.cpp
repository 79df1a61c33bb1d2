#include "tflite/translators.h"

#include <unordered_map>

#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"
#include "graph/editor.h"
#include "lamina/layers/control_flow.h"
#include "lamina/layers/structural.h"
#include "tflite/operators/pieces.h"
#include "tflite/wide_scales.h"

namespace lamina::tflite {
namespace {

std::unordered_map<std::string_view, const Translator*> index_translators() {
  std::unordered_map<std::string_view, const Translator*> index;
  for (const std::span<const Translator> family :
       {control_flow_translators(), conversion_translators(), convolution_translators(),
        detection_translators(), elementwise_translators(), indexing_translators(),
        lstm_translators(), matrix_translators(), movement_translators(), reduction_translators(),
        rnn_translators(), scatter_translators(), spectrum_translators(), unpooling_translators(),
        random_translators(), reduce_window_translators(), stablehlo_indexing_translators()}) {
    for (const Translator& translator : family) index[translator.name] = &translator;
  }
  return index;
}

bool is_known(const Shape& shape, Extents wanted) {
  if (!shape.is_ranked()) return false;
  if (wanted == Extents::Channels) return shape.rank() == 0 || shape.back() != kUnknown;
  return wanted == Extents::None || shape.is_static();
}

bool are_met(const Needs& needs, const Graph& graph, const Tensors& inputs) {
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (inputs[slot] == kAbsent) continue;
    if (!is_known(graph.info(inputs[slot]).shape, needs.extents)) return false;
    if (needs.values.contains(slot) && !graph.constant(inputs[slot])) return false;
  }
  return true;
}

/// The outputs, then the states.
std::vector<TensorInfo> result_infos(const Operator& op) {
  std::vector<TensorInfo> infos = op.outputs;
  infos.insert(infos.end(), op.states.begin(), op.states.end());
  return infos;
}

/// Without a rank, nothing after the operator could be planned before the run has reached it.
void foresee_rank(const Graph& graph, TensorId extents, Shape& output) {
  if (extents == kAbsent || output.is_ranked()) return;
  const Shape& list = graph.info(extents).shape;
  if (list.is_static() && list.rank() == 1 && std::cmp_less_equal(list[0], Shape::kMaxRank))
    output = Shape(Integers(static_cast<size_t>(list[0]), kUnknown));
}

Tensors convert(const Translator& translator, const Operator& op, Graph& graph,
                std::span<const TensorId> inputs) {
  if (has_idle_scales(op, graph, inputs)) {
    return without_idle_scales(op, graph, inputs, [&](const Operator& plain, const Tensors& bare) {
      return convert(translator, plain, graph, bare);
    });
  }
  try {
    Site site(op, graph, inputs);
    Values results = translator.convert(site);
    for (const std::string_view option : translator.subgraphs) site.pass_over(option);
    site.require_all_read();
    if (results.size() != op.outputs.size() + op.states.size()) {
      invalid("it has {} outputs; {} are expected", op.outputs.size(),
              results.size() - op.states.size());
    }
    for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
      results[slot] = as_output(site, results[slot], slot);
    }
    return ids_of(results);
  } catch (const UnsupportedModel& refusal) {
    return stand_in(op, refusal.what(), graph, {inputs.begin(), inputs.end()});
  }
}

/// Names the layers and any error, as a `Deferred` layer does when it expands.
Tensors convert_now(const Translator& translator, const Operator& op, Graph& graph,
                    std::span<const TensorId> inputs) {
  const size_t first = graph.nodes().size();
  try {
    Tensors results = convert(translator, op, graph, inputs);
    GraphEditor::name_nodes(graph, first, op.name);
    return results;
  } catch (const Error&) {
    rethrow_with_context("layer " + quote(op.name));
  }
}

}  // namespace

const Translator* find_translator(const FileOperator& op) {
  static const auto index = index_translators();
  const auto found = op.is_custom ? index.find("CUSTOM:" + op.type) : index.find(op.type);
  return found != index.end() ? found->second : nullptr;
}

Tensors apply(const Translator& translator, Operator op, Graph& graph, const Tensors& inputs) {
  if (are_met(translator.needs, graph, inputs)) return convert_now(translator, op, graph, inputs);
  Deferred deferred{.name = op.type,
                    .outputs = result_infos(op),
                    .expands_early = translator.needs.can_leave_values};
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (translator.needs.values.contains(slot))
      deferred.value_inputs.push_back(static_cast<int64_t>(slot));
  }
  if (translator.needs.lists_extents && !op.is_complex && deferred.value_inputs.size() == 1 &&
      op.outputs.size() == 1)
    foresee_rank(graph, inputs[static_cast<size_t>(deferred.value_inputs[0])],
                 deferred.outputs[0].shape);
  LayerOptions options{op.name};
  deferred.expand = [&translator, op = std::move(op)](Graph& later,
                                                      std::span<const TensorId> known) {
    return convert(translator, op, later, known);
  };
  return graph.add_multi(std::move(deferred), inputs, std::move(options));
}

Tensors stand_in(const Operator& op, std::string reason, Graph& graph, const Tensors& inputs) {
  return graph.add_multi(StandIn{op.type, std::move(reason), op.custom_options, result_infos(op),
                                 read_custom_attributes(op.custom_options)},
                         inputs, {op.name});
}

}  // namespace lamina::tflite
