#include "arrays.h"

#include <array>
#include <memory>

#include "lamina/error.h"
#include "lamina/input_range.h"

namespace lamina::python {
namespace {

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const std::span<std::byte> bytes = nb::inst_ptr<Tensor>(self)->bytes();
  return PyBuffer_FillInfo(view, self, bytes.data(), std::ssize(bytes), /*readonly=*/0, flags);
}

// These caches are guarded by the GIL, and last as long as the interpreter.

nb::handle dtype_of(DataType type) {
  static std::array<nb::handle, static_cast<size_t>(DataType::UInt4) + 1> dtypes;
  nb::handle& dtype = dtypes[static_cast<size_t>(type)];
  if (!dtype.is_valid()) dtype = nb::object(to_python(type).attr("dtype")).release();
  return dtype;
}

nb::handle ndarray_class;
nb::handle dtype_name;

}  // namespace

Tensor try_borrow_array(nb::handle array, DataType type, const Quantization& quantization) {
  if (!array.type().is(ndarray_class) || !nb::getattr(array, dtype_name).equal(dtype_of(type))) {
    return {};
  }
  // Asking for no format is quicker, and admits bfloat16, for which there is no format code.
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_C_CONTIGUOUS) != 0) {
    PyErr_Clear();
    return {};
  }
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> release(&view, PyBuffer_Release);
  const auto rank = static_cast<size_t>(view.ndim);
  if (rank > Shape::kMaxRank) {
    throw InvalidArgument("an array has " + std::to_string(rank) + " axes; the limit is " +
                          std::to_string(Shape::kMaxRank));
  }
  if (view.len > 0 && reinterpret_cast<uintptr_t>(view.buf) % size_of(type) != 0) return {};
  return Tensor::borrow({Shape(std::span(view.shape, rank)), type, quantization}, view.buf);
}

Tensor borrow_array(nb::handle array, DataType type, const Quantization& quantization) {
  Tensor tensor = try_borrow_array(array, type, quantization);
  if (!tensor) reject("an array", "contiguous " + std::string(to_string(type)), array);
  return tensor;
}

nb::object to_array(Tensor tensor) {
  const nb::object shape = to_python(tensor.shape());
  const nb::handle dtype = dtype_of(tensor.type());
  return ndarray_class(shape, dtype, std::move(tensor));
}

nb::list to_arrays(std::vector<Tensor> tensors) {
  nb::list arrays;
  for (Tensor& tensor : tensors) arrays.append(to_array(std::move(tensor)));
  return arrays;
}

std::vector<Tensor> copy_arrays(nb::handle arrays) {
  return to_vector(arrays, [](nb::handle array) {
    return borrow_array(array, to_data_type(array.attr("dtype"))).clone();
  });
}

void bind_arrays(nb::module_& module) {
  ndarray_class = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  dtype_name = PyUnicode_InternFromString("dtype");

  static const PyType_Slot kSlots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {}};
  nb::class_<Tensor>(module, "Memory", nb::type_slots(kSlots))
      .def("__init__", [](Tensor* self, int64_t bytes) {
        new (self) Tensor(Tensor::uninitialized({{bytes}, DataType::UInt8}));
      });

  module.def("convert", [](nb::handle array, nb::handle from, nb::handle to) {
    const TensorInfo source = to_info(from);
    const TensorInfo target = to_info(to);
    return to_array(borrow_array(array, source.type, source.quantization)
                        .converted(target.type, target.quantization));
  });
  module.def("quantization_fault", [](nb::handle array, nb::handle from, nb::handle to) {
    const Tensor reals = borrow_array(array, to_info(from).type);
    return to_python(std::string_view(quantization_fault(reals, to_info(to)).value_or("")));
  });
}

}  // namespace lamina::python
