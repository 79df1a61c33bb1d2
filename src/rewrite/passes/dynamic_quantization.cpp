// A dynamically quantised product is written as
//   codes, scale, zero = DynamicQuantize(x)
//   y = Cast(product(codes - zero, weights - their zero)) * (scale * their scale)
// where the product is `MatMulInteger`, or a convolution of int32.

#include "graph/codes.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

enum DynamicOutput : uint8_t { kCodes, kScale, kZeroPoint };

/// The input of the `Cast` that computes `tensor`; else `kAbsent`.
TensorId before_cast(const Rewriter& graph, TensorId tensor) {
  const Node* node = graph.made_by<Cast>(tensor);
  return node != nullptr ? node->inputs[0] : kAbsent;
}

/// The input of the reshape that computes `tensor`; else `tensor`.
TensorId before_reshape(const Rewriter& graph, TensorId tensor) {
  const Node* node = graph.reshaped_by(tensor);
  return node != nullptr ? node->inputs[0] : tensor;
}

/// Whether a constant has one value, or one for each index along `axis` of what it is applied to.
bool varies_only_along(Value parameter, Value whole, int64_t axis) {
  if (!parameter.is_constant() || parameter.rank() > whole.rank()) return false;
  if (parameter.elements() == 1) return true;
  const int64_t own = whole.axis(axis) - (whole.rank() - parameter.rank());
  return own >= 0 && parameter.extent(own) == parameter.elements() &&
         whole.dim(axis) == parameter.elements();
}

template <class T>
std::vector<T> numbers_in(Value constant) {
  if (!constant.is_present()) return {};
  const std::vector<double> values = constant.reals();
  return {values.begin(), values.end()};
}

class DynamicProduct {
 public:
  DynamicProduct(Rewriter& graph, const Node& quantizer, Value sums, Value weight_scale)
      : graph_(graph), quantizer_(quantizer), sums_(sums), weight_scale_(weight_scale) {}

  /// What stands for the scaled sums; absent if they are not such a product.
  Value fused() {
    if (const Node* node = graph_.solely_made_by<MatMulInteger>(sums_.id())) return dense(*node);
    const TensorId image = before_reshape(graph_, sums_.id());
    const Node* node = graph_.readers(image) == 1 ? graph_.producer(image) : nullptr;
    const bool convolves = node != nullptr && (node->layer.is<Convolution2d>() ||
                                               node->layer.is<DepthwiseConvolution2d>());
    if (!convolves || input_of(*node, 2) != kAbsent || !graph_.is_constant(node->inputs[1]) ||
        !is_centred(before_reshape(graph_, node->inputs[0])))
      return {};
    const Value compressed = compressed_convolution(*node);
    return compressed.is_present() ? compressed : float_convolution(*node);
  }

 private:
  Value quantized(DynamicOutput output) { return graph_[quantizer_.outputs[output]]; }

  Codes channels(Value codes, int32_t axis, Value zero_points) {
    return Codes::of_channels(codes, axis, numbers_in<float>(weight_scale_),
                              numbers_in<int32_t>(zero_points),
                              [&](const Tensor& values) { return graph_.shared_constant(values); });
  }

  Value dense(const Node& node) {
    Value weights = graph_[node.inputs[1]];
    const Value zero_points = graph_[input_of(node, 3)];
    if (node.inputs[0] != quantizer_.outputs[kCodes] ||
        input_of(node, 2) != quantizer_.outputs[kZeroPoint] || !weights.is_constant() ||
        weights.rank() != 2 || weights.elements() == 0 ||
        (zero_points.is_present() && !zero_points.is_constant()) ||
        !varies_only_along(weight_scale_, sums_, -1))
      return {};
    // A language model's last product may read its table of embeddings through a transpose.
    const std::optional<Node> source = graph_.folded_from(weights.id());
    const bool is_transposed =
        source && source->layer.is<Transpose>() && !is_identity(permutation_of(source->layer));
    if (is_transposed) weights = graph_[source->inputs[0]];
    return channels(weights, is_transposed ? 1 : 0, zero_points)
        .product(graph_[quantizer_.inputs[0]], {}, InputQuantization::ByTensor);
  }

  bool is_centred(TensorId tensor) const {
    const std::optional<Pair> difference = graph_.operands(tensor, BinaryOperation::Sub);
    return difference && graph_.info(tensor).type == DataType::Int32 &&
           before_cast(graph_, difference->first) == quantizer_.outputs[kCodes] &&
           before_cast(graph_, difference->second) == quantizer_.outputs[kZeroPoint];
  }

  /// The 8-bit codes and the zero points behind weights of int32, if they remember those.
  std::pair<Value, Value> stored_filter(Value weights) {
    std::optional<Node> source = graph_.folded_from(weights.id());
    if (source && source->layer.is<Reshape>()) source = graph_.folded_from(source->inputs[0]);
    Value zero_points;
    if (const std::optional<Pair> difference =
            source ? operands_of(*source, BinaryOperation::Sub) : std::nullopt) {
      zero_points = graph_[difference->second];
      source = graph_.folded_from(difference->first);
    }
    if (!source || !source->layer.is<Cast>()) return {};
    const Value codes = graph_[source->inputs[0]];
    if (!is_8_bit(codes.type()) || codes.info().is_quantized() || codes.rank() == 0 ||
        codes.elements() != weights.elements() || codes.extent(0) != weights.extent(0))
      return {};
    if (zero_points.is_present() && (!varies_only_along(zero_points, codes, 0) ||
                                     !fit_codes(numbers_in<int32_t>(zero_points), codes.type())))
      return {};
    return {codes, zero_points};
  }

  Value compressed_convolution(const Node& node) {
    const auto* plain = node.layer.get_if<Convolution2d>();
    const Value image = graph_[node.outputs[0]];
    if (plain == nullptr || plain->layout != Layout::ChannelsFirst || sums_.rank() < 2 ||
        sums_.dim(0) != image.dim(0) || sums_.dim(1) != image.dim(1) ||
        !varies_only_along(weight_scale_, sums_, 1))
      return {};
    const Value weights = graph_[node.inputs[1]];
    const auto [codes, zero_points] = stored_filter(weights);
    if (!codes.is_present()) return {};
    const int64_t outputs = weights.extent(0);
    const Codes filters = channels(reshape(codes, {outputs, -1}), 1, zero_points);
    Value zeros = filters.zero_points;
    if (!zeros.is_present() && filters.coding.zero_point != 0)
      zeros = filled(graph_.graph(), codes.type(), {outputs}, filters.coding.zero_point);
    const CompressedConvolution2d layer{plain->strides,    plain->dilations, plain->padding,
                                        plain->pad_before, plain->pad_after, plain->groups,
                                        plain->layout};
    const Value result =
        add_layer(layer, {reshape_as(graph_[quantizer_.inputs[0]], graph_.dims(node.inputs[0])),
                          reshape(codes, weights.shape()),
                          {},
                          reshape(filters.scales, {outputs}),
                          zeros.is_present() ? reshape(zeros, {outputs}) : zeros});
    return reshape_as(result, sums_.dims());
  }

  /// For depthwise filters and tiny ones. Float32 holds a sum of up to 258 such terms exactly.
  Value float_convolution(const Node& node) {
    const auto real = [](Value x) { return cast(x, DataType::Float32); };
    const Value centred = real(quantized(kCodes)) - real(quantized(kZeroPoint));
    const Value result = add_layer(node.layer, {reshape_as(centred, graph_.dims(node.inputs[0])),
                                                real(graph_[node.inputs[1]])});
    return reshape_as(result, sums_.dims()) * (quantized(kScale) * weight_scale_);
  }

  Rewriter& graph_;
  const Node& quantizer_;
  Value sums_;
  Value weight_scale_;
};

Value fuse_scaled_sums(Rewriter& graph, TensorId floats, TensorId factor) {
  const Node* conversion = graph.solely_made_by<Cast>(floats);
  std::optional<Pair> scales = graph.operands(factor, BinaryOperation::Mul);
  if (conversion == nullptr || !scales || !graph.is_float32(floats)) return {};
  if (graph.is_constant(scales->first)) std::swap(scales->first, scales->second);
  const Node* quantizer = graph.made_by<DynamicQuantize>(scales->first);
  const TensorId sums = conversion->inputs[0];
  if (quantizer == nullptr || quantizer->outputs[kScale] != scales->first ||
      graph.readers(sums) != 1)
    return {};
  return DynamicProduct(graph, *quantizer, graph[sums], graph[scales->second]).fused();
}

}  // namespace

Replacement fuse_dynamic_quantization(Rewriter& graph, const Node& node) {
  const std::optional<Pair> factors = operands_of(node, BinaryOperation::Mul);
  if (!factors) return std::nullopt;
  Value fused = fuse_scaled_sums(graph, factors->first, factors->second);
  if (!fused.is_present()) fused = fuse_scaled_sums(graph, factors->second, factors->first);
  return fused.is_present() ? replaced_by(fused) : std::nullopt;
}

}  // namespace lamina
