#include "lamina/layers/structural.h"

#include "conformance/generators.h"

namespace lamina::conformance {
namespace {

template <class Passing>
void pass_on(Draft& draft) {
  draft.add(Passing{}, {draft.input(draft.shape(), anything())});
}

void constant(Draft& draft) { draft.add(Constant{}, {draft.constant(draft.shape(), anything())}); }

/// The layer gives nothing, so what is checked is that its input stays as it was.
template <class Mapping>
void map(Draft& draft) {
  const TensorId input = draft.input(draft.shape(), anything());
  draft.add_multi(Mapping{}, {input});
  draft.expose(input);
}

void debug(Draft& draft) {
  draft.add(Debug{"probe", [](const std::string&, const Tensor&) {}},
            {draft.input(draft.shape(), anything())});
}

/// Nobody can know what these stand for, so only a refusal passes: a yes has no reference to match.
template <class Opaque>
void unknown_program(Draft& draft) {
  const TensorId input = draft.input(draft.shape());
  Opaque layer{"NoSuchOperator"};
  layer.outputs = {draft.info(input)};
  draft.add(layer, {input});
}

}  // namespace

void add_structural_generators(GeneratorTable& table) {
  table.add<Input>(kAll, pass_on<Input>, conversion_bound);
  table.add<Output>(kAll, pass_on<Output>, conversion_bound);
  table.add<Constant>(kAll, constant, conversion_bound);
  table.add<MemCopy>(kAll, pass_on<MemCopy>, conversion_bound);
  table.add<MemImport>(kAll, pass_on<MemImport>, conversion_bound);
  table.add<Map>(kAll, map<Map>, moved_bound);
  table.add<Unmap>(kAll, map<Unmap>, moved_bound);
  table.add<Debug>(kAll, debug, conversion_bound);
  table.add<StandIn>(kCommon, unknown_program<StandIn>, moved_bound);
  table.add<PreCompiled>(kCommon, unknown_program<PreCompiled>, moved_bound);
  table.add<Fused>(kCommon, unknown_program<Fused>, moved_bound);
}

}  // namespace lamina::conformance
