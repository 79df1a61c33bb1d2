// A filter in which each output channel reads only the input channel of its own number.

#define DEPTHWISE 1
#define product depthwise
#include "product.cl"
