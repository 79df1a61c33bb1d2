#include "cpu/kernels.h"

namespace lamina::cpu {

KernelTable cpu_kernels(InstructionSet set) {
  KernelTable table;
  add_product_kernels(table, set);
  add_other_kernels(table, set);
  return table;
}

}  // namespace lamina::cpu
