#pragma once

// Layers written as formulas, for operations that take many.

#include <optional>

#include "convert/call.h"
#include "lamina/layers/elementwise.h"

namespace lamina::nnapi {

/// A tensor in the graph that an operation is adding to.
class Term {
 public:
  Term(Site& call, TensorId tensor) : call_(&call), tensor_(tensor) {}
  /// 0, 1, 2 and so on.
  static Term range(Site& call, int64_t count, DataType type);

  operator TensorId() const { return tensor_; }  // NOLINT(google-explicit-constructor)
  Shape shape() const { return call_->shape(tensor_); }
  DataType type() const { return call_->info(tensor_).type; }

  /// A layer of this tensor and then the `others`.
  Term then(Layer layer, const Tensors& others = {}) const;
  Term cast(DataType type) const;
  Term reshape(const Shape& shape) const { return {*call_, call_->reshape(tensor_, shape)}; }
  /// Part of the last axis.
  Term columns(int64_t first, int64_t count = 1) const;

  Term constant(const Tensor& value) const { return {*call_, call_->constant(value)}; }
  /// A constant vector of this tensor's type.
  Term vector(const std::vector<double>& values) const;

 private:
  Site* call_;
  TensorId tensor_;
};

/// A term, or a number that takes the type of the term beside it.
class Argument {
 public:
  Argument(Term term) : term_(term) {}          // NOLINT(google-explicit-constructor)
  Argument(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)

  Term beside(Term other) const;

 private:
  std::optional<Term> term_;
  double number_ = 0;
};

Term binary(BinaryOperation operation, Term a, Argument b);
Term compare(ComparisonOperation operation, Term a, Argument b);
Term where(Term condition, Term chosen, Argument otherwise);

inline Term operator+(Term a, Argument b) { return binary(BinaryOperation::Add, a, b); }
inline Term operator-(Term a, Argument b) { return binary(BinaryOperation::Sub, a, b); }
inline Term operator*(Term a, Argument b) { return binary(BinaryOperation::Mul, a, b); }
inline Term operator/(Term a, Argument b) { return binary(BinaryOperation::Div, a, b); }
inline Term operator%(Term a, Argument b) { return binary(BinaryOperation::Mod, a, b); }
inline Term operator<(Term a, Argument b) { return compare(ComparisonOperation::Less, a, b); }
inline Term operator>(Term a, Argument b) { return compare(ComparisonOperation::Greater, a, b); }
inline Term minimum(Term a, Argument b) { return binary(BinaryOperation::Minimum, a, b); }
inline Term maximum(Term a, Argument b) { return binary(BinaryOperation::Maximum, a, b); }
inline Term magnitude(Term a) { return a.then(ElementwiseUnary{UnaryOperation::Abs}); }

}  // namespace lamina::nnapi
