// Which convolutions and matrix products CpuAcc accepts.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "cpu/chain/assembler.h"
#include "cpu/chain/matmul.h"
#include "cpu/kernels.h"
#include "lamina/layers/convolution.h"
#include "lamina/layers/matrix.h"
#include "numerics/dynamic_range.h"

namespace lamina::cpu {
namespace {

using Make = std::unique_ptr<Workload> (*)(KernelContext&, InstructionSet);

/// Padding is written out in scratch, and a transposed convolution keeps a product for each cell of
/// its stride. These limits on height times width bound both, far above what models use.
constexpr int64_t kMostDilation = int64_t{1} << 16;
constexpr int64_t kMostBorder = int64_t{1} << 20;
constexpr int64_t kMostPhases = int64_t{1} << 12;

template <class Windowed>
Rule area_at_most(const char* field, Size2 Windowed::* member, int64_t limit) {
  return [=](const Operation& operation) -> std::optional<Refusal> {
    const Size2 size = operation.as<Windowed>().*member;
    if (int64_t{size[0]} * size[1] <= limit) return std::nullopt;
    return Refusal{"field",
                   field,
                   fmt::format("[{}, {}]", size[0], size[1]),
                   {fmt::format("a height times width of at most {}", limit)}};
  };
}

/// The cells along one axis that scratch may hold and no tensor does: padding, or a window's gaps.
template <class Windowed>
int64_t border(const Operation& operation, size_t axis) {
  const auto& layer = operation.as<Windowed>();
  const int64_t size = layer.dilations[axis] == 1 ? 1 : operation.input(1).shape[axis + 1];
  if (size == kUnknown) return kUnknown;
  const int64_t pads =
      std::abs(int64_t{layer.pad_before[axis]}) + std::abs(int64_t{layer.pad_after[axis]});
  return std::max(pads, ((size - 1) * layer.dilations[axis]) + 1);
}

template <class Windowed>
std::optional<Refusal> has_small_border(const Operation& operation) {
  if (operation.as<Windowed>().layout != Layout::ChannelsLast) return std::nullopt;
  const Shape size{border<Windowed>(operation, 0), border<Windowed>(operation, 1)};
  if (size.is_static() && size[0] <= kMostBorder / size[1]) return std::nullopt;
  return Refusal{"window",
                 "the padding or the dilated window",
                 to_string(size),
                 {fmt::format("a known height times width of at most {}", kMostBorder)}};
}

template <class Windowed>
std::vector<Rule> window_rules() {
  return {field_in("layout", {"ChannelsLast"}),
          area_at_most("dilations", &Windowed::dilations, kMostDilation),
          has_small_border<Windowed>};
}

/// A tile takes up to eight codes of a block at once.
std::optional<Refusal> has_whole_steps(const Operation& operation) {
  const int32_t block = operation.as<CompressedFullyConnected>().block;
  if (block % 8 == 0) return std::nullopt;
  return Refusal{"field", "block", std::to_string(block), {"a multiple of 8"}};
}

std::optional<Refusal> has_exact_sums(const Operation& operation) {
  const auto* dense = operation.layer().get_if<CompressedFullyConnected>();
  if (dense != nullptr && dense->input_quantization != InputQuantization::ByTensor)
    return std::nullopt;
  const Shape& weights = operation.input(1).shape;
  const int64_t terms =
      dense != nullptr ? weights[dense->inputs_major ? 0 : 1] : weights.elements(1, 4);
  if (terms != kUnknown && terms <= kMostDynamicTerms) return std::nullopt;
  return Refusal{"depth",
                 "the number of products in a sum",
                 terms == kUnknown ? "unknown" : std::to_string(terms),
                 {fmt::format("at most {}", kMostDynamicTerms)}};
}

template <class Layer>
void add_compressed(KernelTable& table, InstructionSet set, const char* name,
                    std::vector<Rule> rules) {
  rules.insert(rules.end(), {is_constant(input(1)), is_constant(input(3)), is_constant(input(4)),
                             has_exact_sums});
  table.add<Layer>(name, std::move(rules),
                   [=](KernelContext& context) { return make_filter(context, set); });
}

/// A float32 row and an 8-bit row, which share `rules`.
template <class Layer>
void add_float_and_8_bit(KernelTable& table, InstructionSet set, const std::string& name, Make make,
                         const std::vector<Rule>& rules) {
  const auto add = [&](const char* type, std::vector<Rule> own) {
    own.insert(own.end(), rules.begin(), rules.end());
    table.add<Layer>(fmt::format("{} {}", name, type), std::move(own),
                     [=](KernelContext& context) { return make(context, set); });
  };
  const std::vector bytes{DataType::Int8, DataType::UInt8};
  add("float32", {type_in(input(0), {DataType::Float32}), same_type(input(0), input(1))});
  add("8-bit",
      {type_in(input(0), bytes), is_quantized(input(0)), is_per_tensor(input(0)),
       type_in(input(1), bytes), type_in(input(2), {DataType::Int32}), is_per_tensor(output(0))});
}

}  // namespace

void add_product_kernels(KernelTable& table, InstructionSet set) {
  add_float_and_8_bit<Convolution2d>(table, set, "convolution", make_filter,
                                     window_rules<Convolution2d>());
  add_float_and_8_bit<DepthwiseConvolution2d>(table, set, "depthwise", make_filter,
                                              window_rules<DepthwiseConvolution2d>());
  std::vector<Rule> transposed = window_rules<TransposeConvolution2d>();
  transposed.push_back(area_at_most("strides", &TransposeConvolution2d::strides, kMostPhases));
  add_float_and_8_bit<TransposeConvolution2d>(table, set, "transposed", make_filter, transposed);
  add_float_and_8_bit<FullyConnected>(table, set, "fully connected", make_filter, {});
  add_float_and_8_bit<BatchMatMul>(
      table, set, "matmul", make_matmul,
      {field_in("adjoint_a", {"false"}), field_in("adjoint_b", {"false"})});
  add_compressed<CompressedFullyConnected>(table, set, "compressed fully connected",
                                           {has_whole_steps});
  add_compressed<CompressedConvolution2d>(table, set, "compressed convolution",
                                          window_rules<CompressedConvolution2d>());
  table.add<MatMulInteger>("matmul integer", {},
                           [=](KernelContext& context) { return make_matmul(context, set); });
}

}  // namespace lamina::cpu
