#include "lamina/layers/indexing.h"

#include <cmath>

#include "core/checked.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/reduction.h"
#include "layers/extents.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

/// The layers take no 16-bit indices.
TensorId indices(Site& site, size_t slot) {
  const bool is_narrow = site.info(slot).type == DataType::Int16;
  return is_narrow ? cast(site, site.in(slot), DataType::Int32) : site.in(slot);
}

Tensors gather(Site& site) {
  return {site.add(Gather{site.option("axis"), site.option("batch_dims")},
                   {site.in(0), indices(site, 1)})};
}

Tensors gather_nd(Site& site) { return {site.add(GatherNd{}, {site.in(0), indices(site, 1)})}; }

/// Only the rows that are looked up become floats, since the table is often most of the model.
Tensors embedding_lookup(Site& site) {
  const auto look_up = [&](TensorId table) { return site.add(Gather{}, {table, site.in(0)}); };
  const DataType type = site.output().type;
  const TensorInfo stored = site.info(1);
  if (!is_float(type) || !stored.is_quantized()) return {cast(site, look_up(site.in(1)), type)};
  const TensorId table = hybrid_weights(site, site.in(1));
  const Quantization& quantization = stored.quantization;
  if (!quantization.is_per_axis()) return {site.add(Dequantize{type}, {look_up(table)})};
  if (quantization.axis() != 0) refuse("its table has {}", to_string(quantization));

  Shape column;
  column.push_back(std::ssize(quantization.scales()));
  while (column.rank() < stored.shape.rank()) column.push_back(1);
  const auto for_each_row = [&](const Tensor& values) {
    return cast(site, look_up(site.graph().add_constant(values)), type);
  };
  const TensorId rows =
      cast(site, look_up(site.add(Bitcast{site.info(table).type}, {table})), type);
  const TensorId centered =
      arithmetic(site, BinaryOperation::Sub, rows,
                 for_each_row(Tensor::of(column, quantization.zero_points())));
  return {arithmetic(site, BinaryOperation::Mul, centered,
                     for_each_row(Tensor::of(column, quantization.scales())))};
}

Tensors one_hot(Site& site) {
  return {site.add(OneHot{site.integer(1), site.option("axis")},
                   {site.in(0), stored_input(site, 2), stored_input(site, 3)})};
}

Tensors where(Site& site) {
  const Tensors found = site.add_multi(NonZero{}, {site.in(0)});
  return {first_rows(site, found[0], found[1])};
}

/// Compares every pair, which suits the short vectors that models use this on.
Tensors unique(Site& site) {
  const int64_t count = site.shape(0, 1, 1)[0];
  const DataType index_type = site.output(1).type;
  if (count == 0) return {site.in(0), counting(site, 0, index_type)};
  const TensorId equal =
      compare(site, ComparisonOperation::Equal, reshaped(site, site.in(0), {count, 1}), site.in(0));
  const TensorId first = site.add(ArgMinMax{.index_type = index_type}, {equal});
  const TensorId is_first =
      compare(site, ComparisonOperation::Equal, first, counting(site, count, index_type));
  const TensorId place = site.add(CumSum{.exclusive = true}, {cast(site, is_first, index_type)});
  const Tensors kept = site.add_multi(NonZero{}, {is_first});
  return {first_rows(site, site.add(GatherNd{}, {site.in(0), kept[0]}), kept[1]),
          site.add(Gather{}, {place, first})};
}

Tensors reverse_sequence(Site& site) {
  const Shape shape = site.shape(0, 2);
  const size_t time = resolve_axis(site.option("seq_dim"), shape.rank());
  const size_t batch = resolve_axis(site.option("batch_dim"), shape.rank());
  if (time == batch) invalid("seq_dim and batch_dim are both {}", time);
  const auto along = [&](TensorId vector, size_t axis) {
    Integers line(shape.rank(), 1);
    line[axis] = shape[axis];
    return reshaped(site, vector, line);
  };
  const TensorId lengths = along(cast(site, site.in(1), DataType::Int64), batch);
  const TensorId steps = along(counting(site, shape[time]), time);
  const TensorId mirrored = arithmetic(site, BinaryOperation::Sub, lengths,
                                       arithmetic(site, BinaryOperation::Add, steps, 1));
  const TensorId sources = site.add(
      Select{}, {compare(site, ComparisonOperation::Less, steps, lengths), mirrored, steps});
  return {site.add(GatherElements{static_cast<int32_t>(time)},
                   {site.in(0), site.add(BroadcastTo{extents(shape)}, {sources})})};
}

Tensors shape_of(Site& site) { return {site.add(ShapeOf{site.output().type}, {site.in(0)})}; }

Tensors rank(Site& site) { return {site.add(Rank{}, {site.in(0)})}; }

Tensors broadcast_args(Site& site) {
  const Shape shape = broadcast(Shape(site.integers(0)), Shape(site.integers(1)));
  const Tensor result = Tensor::of({static_cast<int64_t>(shape.rank())}, shape.extents());
  return {site.graph().add_constant(result.converted(site.output().type))};
}

Tensors fill(Site& site) { return {site.add(Fill{site.integers(0)}, {site.in(1)})}; }

Tensors zeros_like(Site& site) { return {zeros(site, extents(site.shape(0)), site.output())}; }

Tensors range(Site& site) {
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
    {"FILL", fill, {.values = {0}}},
    {"GATHER", gather},
    {"GATHER_ND", gather_nd},
    {"ONE_HOT", one_hot, {.values = {1}}},
    {"RANGE", range, {.values = {0, 1, 2}}},
    {"RANK", rank},
    {"REVERSE_SEQUENCE", reverse_sequence, {.extents = Extents::All}},
    {"SHAPE", shape_of},
    {"UNIQUE", unique, {.extents = Extents::All}},
    {"WHERE", where},
    {"ZEROS_LIKE", zeros_like, {.extents = Extents::All}},
};

}  // namespace

std::span<const Translator> indexing_translators() { return kIndexingTranslators; }

}  // namespace lamina::tflite
