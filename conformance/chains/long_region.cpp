// As many layers in a row as a device compiles at once, where its faults may not show in a few.

#include "conformance/generators.h"
#include "conformance/layers/parts.h"
#include "lamina/layers/pooling.h"

namespace lamina::conformance {
namespace {

/// A layer that keeps its input's shape, and about the size of its values.
TensorId add_link(Draft& draft, TensorId tip, TensorId earlier) {
  using enum ActivationFunction;
  constexpr Layout kLayout = Layout::ChannelsLast;
  const int64_t channels = draft.shape_of(tip).back();
  switch (draft.below(10)) {
    case 0:
    case 1:
    case 2:
      return add_convolution(draft, tip, kLayout, same_window(draft.pick({1, 1, 3})), channels);
    case 3:
      return add_depthwise(draft, tip, kLayout, same_window(3));
    case 4:
      return add_fully_connected(draft, tip, channels);
    case 5:
      return draft.compute(ElementwiseBinary{BinaryOperation::Add}, {tip, earlier});
    case 6:
      return draft.compute(ElementwiseBinary{BinaryOperation::Mul},
                           {tip, draft.constant({channels}, {0.5, 1.5})});
    case 7:
      return draft.compute(Activation{draft.pick({Relu, LeakyRelu, Tanh}), 0.5F}, {tip});
    case 8:
      return draft.compute(
          ElementwiseUnary{draft.flip() ? UnaryOperation::Neg : UnaryOperation::Abs}, {tip});
    default:
      return draft.add(
          Pooling2d{.function = draft.pick({PoolingFunction::Max, PoolingFunction::Average}),
                    .window = {draft.small(1, 2), draft.small(1, 2)},
                    .padding = Padding::Same},
          {tip});
  }
}

void long_region(Draft& draft) {
  constexpr int kTries = 40;
  draft.be_ordinary();
  const Shape shape{1, draft.between(2, 4), draft.between(2, 5), draft.pick({4, 5, 8})};
  std::vector<TensorId> tensors{draft.input(shape)};
  const int64_t layers = draft.between(draft.by_size(2, 40, 64), draft.by_size(40, 64, 80));
  for (int refused = 0; std::ssize(tensors) <= layers && refused < kTries;) {
    const TensorId earlier =
        tensors[tensors.size() - 1 - draft.below(std::min<size_t>(tensors.size(), 6))];
    Draft longer = draft;
    const TensorId tip = add_link(longer, tensors.back(), earlier);
    if (!longer.is_last_layer_welcome()) {
      ++refused;
      continue;
    }
    draft = std::move(longer);
    tensors.push_back(tip);
    refused = 0;
  }
  if (tensors.size() == 1) add_link(draft, tensors[0], tensors[0]);
}

}  // namespace

void add_region_chains(GeneratorTable& table) {
  table.add_region("long-region", kCommon, long_region);
}

}  // namespace lamina::conformance
