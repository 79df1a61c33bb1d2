#include "runtime/model_impl.h"

#include <algorithm>
#include <map>

#include "core/checked.h"
#include "core/strings.h"
#include "graph/editor.h"
#include "graph/random_seed.h"
#include "plan/demands.h"
#include "plan/look_ahead.h"
#include "plan/reporting.h"
#include "plan/unbound_layers.h"
#include "runtime/free_axes.h"

namespace lamina {
namespace {

std::vector<PortInfo> describe_ports(const Graph& graph, std::span<const Port> ports) {
  std::vector<PortInfo> infos;
  for (const Port& port : ports) {
    const TensorInfo& info = graph.info(port.tensor);
    if (is_4_bit(info.type))
      invalid("{} is {}; a type of whole bytes is expected", quote(port.name), to_string(info));
    infos.push_back({port.name, info.with_shape(info.shape), port.usual_shape, port.axis_names});
  }
  return infos;
}

std::optional<size_t> find_seed_state(const Graph& graph) {
  for (size_t index = 0; index < graph.states().size(); ++index) {
    const TensorId state = graph.states()[index].current;
    const TensorInfo& info = graph.info(state);
    if (graph.name(state) == kRandomSeedState && info.type == DataType::UInt64 &&
        info.shape.rank() == 0)
      return index;
  }
  return std::nullopt;
}

bool is_static(const PortInfo& port) { return port.info.shape.is_static(); }

}  // namespace

ModelImpl::ModelImpl(Graph graph, size_t cache_capacity, std::unique_ptr<const PlanContext> context)
    : context_(std::move(context)),
      metadata_(graph.metadata()),
      own_memory_(context_->memory.charge(check_graphs(graph, context_->limits), "the constants")),
      cache_(lay_out_cache(graph, cache_capacity)),
      inputs_(describe_ports(graph, graph.inputs())),
      outputs_(describe_ports(graph, graph.outputs())),
      seed_state_(find_seed_state(graph)),
      initial_state_(GraphEditor(graph).expose_states()),
      is_fixed_(std::ranges::all_of(inputs_, is_static)),
      main_(std::make_unique<Block>(
          std::make_shared<const Graph>(std::move(graph)),
          Role{.standing = {true, is_fixed_}, .expected = input_dims(inputs_)})) {}

void ModelImpl::check_input(size_t index, DataType type, const Shape& shape) const {
  const PortInfo& port = inputs_[index];
  if (type != port.info.type || !shape.is_static() || !shape.is_compatible_with(port.info.shape)) {
    throw InvalidArgument(fmt::format("input {} ({}) is {} {}, but the model takes {} {}", index,
                                      quote(port.name), to_string(type), to_string(shape),
                                      to_string(port.info.type), to_string(port.info.shape)));
  }
}

Tensor ModelImpl::checked_input(size_t index, const Tensor& input) const {
  const PortInfo& port = inputs_[index];
  if (!input)
    throw InvalidArgument(fmt::format("input {} ({}) is missing", index, quote(port.name)));
  check_input(index, input.type(), input.shape());
  const Quantization& given = input.info().quantization;
  if (given && port.info.quantization && given != port.info.quantization) {
    throw InvalidArgument(fmt::format("input {} ({}) has {}, but the model takes {}", index,
                                      quote(port.name), to_string(given),
                                      to_string(port.info.quantization)));
  }
  return Tensor::borrow(port.info.with_shape(input.shape()), input.data());
}

std::vector<Shape> ModelImpl::completed(std::span<const Shape> shapes) const {
  if (!shapes.empty() && shapes.size() != inputs().size()) {
    throw InvalidArgument(
        fmt::format("{} shapes were given for {} inputs", shapes.size(), inputs().size()));
  }
  std::vector<Shape> chosen;
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const PortInfo& port = inputs_[index];
    Shape& shape = chosen.emplace_back(index < shapes.size() ? shapes[index] : port.usual_shape);
    if (const size_t entry = index - inputs().size(); entry < cache_.entries.size()) {
      // As in a first run.
      if (const auto axis = cache_.entries[entry].position_axis) shape[*axis] = 0;
      if (const auto axis = cache_.entries[entry].batch_axis; axis && chosen[0].rank() > 0)
        shape[*axis] = chosen[0][0];
    }
    if (!shape.is_ranked()) {
      throw InvalidArgument(
          fmt::format("the model gives input {} no rank; state its shape", quote(port.name)));
    }
    check_input(index, port.info.type, shape);
  }
  return chosen;
}

std::vector<Shape> ModelImpl::output_shapes(std::span<const Shape> shapes) {
  const std::vector<Shape> chosen = completed(shapes);
  try {
    const Graph rest = preview(chosen).rest;
    std::vector<Shape> found;
    for (const Port& port : rest.outputs().first(outputs().size()))
      found.push_back(rest.info(port.tensor).shape);
    return found;
  } catch (const InvalidModel&) {
    blame_shapes(chosen);
  }
}

Report ModelImpl::explain(std::span<const Shape> shapes) {
  const std::vector<Shape> chosen = completed(shapes);
  try {
    const Preview planned = preview(chosen);
    std::vector<Report> opening;
    if (planned.opening) opening.push_back(report_plan(*planned.opening, *context_));
    return combine_reports(opening, look_ahead(planned.rest, *context_), *context_);
  } catch (const InvalidModel&) {
    blame_shapes(chosen);
  }
}

void ModelImpl::require_runnable() {
  if (!verdict().blockers.empty()) throw UnsupportedModel(verdict().blockers);
}

std::optional<std::vector<Shape>> ModelImpl::valid_shapes() {
  std::vector<Shape> shapes = verdict().valid_shapes;
  if (shapes.size() != inputs_.size()) return std::nullopt;
  shapes.resize(inputs().size());
  return shapes;
}

void ModelImpl::blame_shapes(std::span<const Shape> shapes) {
  if (is_fixed_) throw;
  // The culprit is a name whose axes, once they are as in a shape that fits, let the rest fit too.
  constexpr size_t kMostSuspects = 8;
  const std::vector<Shape>& valid = verdict().valid_shapes;
  const std::vector<std::optional<Dims>> dims = input_dims(inputs_);
  std::map<uint32_t, std::vector<Shape>> amended;
  for (size_t input = 0; input < valid.size(); ++input) {
    for (size_t axis = 0; axis < valid[input].rank(); ++axis) {
      const uint32_t name = (*dims[input])[axis].name();
      if (shapes[input][axis] != valid[input][axis] &&
          (amended.size() < kMostSuspects || amended.contains(name)))
        amended.try_emplace(name, shapes.begin(), shapes.end()).first->second[input][axis] =
            valid[input][axis];
    }
  }
  std::optional<Dim> culprit;
  if (!amended.empty() && !takes(shapes)) {
    for (const auto& [name, others] : amended) {
      if (!culprit && takes(others)) culprit = Dim::named(name);
    }
  }
  try {
    throw;
  } catch (const InvalidModel& cause) {
    throw InvalidArgument(fmt::format("{}, which the model does not take: {}",
                                      describe_free_axes(inputs_, shapes, culprit), cause.what()));
  }
}

bool ModelImpl::forget_plans() {
  main_->forget();
  return context_->plans.forget();
}

Preview ModelImpl::preview(std::span<const Shape> shapes) {
  std::vector<TensorInfo> infos;
  for (const PortInfo& port : inputs_) infos.push_back(port.info.with_shape(shapes[infos.size()]));
  for (const Tensor& state : initial_state_) infos.push_back(state.info());
  return {*main_, infos, *context_};
}

bool ModelImpl::takes(std::span<const Shape> shapes) {
  try {
    preview(shapes);
    return true;
  } catch (const InvalidModel&) {
    return false;
  } catch (const LimitExceeded&) {
    return false;
  }
}

std::string ModelImpl::blockers_at(std::span<const Shape> shapes) {
  const Preview planned = preview(shapes);
  // A requirement is checked for the whole model at once, so that no run fails it halfway.
  const std::vector<LayerReport> later = context_->require.empty()
                                             ? unknown_operators(planned.rest, *context_)
                                             : look_ahead(planned.rest, *context_);
  if (!planned.opening) return describe_blockers({}, later, *context_);
  return later.empty()
             ? planned.opening->blockers
             : describe_blockers(*describe(*planned.opening, *context_), later, *context_);
}

ModelImpl::Verdict ModelImpl::try_out() {
  Verdict found;
  for (const std::vector<Shape>& shapes : trial_shapes(inputs_)) {
    if (!is_fixed_ && !takes(shapes)) continue;
    // A backend may refuse just these extents, so only a refusal of all counts.
    std::string blockers = blockers_at(shapes);
    if (found.valid_shapes.empty() || blockers.empty()) found = {std::move(blockers), shapes};
    if (found.blockers.empty()) break;
  }
  if (is_fixed_ || !found.valid_shapes.empty()) return found;
  return {describe_blockers({}, unknown_operators(*main_->graph(), *context_), *context_)};
}

const ModelImpl::Verdict& ModelImpl::verdict() {
  const std::scoped_lock lock(mutex_);
  if (!verdict_) verdict_ = try_out();
  return *verdict_;
}

}  // namespace lamina
