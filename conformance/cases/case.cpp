#include "conformance/cases/case.h"

#include <fmt/core.h>

#include "lamina/error.h"
#include "lamina/text.h"

namespace lamina::conformance {
namespace {

std::string list(std::span<const TensorId> tensors) {
  std::vector<std::string> names;
  for (const TensorId id : tensors) {
    names.push_back(id == kAbsent ? "-" : fmt::format("t{}", index_of(id)));
  }
  return join(names);
}

/// Grows one extent, and each that may have to match it. Nothing shrinks, so indices stay in range.
std::vector<Shape> grow_one_extent(const Case& sample, Random& random) {
  std::vector<Shape> shapes = sample.shapes();
  const Shape chosen = shapes[random.below(shapes.size())];
  if (chosen.rank() == 0) return shapes;
  const size_t chosen_axis = random.below(chosen.rank());
  const bool aligns_left = random.flip();
  const int64_t growth = random.pick({1, 1, 2, 3, 8});
  for (size_t input = 0; input < shapes.size(); ++input) {
    Shape& shape = shapes[input];
    const size_t axis = aligns_left ? chosen_axis : chosen_axis + shape.rank() - chosen.rank();
    if (axis >= shape.rank() || shape[axis] != chosen[chosen_axis]) continue;
    const bool counts_coordinates =
        sample.values[input].pattern == Values::Pattern::Indices && axis + 1 == shape.rank();
    if (!counts_coordinates) shape[axis] += growth;
  }
  return shapes;
}

}  // namespace

std::vector<Shape> Case::shapes() const {
  std::vector<Shape> result;
  for (const Port& port : graph.inputs()) result.push_back(graph.info(port.tensor).shape);
  return result;
}

Tensor Case::draw_input(size_t index, const Shape& shape, uint64_t round) const {
  return draw_tensor(graph.info(graph.inputs()[index].tensor).with_shape(shape), values[index],
                     style, random.branch(round).branch(index));
}

std::vector<Tensor> Case::draw_inputs(std::span<const Shape> shapes, uint64_t round) const {
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < shapes.size(); ++i) inputs.push_back(draw_input(i, shapes[i], round));
  return inputs;
}

size_t Case::size() const {
  size_t elements = 0;
  for (uint32_t id = 0; id < graph.tensor_count(); ++id) {
    elements += graph.info(TensorId{id}).elements();
  }
  return elements;
}

std::string to_string(const Case& sample) {
  const Graph& graph = sample.tested();
  if (graph.nodes().size() == 1) return to_string(graph.operation(graph.nodes()[0]));
  std::string text;
  for (const Node& node : graph.nodes()) {
    text += fmt::format("{} <- {}: {}\n", list(node.outputs), list(node.inputs),
                        to_string(graph.operation(node)));
  }
  std::vector<TensorId> outputs;
  for (const Port& port : graph.outputs()) outputs.push_back(port.tensor);
  return text + "outputs: " + list(outputs);
}

Graph with_shapes(const Graph& graph, std::span<const Shape> shapes) {
  Graph result;
  std::vector<TensorId> inputs;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Port& port = graph.inputs()[i];
    inputs.push_back(result.add_input(port.name, graph.info(port.tensor).with_shape(shapes[i])));
  }
  const std::vector<TensorId> outputs = result.append(graph, inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    result.add_output(graph.outputs()[i].name, outputs[i]);
  return result;
}

std::optional<std::vector<Shape>> grown_shapes(const Case& sample, Random& random) {
  constexpr int kAttempts = 3;
  for (int attempt = 0; attempt < kAttempts && !sample.values.empty(); ++attempt) {
    std::vector<Shape> shapes = grow_one_extent(sample, random);
    if (shapes == sample.shapes()) continue;
    try {
      with_shapes(sample.graph, shapes);
      return shapes;
    } catch (const InvalidModel&) {
      continue;  // A descriptor or a constant fixes that extent.
    }
  }
  return std::nullopt;
}

}  // namespace lamina::conformance
