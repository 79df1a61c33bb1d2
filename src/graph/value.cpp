#include "graph/value.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "core/strings.h"
#include "graph/dim_names.h"
#include "graph/nodes.h"
#include "graph/open_layers.h"
#include "lamina/backend/elements.h"
#include "lamina/layers/control_flow.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "layers/extents.h"

namespace lamina {
namespace {

Values as_values(const ValueOrNumber& a, const ValueOrNumber& b) {
  if (a.value.is_present() && b.value.is_present()) return {a.value, b.value};
  if (a.value.is_present()) return {a.value, scalar_like(a.value, b.number)};
  return {scalar_like(b.value, a.number), b.value};
}

Value compare(ComparisonOperation operation, const ValueOrNumber& a, const ValueOrNumber& b) {
  return add_layer(Comparison{operation}, as_values(a, b));
}

/// Single numbers stay constants, so that operators can take them as parameters.
bool is_constant_number(Value x) {
  return x.is_constant() && x.elements() == 1 && !x.info().is_quantized();
}

Graph& graph_of(const Values& inputs) {
  if (inputs.empty()) invalid("it has no inputs");
  return inputs[0].graph();
}

Tensor single_element(Value x) {
  if (x.elements() != 1) invalid("found {} where one value is expected", to_string(x.info()));
  return x.tensor();
}

int32_t new_axis(int64_t axis, int64_t rank) {
  return static_cast<int32_t>(resolve_axis(axis, static_cast<size_t>(rank + 1)));
}

Value listing(Graph& graph, const Dims& dims, const Integers& shape, DataType type,
              std::vector<TensorId> inputs) {
  if (are_numbers(dims))
    return constant(graph, Tensor::of<int64_t>(Shape(shape), numbers_of(dims)).converted(type));
  OpenList layer{ExtentList::of(dims, graph, inputs), shape, type};
  return {graph, graph.add(std::move(layer), std::move(inputs))};
}

std::vector<TensorId> count_up_to(Graph& graph, std::span<const TensorId> inputs) {
  const Value count(graph, inputs[0]);
  return {iota(graph, count.integer(), 0, count.type()).id()};
}

}  // namespace

Graph& Value::graph() const {
  if (!is_present()) invalid("a required input is missing");
  return *graph_;
}

Integers Value::shape() const {
  const Shape& shape = graph().info(id_).shape;
  if (!shape.is_static()) known(kUnknown);
  return {shape.begin(), shape.end()};
}

int64_t Value::elements() const { return known(graph().info(id_).shape.elements()); }

int64_t Value::known(int64_t extent) const {
  if (extent == kUnknown && DimNames::of(graph()) != nullptr) throw NeedsNumber();
  return extent;
}

Dims Value::dims() const {
  const Shape& shape = graph().info(id_).shape;
  DimNames* const names = DimNames::of(graph());
  if (names == nullptr) return {shape.begin(), shape.end()};
  if (!shape.is_ranked()) throw NeedsNumber();
  return names->dims(id_);
}

Dims Value::listed() const {
  if (DimNames::of(graph()) != nullptr && elements() <= kLongestList && is_integer(type()))
    return DimNames::of(graph())->elements(id_);
  const Integers numbers = integers();
  return {numbers.begin(), numbers.end()};
}

int32_t Value::axis(int64_t axis) const {
  return static_cast<int32_t>(resolve_axis(axis, static_cast<size_t>(rank())));
}

int64_t Value::extent(int64_t axis) const {
  return known(graph().info(id_).shape[this->axis(axis)]);
}

void Value::require_rank(std::string_view what, int64_t least, int64_t most) const {
  if (rank() >= least && rank() <= most) return;
  invalid("{} is {}; rank {} is expected", what, to_string(info()),
          least == most ? fmt::format("{}", least) : fmt::format("{} to {}", least, most));
}

Tensor Value::tensor() const {
  if (!is_constant() && DimNames::of(graph()) != nullptr) throw NeedsNumber();
  if (!is_constant()) invalid("found {} where a constant is expected", to_string(info()));
  return graph().constant(id_).value();
}

int64_t Value::integer() const {
  return single_element(*this).converted(DataType::Int64).values<int64_t>()[0];
}

double Value::real() const { return single_element(*this).to_reals()[0]; }

Values values_of(Graph& graph, std::span<const TensorId> ids) {
  Values values;
  values.reserve(ids.size());
  for (const TensorId id : ids) values.emplace_back(graph, id);
  return values;
}

std::vector<TensorId> ids_of(const Values& values) {
  std::vector<TensorId> ids(values.size());
  std::ranges::transform(values, ids.begin(), &Value::id);
  return ids;
}

Value add_layer(Layer layer, const Values& inputs, const Quantization& output) {
  Graph& graph = graph_of(inputs);
  LayerOptions options;
  if (output) options.quantization = {output};
  return {graph, graph.add(std::move(layer), ids_of(inputs), std::move(options))};
}

Values add_multi(Layer layer, const Values& inputs) {
  Graph& graph = graph_of(inputs);
  return values_of(graph, graph.add_multi(std::move(layer), ids_of(inputs)));
}

Values defer(std::string_view name, const Values& inputs, Integers value_inputs, size_t outputs,
             std::function<Values(const Values&)> expand) {
  const TensorInfo unknown{Shape::unranked(), inputs.at(0).type()};
  return add_multi(
      Deferred{std::string(name), std::move(value_inputs), std::vector(outputs, unknown),
               [expand = std::move(expand)](Graph& graph, std::span<const TensorId> known) {
                 return ids_of(expand(values_of(graph, known)));
               },
               true},
      inputs);
}

Value defer_one(std::string_view name, const Values& inputs, Integers value_inputs,
                const Declared& output,
                std::function<std::vector<TensorId>(Graph&, std::span<const TensorId>)> expand) {
  Graph& graph = graph_of(inputs);
  const std::vector<TensorId> ids = ids_of(inputs);
  const auto is_known = [&](int64_t slot) { return inputs[slot].is_constant(); };
  if (are_static(graph, ids) && std::ranges::all_of(value_inputs, is_known))
    return {graph, expand(graph, ids).at(0)};
  const TensorInfo info{shape_of(output.dims), output.type, output.quantization};
  const Value result = add_layer(
      Deferred{std::string(name), std::move(value_inputs), {info}, std::move(expand)}, inputs);
  if (DimNames* const names = DimNames::of(graph)) names->equate(result.id(), output.dims);
  return result;
}

Dim unknown_dim(Graph& graph) {
  DimNames* const names = DimNames::of(graph);
  return names != nullptr ? names->fresh() : kUnknown;
}

Dim product(Graph& graph, const Dims& dims) {
  const std::optional<Dim> found = quotient(dims, {});
  return found ? *found : unknown_dim(graph);
}

Value constant(Graph& graph, const Tensor& tensor) { return {graph, graph.add_constant(tensor)}; }

Value scalar(Graph& graph, DataType type, double value, const Quantization& quantization) {
  Tensor tensor = Tensor::uninitialized({{}, type, quantization});
  ElementWriter(tensor.info(), tensor.data()).set_real(0, value);
  return constant(graph, tensor);
}

Value scalar_like(Value like, double value) {
  return scalar(like.graph(), like.type(), value, like.info().quantization);
}

Value vector_of(Graph& graph, const Integers& values) {
  return constant(graph, Tensor::of<int64_t>({std::ssize(values)}, values));
}

Value filled(Graph& graph, DataType type, const Integers& shape, double value) {
  return add_layer(Fill{shape}, {scalar(graph, type, value)});
}

Value list_of(Graph& graph, const Dims& dims, const Integers& shape, DataType type) {
  return listing(graph, dims, shape, type, {});
}

Value extents_of(Value source, const Dims& dims, DataType type) {
  Graph& graph = source.graph();
  // Reading the shape of a tensor makes one more reader, which may keep a pass from removing it.
  const auto is_lost = [&](Dim dim) {
    return !dim.is_number() && !DimNames::of(graph)->witness(dim);
  };
  std::vector<TensorId> inputs;
  if (std::ranges::any_of(dims, is_lost)) inputs.push_back(source.id());
  return listing(graph, dims, {std::ssize(dims)}, type, std::move(inputs));
}

Value filled_as(Value source, DataType type, const Dims& dims, double value) {
  if (are_numbers(dims)) return filled(source.graph(), type, numbers_of(dims), value);
  const auto fill = [type, value](Graph& graph, std::span<const TensorId> inputs) {
    return ids_of({filled(graph, type, Value(graph, inputs[0]).integers(), value)});
  };
  return defer_one("Fill", {extents_of(source, dims)}, {0}, {type, dims}, fill);
}

Value length_of(Value x, int64_t axis) { return extents_of(x, {x.dim(axis)}, DataType::Int32); }

Value indices_of(Value x, int64_t axis) {
  return defer_one("Range", {length_of(x, axis)}, {0}, {DataType::Int32, {x.dim(axis)}},
                   count_up_to);
}

Value iota(Graph& graph, int64_t count, int64_t trailing, DataType type) {
  const Value range = add_layer(Range{count}, {scalar(graph, type, 0), scalar(graph, type, 1)});
  return along(range, 0, trailing + 1);
}

Value binary(BinaryOperation operation, const ValueOrNumber& a, const ValueOrNumber& b) {
  return add_layer(ElementwiseBinary{operation}, as_values(a, b));
}

Value operator+(const ValueOrNumber& a, const ValueOrNumber& b) {
  return binary(BinaryOperation::Add, a, b);
}
Value operator-(const ValueOrNumber& a, const ValueOrNumber& b) {
  return binary(BinaryOperation::Sub, a, b);
}
Value operator*(const ValueOrNumber& a, const ValueOrNumber& b) {
  return binary(BinaryOperation::Mul, a, b);
}
Value operator/(const ValueOrNumber& a, const ValueOrNumber& b) {
  return binary(BinaryOperation::Div, a, b);
}
Value maximum(const ValueOrNumber& a, const ValueOrNumber& b) {
  return binary(BinaryOperation::Maximum, a, b);
}
Value minimum(const ValueOrNumber& a, const ValueOrNumber& b) {
  return binary(BinaryOperation::Minimum, a, b);
}
Value floor_mod(const ValueOrNumber& a, const ValueOrNumber& b) {
  return binary(BinaryOperation::FloorMod, a, b);
}

Value operator<(const ValueOrNumber& a, const ValueOrNumber& b) {
  return compare(ComparisonOperation::Less, a, b);
}
Value operator<=(const ValueOrNumber& a, const ValueOrNumber& b) {
  return compare(ComparisonOperation::LessOrEqual, a, b);
}
Value operator>(const ValueOrNumber& a, const ValueOrNumber& b) { return b < a; }
Value operator>=(const ValueOrNumber& a, const ValueOrNumber& b) { return b <= a; }
Value equal(const ValueOrNumber& a, const ValueOrNumber& b) {
  return compare(ComparisonOperation::Equal, a, b);
}
Value not_equal(const ValueOrNumber& a, const ValueOrNumber& b) {
  return compare(ComparisonOperation::NotEqual, a, b);
}

Value both(Value a, Value b) { return add_layer(LogicalBinary{LogicalOperation::And}, {a, b}); }

Value clamp(Value x, const ValueOrNumber& low, const ValueOrNumber& high) {
  return minimum(maximum(x, low), high);
}

Value where(Value condition, const ValueOrNumber& a, const ValueOrNumber& b) {
  const Values choices = as_values(a, b);
  return add_layer(Select{}, {condition, choices[0], choices[1]});
}

Value unary(UnaryOperation operation, Value x) {
  return add_layer(ElementwiseUnary{operation}, {x});
}

Value activate(ActivationFunction function, Value x, float a, float b) {
  return add_layer(Activation{function, a, b}, {x});
}

Value floor(Value x) { return add_layer(Floor{}, {x}); }

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  return is_float(x.type()) ? x * factor : cast(cast(x, DataType::Float64) * factor, x.type());
}

Value reduce(ReduceOperation operation, Value x, const Integers& axes, bool keep_dims) {
  return axes.empty() ? x : add_layer(Reduce{operation, axes, keep_dims}, {x});
}

Value matmul(Value a, Value b, bool transpose_b) {
  return add_layer(BatchMatMul{.transpose_b = transpose_b}, {a, b});
}

Value cast(Value x, DataType type) {
  if (!x.is_present() || x.type() == type) return x;
  return is_constant_number(x) ? constant(x.graph(), x.tensor().converted(type))
                               : add_layer(Cast{type}, {x});
}

Value widened(Value x) {
  const bool is_narrow = x.is_present() && is_float(x.type()) && size_of(x.type()) == 2;
  return is_narrow ? cast(x, DataType::Float32) : x;
}

Value reshape(Value x, const Integers& shape) {
  const Shape target(shape);
  if (x.info().shape == target) return x;
  if (is_constant_number(x) && target.elements() == 1) {
    return constant(x.graph(), x.tensor().viewed_as(x.info().with_shape(target)));
  }
  return add_layer(Reshape{shape}, {x});
}

Value reshape_as(Value x, Dims dims) {
  const Dims own = x.dims();
  if (dims == own) return x;
  DimNames* const names = DimNames::of(x.graph());
  if (names == nullptr) return reshape(x, numbers_of(dims));

  // An entry that follows from all the others is left to do so, unless there are further names.
  const auto is_lost = [&](Dim dim) {
    return dim == -1 ||
           (!dim.is_number() && !names->witness(dim) && std::ranges::count(own, dim) == 0);
  };
  const auto is_name = [](Dim dim) { return !dim.is_number(); };
  const Dims wanted = dims;
  auto open = std::ranges::find_if(dims, is_lost);
  const bool must_follow = open != dims.end();
  if (!must_follow) open = std::ranges::find_if(dims, is_name);
  if (open != dims.end()) {
    const Dim stated = std::exchange(*open, 1);
    const Dim rest = std::ranges::count(dims, -1) == 0 ? quotient(own, dims).value_or(-1) : -1;
    const bool is_plain = are_numbers(dims) && std::ranges::count(dims, 0) == 0;
    if (is_plain && (must_follow || rest == stated)) {
      *open = -1;
    } else if (!must_follow) {
      *open = stated;
    } else {
      // Where the others multiply to zero, -1 has no meaning.
      if (rest == -1 && stated != -1) names->assume();
      *open = rest;
    }
  }
  Value output;
  if (are_numbers(dims)) {
    output = reshape(x, numbers_of(dims));
  } else {
    if (x.info().quantization.is_per_axis()) throw NeedsNumber();
    std::vector<TensorId> inputs{x.id()};
    OpenReshape layer{ExtentList::of(dims, x.graph(), inputs)};
    output = {x.graph(), x.graph().add(std::move(layer), std::move(inputs))};
  }
  names->equate(output.id(), wanted);
  return output;
}

Value as_scalar(Value x, std::string_view what) {
  if (x.elements() != 1) invalid("{} is {}; one value is expected", what, to_string(x.info()));
  return reshape(x, {});
}

Value unsqueeze(Value x, int64_t axis) {
  Dims dims = x.dims();
  dims.insert(dims.begin() + new_axis(axis, x.rank()), 1);
  return reshape_as(x, std::move(dims));
}

Value squeeze(Value x, int64_t axis) {
  if (x.extent(axis) != 1) invalid("axis {} of {} is not of extent 1", axis, to_string(x.info()));
  Dims dims = x.dims();
  dims.erase(dims.begin() + x.axis(axis));
  return reshape_as(x, std::move(dims));
}

Value along(Value vector, int64_t axis, int64_t rank) {
  Integers shape(rank - static_cast<int64_t>(resolve_axis(axis, static_cast<size_t>(rank))), 1);
  shape[0] = vector.elements();
  return reshape(vector, shape);
}

Value transpose(Value x, const Integers& permutation) {
  return permutation == axis_range(0, x.rank()) ? x : add_layer(Transpose{permutation}, {x});
}

Value move_axis(Value x, int64_t from, int64_t to) {
  Integers permutation = axis_range(0, x.rank());
  permutation.erase(permutation.begin() + x.axis(from));
  permutation.insert(permutation.begin() + x.axis(to), x.axis(from));
  return transpose(x, permutation);
}

Value reverse(Value x, int64_t axis) {
  return x.dim(axis) == 0 || x.dim(axis) == 1 ? x : add_layer(ReverseV2{{axis}}, {x});
}

Value reverse_sequences(Value x, Value lengths, int64_t time_axis, int64_t batch_axis) {
  return add_layer(ReverseSequences{x.axis(time_axis), x.axis(batch_axis)}, {x, lengths});
}

Value broadcast_to(Value x, const Integers& shape) {
  return x.shape() == shape ? x : add_layer(BroadcastTo{shape}, {x});
}

Value slice(Value x, int64_t axis, int64_t begin, int64_t size) {
  if (begin == 0 && x.dim(axis) == size) return x;
  if (size < 0) invalid("axis {} of {} is too short", axis, to_string(x.info()));
  // An unknown extent reads as "to the end".
  const Shape whole = x.info().shape;
  Slice layer{Integers(x.rank()), {whole.begin(), whole.end()}};
  layer.begin[x.axis(axis)] = begin;
  layer.size[x.axis(axis)] = size;
  return add_layer(std::move(layer), {x});
}

Value pick(Value x, int64_t axis, int64_t index) { return squeeze(slice(x, axis, index, 1), axis); }

Value first_rows(std::string_view name, Value x, Value count) {
  Shape shape = x.info().shape;
  shape[x.axis(0)] = kUnknown;
  const OpenSlice rows{std::string(name), {{.axis = 0, .ignores_begin = true}}};
  const auto cut = [rows](Graph& graph, std::span<const TensorId> inputs) {
    return std::vector{graph.add(rows, {inputs[0], inputs[1], inputs[1]})};
  };
  return add_layer(Deferred{rows.name, {1}, {x.info().with_shape(shape)}, cut, true}, {x, count});
}

Values split(Value x, int64_t axis, const Integers& sizes) {
  return add_multi(Splitter{x.axis(axis), sizes}, {x});
}

Value pad(Value x, int64_t axis, int64_t before, int64_t after, double fill) {
  if (before == 0 && after == 0) return x;
  Pad layer{Integers(x.rank()), Integers(x.rank())};
  layer.before[x.axis(axis)] = before;
  layer.after[x.axis(axis)] = after;
  return add_layer(std::move(layer), {x, fill == 0 ? Value() : scalar(x.graph(), x.type(), fill)});
}

Value concat(const Values& parts, int64_t axis) {
  if (parts.empty()) invalid("it has no inputs");
  const int32_t resolved = parts[0].axis(axis);
  return parts.size() == 1 ? parts[0] : add_layer(Concat{resolved}, parts);
}

Value stack(const Values& parts, int64_t axis) {
  if (parts.size() == 1) return unsqueeze(parts[0], axis);
  return add_layer(Stack{new_axis(axis, parts.at(0).rank())}, parts);
}

Value gather(Value x, Value indices, int64_t axis) {
  return add_layer(Gather{x.axis(axis)}, {x, indices});
}

Integers axis_range(int64_t first, int64_t last) {
  Integers axes(std::max<int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Integers part(const Integers& list, int64_t first, int64_t last) {
  last = std::clamp<int64_t>(last, 0, std::ssize(list));
  return {list.begin() + std::clamp<int64_t>(first, 0, last), list.begin() + last};
}

Integers joined(Integers front, const Integers& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

int64_t product(const Integers& extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, checked_mul);
}

}  // namespace lamina
