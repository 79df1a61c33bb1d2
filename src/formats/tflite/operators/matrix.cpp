#include "lamina/layers/matrix.h"

#include "core/checked.h"
#include "lamina/layers/conversion.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

bool is_worth_quantizing_by_row(const TensorInfo& weights, int32_t depth) {
  return is_8_bit(weights.type) &&
         gains_from_quantizing(weights.shape[depth], weights.shape[1 - depth]);
}

/// Input 1 as codes with blocks along `depth`, if the data are float32 and it is a matrix that is
/// better kept so.
std::optional<Codes> hybrid_codes(Site& site, int32_t depth) {
  const Value stored = site.in(1);
  const TensorInfo info = stored.info();
  if (site.info(0).type != DataType::Float32 || stored.rank() != 2 ||
      !(are_large_weights(info) || is_worth_quantizing_by_row(info, depth)))
    return std::nullopt;
  std::optional<Codes> codes = packed_codes(site, 1);
  if (codes && stored.axis(codes->coding.axis) == depth) return codes;
  const Quantization& quantization = info.quantization;
  if (!stored.is_constant() || !is_8_bit(info.type) || !quantization ||
      (quantization.is_per_axis() && std::cmp_equal(quantization.axis(), depth)))
    return std::nullopt;
  const Value labelled = hybrid_weights(stored);
  return Codes::of_channels(codes ? codes->codes : add_layer(Bitcast{labelled.type()}, {labelled}),
                            depth, quantization.scales(), quantization.zero_points(),
                            [&](const Tensor& values) { return constant(site.graph(), values); });
}

Value hybrid_product(const Codes& weights, Value input, Value bias) {
  const bool by_row =
      weights.coding.block == 0 &&
      is_worth_quantizing_by_row(weights.codes.info(), weights.codes.axis(weights.coding.axis));
  return weights.product(
      input, bias, by_row ? InputQuantization::ByRow : by_block_if_possible(weights.coding.block));
}

/// A quantised layer's output has its input's type, but the file's may have another. The product
/// is then taken in 16 bits, which hold the codes of both, so that it is still rounded only once.
Value compute_product(Site& site, Layer layer, Values inputs) {
  const TensorInfo input = inputs[0].info();
  const TensorInfo& output = site.output();
  const auto is_narrow = [](const TensorInfo& info) {
    return info.is_quantized() && (is_8_bit(info.type) || info.type == DataType::Int16);
  };
  if (input.type == output.type || !is_narrow(input) || !is_narrow(output))
    return site.compute(std::move(layer), inputs);
  const auto held_as = [](Value x, DataType type) {
    return x.type() == type ? x : add_layer(Quantize{type, x.info().quantization}, {x});
  };
  inputs[0] = held_as(inputs[0], DataType::Int16);
  return held_as(site.compute(std::move(layer), inputs), output.type);
}

Values fully_connected(Site& site) {
  Value input = site.in(0);
  if (!site.flag("keep_num_dims")) input = as_rows(input, site.shape(1, 2, 2).back());
  Value bias = weight(site, 2);
  if (bias.is_present() && site.shape(2).rank() != 1) bias = reshape(bias, {-1});
  if (const std::optional<Codes> codes = hybrid_codes(site, 1))
    return {activated(site, hybrid_product(*codes, input, bias))};
  return {activated(site, compute_product(site, FullyConnected{}, {input, weight(site, 1), bias}))};
}

/// The exact sums of two int8 factors.
Value accumulate(Site& site) {
  Values inputs(4);
  for (const size_t slot : {0, 1}) {
    const TensorInfo info = site.info(slot);
    if (info.quantization.is_per_axis()) refuse("input {} has more than one scale", slot);
    inputs[slot] = add_layer(Bitcast{info.type}, {site.in(slot)});
    if (site.flag(slot == 0 ? "adj_x" : "adj_y")) {
      inputs[slot] = move_axis(inputs[slot], -1, -2);
    }
    inputs[slot + 2] = scalar(site.graph(), info.type, info.quantization.zero_point());
  }
  return add_layer(MatMulInteger{}, inputs);
}

/// The options speak of adjoints, which for real numbers are transposes.
Values batch_matmul(Site& site) {
  if (site.info(0).type == DataType::Int8 && site.output().type == DataType::Int32) {
    return {accumulate(site)};
  }
  if (const std::optional<Codes> codes = hybrid_codes(site, site.flag("adj_y") ? 1 : 0)) {
    const Value input = site.flag("adj_x") ? move_axis(site.in(0), -1, -2) : site.in(0);
    return {hybrid_product(*codes, input, {})};
  }
  return {compute_product(site, BatchMatMul{site.flag("adj_x"), site.flag("adj_y")},
                          {site.in(0), weight(site, 1)})};
}

constexpr Translator kMatrixTranslators[] = {
    {"BATCH_MATMUL", batch_matmul},
    {"FULLY_CONNECTED", fully_connected, {.extents = Extents::Channels}},
};

}  // namespace

std::span<const Translator> matrix_translators() { return kMatrixTranslators; }

}  // namespace lamina::tflite
