// Functions of two broadcast tensors. For floats every factor is 1.

#include "elementwise.cl"

// Quantised operations that divide are never wide.
#if WIDE
#define divide(a, b) ((a) / (b))
#endif

Real combine(Real a, Real b, const struct BinaryArguments* p) {
  const Real x = a * p->a_factor;
  const Real y = b * p->b_factor;
  Real real;
  switch (p->operation) {
    case BinaryOperation_Add: return x + y;
    case BinaryOperation_Sub: return x - y;
    case BinaryOperation_Mul: return a * b * p->product_factor;
    case BinaryOperation_Div: real = divide(x, y); break;
    case BinaryOperation_Maximum: real = GREATER(x, y); break;
    case BinaryOperation_Minimum: real = LESSER(x, y); break;
    case BinaryOperation_SquaredDifference: real = (x - y) * (x - y); break;
    default: return a < 0.0f ? a * b * p->product_factor : x;
  }
  return QUANTIZED ? divide(real, p->output_scale) : real;
}

kernel void binary(int items, struct BinaryArguments p, global Element* restrict output,
                   global const Element* a, global const Element* b) {
  const int item = item_index();
  if (item >= items) return;
  const int3 at = offsets_at(&p.loops, item * (int)(sizeof(Real) / sizeof(float)));
  const Real x = load_reals(a, at.y, p.loops.strides[0][1], p.a);
  const Real y = load_reals(b, at.z, p.loops.strides[0][2], p.b);
  STORE_REALS(output, item, combine(x, y, &p), p.output);
}
