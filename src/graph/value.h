#pragma once

// Layers written as expressions, so that importers and passes read like their formulas. Negative
// axes count from the end, and a misfit throws InvalidModel. A function that takes an axis needs
// the rank. In a graph with `DimNames`, reading an extent or a value that is not known throws
// NeedsNumber, so code that has not thought about names is safe; in any other it gives `kUnknown`.
// The layers have no names until whoever asked for the expression gives them one.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "graph/dims.h"
#include "lamina/graph.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/reduction.h"

namespace lamina {

using Integers = std::vector<int64_t>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A tensor of a graph, or an optional input that is not there.
class Value {
 public:
  Value() = default;
  Value(Graph& graph, TensorId id) : graph_(&graph), id_(id) {}

  bool is_present() const { return id_ != kAbsent; }
  Graph& graph() const;
  TensorId id() const { return id_; }

  TensorInfo info() const { return graph().info(id_); }
  DataType type() const { return graph().info(id_).type; }
  Integers shape() const;
  int64_t rank() const { return static_cast<int64_t>(graph().info(id_).shape.rank()); }
  int64_t elements() const;
  /// `axis` counted from the front.
  int32_t axis(int64_t axis) const;
  int64_t extent(int64_t axis) const;
  /// The same, with a name for each extent that is not known.
  Dims dims() const;
  Dim dim(int64_t axis) const { return dims()[this->axis(axis)]; }
  /// Throws unless the rank is from `least` to `most`; `what` names the tensor.
  void require_rank(std::string_view what, int64_t least, int64_t most) const;

  bool is_constant() const { return is_present() && graph().constant(id_); }
  /// These read a constant; the singular ones need it to have one element.
  Tensor tensor() const;
  Integers integers() const { return tensor().to_integers(); }
  std::vector<double> reals() const { return tensor().to_reals(); }
  int64_t integer() const;
  double real() const;
  /// Like `integers`, with a name for each element that is not known.
  Dims listed() const;

 private:
  /// Returns `extent`, which it has just read.
  int64_t known(int64_t extent) const;

  Graph* graph_ = nullptr;
  TensorId id_ = kAbsent;
};

using Values = std::vector<Value>;

Values values_of(Graph& graph, std::span<const TensorId> ids);
std::vector<TensorId> ids_of(const Values& values);

/// Adds a layer to the graph of its first input.
Value add_layer(Layer layer, const Values& inputs, const Quantization& output = {});
Values add_multi(Layer layer, const Values& inputs);

/// Calls `expand` once the inputs' shapes are known, and the values of those in `value_inputs`.
Values defer(std::string_view name, const Values& inputs, Integers value_inputs, size_t outputs,
             std::function<Values(const Values&)> expand);

/// The same for one output of which `output` is known already. It waits only if it has to. Passes
/// can merge two such layers if `expand` is a plain function, and not a closure.
Value defer_one(std::string_view name, const Values& inputs, Integers value_inputs,
                const Declared& output,
                std::function<std::vector<TensorId>(Graph&, std::span<const TensorId>)> expand);

/// A name that says nothing.
Dim unknown_dim(Graph& graph);
/// The product, or else such a name.
Dim product(Graph& graph, const Dims& dims);

// Constants.

Value constant(Graph& graph, const Tensor& tensor);
Value scalar(Graph& graph, DataType type, double value, const Quantization& quantization = {});
/// The real `value` with the type and quantisation of `like`.
Value scalar_like(Value like, double value);
Value vector_of(Graph& graph, const Integers& values);
Value filled(Graph& graph, DataType type, const Integers& shape, double value);
// The next five are constants once the shapes are known.
/// A tensor of these elements. Throws NeedsNumber if a name has no witness.
Value list_of(Graph& graph, const Dims& dims, const Integers& shape, DataType type);
/// A vector of `dims`, which are among the extents of `source`.
Value extents_of(Value source, const Dims& dims, DataType type = DataType::Int64);
Value filled_as(Value source, DataType type, const Dims& dims, double value);
/// The extent of `axis`, as an int32 vector of one element.
Value length_of(Value x, int64_t axis);
/// 0 to that extent less one, as an int32 vector.
Value indices_of(Value x, int64_t axis);
/// 0 to `count - 1`, followed by `trailing` axes of extent one.
Value iota(Graph& graph, int64_t count, int64_t trailing = 0, DataType type = DataType::Int64);

// Arithmetic, which broadcasts.

/// A tensor, or a number that takes the type of the tensor beside it.
struct ValueOrNumber {
  ValueOrNumber(Value value) : value(value) {}      // NOLINT(google-explicit-constructor)
  ValueOrNumber(double number) : number(number) {}  // NOLINT(google-explicit-constructor)

  Value value{};
  double number = 0;
};

Value binary(BinaryOperation operation, const ValueOrNumber& a, const ValueOrNumber& b);
Value operator+(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator-(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator*(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator/(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator<(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator<=(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator>(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator>=(const ValueOrNumber& a, const ValueOrNumber& b);
Value equal(const ValueOrNumber& a, const ValueOrNumber& b);
Value not_equal(const ValueOrNumber& a, const ValueOrNumber& b);
Value both(Value a, Value b);
Value maximum(const ValueOrNumber& a, const ValueOrNumber& b);
Value minimum(const ValueOrNumber& a, const ValueOrNumber& b);
Value clamp(Value x, const ValueOrNumber& low, const ValueOrNumber& high);
Value floor_mod(const ValueOrNumber& a, const ValueOrNumber& b);
Value where(Value condition, const ValueOrNumber& a, const ValueOrNumber& b);
Value unary(UnaryOperation operation, Value x);
Value activate(ActivationFunction function, Value x, float a = 0, float b = 0);
Value floor(Value x);
/// `x` times `factor`, through floats if `x` holds integers.
Value scaled(Value x, double factor);
/// Reducing no axes changes nothing.
Value reduce(ReduceOperation operation, Value x, const Integers& axes, bool keep_dims = false);
/// NumPy's product, of operands that have two axes or more.
Value matmul(Value a, Value b, bool transpose_b = false);

// Conversion and movement. What would change nothing adds no layer.

Value cast(Value x, DataType type);
/// `x` as float32 if it is a 16-bit float, so that a chain of layers rounds only once.
Value widened(Value x);
Value reshape(Value x, const Integers& shape);
/// One of `dims` may be -1, or a name that no tensor has yet.
Value reshape_as(Value x, Dims dims);
/// A tensor of one element, without its axes. `what` names it if it has more.
Value as_scalar(Value x, std::string_view what);
Value unsqueeze(Value x, int64_t axis);
Value squeeze(Value x, int64_t axis);
/// A vector laid along `axis` of a tensor of `rank` axes, to broadcast against it.
Value along(Value vector, int64_t axis, int64_t rank);
Value transpose(Value x, const Integers& permutation);
Value move_axis(Value x, int64_t from, int64_t to);
Value reverse(Value x, int64_t axis);
/// For each index of `batch_axis`, reverses as many of the first steps as `lengths` gives for it.
Value reverse_sequences(Value x, Value lengths, int64_t time_axis, int64_t batch_axis);
Value broadcast_to(Value x, const Integers& shape);
Value slice(Value x, int64_t axis, int64_t begin, int64_t size);
/// One index of `axis`, which is dropped.
Value pick(Value x, int64_t axis, int64_t index);
/// The first `count` rows, where `count` is a scalar that a run computes. `name` is the operator's.
Value first_rows(std::string_view name, Value x, Value count);
/// Pieces of these sizes, of which one may be -1.
Values split(Value x, int64_t axis, const Integers& sizes);
Value pad(Value x, int64_t axis, int64_t before, int64_t after, double fill = 0);
Value concat(const Values& parts, int64_t axis);
Value stack(const Values& parts, int64_t axis);
Value gather(Value x, Value indices, int64_t axis);

// Lists of extents.

/// `first` up to but not including `last`.
Integers axis_range(int64_t first, int64_t last);
Integers part(const Integers& list, int64_t first, int64_t last = INT64_MAX);
Integers joined(Integers front, const Integers& back);
int64_t product(const Integers& extents);

}  // namespace lamina
