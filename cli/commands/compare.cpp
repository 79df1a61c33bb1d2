#include "lamina/compare.h"

#include <fmt/core.h>

#include "flag_values.h"
#include "lamina/read_graph.h"
#include "model_command.h"
#include "progress_line.h"
#include "text.h"

namespace lamina::cli {
namespace {

std::string format_error(double error) { return error == 0 ? "0" : fmt::format("{:.1e}", error); }

Table workload_table(const PlanComparison& comparison) {
  Table table(">>>><<", {"#", "own error", "accumulated", "tolerance", "backend", "layers"});
  size_t index = 0;
  for (const WorkloadComparison& row : comparison.workloads) {
    const std::vector<std::string>& layers = row.workload.layers;
    table.add_row(
        {std::to_string(index++), format_error(row.own_error), format_error(row.accumulated_error),
         row.tolerance ? format_error(*row.tolerance) : "by layer", row.workload.backend,
         layers[0] + (layers.size() > 1 ? fmt::format(" (+{})", layers.size() - 1) : "")});
    if (row.diverging_layer) table.add_note("out of tolerance at " + quote(*row.diverging_layer));
    if (row.non_finite_layer) table.add_note("NaN or infinity at " + quote(*row.non_finite_layer));
  }
  return table;
}

Table output_table(const PlanComparison& comparison) {
  Table table("><", {"error of a whole run", "output"});
  for (const OutputComparison& output : comparison.outputs) {
    table.add_row({format_error(output.error), output.name});
    if (!output.is_within_tolerance) table.add_note("out of tolerance");
  }
  return table;
}

Json comparison_json(const PlanComparison& comparison, const Json& inputs) {
  std::vector<Json> workloads;
  for (const WorkloadComparison& row : comparison.workloads) {
    workloads.push_back(Json::object({{"layers", row.workload.layers},
                                      {"backend", row.workload.backend},
                                      {"kernel", row.workload.kernel},
                                      {"own_error", row.own_error},
                                      {"accumulated_error", row.accumulated_error},
                                      {"tolerance", row.tolerance},
                                      {"diverging_layer", row.diverging_layer},
                                      {"only_when_fused", row.only_when_fused},
                                      {"non_finite_layer", row.non_finite_layer}}));
  }
  std::vector<Json> outputs;
  for (const auto& [name, error, is_within] : comparison.outputs)
    outputs.push_back(
        Json::object({{"name", name}, {"error", error}, {"within_tolerance", is_within}}));
  return Json::object({{"first_divergence", comparison.first_divergence},
                       {"first_non_finite", comparison.first_non_finite},
                       {"first_wrong_output", comparison.first_wrong_output},
                       {"workloads", workloads},
                       {"inputs", inputs},
                       {"outputs", outputs}});
}

class CompareCommand final : public ModelCommand {
 public:
  CompareCommand() : ModelCommand("compare", "Find the first layer at which two backends differ") {
    add({"--against", "BACKEND", "The reference (default CpuRef)",
         [this](const std::string& text) { how_.against = text; }});
    add({"--tolerance", "T", "The error allowed in a float result (default 1e-4 for float32)",
         [this](const std::string& text) { how_.tolerance = parse_number(text); }});
  }

 private:
  ExitStatus run_on(const Model& model) override {
    std::vector<Input> inputs = given_inputs(model);
    fill_at_random(model, inputs, options().limits);
    const PlanComparison comparison = compare_on(tensors_of(inputs));
    if (wants_json()) {
      fmt::print("{}", comparison_json(comparison, inputs_json(model, inputs)).text());
    } else {
      print_title(fmt::format("against {}, {}", how_.against, verdict(comparison)));
      fmt::print("{}\n{}\n{}", input_table(model, inputs).text(), workload_table(comparison).text(),
                 output_table(comparison).text());
    }
    return comparison.passed() ? ExitStatus::Done : ExitStatus::Failed;
  }

  PlanComparison compare_on(const std::vector<Tensor>& inputs) const {
    ProgressLine line;
    CompareOptions how = how_;
    how.timeout_seconds = run_options().timeout_seconds;
    how.progress = std::ref(line);
    return compare(read_graph(path(), options()), options(), inputs, how);
  }

  CompareOptions how_;
};

}  // namespace

std::unique_ptr<Command> make_compare_command() { return std::make_unique<CompareCommand>(); }

}  // namespace lamina::cli
