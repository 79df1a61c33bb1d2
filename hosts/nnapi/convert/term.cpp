#include "convert/term.h"

#include "lamina/layers/conversion.h"
#include "lamina/layers/indexing.h"

namespace lamina::nnapi {
namespace {

Tensor scalar_of(DataType type, double value) {
  return Tensor::of<double>({}, {value}).converted(type);
}

}  // namespace

Term Term::range(Site& call, int64_t count, DataType type) {
  const Term zero(call, call.constant(scalar_of(type, 0)));
  return zero.then(Range{count}, {call.constant(scalar_of(type, 1))});
}

Term Term::then(Layer layer, const Tensors& others) const {
  Tensors inputs{tensor_};
  for (const TensorId other : others) inputs.push_back(other);
  return {*call_, call_->add(std::move(layer), std::move(inputs))};
}

Term Term::cast(DataType type) const { return then(Cast{type}); }

Term Term::columns(int64_t first, int64_t count) const {
  return {*call_, call_->slice(tensor_, shape().rank() - 1, first, count)};
}

Term Term::vector(const std::vector<double>& values) const {
  return constant(Tensor::of<double>({std::ssize(values)}, values).converted(type()));
}

Term Argument::beside(Term other) const {
  return term_ ? *term_ : other.constant(scalar_of(other.type(), number_));
}

Term binary(BinaryOperation operation, Term a, Argument b) {
  return a.then(ElementwiseBinary{operation}, {b.beside(a)});
}

Term compare(ComparisonOperation operation, Term a, Argument b) {
  return a.then(Comparison{operation}, {b.beside(a)});
}

Term where(Term condition, Term chosen, Argument otherwise) {
  return condition.then(Select{}, {chosen, otherwise.beside(chosen)});
}

}  // namespace lamina::nnapi
