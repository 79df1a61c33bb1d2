#include "plan/loop_indices.h"

#include <algorithm>

#include "graph/open_layers.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/movement.h"
#include "layers/extents.h"

namespace lamina {
namespace {

bool holds_indices(const TensorInfo& info) {
  return (info.type == DataType::Int32 || info.type == DataType::Int64) && !info.is_quantized() &&
         info.shape.is_static() && info.shape.elements() <= kLongestList;
}

bool has_small_offset(const Affine& value) {
  return value.offset >= -kLargestIndex && value.offset <= kLargestIndex;
}

std::optional<Affine> sum_of(const Affine& a, const Affine& b, int64_t sign) {
  if ((a.sign != 0 && b.sign != 0) || !has_small_offset(a) || !has_small_offset(b))
    return std::nullopt;
  const Affine sum{a.sign != 0 ? a.argument : b.argument, a.sign + (sign * b.sign),
                   a.offset + (sign * b.offset)};
  return has_small_offset(sum) ? std::optional(sum) : std::nullopt;
}

}  // namespace

LoopIndices::LoopIndices(const Graph& graph) : graph_(graph) {
  for (uint32_t argument = 0; argument < graph.inputs().size(); ++argument) {
    const TensorId tensor = graph.inputs()[argument].tensor;
    if (holds_indices(graph.info(tensor)) && graph.info(tensor).elements() == 1)
      known_[tensor] = {{argument, 1, 0}};
  }
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    for (const TensorId output : node.outputs) producers_[output] = index;
    if (node.outputs.size() != 1 || !holds_indices(graph.info(node.outputs[0]))) continue;
    if (std::optional<Elements> found = follow(node)) known_[node.outputs[0]] = std::move(*found);
  }
}

const Node* LoopIndices::producer(TensorId tensor) const {
  const auto found = producers_.find(tensor);
  return found != producers_.end() ? &graph_.nodes()[found->second] : nullptr;
}

TensorId LoopIndices::unchanged(TensorId tensor) const {
  for (const Node* node = producer(tensor); node != nullptr; node = producer(tensor)) {
    const TensorInfo& info = graph_.info(tensor);
    const bool may_keep = node->layer.is<Reshape>()
                              ? info.shape.is_static()
                              : node->layer.is<Cast>() && info.shape.is_ranked();
    if (!may_keep || graph_.info(node->inputs[0]) != info) break;
    tensor = node->inputs[0];
  }
  return tensor;
}

std::optional<LoopIndices::Elements> LoopIndices::elements(TensorId tensor) const {
  if (const auto found = known_.find(tensor); found != known_.end()) return found->second;
  if (!graph_.constant(tensor) || !holds_indices(graph_.info(tensor))) return std::nullopt;
  Elements constants;
  for (const int64_t value : graph_.constant(tensor).value().to_integers())
    constants.push_back({.offset = value});
  return constants;
}

std::optional<Affine> LoopIndices::scalar(TensorId tensor) const {
  const std::optional<Elements> all = elements(tensor);
  return all && all->size() == 1 ? std::optional(all->front()) : std::nullopt;
}

std::optional<LoopIndices::Elements> LoopIndices::follow(const Node& node) const {
  const Layer& layer = node.layer;
  const auto* binary = layer.get_if<ElementwiseBinary>();
  const bool joins =
      (layer.is<Concat>() || layer.is<Stack>()) && graph_.info(node.outputs[0]).shape.rank() == 1;
  if (binary == nullptr && !joins && !layer.is<Reshape>() && !layer.is<Cast>()) return std::nullopt;
  Elements all;
  for (const TensorId input : node.inputs) {
    const std::optional<Elements> own = elements(input);
    if (!own || (binary != nullptr && own->size() != 1)) return std::nullopt;
    all.insert(all.end(), own->begin(), own->end());
  }
  if (layer.is<Cast>() && !std::ranges::all_of(all, has_small_offset)) return std::nullopt;
  if (binary == nullptr) return all;
  const bool adds = binary->operation == BinaryOperation::Add;
  if (!adds && binary->operation != BinaryOperation::Sub) return std::nullopt;
  const std::optional<Affine> sum = sum_of(all[0], all[1], adds ? 1 : -1);
  return sum ? std::optional(Elements{*sum}) : std::nullopt;
}

std::optional<LoopIndices::Rows> LoopIndices::sliced_rows(const Node* node) const {
  const auto* layer = node != nullptr ? node->layer.get_if<OpenSlice>() : nullptr;
  if (layer == nullptr) return std::nullopt;
  const std::optional<Elements> begins = elements(node->inputs[1]);
  const std::optional<Elements> ends = elements(node->inputs[2]);
  if (!begins || !ends) return std::nullopt;
  Rows rows{node->inputs[0], {}, std::nullopt};
  for (size_t entry = 0; entry < layer->axes.size(); ++entry) {
    const OpenSlice::Axis& cut = layer->axes[entry];
    const int64_t extent = graph_.info(rows.whole).shape[cut.axis];
    const Affine begin = cut.ignores_begin ? Affine{} : (*begins)[entry];
    const Affine bound = (*ends)[entry];
    std::optional<Affine> end = bound;
    if (cut.bound == OpenSlice::Bound::Range) {
      const int64_t last = extent != kUnknown ? extent : INT64_MAX;
      if (cut.ignores_end || (bound.sign == 0 && bound.offset >= last)) end.reset();
    } else if (cut.bound == OpenSlice::Bound::Size && bound.is(-1)) {
      end.reset();
    } else {
      end = sum_of(begin, cut.bound == OpenSlice::Bound::Size ? bound : Affine{.offset = 1}, 1);
      if (!end) return std::nullopt;
    }
    const bool is_whole = begin.is(0) && (!end || (extent != kUnknown && end->is(extent)));
    if (cut.step != 1 || (cut.axis != 0 && !is_whole)) return std::nullopt;
    if (cut.axis == 0) rows = {rows.whole, begin, end};
  }
  return rows;
}

std::optional<RowAccess> LoopIndices::row_read_by(const Node& node) const {
  if (const auto* layer = node.layer.get_if<Gather>()) {
    const Shape& whole = graph_.info(node.inputs[0]).shape;
    const std::optional<Affine> index = scalar(node.inputs[1]);
    if (!index || !whole.is_ranked() || layer->batch_dims != 0 ||
        resolve_axis(layer->axis, whole.rank()) != 0)
      return std::nullopt;
    return {{node.inputs[0], node.outputs[0], *index, graph_.info(node.inputs[1]).shape.rank()}};
  }
  const std::optional<Rows> rows = sliced_rows(&node);
  if (!rows || rows->begin.sign == 0 || rows->end != rows->begin.plus(1)) return std::nullopt;
  return {{rows->whole, node.outputs[0], rows->begin, 1}};
}

/// Keras joins the rows before an index, a new one, and the rows after it.
std::optional<RowAccess> LoopIndices::row_between(const Node& join) const {
  if (join.inputs.size() != 3 || join.layer.as<Concat>().axis != 0) return std::nullopt;
  const std::optional<Rows> before = sliced_rows(producer(join.inputs[0]));
  const std::optional<Rows> after = sliced_rows(producer(join.inputs[2]));
  if (!before || !after || before->whole != after->whole || !before->begin.is(0) || !before->end ||
      before->end->sign == 0 || after->begin != before->end->plus(1) || after->end)
    return std::nullopt;
  return {{before->whole, join.inputs[1], *before->end, 1}};
}

std::optional<RowAccess> LoopIndices::row_written_in(TensorId result) const {
  const Node* node = producer(result);
  if (node == nullptr) return std::nullopt;
  const std::vector<TensorId>& in = node->inputs;
  if (node->layer.is<Concat>()) return row_between(*node);
  if (const auto* scatter = node->layer.get_if<ScatterNd>()) {
    const std::optional<Affine> index = scalar(in[1]);
    if (!index || scatter->function != ScatterFunction::Update ||
        graph_.info(in[1]).shape.rank() == 0)
      return std::nullopt;
    return {{in[0], in[2], *index, graph_.info(in[1]).shape.rank() - 1}};
  }
  if (!node->layer.is<UpdateSlice>()) return std::nullopt;
  const std::optional<Elements> starts = elements(in[2]);
  if (!starts || starts->empty()) return std::nullopt;
  return {{in[0], in[1], starts->front(), 1}};
}

}  // namespace lamina
