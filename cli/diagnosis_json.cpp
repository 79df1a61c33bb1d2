#include "diagnosis_json.h"

#include "metadata_view.h"
#include "model_command.h"

namespace lamina::cli {
namespace {

Json milliseconds(double seconds, const Diagnosis& diagnosis) {
  return diagnosis.measured ? Json(1000 * seconds) : Json();
}

Json layer_json(const Diagnosis& diagnosis, size_t index) {
  const LayerReport& layer = diagnosis.report.layers[index];
  const auto& [fixes, seconds] = diagnosis.layers[index];
  std::vector<Json> refusals;
  for (const Support& support : layer.refusals) {
    std::vector<std::string> reasons;
    for (const Refusal& refusal : support.refusals) reasons.push_back(refusal.text);
    refusals.push_back(Json::object(
        {{"backend", support.backend}, {"reasons", reasons}, {"fixes", fixes[refusals.size()]}}));
  }
  return Json::object({{"name", layer.name},
                       {"type", layer.type},
                       {"backend", layer.backend},
                       {"macs", layer.macs},
                       {"ms", milliseconds(seconds, diagnosis)},
                       {"refusals", refusals},
                       {"absorbed", layer.absorbed},
                       {"note", layer.note}});
}

Json share_json(const Share& share, const Diagnosis& diagnosis) {
  return Json::object({{"backend", share.backend.empty() ? Json() : Json(share.backend)},
                       {"layers", share.layers.size()},
                       {"macs", share.macs},
                       {"ms", milliseconds(share.seconds, diagnosis)}});
}

Json cause_json(const Cause& cause, const Diagnosis& diagnosis) {
  std::vector<Json> names;
  for (const size_t index : cause.layers) names.emplace_back(diagnosis.report.layers[index].name);
  return Json::object({{"backend", cause.backend},
                       {"reasons", cause.reasons},
                       {"fixes", cause.fixes},
                       {"blocks", cause.blocks},
                       {"layers", names},
                       {"macs", cause.macs},
                       {"ms", milliseconds(cause.seconds, diagnosis)}});
}

Json boundary_json(const BoundaryReport& boundary) {
  return Json::object({{"type", boundary.type},
                       {"source", boundary.source},
                       {"reader", boundary.reader},
                       {"from", boundary.from},
                       {"to", boundary.to},
                       {"bytes", boundary.bytes}});
}

template <class Range, class Convert>
Json each(const Range& items, const Convert& convert) {
  std::vector<Json> converted;
  converted.reserve(items.size());
  for (const auto& item : items) converted.push_back(convert(item));
  return converted;
}

}  // namespace

Json diagnosis_json(const Model& model, std::span<const Input> inputs, const Diagnosis& diagnosis) {
  const Report& report = diagnosis.report;
  const auto layer = [&](size_t index) { return layer_json(diagnosis, index); };
  const auto share = [&](const Share& item) { return share_json(item, diagnosis); };
  const auto cause = [&](const Cause& item) { return cause_json(item, diagnosis); };
  const auto output = [](const PortInfo& port) {
    return Json::object(tensor_members(port.name, port.info));
  };
  return Json::object(
      {{"layers", each(diagnosis.total.layers, layer)},
       {"shares", each(diagnosis.shares, share)},
       {"causes", each(diagnosis.causes, cause)},
       {"violations", report.violations},
       {"partitions", report.partitions},
       {"boundaries", each(report.boundaries, boundary_json)},
       {"copied_bytes", diagnosis.copied_bytes},
       {"weight_bytes", report.weight_bytes},
       {"arena_bytes", report.arena_bytes},
       {"simplified_for_each_shape",
        report.simplified_for_each_shape.empty() ? Json() : Json(report.simplified_for_each_shape)},
       {"inputs", inputs_json(model, inputs)},
       {"outputs", each(model.outputs(), output)},
       {"metadata", metadata_json(model.metadata())}});
}

}  // namespace lamina::cli
