#pragma once

#include <memory>

#include "cpu/chain/op.h"
#include "cpu/products/row_kernels.h"

namespace lamina::cpu {

/// Changes how quantised values are held: from stored bytes to any other format.
std::unique_ptr<ChainOp> make_conversion(InstructionSet set, Format to, ByteCoding coding);

/// Quantises floats by `Job::range`, to `CentredInt16` or `ProductByte`.
std::unique_ptr<ChainOp> make_dynamic_quantization(InstructionSet set, Format to);

std::unique_ptr<ChainOp> make_copy_op();

}  // namespace lamina::cpu
