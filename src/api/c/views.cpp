#include "views.h"

#include "lamina/diagnosis.h"

namespace lamina::c {
namespace {

lamina_layer_report layer_to_c(const LayerReport& layer, Store& store) {
  return {
      .name = layer.name.c_str(),
      .type = layer.type.c_str(),
      .backend = layer.backend ? layer.backend->c_str() : nullptr,
      .macs = layer.macs,
      .answer_count = layer.refusals.size(),
      .answers = store.array(layer.refusals, [&](const Support& no) { return to_c(no, store); }),
      .absorbed = to_c(layer.absorbed, store),
      .note = layer.note.c_str()};
}

}  // namespace

lamina_names to_c(std::span<const std::string> names, Store& store) {
  return {names.size(), store.array(names, [](const std::string& name) { return name.c_str(); })};
}

lamina_support to_c(const Support& support, Store& store) {
  const auto view = [&](const Refusal& refusal) {
    return lamina_refusal{refusal.rule.c_str(), refusal.slot.c_str(), refusal.found.c_str(),
                          to_c(refusal.accepted, store), refusal.text.c_str()};
  };
  return {support.backend.c_str(), support.supported(), support.refusals.size(),
          store.array(support.refusals, view), support.adaptation.c_str()};
}

lamina_workload to_c(const WorkloadReport& workload, Store& store) {
  return {workload.backend.c_str(), workload.kernel.c_str(), workload.type.c_str(),
          to_c(workload.layers, store), workload.macs};
}

lamina_names* new_names(std::vector<std::string> names) {
  return make_owned([&](Store& store) { return to_c(store.keep(std::move(names)), store); });
}

lamina_report* new_report(Report report) {
  return make_owned([&](Store& store) {
    const Diagnosis& diagnosis = store.keep(diagnose(std::move(report)));
    const Report& plan = diagnosis.report;
    const auto layer = [&](const LayerReport& item) { return layer_to_c(item, store); };
    const auto workload = [&](const WorkloadReport& item) { return to_c(item, store); };
    return lamina_report{.verdict = store.keep(verdict(diagnosis)).c_str(),
                         .summary = store.keep(summary(diagnosis)).c_str(),
                         .placed = plan.is_placed(),
                         .violations = to_c(plan.violations, store),
                         .layer_count = plan.layers.size(),
                         .layers = store.array(plan.layers, layer),
                         .workload_count = plan.workloads.size(),
                         .workloads = store.array(plan.workloads, workload),
                         .partitions = plan.partitions,
                         .weight_bytes = plan.weight_bytes,
                         .arena_bytes = plan.arena_bytes,
                         .copied_bytes = diagnosis.copied_bytes};
  });
}

}  // namespace lamina::c

void lamina_names_free(lamina_names* names) { lamina::c::free_owned(names); }
void lamina_support_free(lamina_support* support) { lamina::c::free_owned(support); }
void lamina_report_free(lamina_report* report) { lamina::c::free_owned(report); }
