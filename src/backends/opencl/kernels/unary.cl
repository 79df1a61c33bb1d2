// Functions of one float.

#include "elementwise.cl"
#include "activation.cl"

Real operate(int operation, Real x) {
  switch (operation) {
    case UnaryOperation_Abs: return fabs(x);
    case UnaryOperation_Neg: return -x;
    case UnaryOperation_Sign: return x > 0.0f ? (Real)1 : x < 0.0f ? (Real)-1 : x;
    case UnaryOperation_Square: return x * x;
    case UnaryOperation_Sqrt: return sqrt(x);
    case UnaryOperation_Rsqrt: return rsqrt(x);
    case UnaryOperation_Reciprocal: return 1.0f / x;
    case UnaryOperation_Exp: return exp(x);
    case UnaryOperation_Log: return log(x);
    case UnaryOperation_Erf: return erf(x);
    case UnaryOperation_Ceil: return ceil(x);
    case UnaryOperation_Round: return rint(x);
    default: return floor(x);
  }
}

kernel void unary(int items, struct UnaryArguments p, global Element* restrict output,
                  global const Element* input) {
  const int item = item_index();
  if (item >= items) return;
  const struct Format plain = {0, 0, -INFINITY, INFINITY};
  const Real x = load_reals(input, item * (int)(sizeof(Real) / sizeof(float)), 1, plain);
  const Real y = p.activation >= 0 ? activate(p.activation, x, p.a, p.b) : operate(p.operation, x);
  STORE_REALS(output, item, y, plain);
}
