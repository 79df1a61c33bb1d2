// Functions of two broadcast tensors. For floats every factor is 1.

#include "common.cl"

float combine(float a, float b, const struct BinaryArguments* p) {
  const float x = a * p->a_factor;
  const float y = b * p->b_factor;
  float real;
  switch (p->operation) {
    case BinaryOperation_Add: return x + y;
    case BinaryOperation_Sub: return x - y;
    case BinaryOperation_Mul: return a * b * p->product_factor;
    case BinaryOperation_Div: real = divide(x, y); break;
    case BinaryOperation_Maximum: real = GREATER(x, y); break;
    case BinaryOperation_Minimum: real = LESSER(x, y); break;
    case BinaryOperation_SquaredDifference: real = (x - y) * (x - y); break;
    default: return a < 0 ? a * b * p->product_factor : x;
  }
  return QUANTIZED ? divide(real, p->output_scale) : real;
}

kernel void binary(int items, struct BinaryArguments p, global Element* restrict output,
                   global const Element* a, global const Element* b) {
  const int item = item_index();
  if (item >= items) return;
  const int3 at = offsets_at(&p.loops, item);
  store(output, item, combine(load(a, at.y, p.a), load(b, at.z, p.b), &p), p.output);
}
