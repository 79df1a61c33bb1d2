#include <fmt/core.h>

#include <algorithm>

#include "diagnosis_json.h"
#include "files.h"
#include "flag_values.h"
#include "lamina/diagnosis.h"
#include "lamina/error.h"
#include "metadata_view.h"
#include "model_command.h"
#include "progress_line.h"
#include "text.h"

namespace lamina::cli {
namespace {

/// A longer list needs `--all`.
constexpr size_t kMostLayersListed = 20;

Table layer_table(const Diagnosis& diagnosis) {
  Table table("><<>><",
              {"#", "backend", "type", "multiply-adds", diagnosis.measured ? "time" : "", "name"});
  for (size_t index = 0; index < diagnosis.layers.size(); ++index) {
    const LayerReport& layer = diagnosis.report.layers[index];
    const std::string macs = layer.macs > 0 ? format_count(static_cast<double>(layer.macs)) : "";
    const std::string time =
        diagnosis.measured ? format_seconds(diagnosis.layers[index].seconds) : "";
    table.add_row({std::to_string(index), layer.backend.value_or("(none)"), layer.type, macs, time,
                   layer.name});
    for (const Support& support : layer.refusals) {
      for (const Refusal& refusal : support.refusals) {
        table.add_note(fmt::format("not {}: {}", support.backend, refusal.text));
      }
    }
    if (!layer.note.empty()) table.add_note(layer.note);
  }
  return table;
}

/// "int64 [batch, length]".
std::string type_and_axes(const PortInfo& port) {
  if (port.axis_names.empty()) return type_and_shape(port.info);
  std::vector<std::string> axes;
  for (const std::string& name : port.axis_names) {
    const int64_t extent = port.info.shape[axes.size()];
    axes.push_back(extent != kUnknown ? std::to_string(extent) : name.empty() ? "?" : name);
  }
  return fmt::format("{} [{}]", to_string(port.info.type), join(axes));
}

void add_port(Table& table, std::string_view role, size_t index, const PortInfo& port) {
  table.add_row({fmt::format("{} {}", role, index), type_and_axes(port), port.name});
  if (port.info.is_quantized()) table.add_note(to_string(port.info.quantization));
}

Table port_table(const Model& model, std::span<const Shape> planned) {
  Table table("<<<");
  for (size_t index = 0; index < planned.size(); ++index) {
    const PortInfo& port = model.inputs()[index];
    add_port(table, "input", index, port);
    if (!port.info.shape.is_static()) table.add_note("planned as " + to_string(planned[index]));
  }
  size_t index = 0;
  for (const PortInfo& port : model.outputs()) add_port(table, "output", index++, port);
  return table;
}

bool is_acceptable(const Report& report) { return report.is_placed() && report.violations.empty(); }

bool depends_on_values(const Report& report) {
  const auto is_deferred = [](const LayerReport& layer) { return layer.backend == kRuntime; };
  return std::ranges::any_of(report.layers, is_deferred);
}

bool are_all_given(std::span<const Input> inputs) {
  const auto is_given = [](const Input& input) { return static_cast<bool>(input.tensor); };
  return !inputs.empty() && std::ranges::all_of(inputs, is_given);
}

/// Only a run can place the layers that follow a branch, or a shape that depends on data.
Report report_of_run(const Model& model, std::span<const Input> inputs, const RunOptions& options) {
  Session session(model);
  try {
    session.run(tensors_of(inputs), options);
  } catch (const UnsupportedModel&) {
    if (is_acceptable(session.explain())) throw;
  }
  return session.explain();
}

class ExplainCommand final : public ModelCommand {
 public:
  ExplainCommand()
      : ModelCommand("explain", "Say what runs where, why not, and what would fix it") {
    add({"--all", "", "List every layer, cause, violation and item of metadata",
         [this](const std::string&) { all_ = true; }});
    add({"--measure", "", "Run the model, and rank by real times",
         [this](const std::string&) { measure_ = true; }});
    add(path_flag("--html", "FILE", "Write a page that draws the graph", html_));
    add(path_flag("--dot", "FILE", "Write the graph in Graphviz's language", dot_));
  }

 private:
  ExitStatus run_on(const Model& model) override {
    Destinations files = destinations(model);
    if (dot_) files.claim(*dot_, FileKind::Graph);
    if (html_) files.claim(*html_, FileKind::Page);
    std::vector<Input> inputs = given_inputs(model);
    const std::vector<Shape> shapes = shapes_of(model, inputs);
    Report planned = model.explain(shapes);
    const bool runs = is_acceptable(planned) && depends_on_values(planned) && are_all_given(inputs);
    if (runs) planned = report_of_run(model, inputs, run_options());
    // A session refuses to run a plan that is not acceptable.
    const Diagnosis diagnosis =
        measure_ && is_acceptable(planned) ? measured(model, inputs) : diagnose(std::move(planned));
    write_files(diagnosis);
    if (wants_json()) {
      fmt::print("{}", diagnosis_json(model, inputs, diagnosis).text());
    } else {
      print_title(verdict(diagnosis) + (runs ? ", as run on these inputs" : ""));
      fmt::print("{}\n{}", lamina::summary(diagnosis, all_), port_table(model, shapes).text());
      if (all_ || diagnosis.layers.size() <= kMostLayersListed)
        fmt::print("\n{}", layer_table(diagnosis).text());
      const std::string metadata = metadata_text(model.metadata(), all_);
      if (!metadata.empty()) fmt::print("\n{}", metadata);
    }
    return is_acceptable(diagnosis.report) ? ExitStatus::Done : ExitStatus::Failed;
  }

  Diagnosis measured(const Model& model, std::span<Input> inputs) const {
    fill_at_random(model, inputs, options().limits);
    ProgressLine line;
    return measure(model, tensors_of(inputs), run_options(), std::ref(line));
  }

  void write_files(const Diagnosis& diagnosis) const {
    if (dot_) write_text(*dot_, to_dot(diagnosis));
    if (html_) write_text(*html_, to_html(diagnosis, path()));
  }

  bool all_ = false;
  bool measure_ = false;
  std::optional<std::string> html_;
  std::optional<std::string> dot_;
};

}  // namespace

std::unique_ptr<Command> make_explain_command() { return std::make_unique<ExplainCommand>(); }

}  // namespace lamina::cli
