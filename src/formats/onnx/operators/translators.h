#pragma once

// The table from operator to layers, a file for each family.

#include <span>

#include "onnx/operator.h"

namespace lamina::onnx {

using Translators = std::span<const Translator>;

Translators activation_translators();
Translators arithmetic_translators();
Translators attention_translators();
Translators block_quantization_translators();
Translators convolution_translators();
Translators creation_translators();
Translators dynamic_quantization_translators();
Translators einsum_translators();
Translators embedding_translators();
Translators forerunner_translators();
Translators fused_products_translators();
Translators group_query_translators();
Translators indexing_translators();
Translators linear_attention_translators();
Translators loss_translators();
Translators matrix_translators();
Translators movement_translators();
Translators multi_head_translators();
Translators normalization_translators();
Translators packing_translators();
Translators pooling_translators();
Translators quantization_translators();
Translators random_translators();
Translators recurrent_translators();
Translators reduction_translators();
Translators reshaping_translators();
Translators resize_translators();
Translators rotary_translators();
Translators sampling_translators();
Translators selection_translators();
Translators signal_translators();

inline constexpr Trait kWidens = Trait::Widens;
inline constexpr Trait kRandom = Trait::Random;
/// The default of ONNX Runtime's own normalisations.
inline constexpr float kMicrosoftEpsilon = 1e-12F;
inline constexpr std::string_view kConvAttributes =
    "auto_pad dilations group kernel_shape pads strides";

// Pieces that translators of other families build on.

/// Distinct axes of a tensor of `rank` axes, counted from the front.
Integers resolve_axes(Integers axes, int64_t rank);
/// MatMul's promotion of vectors to matrices, around a product of matrices.
Value promoted_product(Value a, Value b, const std::function<Value(Value, Value)>& multiply);
/// With weights [O, I / groups, ...] and the node's window attributes.
Value convolve(const Operator& op, Value x, Value weights, Value bias,
               const Quantization& output = {});

}  // namespace lamina::onnx
