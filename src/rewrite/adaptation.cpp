#include "rewrite/adaptation.h"

#include <algorithm>
#include <array>
#include <bit>
#include <deque>

#include "core/constant_keys.h"
#include "core/strings.h"
#include "lamina/layers/movement.h"
#include "layers/fields.h"
#include "rewrite/passes/decompose.h"
#include "rewrite/passes/layouts.h"
#include "rewrite/passes/other_forms.h"
#include "rewrite/passes/other_layers.h"
#include "rewrite/passes/other_shapes.h"
#include "rewrite/passes/other_types.h"
#include "rewrite/passes/passes.h"
#include "rewrite/simplify.h"

namespace lamina {
namespace {

bool is_plain_reshape(const Graph& /*graph*/, const Node& node) { return node.layer.is<Reshape>(); }

bool is_rearrangement(const Graph& /*graph*/, const Node& node) {
  return node.layer.is<Reshape>() || node.layer.is<Transpose>();
}

struct Way {
  const char* text;
  Rewrite rewrite;
  /// Tells the conversions that it puts around the layer from the layer itself.
  bool (*is_conversion)(const Graph&, const Node&) = nullptr;
  bool works_at_any_size = false;
};

/// A power's spelling depends on its exponent's value, which a query cannot see.
Replacement respell(Rewriter& graph, const Node& node) {
  return node.layer.is<ElementwiseBinary>() ? std::nullopt : canonicalize(graph, node);
}

/// They apply in this order, so every layer's conversions nest alike, and its neighbours' cancel.
constexpr std::array kWays = {
    Way{"as int8", as_signed, is_sign_change, true},
    Way{"as uint8", as_unsigned, is_sign_change, true},
    Way{"as float32, with float16 weights", widen_around_weights, is_half_conversion, true},
    Way{"as float32", widen, is_half_conversion, true},
    Way{"in pieces", decompose},
    Way{"as plain float layers", expand_compressed},
    Way{"with its weights transposed", transpose_weights, nullptr, true},
    Way{"as a fully connected layer", use_fully_connected},
    Way{"in its usual spelling", respell},
    Way{"as a clamp", relu_as_clamp, nullptr, true},
    Way{"as a pooling", reduction_as_pooling, is_plain_reshape},
    Way{"with its padding apart", pad_apart},
    Way{"with a bias of zeros", add_zero_bias},
    Way{"with its bias apart", add_bias_apart},
    Way{"with a group for each channel", depthwise_as_groups, is_rearrangement},
    Way{"as a fully connected layer", pointwise_as_dense, is_plain_reshape},
    Way{"as a convolution", dense_as_convolution, is_rearrangement},
    Way{"as a matrix product", dense_as_matrix_product, is_plain_reshape},
    Way{"with axes merged", merge_axes, is_plain_reshape},
    Way{"as slices, some reversed", pad_with_reversed_slices},
    Way{"as slices", pad_with_slices},
    Way{"with four axes", add_axes, is_plain_reshape},
    Way{"with channels last", with_channels_last, is_rearrangement, true},
    Way{"with channels first", with_channels_first, is_rearrangement, true}};

constexpr int kMostChanges = 4;

constexpr Changes change_by(Rewrite rewrite) {
  return Changes{1} << (std::ranges::find(kWays, rewrite, &Way::rewrite) - kWays.begin());
}

bool takes_all(const Backend& backend, const Graph& trial) {
  const bool wants_all = has_matching_capability(backend.capabilities(), {"AllOrNothing", true});
  const auto is_taken = [&](const Node& piece) {
    return (piece.is_conversion && !wants_all) ||
           (!piece.layer.type().is_control_flow && backend.accepts(trial.operation(piece)));
  };
  // With nothing but conversions left, the backend would have said yes to doing nothing.
  return std::ranges::all_of(trial.nodes(), is_taken) &&
         !std::ranges::all_of(trial.nodes(), &Node::is_conversion);
}

/// `constant` gives the value for a slot that holds one.
Graph alone(const Operation& operation, const std::string& name, const auto& constant) {
  Graph trial;
  std::vector<TensorId> inputs(operation.inputs().size(), kAbsent);
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (!operation.has_input(slot)) continue;
    const TensorInfo& info = operation.input(slot);
    inputs[slot] = info.constant ? trial.add_constant(constant(slot)) : trial.add_input("", info);
  }
  LayerOptions options{name};
  for (const TensorInfo& output : operation.outputs())
    options.quantization.push_back(output.quantization);
  for (const TensorId output : trial.add_multi(operation.layer(), std::move(inputs), options))
    trial.add_output("", output);
  return trial;
}

}  // namespace

Changes shareable(Changes changes) {
  return changes & (change_by(as_signed) | change_by(as_unsigned) | change_by(with_channels_first));
}

bool is_indifferent(const Layer& layer, Changes change) {
  return change == change_by(with_channels_first) ? !has_layout(layer)
                                                  : layer.type().macs == nullptr;
}

std::string Adaptation::text() const {
  std::vector<std::string> parts;
  for (size_t way = 0; way < kWays.size(); ++way) {
    if (((changes >> way) & 1U) != 0) parts.emplace_back(kWays[way].text);
  }
  return join(parts);
}

std::optional<Adaptation> Adapter::find(const Backend& backend, const Graph& graph,
                                        const Node& node, Changes wanted) {
  if (!node.layer.type().is_pure) return std::nullopt;
  const Operation operation = graph.operation(node);
  std::string key = backend.id();
  append_key(key, wanted);
  append_key(key, node.layer);
  for (const std::optional<TensorInfo>& input : operation.inputs()) {
    append_key(key, input ? 1 + static_cast<int>(input->constant) : 0);
    if (input) append_key(key, *input);
  }
  for (const TensorInfo& output : operation.outputs()) append_key(key, output);
  if (hopeless_.contains(key)) return std::nullopt;
  const auto constant = [&](size_t slot) { return graph.constant(node.inputs[slot]); };
  std::optional<Adaptation> found = search(backend, alone(operation, node.name, constant), wanted);
  if (!found) hopeless_.insert(std::move(key));
  return found;
}

std::optional<Adaptation> Adapter::find(const Backend& backend, const Operation& operation) {
  const auto is_described = [](const std::optional<TensorInfo>& input) {
    return !input || (input->constant ? input->shape.is_static() : input->shape.is_ranked());
  };
  if (!operation.layer().type().is_pure || !std::ranges::all_of(operation.inputs(), is_described))
    return std::nullopt;
  const auto zeros = [&](size_t slot) {
    const TensorInfo& info = operation.input(slot);
    return ConstantData(info, [info] { return Tensor(info); });
  };
  return search(backend, alone(operation, {}, zeros), 0);
}

/// Breadth first, through the subsets of the ways that change anything.
std::optional<Adaptation> Adapter::search(const Backend& backend, Graph alone, Changes wanted) {
  // Trials are not the model's layers.
  const Allowance own_layers(Allowance::Kind::Layers, limits_.layers);
  const bool is_static = alone.operation(alone.nodes()[0]).is_static();
  std::deque<Adaptation> open;
  for (open.push_back({std::move(alone)}); !open.empty(); open.pop_front()) {
    const Adaptation& from = open.front();
    std::optional<Graph> trial;
    for (auto way = static_cast<size_t>(std::bit_width(from.changes)); way < kWays.size(); ++way) {
      const Changes changes = from.changes | (Changes{1} << way);
      const bool is_wanted = ((wanted >> way) & 1U) != 0;
      if (!trial) trial = from.graph;
      try {
        if ((is_static || kWays[way].works_at_any_size) && apply(backend, *trial, way, is_wanted)) {
          Adaptation next{*std::exchange(trial, std::nullopt), changes};
          if ((changes & wanted) == wanted && takes_all(backend, next.graph)) return next;
          if (std::popcount(changes) < kMostChanges) open.push_back(std::move(next));
        }
      } catch (const InvalidModel&) {
        trial.reset();  // The layer has no such form.
      }
      if (is_wanted) break;
    }
  }
  return std::nullopt;
}

/// To each piece that the backend refuses. Returns whether any has changed.
bool Adapter::apply(const Backend& backend, Graph& trial, size_t way, bool to_all) {
  const auto [text, rewrite, is_conversion, works_at_any_size] = kWays[way];
  const size_t old_tensors = trial.tensor_count();
  GraphEditor editor(trial);
  Rewriter rewriter(editor, folder_);
  const auto change = [&](const Node& piece) -> Replacement {
    // Pieces may fall apart in their turn, but conversions could be piled up without end.
    const bool is_new = index_of(piece.outputs[0]) >= old_tensors;
    if (piece.is_conversion ||
        (is_conversion != nullptr && (is_new || is_conversion(trial, piece))) ||
        (!to_all && backend.accepts(trial.operation(piece))))
      return std::nullopt;
    Replacement outputs = rewrite(rewriter, piece);
    for (Node& added : editor.added_nodes())
      added.is_conversion = is_conversion != nullptr && is_conversion(trial, added);
    return outputs;
  };
  if (!editor.sweep(change, rewriting_room(trial, limits_))) return false;
  // Not what follows from shapes alone, or a yes for unknown extents would not hold for real ones.
  const auto fold = [&](const Node& piece) -> Replacement {
    const auto is_known = [&](TensorId input) { return input == kAbsent || trial.constant(input); };
    return std::ranges::all_of(piece.inputs, is_known) ? folder_.fold(trial, piece) : std::nullopt;
  };
  editor.sweep(fold, rewriting_room(trial, limits_));
  return true;
}

}  // namespace lamina
