// Products whose weights or data let a backend do less arithmetic, and those that only seem to.

#include <cmath>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"
#include "lamina/backend/elements.h"
#include "lamina/layers/convolution.h"
#include "lamina/layers/matrix.h"

namespace lamina::conformance {
namespace {

/// A factor for each weight, by its output and its place in the sum.
using Shaping = std::function<double(int64_t output, int64_t term)>;

/// Powers of two from 2^-`spread` to 2^`spread`, or with `zeros` in eight of them zero.
std::vector<double> factors(Draft& draft, int64_t count, int spread, uint64_t zeros) {
  std::vector<double> result(static_cast<size_t>(count));
  for (double& factor : result)
    factor = draft.below(8) < zeros ? 0 : std::ldexp(1, draft.small(-spread, spread));
  return result;
}

Shaping any_zeros(Draft& draft, int64_t outputs, int64_t depth) {
  switch (draft.below(4)) {
    case 0:  // A band, as in a bank of filters.
      return [=, width = draft.between(1, depth / 4 + 1)](int64_t output, int64_t term) {
        return std::abs(term - output * depth / outputs) < width ? 1 : 0;
      };
    case 1:  // Whole channels.
      return [rows = factors(draft, outputs, 0, 3), columns = factors(draft, depth, 0, 4)](
                 int64_t output, int64_t term) {
        return rows[static_cast<size_t>(output)] * columns[static_cast<size_t>(term)];
      };
    default:
      return [&draft, kept = draft.pick({0.0, 0.05, 0.25, 0.25, 0.4})](int64_t, int64_t) {
        return draft.uniform(0, 1) < kept ? 1 : 0;
      };
  }
}

/// Sizes that differ as a folded batch normalisation makes them, and in ways that defeat a method
/// which takes all terms to be alike.
Shaping any_sizes(Draft& draft, int64_t outputs, const std::vector<double>& data_sizes) {
  const bool has_blocks = draft.one_in(5);
  const auto half = std::ssize(data_sizes) / 2;
  return [=, rows = factors(draft, outputs, draft.pick({0, 3, 30}), draft.below(2))](int64_t output,
                                                                                     int64_t term) {
    const double block = has_blocks && (term < half) == (output % 7 == 0) ? 0x1p-20 : 1;
    return block * rows[static_cast<size_t>(output)] / data_sizes[static_cast<size_t>(term)];
  };
}

/// A wide convolution or fully connected layer, whose weights `shape` makes.
template <class MakeShaping>
void wide_product(Draft& draft, bool is_rectified, int data_spread, const MakeShaping& shape) {
  const bool is_image = draft.flip();
  const int32_t side = is_image && draft.one_in(3) ? 3 : 1;
  const int64_t inputs =
      draft.pick({48, 49, 64, 100, 130}) * (side == 1 ? draft.by_size(1, 1, 7) : 1);
  const int64_t outputs = draft.pick({21, 96, 100, 128, 192, 200});
  const int64_t rows = draft.between(1, draft.by_size(5, 8, 11));
  const int64_t columns = draft.between(4, draft.by_size(7, 9, 13));
  TensorId x =
      draft.input(is_image ? Shape{1, rows, columns, inputs} : Shape{rows * columns, inputs},
                  {is_rectified ? -draft.real(1, 12) : -2, 2});
  std::vector<double> data_sizes = factors(draft, inputs, data_spread, 0);
  if (data_spread > 0) {
    const Tensor sizes = Tensor::of<double>({inputs}, data_sizes).converted(DataType::Float32);
    x = draft.add(ElementwiseBinary{BinaryOperation::Mul}, {x, draft.literal(sizes)});
  }
  if (is_rectified) x = draft.add(Activation{ActivationFunction::Relu}, {x});

  const int64_t depth = inputs * side * side;
  while (std::ssize(data_sizes) < depth)
    data_sizes.push_back(data_sizes[data_sizes.size() - static_cast<size_t>(inputs)]);
  const Shaping shaping = shape(outputs, data_sizes);
  const bool inputs_major = !is_image && draft.flip();
  Tensor weights({is_image       ? Shape{outputs, side, side, inputs}
                  : inputs_major ? Shape{depth, outputs}
                                 : Shape{outputs, depth}});
  for (int64_t i = 0; i < outputs * depth; ++i) {
    const double factor =
        inputs_major ? shaping(i % outputs, i / outputs) : shaping(i / depth, i % depth);
    weights.values<float>()[static_cast<size_t>(i)] =
        static_cast<float>(factor * draft.uniform(-0.2, 0.2));
  }
  std::vector<TensorId> operands{x, draft.literal(weights)};
  if (draft.flip()) operands.push_back(draft.constant({outputs}));
  if (!is_image) {
    x = draft.add(FullyConnected{inputs_major}, operands);
  } else {
    // A stride keeps Winograd's looser bound out of it.
    Window window = same_window(side, side == 3 ? 2 : 1);
    if (side == 3 && draft.flip()) window.dilations = {2, 4, 1};
    x = draft.add(windowed<Convolution2d>(window, Layout::ChannelsLast), operands);
  }
  if (draft.one_in(3)) x = draft.add(ElementwiseBinary{}, {x, draft.input(draft.shape_of(x))});
  if (draft.one_in(3)) draft.add(Activation{ActivationFunction::Relu}, {x});
}

void sparse_weights(Draft& draft) {
  wide_product(draft, draft.one_in(4), 0, [&](int64_t outputs, const std::vector<double>& terms) {
    return any_zeros(draft, outputs, std::ssize(terms));
  });
}

template <bool kIsRectified>
void uneven_weights(Draft& draft) {
  wide_product(draft, kIsRectified, draft.pick({0, 0, 0, 2, 12}),
               [&](int64_t outputs, const std::vector<double>& data_sizes) {
                 return any_sizes(draft, outputs, data_sizes);
               });
}

/// Weights in which some indices of `axis` hold only zeros.
TensorId with_dead_slices(Draft& draft, TensorId weights, size_t axis) {
  Tensor values = draft.value_of(weights).clone();
  const TensorInfo& info = values.info();
  const std::vector<double> alive = factors(draft, info.shape[axis], 0, draft.pick({0, 3, 6, 8}));
  const auto inner = static_cast<size_t>(info.shape.elements(axis + 1, 4));
  const auto run = static_cast<size_t>(info.shape.elements(info.quantization.axis() + 1, 4));
  const ElementWriter writer(info, values.data());
  for (size_t i = 0; i < info.elements(); ++i) {
    if (alive[i / inner % alive.size()] != 0) continue;
    const size_t channel = i / run % static_cast<size_t>(info.shape[info.quantization.axis()]);
    info.is_quantized() ? writer.set_integer(i, info.quantization.zero_point(channel))
                        : writer.set_real(i, 0);
  }
  return draft.literal(values);
}

/// Expands, may filter by channel, and projects.
void dead_channels(Draft& draft) {
  const auto filter = [&](const Layer& layer, TensorId x, const Shape& weights, size_t outputs,
                          size_t dead) {
    std::vector<TensorId> operands =
        with_weights(draft, x, weights, outputs, weights.elements() / weights[outputs]);
    if (draft.info(operands[1]).constant) operands[1] = with_dead_slices(draft, operands[1], dead);
    return draft.compute(layer, operands);
  };
  const auto activate = [&](TensorId x) {
    if (draft.flip()) return draft.add(Activation{ActivationFunction::Relu}, {x});
    return draft.flip()
               ? x
               : draft.compute(any_activation(draft, draft.any<ActivationFunction>()), {x});
  };
  const int64_t inputs = draft.extent(9);
  const int64_t channels = draft.between(12, 50);
  const int64_t side = draft.pick({1, 3});
  const Convolution2d mixing{.padding = Padding::Same};
  TensorId x = draft.input({1, draft.extent(5), draft.extent(6), inputs});
  x = activate(filter(mixing, x, {channels, 1, 1, inputs}, 0, 0));
  if (draft.flip())
    x = activate(
        filter(DepthwiseConvolution2d{.padding = Padding::Same}, x, {1, 3, 3, channels}, 3, 3));
  if (draft.one_in(8)) draft.expose(x);
  filter(mixing, x, {draft.extent(17), side, side, channels}, 0, 3);
}

}  // namespace

void add_shortcut_chains(GeneratorTable& table) {
  table.add_chain("sparse-weights", kFloat32, sparse_weights);
  table.add_chain("sparse-data", kFloat32, uneven_weights<true>);
  table.add_chain("uneven-weights", kFloat32, uneven_weights<false>);
  table.add_chain("dead-channels", kCommon, dead_channels);
}

}  // namespace lamina::conformance
