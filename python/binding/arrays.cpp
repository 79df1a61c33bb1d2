#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

#include "lamina/error.h"
#include "lamina/input_range.h"

namespace lamina::python {
namespace {

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const std::span<std::byte> bytes = nb::inst_ptr<Tensor>(self)->bytes();
  return PyBuffer_FillInfo(view, self, bytes.data(), std::ssize(bytes), /*readonly=*/0, flags);
}

/// Its cache is guarded by the GIL, and lasts as long as the interpreter.
nb::handle dtype_of(DataType type) {
  static std::array<nb::handle, static_cast<size_t>(DataType::UInt4) + 1> dtypes;
  nb::handle& dtype = dtypes[static_cast<size_t>(type)];
  if (!dtype.is_valid()) dtype = nb::object(to_python(type).attr("dtype")).release();
  return dtype;
}

PyArray_Descr* descriptor_of(DataType type) {
  return reinterpret_cast<PyArray_Descr*>(dtype_of(type).ptr());
}

}  // namespace

Tensor try_borrow_array(nb::handle object, DataType type, const Quantization& quantization) {
  if (!PyArray_CheckExact(object.ptr())) return {};
  auto* const array = reinterpret_cast<PyArrayObject*>(object.ptr());
  if (!PyArray_EquivTypes(PyArray_DESCR(array), descriptor_of(type)) ||
      !PyArray_IS_C_CONTIGUOUS(array))
    return {};
  const auto rank = static_cast<size_t>(PyArray_NDIM(array));
  if (rank > Shape::kMaxRank) {
    throw InvalidArgument("an array has " + std::to_string(rank) + " axes; the limit is " +
                          std::to_string(Shape::kMaxRank));
  }
  void* const data = PyArray_DATA(array);
  if (reinterpret_cast<uintptr_t>(data) % size_of(type) != 0 && PyArray_SIZE(array) > 0) return {};
  return Tensor::borrow({Shape(std::span(PyArray_DIMS(array), rank)), type, quantization}, data);
}

Tensor borrow_array(nb::handle array, DataType type, const Quantization& quantization) {
  Tensor tensor = try_borrow_array(array, type, quantization);
  if (!tensor) reject("an array", "contiguous " + std::string(to_string(type)), array);
  return tensor;
}

nb::object to_array(Tensor tensor) {
  std::array<npy_intp, Shape::kMaxRank> extents{};
  std::ranges::copy(tensor.shape(), extents.begin());
  PyArray_Descr* const descriptor = descriptor_of(tensor.type());
  Py_INCREF(reinterpret_cast<PyObject*>(descriptor));
  nb::object array = nb::steal(
      PyArray_NewFromDescr(&PyArray_Type, descriptor, static_cast<int>(tensor.shape().rank()),
                           extents.data(), nullptr, tensor.data(), NPY_ARRAY_WRITEABLE, nullptr));
  if (!array || PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                                      nb::cast(std::move(tensor)).release().ptr()) != 0)
    nb::raise_python_error();
  return array;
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
  if (_import_array() != 0) nb::raise_python_error();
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
