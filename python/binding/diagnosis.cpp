#include "lamina/diagnosis.h"

#include "arrays.h"
#include "bindings.h"
#include "lamina/compare.h"
#include "native_call.h"

namespace lamina::python {
namespace {

nb::tuple names_of(const LayerGroup& group, const Report& report) {
  nb::list names;
  for (const size_t index : group.layers) names.append(to_python(report.layers[index].name));
  return nb::tuple(names);
}

nb::object wrap(const Diagnosis& diagnosis) {
  const Report& report = diagnosis.report;
  const auto time = [&](double seconds) {
    return diagnosis.measured ? to_python(seconds) : nb::none();
  };
  nb::list shares;
  for (const Share& share : diagnosis.shares) {
    shares.append(
        python_class("Share")(share.backend.empty() ? nb::none() : to_python(share.backend),
                              names_of(share, report), share.macs, time(share.seconds)));
  }
  nb::list causes;
  for (const Cause& cause : diagnosis.causes) {
    causes.append(python_class("Cause")(to_python(cause.backend), to_tuple(cause.reasons),
                                        to_tuple(cause.fixes), cause.blocks,
                                        names_of(cause, report), cause.macs, time(cause.seconds)));
  }
  nb::list seconds;
  for (const LayerDiagnosis& layer : diagnosis.layers) seconds.append(time(layer.seconds));
  return python_class("Diagnosis")(to_python(report), nb::tuple(shares), nb::tuple(causes),
                                   nb::tuple(seconds), diagnosis.copied_bytes, report.weight_bytes,
                                   nb::cast(diagnosis, nb::rv_policy::copy));
}

nb::object wrap(const PlanComparison& comparison) {
  nb::list workloads;
  for (const WorkloadComparison& row : comparison.workloads) {
    workloads.append(python_class("WorkloadComparison")(
        to_python(row.workload), row.own_error, row.accumulated_error, to_python(row.tolerance),
        to_python(row.diverging_layer), row.only_when_fused, to_python(row.non_finite_layer)));
  }
  nb::dict outputs;
  for (const OutputComparison& output : comparison.outputs)
    outputs[to_python(output.name)] = output.error;
  return python_class("PlanComparison")(
      to_python(comparison.first_divergence), to_python(comparison.first_non_finite),
      to_python(comparison.first_wrong_output), nb::tuple(workloads), outputs,
      to_python(verdict(comparison)));
}

std::vector<Tensor> borrow_all(nb::handle arrays) {
  return to_vector(arrays, [](nb::handle array) {
    return borrow_array(array, to_data_type(array.attr("dtype")));
  });
}

/// Lets Ctrl-C end a long call.
Progress interruptible(NativeCall& call) {
  return [&call](std::string_view, size_t, size_t) { call.check_signals(); };
}

nb::object measure_model(const Model& model, nb::handle arrays) {
  const std::vector<Tensor> inputs = borrow_all(arrays);
  return wrap([&] {
    NativeCall call;
    const auto cancelled = [&call] {
      call.check_signals();
      return false;
    };
    return measure(model, inputs, {.cancelled = cancelled});
  }());
}

nb::object compare_graph(const Graph& graph, nb::handle given, nb::handle arrays,
                         nb::handle against, nb::handle tolerance) {
  const Options options = to_options(given);
  const std::vector<Tensor> inputs = borrow_all(arrays);
  CompareOptions how{.against = to_text(against, "against")};
  if (!tolerance.is_none()) how.tolerance = to_number<double>(tolerance, "tolerance");
  return wrap([&] {
    NativeCall call;
    how.progress = interruptible(call);
    return compare(graph, options, inputs, how);
  }());
}

}  // namespace

void bind_diagnosis(nb::module_& module) {
  nb::class_<Report>(module, "Report").def("diagnose", [](const Report& report) {
    return wrap(without_gil([&] { return diagnose(report); }));
  });
  nb::class_<Diagnosis>(module, "Diagnosis")
      .def("text",
           [](const Diagnosis& self) { return to_python(verdict(self) + "\n\n" + summary(self)); })
      .def("dot", [](const Diagnosis& self) { return to_python(to_dot(self)); })
      .def("html", [](const Diagnosis& self, nb::handle given) {
        const std::string title = to_text(given, "title");
        return to_python(without_gil([&] { return to_html(self, title); }));
      });

  module.def("measure", measure_model);
  module.def("compare", compare_graph, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg().none());
}

}  // namespace lamina::python
