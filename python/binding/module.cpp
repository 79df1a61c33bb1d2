#include "arrays.h"
#include "bindings.h"
#include "lamina/error.h"
#include "lamina/text.h"
#include "native_call.h"

namespace lamina::python {
namespace {

template <class T>
bool is(const Error& error) {
  return dynamic_cast<const T*>(&error) != nullptr;
}

const char* class_name(const Error& error) {
  if (is<InvalidModel>(error)) return "InvalidModel";
  if (is<UnsupportedModel>(error)) return "UnsupportedModel";
  if (is<InvalidArgument>(error)) return "InvalidArgument";
  if (is<FileError>(error)) return "FileError";
  if (is<LimitExceeded>(error)) return "LimitExceeded";
  if (is<OutOfMemory>(error)) return "OutOfMemory";
  if (is<BackendError>(error)) return "BackendError";
  if (is<RunError>(error)) return "RunError";
  if (is<Cancelled>(error)) return "Cancelled";
  return "Error";
}

nb::tuple default_limits() {
  const auto [tensor_bytes, memory_bytes, layers, subgraph_depth, folding_work] = Limits();
  return nb::make_tuple(tensor_bytes, memory_bytes, layers, subgraph_depth, folding_work);
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (PyErr_Occurred() != nullptr) return;  // See NativeCall::call_python.
    PyErr_SetObject(python_class(class_name(error)).ptr(),
                    to_python(std::string_view(error.what())).ptr());
  } catch (const std::bad_alloc&) {
    PyErr_SetString(python_class("OutOfMemory").ptr(), "out of memory");
  }
}

}  // namespace
}  // namespace lamina::python

NB_MODULE(_core, module) {
  using namespace lamina::python;
  // Daemon threads and forked children exit with sessions alive, through no fault of theirs.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  register_fork_handlers();

  module.attr("version") = to_python(lamina::version());
  module.attr("default_limits") = default_limits();
  module.def("printable",
             [](nb::handle text) { return to_python(lamina::printable(to_text(text, "text"))); });
  bind_arrays(module);
  bind_layers(module);
  bind_graph(module);
  bind_support(module);
  bind_model(module);
  bind_session(module);
  bind_diagnosis(module);
}
