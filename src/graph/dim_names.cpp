#include "graph/dim_names.h"

#include <algorithm>

#include "graph/editor.h"
#include "graph/nodes.h"
#include "graph/open_layers.h"
#include "lamina/layer_type.h"
#include "lamina/layers/movement.h"

namespace lamina {

DimNames::DimNames(Graph& graph, Trust trust) : graph_(graph), trust_(trust) {
  graph.names_.current = this;
}

DimNames::~DimNames() { graph_.names_.current = nullptr; }

Dim DimNames::fresh() {
  facts_.push_back({count() + 1});
  return Dim::named(count());
}

Dims DimNames::dims(TensorId tensor) {
  const Shape& shape = graph_.info(tensor).shape;
  Dims dims(shape.begin(), shape.end());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (shape[axis] != kUnknown) continue;
    if (name_at(tensor, axis) == 0) equate(tensor, axis, fresh().name());
    dims[axis] = Dim::named(oldest(name_at(tensor, axis)));
  }
  return dims;
}

void DimNames::equate(TensorId tensor, const Dims& dims) {
  const Shape& shape = graph_.info(tensor).shape;
  for (size_t axis = 0; axis < dims.size() && dims.size() == shape.rank(); ++axis) {
    if (shape[axis] == kUnknown && !dims[axis].is_number()) equate(tensor, axis, dims[axis].name());
  }
}

void DimNames::pass_on(const Node& node) {
  if (const auto* open = node.layer.get_if<OpenList>())
    set_elements(node.outputs[0], open->list.dims(graph_, node.inputs));
  if (are_static(graph_, node.outputs) || !are_ranked(graph_, node.inputs)) return;
  const Operation operation = graph_.operation(node);
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    const Shape& shape = operation.output(output).shape;
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != kUnknown) continue;
      const std::optional<Dim> dim = passed_on(node, operation, output, axis);
      if (dim && !dim->is_number()) equate(node.outputs[output], axis, dim->name());
    }
  }
}

std::optional<Dim> DimNames::passed_on(const Node& node, const Operation& operation, size_t output,
                                       size_t axis) {
  if (const auto* reshape = node.layer.get_if<Reshape>()) {
    Dims others(reshape->shape.begin(), reshape->shape.end());
    others[axis] = 1;
    return quotient(dims(node.inputs[0]), others);
  }
  const auto sources = node.layer.type().axis_sources;
  if (sources == nullptr) return std::nullopt;
  std::optional<Dim> found;
  for (const InputAxis source : sources(operation, output, axis)) {
    const Dim dim = dims(node.inputs[source.slot])[source.axis];
    if (dim == 1) continue;
    if (found && found != dim) return std::nullopt;
    found = dim;
  }
  return found;
}

Dims DimNames::elements(TensorId tensor) {
  if (const ConstantData& constant = graph_.constant(tensor)) {
    const std::vector<int64_t> numbers = constant.value().to_integers();
    return {numbers.begin(), numbers.end()};
  }
  Dims& elements = elements_[tensor];
  while (elements.size() < graph_.info(tensor).elements()) elements.push_back(fresh());
  for (Dim& element : elements) {
    if (!element.is_number()) element = Dim::named(oldest(element.name()));
  }
  return elements;
}

void DimNames::set_elements(TensorId tensor, Dims elements) {
  elements_[tensor] = std::move(elements);
}

void DimNames::add_witness(TensorId tensor) {
  const Dims own = dims(tensor);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (!own[axis].is_number() && !witness(own[axis]))
      facts_[own[axis].name()].witness = {tensor, axis};
  }
}

std::optional<TensorAxis> DimNames::witness(Dim dim) const {
  const TensorAxis known = facts_[dim.name()].witness;
  const bool is_there =
      known.tensor != kAbsent &&
      ((editor_ != nullptr && editor_->producer(known.tensor) != nullptr) ||
       std::ranges::find(graph_.inputs(), known.tensor, &Port::tensor) != graph_.inputs().end());
  return is_there ? std::optional(known) : std::nullopt;
}

void DimNames::assume() {
  if (!may_assume()) throw NeedsNumber();
  has_assumed_ = true;
}

void DimNames::assume_positive(Dim dim) {
  assume();
  facts_[oldest(dim.name())].is_assumed_positive = true;
}

uint32_t DimNames::oldest(uint32_t name) {
  while (facts_[name].same_as != name)
    name = facts_[name].same_as = facts_[facts_[name].same_as].same_as;
  return name;
}

void DimNames::equate(TensorId tensor, size_t axis, uint32_t name) {
  uint32_t& held = name_at(tensor, axis);
  if (held == 0) held = name;
  const auto [older, newer] = std::minmax({oldest(held), oldest(name)});
  Facts& kept = facts_[older];
  kept.is_extent = true;
  kept.is_assumed_positive |= facts_[newer].is_assumed_positive;
  if (kept.witness.tensor == kAbsent) kept.witness = facts_[newer].witness;
  facts_[newer].same_as = older;
}

uint32_t& DimNames::name_at(TensorId tensor, size_t axis) {
  if (index_of(tensor) >= names_.size()) names_.resize(graph_.tensor_count());
  return names_[index_of(tensor)][axis];
}

}  // namespace lamina
