#include "runtime/model_impl.h"

#include <algorithm>

#include "core/checked.h"
#include "core/constant_keys.h"
#include "core/strings.h"
#include "graph/editor.h"
#include "graph/random_seed.h"
#include "plan/demands.h"

namespace lamina {
namespace {

/// The cache holds this many plans, and a few more for each stage of the longest run so far, so
/// that one run never evicts its own.
constexpr size_t kPlansKept = 16;
constexpr size_t kPlansKeptPerStage = 4;

std::vector<PortInfo> describe_ports(const Graph& graph, std::span<const Port> ports) {
  std::vector<PortInfo> infos;
  for (const Port& port : ports) {
    const TensorInfo& info = graph.info(port.tensor);
    infos.push_back({port.name, info.with_shape(info.shape), port.usual_shape});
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

Graph prepared(Graph graph, std::vector<Tensor>& initial_state) {
  initial_state = GraphEditor(graph).expose_states();
  return graph;
}

}  // namespace

ModelImpl::ModelImpl(Graph graph, std::unique_ptr<const PlanContext> context)
    : context_(std::move(context)),
      own_memory_(context_->memory.charge(check_graphs(graph, context_->limits), "the constants")),
      inputs_(describe_ports(graph, graph.inputs())),
      outputs_(describe_ports(graph, graph.outputs())),
      seed_state_(find_seed_state(graph)),
      main_(prepared(std::move(graph), initial_state_)),
      fixed_(main_.deciding_inputs.empty() &&
             std::ranges::all_of(
                 inputs_, [](const PortInfo& port) { return port.info.shape.is_static(); })) {}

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

void ModelImpl::make_key(std::string& key, const Program& program, std::span<const Tensor> inputs) {
  key.clear();
  append_key(key, program.id);
  for (const Tensor& input : inputs) append_key(key, input.info());
  for (const size_t index : program.deciding_inputs) append_key(key, inputs[index].bytes());
}

std::shared_ptr<const Plan> ModelImpl::plan(const Program& program, std::span<const Tensor> inputs,
                                            const std::string& key, size_t stage) {
  if (fixed_ && &program == &main_) return fixed_plan();
  if (auto found = find(key)) return found;
  std::vector<BoundInput> bound;
  for (const Tensor& input : inputs) bound.push_back({input.info().with_shape(input.shape())});
  for (const size_t index : program.deciding_inputs) {
    bound[index].value = ConstantData(inputs[index].clone());
  }
  return remember(key, plan_afresh(program, bound), stage);
}

std::shared_ptr<const Plan> ModelImpl::plan_for_shapes(std::span<const Shape> shapes) {
  if (!shapes.empty() && shapes.size() != inputs_.size()) {
    throw InvalidArgument(
        fmt::format("{} shapes were given for {} inputs", shapes.size(), inputs_.size()));
  }
  std::vector<BoundInput> bound;
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const PortInfo& port = inputs_[index];
    const Shape& shape = shapes.empty() ? port.usual_shape : shapes[index];
    if (!shape.is_ranked()) {
      throw InvalidArgument(
          fmt::format("the model gives input {} no rank; state its shape", quote(port.name)));
    }
    check_input(index, port.info.type, shape);
    bound.push_back({port.info.with_shape(shape)});
  }
  if (fixed_) return fixed_plan();
  for (const Tensor& state : initial_state_) bound.push_back({state.info()});

  // This is `make_key`'s key if no value decides anything, so a run finds the same plan.
  std::string key;
  append_key(key, main_.id);
  for (const BoundInput& input : bound) append_key(key, input.info);
  if (auto found = find(key)) return found;
  return remember(key, plan_afresh(main_, bound), 0);
}

Plan ModelImpl::plan_afresh(const Program& program, std::span<const BoundInput> inputs) {
  const auto attempt = [&] {
    return make_plan(program.graph, inputs, &program == &main_, *context_);
  };
  try {
    return attempt();
  } catch (const LimitExceeded&) {
    if (!forget_plans()) throw;
  }
  return attempt();
}

bool ModelImpl::forget_plans() {
  Recent forgotten;  // Destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  by_key_.clear();
  forgotten.swap(recent_);
  return !forgotten.empty();
}

std::shared_ptr<const Plan> ModelImpl::fixed_plan() {
  const std::scoped_lock lock(mutex_);
  if (fixed_plan_) return fixed_plan_;
  std::vector<BoundInput> bound;
  for (const Port& port : main_.graph.inputs()) bound.push_back({main_.graph.info(port.tensor)});
  Plan plan = make_plan(main_.graph, bound, true, *context_);
  // Nothing will be planned again, so whatever the plan does not use itself can go: above all the
  // weights as the file had them.
  plan.derived_constants.clear();
  fixed_plan_ = std::make_shared<const Plan>(std::move(plan));
  main_.graph = Graph();
  return fixed_plan_;
}

std::shared_ptr<const Plan> ModelImpl::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found->second);
  return found->second->second;
}

std::shared_ptr<const Plan> ModelImpl::remember(const std::string& key, Plan plan, size_t stage) {
  auto shared = std::make_shared<const Plan>(std::move(plan));
  // The entry moves into the list only once nothing can fail, and what it evicts moves here, to be
  // destroyed after the lock is released.
  Recent outside;
  outside.emplace_front(key, shared);
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = by_key_.emplace(outside.front().first, outside.begin());
  if (!is_new) return entry->second->second;
  recent_.splice(recent_.begin(), outside);
  most_stages_ = std::max(most_stages_, stage);
  if (recent_.size() > kPlansKept + (kPlansKeptPerStage * most_stages_)) {
    by_key_.erase(recent_.back().first);
    outside.splice(outside.begin(), recent_, std::prev(recent_.end()));
  }
  return shared;
}

}  // namespace lamina
