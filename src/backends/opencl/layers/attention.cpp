#include "lamina/layers/attention.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "opencl/layers/table.h"

namespace lamina::opencl {
namespace {

constexpr size_t kMaskSlot = 3;
constexpr size_t kLengthsSlot = 4;

/// Along one of the output's axes; 0 where the mask is broadcast or absent.
int64_t mask_stride(const Operation& operation, size_t axis) {
  if (!operation.has_input(kMaskSlot)) return 0;
  const Shape& mask = operation.input(kMaskSlot).shape;
  const size_t own = axis + mask.rank() - operation.output().shape.rank();
  return own < mask.rank() && mask[own] != 1 ? stride_of(mask, own) : 0;
}

/// Large work-groups read the keys less often, but only small ones fit every device.
std::vector<Variant> variants_of(const AttentionArguments& attention, int64_t heads,
                                 const Builder& builder) {
  const int spans = divide_rounding_up(attention.width, 4 * kAttentionTeam);
  const std::string alignment = aligned_macro(4, std::gcd(attention.depth, attention.width));
  std::vector<Variant> variants;
  for (const int teams : {8, 4, 2}) {
    const int queries = teams * kAttentionQueries;
    const auto group = static_cast<size_t>(teams) * kAttentionTeam;
    // The staged keys, and for each team a run's weights and its members' results.
    const size_t local_bytes = (9U << 10U) + (static_cast<size_t>(teams) * 1312);
    const bool suits =
        queries < 2 * attention.queries && local_bytes <= builder.device().local_bytes;
    if (!suits && teams > 2) continue;
    variants.push_back(
        {{"attention", size_of(builder.operation().output().type),
          fmt::format(" -DTEAMS={} -DSPANS={}{}", teams, spans, alignment)},
         static_cast<size_t>(heads * divide_rounding_up(attention.queries, queries)) * group,
         group});
  }
  return variants;
}

void lower_attention(Builder& builder) {
  const Operation& operation = builder.operation();
  const auto& layer = operation.as<Attention>();
  const Shape& output = operation.output().shape;
  const Shape& key = operation.input(1).shape;
  const size_t rows = output.rank() - 2;
  const int64_t heads = output.elements(0, rows);
  Walk mask_heads;
  for (size_t axis = 0; axis < rows; ++axis)
    mask_heads.loop(output[axis], {mask_stride(operation, axis)});
  const AttentionArguments arguments{
      .queries = static_cast<int>(output[rows]),
      .keys = static_cast<int>(key[rows]),
      .depth = static_cast<int>(key.back()),
      .width = static_cast<int>(output.back()),
      .sharing = static_cast<int>(heads / key.elements(0, rows)),
      .scale = layer.scale,
      .causal = layer.causal ? 1 : 0,
      .window = static_cast<int>(std::min<int64_t>(layer.window, std::max<int64_t>(key[rows], 1))),
      .softcap = layer.softcap,
      .zeroes_nan = layer.zeroes_nan ? 1 : 0,
      .mask_heads = loops_of(mask_heads),
      .mask_query_stride = static_cast<int>(mask_stride(operation, rows)),
      .mask_key_stride = static_cast<int>(mask_stride(operation, rows + 1))};
  builder.launch(variants_of(arguments, heads, builder), arguments,
                 {builder.output(), builder.input(0), builder.input(1), builder.input(2),
                  builder.input(kMaskSlot)});
}

/// A kernel has no way to fail the run for a length that is out of range.
std::optional<Refusal> has_no_lengths(const Operation& operation) {
  if (!operation.has_input(kLengthsSlot)) return std::nullopt;
  return Refusal{"input", input(kLengthsSlot).name(), "present", {"no lengths"}};
}

/// Their work-items must be counted in 32 bits.
std::optional<Refusal> has_few_queries(const Operation& operation) {
  constexpr int64_t kMostQueries = (int64_t{1} << 30) / kSmallestGroup;
  const Shape& query = operation.input(0).shape;
  if (!query.is_static() || query.elements(0, query.rank() - 1) <= kMostQueries)
    return std::nullopt;
  return Refusal{"size",
                 input(0).name(),
                 "of shape " + to_string(query),
                 {"up to " + std::to_string(kMostQueries) + " queries"}};
}

}  // namespace

void add_attention_layers(LayerTable& table) {
  table.add<Attention>(
      takes_floats() + std::vector<Rule>{has_no_lengths, has_few_queries,
                                         extent_at_most(input(0), -1, kLargestHead),
                                         extent_at_most(input(2), -1, kLargestHead)},
      lower_attention);
}

}  // namespace lamina::opencl
