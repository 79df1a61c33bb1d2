#include "cpu/simd/integers.h"

#include <algorithm>
#include <functional>
#include <type_traits>

namespace lamina::cpu {
namespace {

template <class T, class Function>
void on_elements(const BroadcastBlock& given, const BinaryParameters& /*unused*/) {
  const BroadcastBlock block = given;
  const auto& [a, b, unused] = block.operands;
  const size_t a_step = a.is_scalar ? 0 : 1;
  const size_t b_step = b.is_scalar ? 0 : 1;
  for (size_t row = 0; row < block.rows; ++row) {
    const T* x = static_cast<const T*>(a.data) + row * a.row_step;
    const T* y = static_cast<const T*>(b.data) + row * b.row_step;
    auto* to =
        static_cast<std::invoke_result_t<Function, T, T>*>(block.output) + row * block.output_step;
    for (size_t i = 0; i < block.columns; ++i) to[i] = Function()(x[i * a_step], y[i * b_step]);
  }
}

struct Larger {
  auto operator()(auto a, auto b) const { return std::max(a, b); }
};

struct Smaller {
  auto operator()(auto a, auto b) const { return std::min(a, b); }
};

template <class T>
BroadcastKernel arithmetic(BinaryOperation operation) {
  using enum BinaryOperation;
  using Wrapping = std::make_unsigned_t<T>;
  // clang-format off
  switch (operation) {
    case Add: return on_elements<Wrapping, std::plus<>>;
    case Sub: return on_elements<Wrapping, std::minus<>>;
    case Mul: return on_elements<Wrapping, std::multiplies<>>;
    case Maximum: return on_elements<T, Larger>;
    case Minimum: return on_elements<T, Smaller>;
    default: return nullptr;
  }
  // clang-format on
}

template <class T>
BroadcastKernel comparison(ComparisonOperation operation) {
  using enum ComparisonOperation;
  // clang-format off
  switch (operation) {
    case Equal: return on_elements<T, std::equal_to<>>;
    case NotEqual: return on_elements<T, std::not_equal_to<>>;
    case Less: return on_elements<T, std::less<>>;
    case LessOrEqual: return on_elements<T, std::less_equal<>>;
    case Greater: return on_elements<T, std::greater<>>;
    case GreaterOrEqual: return on_elements<T, std::greater_equal<>>;
  }
  // clang-format on
  return nullptr;
}

struct ExactlyOne {
  bool operator()(bool a, bool b) const { return a != b; }
};

}  // namespace

BroadcastKernel integer_kernel(DataType type, BinaryOperation operation) {
  return type == DataType::Int32 ? arithmetic<int32_t>(operation) : arithmetic<int64_t>(operation);
}

BroadcastKernel integer_kernel(DataType type, ComparisonOperation operation) {
  return type == DataType::Int32 ? comparison<int32_t>(operation) : comparison<int64_t>(operation);
}

BroadcastKernel logical_kernel(LogicalOperation operation) {
  if (operation == LogicalOperation::And) return on_elements<uint8_t, std::logical_and<>>;
  if (operation == LogicalOperation::Or) return on_elements<uint8_t, std::logical_or<>>;
  return on_elements<uint8_t, ExactlyOne>;
}

}  // namespace lamina::cpu
