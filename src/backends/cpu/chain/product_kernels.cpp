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
#include "layers/convolution_axes.h"
#include "numerics/dynamic_range.h"

namespace lamina::cpu {
namespace {

using Make = std::unique_ptr<Workload> (*)(KernelContext&, InstructionSet);

/// Padding is written out in scratch, and a transposed convolution keeps a product for each cell of
/// its stride. These limits on the product over all axes bound both, far above what models use.
constexpr int64_t kMostDilation = int64_t{1} << 16;
constexpr int64_t kMostBorder = int64_t{1} << 20;
constexpr int64_t kMostPhases = int64_t{1} << 12;

/// Nothing if the extents are known, and their product is at most `limit`.
std::optional<Refusal> has_cells_at_most(const char* rule, const char* what, const Shape& size,
                                         int64_t limit) {
  int64_t room = limit;
  for (const int64_t extent : size)
    room = extent == kUnknown ? 0 : room / std::max<int64_t>(extent, 1);
  if (room > 0) return std::nullopt;
  return Refusal{
      rule,
      what,
      to_string(size),
      {fmt::format("a {}{}height times width of at most {}", size.is_static() ? "" : "known ",
                   size.rank() == 3 ? "depth times " : "", limit)}};
}

template <class Windowed, class Size>
Rule area_at_most(const char* field, Size Windowed::* member, int64_t limit) {
  return [=](const Operation& operation) {
    Shape size;
    for (const int32_t extent : operation.as<Windowed>().*member) size.push_back(extent);
    return has_cells_at_most("field", field, size, limit);
  };
}

/// The cells along one axis that scratch may hold and no tensor does: padding, or a window's gaps.
template <class Windowed>
int64_t border(const Operation& operation, size_t axis) {
  const auto& layer = operation.as<Windowed>();
  const int64_t size = layer.dilations[axis] == 1
                           ? 1
                           : operation.input(1).shape[weight_axes(layer).first_tap + axis];
  if (size == kUnknown) return kUnknown;
  const int64_t pads =
      std::abs(int64_t{layer.pad_before[axis]}) + std::abs(int64_t{layer.pad_after[axis]});
  return std::max(pads, ((size - 1) * layer.dilations[axis]) + 1);
}

template <class Windowed>
std::optional<Refusal> has_small_border(const Operation& operation) {
  if (operation.as<Windowed>().layout != Layout::ChannelsLast) return std::nullopt;
  Shape size;
  for (size_t axis = 0; axis < operation.as<Windowed>().strides.size(); ++axis)
    size.push_back(border<Windowed>(operation, axis));
  return has_cells_at_most("window", "the padding or the dilated window", size, kMostBorder);
}

template <class Windowed>
std::vector<Rule> window_rules() {
  std::vector<Rule> rules{field_in("layout", {"ChannelsLast"}),
                          area_at_most("dilations", &Windowed::dilations, kMostDilation),
                          has_small_border<Windowed>};
  if constexpr (TransposedConvolution<Windowed>)
    rules.push_back(area_at_most("strides", &Windowed::strides, kMostPhases));
  return rules;
}

/// A tile takes up to eight codes of a block at once.
std::optional<Refusal> has_whole_steps(const Operation& operation) {
  const int32_t block = operation.as<CompressedFullyConnected>().block;
  if (block % 8 == 0) return std::nullopt;
  return Refusal{"field", "block", std::to_string(block), {"a multiple of 8"}};
}

std::optional<Refusal> has_exact_sums(const Operation& operation) {
  const auto* dense = operation.layer().get_if<CompressedFullyConnected>();
  if (dense != nullptr && !sums_whole_rows(dense->input_quantization)) return std::nullopt;
  const Shape& weights = operation.input(1).shape;
  const int64_t terms =
      dense != nullptr ? weights[dense->inputs_major ? 0 : 1] : weights.elements(1, 4);
  if (terms != kUnknown && terms <= kMostDynamicTerms) return std::nullopt;
  return Refusal{"depth",
                 "the number of products in a sum",
                 terms == kUnknown ? "unknown" : std::to_string(terms),
                 {fmt::format("at most {}", kMostDynamicTerms)}};
}

std::optional<Refusal> has_exact_float64_sums(const Operation& operation) {
  constexpr int64_t kMostTerms = int64_t{1} << 23;
  return extent_at_most(input(0), operation.as<BatchMatMul>().transpose_a ? -2 : -1,
                        kMostTerms)(operation);
}

template <class Layer>
void add_compressed(KernelTable& table, InstructionSet set, const char* name,
                    std::vector<Rule> rules) {
  rules.insert(rules.end(), {is_constant(input(1)), is_constant(input(3)), is_constant(input(4)),
                             has_exact_sums});
  table.add<Layer>(name, std::move(rules),
                   [=](KernelContext& context) { return make_filter(context, set); });
}

/// The rows of one layer, which share some rules.
struct ProductRows {
  KernelTable& table;
  InstructionSet set;
  const LayerType& layer;
  std::string name;
  Make make;
  std::vector<Rule> shared;

  void add(const char* type, std::vector<Rule> rules) const {
    rules.insert(rules.end(), shared.begin(), shared.end());
    table.add({&layer, fmt::format("{} {}", name, type), std::move(rules),
               [make = make, set = set](KernelContext& context) { return make(context, set); }});
  }

  void add_float_and_8_bit() const {
    const std::vector bytes{DataType::Int8, DataType::UInt8};
    add("float32", {type_in(input(0), {DataType::Float32}), same_type(input(0), input(1))});
    add("8-bit",
        {type_in(input(0), bytes), is_quantized(input(0)), is_per_tensor(input(0)),
         type_in(input(1), bytes), type_in(input(2), {DataType::Int32}), is_per_tensor(output(0))});
  }
};

template <class Layer>
void add_filter(KernelTable& table, InstructionSet set, const char* name, std::vector<Rule> rules) {
  const ProductRows rows{table, set, Layer::layer_type(), name, make_filter, std::move(rules)};
  rows.add_float_and_8_bit();
  rows.add("16-bit",
           {type_in(input(0), {DataType::Int16}), is_quantized(input(0)), is_per_tensor(input(0)),
            is_symmetric(input(0)), type_in(input(1), {DataType::Int8, DataType::UInt8}),
            is_per_tensor(output(0)), is_symmetric(output(0))});
  rows.add("int32", {type_in(input(0), {DataType::Int32}), is_not_quantized(input(0))});
}

template <class Windowed>
void add_convolution(KernelTable& table, InstructionSet set, const char* name) {
  add_filter<Windowed>(table, set, name, window_rules<Windowed>());
}

}  // namespace

void add_product_kernels(KernelTable& table, InstructionSet set) {
  add_convolution<Convolution2d>(table, set, "convolution");
  add_convolution<Convolution3d>(table, set, "convolution");
  add_convolution<DepthwiseConvolution2d>(table, set, "depthwise");
  add_convolution<TransposeConvolution2d>(table, set, "transposed");
  add_convolution<TransposeConvolution3d>(table, set, "transposed");
  add_filter<FullyConnected>(table, set, "fully connected", {});
  const ProductRows matmul{
      table,    set,         BatchMatMul::layer_type(),
      "matmul", make_matmul, {field_in("adjoint_a", {"false"}), field_in("adjoint_b", {"false"})}};
  matmul.add_float_and_8_bit();
  std::vector<Rule> wide{type_in(input(0), {DataType::Int16}), same_type(input(0), input(1)),
                         has_exact_float64_sums};
  for (const SlotRef slot : {input(0), input(1), output(0)})
    wide.insert(wide.end(), {is_quantized(slot), is_per_tensor(slot), is_symmetric(slot)});
  matmul.add("16-bit", std::move(wide));
  matmul.add("in place", {type_in(input(0), {DataType::Float64, DataType::Int32, DataType::Int64}),
                          is_not_quantized(input(0)), field_in("transpose_a", {"false"}),
                          field_in("transpose_b", {"false"})});
  add_compressed<CompressedFullyConnected>(table, set, "compressed fully connected",
                                           {has_whole_steps});
  add_compressed<CompressedConvolution2d>(table, set, "compressed convolution",
                                          window_rules<CompressedConvolution2d>());
  table.add<MatMulInteger>("matmul integer", {},
                           [=](KernelContext& context) { return make_matmul(context, set); });
}

}  // namespace lamina::cpu
