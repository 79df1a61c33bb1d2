#include "tflite/operators/stablehlo.h"

#include <algorithm>

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/movement.h"

namespace lamina::tflite {
namespace {

Value padded_or_cut(Value x, const Integers& before, const Integers& after, Value filler) {
  const Integers own = x.shape();
  Integers shape;
  Slice kept;
  Pad border;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    shape.push_back(std::max<int64_t>(own[axis] + before[axis] + after[axis], 0));
    kept.begin.push_back(std::max<int64_t>(-before[axis], 0));
    kept.size.push_back(own[axis] - kept.begin[axis] - std::max<int64_t>(-after[axis], 0));
    border.before.push_back(std::max<int64_t>(before[axis], 0));
    border.after.push_back(std::max<int64_t>(after[axis], 0));
  }
  if (std::ranges::any_of(kept.size, [](int64_t size) { return size <= 0; }))
    return add_layer(Fill{shape}, {filler});
  if (kept.size != own) x = add_layer(kept, {x});
  return kept.size != shape ? add_layer(border, {x, filler}) : x;
}

}  // namespace

std::optional<BinaryOperation> combiner_of(Site& site) {
  using enum BinaryOperation;
  const Graph& body = *site.op().subgraphs.at(0);
  if (body.inputs().size() != 2 || body.outputs().size() != 1)
    refuse("its subgraph does not combine two values");
  // Its operators may be waiting for their shapes.
  Graph bound;
  Tensors arguments;
  for (const Port& port : body.inputs())
    arguments.push_back(bound.add_input("", body.info(port.tensor).with_shape({})));
  const TensorId result = bound.append(body, arguments)[0];
  if (result == arguments[1]) return std::nullopt;
  if (bound.nodes().size() == 1) {
    const Node& node = bound.nodes()[0];
    const bool combines =
        node.outputs == Tensors{result} && std::ranges::is_permutation(node.inputs, arguments);
    if (const auto* layer = node.layer.get_if<ElementwiseBinary>(); combines && layer != nullptr) {
      const BinaryOperation found = layer->operation;
      if (found == Add || found == Mul || found == Maximum || found == Minimum) return found;
    }
    if (const auto* layer = node.layer.get_if<LogicalBinary>(); combines && layer != nullptr)
      return layer->operation == LogicalOperation::And ? Minimum : Maximum;
  }
  refuse("its subgraph is not one sum, product, maximum or minimum");
}

Value as_numbers(Value x) {
  if (x.type() == DataType::Bool) return cast(x, DataType::UInt8);
  return x.info().is_quantized() ? add_layer(Bitcast{x.type()}, {x}) : x;
}

BinaryOperation on_numbers(BinaryOperation operation, DataType type) {
  using enum BinaryOperation;
  if (type != DataType::Bool) return operation;
  return operation == Add || operation == Maximum ? Maximum : Minimum;
}

Integers per_axis_option(Site& site, std::string_view name, int64_t rank, int64_t least,
                         std::optional<int64_t> fallback) {
  Integers list = site.integer_list_option(name);
  if (list.empty() && fallback) list.assign(rank, *fallback);
  if (std::ssize(list) != rank ||
      std::ranges::any_of(list, [&](int64_t entry) { return entry < least; }))
    invalid("option {} is {}, for {} axes", name, to_string(list), rank);
  return list;
}

Value spaced_and_padded(Value x, const Integers& steps, Integers before, Integers after,
                        Value filler) {
  Integers shape = x.shape();
  // Each element becomes a block of `step` cells, and whole blocks make up the edges. The inner
  // axes have the shortest runs, so they go first, while there are fewest.
  for (int64_t axis = x.rank(); axis-- > 0;) {
    const int64_t step = steps[axis];
    const int64_t count = shape[axis];
    if (step == 1 || count == 0) continue;
    const int64_t lead = std::max<int64_t>(before[axis], 0);
    const int64_t end = checked_add(checked_mul(count - 1, step), lead + 1 + after[axis]);
    const int64_t blocks =
        std::max((lead / step) + count, divide_rounding_up(std::max<int64_t>(end, 0), step));
    const Pad border{{0, lead / step, lead % step, 0},
                     {0, blocks - count - (lead / step), step - 1 - (lead % step), 0}};
    x = reshape(x, {product(part(shape, 0, axis)), count, 1, product(part(shape, axis + 1))});
    x = add_layer(border, {x, filler});
    shape[axis] = checked_mul(blocks, step);
    before[axis] -= lead;
    after[axis] = end - shape[axis];
  }
  return padded_or_cut(reshape(x, shape), before, after, filler);
}

}  // namespace lamina::tflite
