#pragma once

#include "lamina/tensor.h"
#include "values.h"

namespace lamina::python {

/// A tensor on the memory of `array`, which the caller keeps alive; or no tensor, unless that is a
/// contiguous, aligned NumPy array of this type.
Tensor try_borrow_array(nb::handle array, DataType type, const Quantization& quantization = {});
/// The same, for an array that the package has already made so.
Tensor borrow_array(nb::handle array, DataType type, const Quantization& quantization = {});

/// A NumPy array that shares the tensor's memory, and keeps it alive.
nb::object to_array(Tensor tensor);
nb::list to_arrays(std::vector<Tensor> tensors);
/// Copies of contiguous, aligned arrays, each in its own type.
std::vector<Tensor> copy_arrays(nb::handle arrays);

void bind_arrays(nb::module_& module);

}  // namespace lamina::python
