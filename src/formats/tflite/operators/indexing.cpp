#include "lamina/layers/indexing.h"

#include <algorithm>
#include <cmath>

#include "core/checked.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/movement.h"
#include "layers/extents.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

/// The layers take no 16-bit indices.
Value indices(Site& site, size_t slot) {
  const bool is_narrow = site.info(slot).type == DataType::Int16;
  return is_narrow ? cast(site.in(slot), DataType::Int32) : site.in(slot);
}

Values translate_gather(Site& site) {
  return {add_layer(Gather{site.option("axis"), site.option("batch_dims")},
                    {site.in(0), indices(site, 1)})};
}

Values gather_nd(Site& site) { return {add_layer(GatherNd{}, {site.in(0), indices(site, 1)})}; }

/// Only the rows that are looked up become floats, since the table is often most of the model.
Values embedding_lookup(Site& site) {
  const auto look_up = [&](Value table) { return gather(table, site.in(0), 0); };
  const DataType type = site.output().type;
  if (const std::optional<Codes> codes = packed_codes(site, 1); codes && is_float(type))
    return {cast(codes->gathered(site.in(0), 0), type)};
  const TensorInfo stored = site.info(1);
  if (!is_float(type) || !stored.is_quantized()) return {cast(look_up(site.in(1)), type)};
  const Value table = hybrid_weights(site.in(1));
  const Quantization& quantization = stored.quantization;
  if (!quantization.is_per_axis()) return {add_layer(Dequantize{type}, {look_up(table)})};
  if (quantization.axis() != 0) refuse("its table has {}", to_string(quantization));

  Shape column;
  column.push_back(std::ssize(quantization.scales()));
  while (column.rank() < stored.shape.rank()) column.push_back(1);
  const auto for_each_row = [&](const Tensor& values) {
    return cast(look_up(constant(site.graph(), values)), type);
  };
  const Value rows = cast(look_up(add_layer(Bitcast{table.type()}, {table})), type);
  const auto is_zero = [](int32_t zero_point) { return zero_point == 0; };
  const Value centered = std::ranges::all_of(quantization.zero_points(), is_zero)
                             ? rows
                             : rows - for_each_row(Tensor::of(column, quantization.zero_points()));
  return {centered * for_each_row(Tensor::of(column, quantization.scales()))};
}

Values one_hot(Site& site) {
  return {add_layer(OneHot{site.integer(1), site.option("axis")},
                    {site.in(0), stored_input(site, 2), stored_input(site, 3)})};
}

Values translate_where(Site& site) {
  const Values found = add_multi(NonZero{}, {site.in(0)});
  return {first_rows(site.op().type, found[0], found[1])};
}

Values unique(Site& site) {
  site.shape(0, 1, 1);
  const Values found = add_multi(Unique{false, site.output(1).type}, {site.in(0)});
  return {first_rows(site.op().type, found[0], found[4]), found[2]};
}

Values reverse_sequence(Site& site) {
  const Value x = site.in(0);
  const int32_t time = x.axis(site.option("seq_dim"));
  const int32_t batch = x.axis(site.option("batch_dim"));
  if (time == batch) invalid("seq_dim and batch_dim are both {}", time);
  return {reverse_sequences(x, indices(site, 1), time, batch)};
}

Values shape_of(Site& site) { return {add_layer(ShapeOf{site.output().type}, {site.in(0)})}; }

Values rank(Site& site) { return {add_layer(Rank{}, {site.in(0)})}; }

Values broadcast_args(Site& site) {
  const Shape shape = broadcast(Shape(site.integers(0)), Shape(site.integers(1)));
  const Tensor result = Tensor::of({static_cast<int64_t>(shape.rank())}, shape.extents());
  return {constant(site.graph(), result.converted(site.output().type))};
}

Values fill(Site& site) { return {add_layer(Fill{site.integers(0)}, {site.in(1)})}; }

Values zeros_like(Site& site) {
  const Value zero = scalar(site.graph(), site.output().type, 0, site.output().quantization);
  return {add_layer(Fill{site.in(0).shape()}, {zero})};
}

Values range(Site& site) {
  const double start = site.real(0);
  const double limit = site.real(1);
  const double step = site.real(2);
  // Rounding decides whether the last step is taken, so it has to be LiteRT's.
  const double steps = site.info(0).type == DataType::Float32
                           ? static_cast<float>(limit - start) / static_cast<float>(step)
                           : (limit - start) / step;
  if (steps >= 0 && steps <= INT32_MAX) {
    return {site.compute(Range{static_cast<int64_t>(std::ceil(steps))}, {site.in(0), site.in(2)})};
  }
  invalid("steps of {} do not lead from {} to {}", step, start, limit);
}

constexpr Translator kIndexingTranslators[] = {
    {"BROADCAST_ARGS", broadcast_args, {.values = {0, 1}}},
    {"EMBEDDING_LOOKUP", embedding_lookup},
    {"FILL", fill, {.values = {0}, .lists_extents = true}},
    {"GATHER", translate_gather},
    {"GATHER_ND", gather_nd},
    {"ONE_HOT", one_hot, {.values = {1}}},
    {"RANGE", range, {.values = {0, 1, 2}}},
    {"RANK", rank},
    {"REVERSE_SEQUENCE", reverse_sequence},
    {"SHAPE", shape_of},
    {"UNIQUE", unique},
    {"WHERE", translate_where},
    {"ZEROS_LIKE", zeros_like, {.extents = Extents::All}},
};

}  // namespace

std::span<const Translator> indexing_translators() { return kIndexingTranslators; }

}  // namespace lamina::tflite
