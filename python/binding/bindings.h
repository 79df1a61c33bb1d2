#pragma once

#include <nanobind/nanobind.h>

namespace lamina::python {

void bind_layers(nanobind::module_& module);
void bind_graph(nanobind::module_& module);
void bind_support(nanobind::module_& module);
void bind_model(nanobind::module_& module);
void bind_session(nanobind::module_& module);
void bind_diagnosis(nanobind::module_& module);

}  // namespace lamina::python
