#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "dump.h"
#include "files.h"
#include "flag_values.h"
#include "labels.h"
#include "lamina/backend/elements.h"
#include "lamina/error.h"
#include "model_command.h"
#include "text.h"
#include "timing.h"

namespace lamina::cli {
namespace {

constexpr size_t kPredictionsShown = 5;
constexpr size_t kMostValuesListed = 4;

/// Of a tensor's real values. NaN is counted, and left out of the rest.
struct Statistics {
  double min = NAN;
  double max = NAN;
  double mean = NAN;
  std::optional<size_t> argmax;
  size_t nans = 0;
};

Statistics statistics_of(const Tensor& tensor) {
  const ElementReader reader(tensor.info(), tensor.data());
  const size_t count = tensor.info().elements();
  Statistics found;
  double sum = 0;
  for (size_t index = 0; index < count; ++index) {
    const double value = reader.real(index);
    if (std::isnan(value)) {
      ++found.nans;
      continue;
    }
    if (!found.argmax || value > found.max) found.argmax = index;
    found.min = std::fmin(found.min, value);
    found.max = std::fmax(found.max, value);
    sum += value;
  }
  if (found.argmax) found.mean = sum / static_cast<double>(count - found.nans);
  return found;
}

std::string describe_values(const Tensor& tensor) {
  const size_t count = tensor.info().elements();
  if (count == 0) return "empty";
  const bool whole = !is_float(tensor.type()) && !tensor.info().is_quantized();
  const auto number = [&](double value) { return fmt::format("{:.{}g}", value, whole ? 15 : 5); };
  if (count <= kMostValuesListed) {
    std::vector<std::string> values;
    for (const double value : tensor.to_reals()) values.push_back(number(value));
    return join(values);
  }
  const Statistics found = statistics_of(tensor);
  if (!found.argmax) return "all NaN";
  return fmt::format("min {}, mean {:.5g}, max {} at element {}{}", number(found.min), found.mean,
                     number(found.max), *found.argmax,
                     found.nans > 0 ? fmt::format(", {} NaN", found.nans) : "");
}

Table prediction_table(std::span<const Prediction> predictions) {
  const bool is_batch = !predictions.empty() && predictions[0].item;
  Table table = is_batch ? Table(">>><", {"item", "score", "class", "label"})
                         : Table(">><", {"score", "class", "label"});
  for (const auto& [index, label, score, item] : predictions) {
    std::vector<std::string> row{fmt::format("{:.4f}", score), std::to_string(index), label};
    if (item) row.insert(row.begin(), std::to_string(*item));
    table.add_row(row);
  }
  return table;
}

Json predictions_json(std::span<const Prediction> predictions) {
  std::vector<Json> entries;
  for (const auto& [index, label, score, item] : predictions) {
    std::vector<Json::Member> members{{"class", index}, {"label", label}, {"score", score}};
    if (item) members.emplace_back("item", *item);
    entries.push_back(Json::object(members));
  }
  return entries;
}

/// Higher-numbered outputs would pass for this run's, but they are not the command's to delete.
void check_no_extra_outputs(const std::string& folder, size_t count) {
  constexpr std::string_view kPrefix = "output_";
  std::vector<std::string> extra;
  for (const std::string& name : names_in(folder)) {
    if (!name.starts_with(kPrefix)) continue;
    size_t index = 0;
    std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), index);
    if (index >= count && name == output_path("", index)) extra.push_back(name);
  }
  if (extra.empty()) return;
  cannot_write(folder, fmt::format("the model has {}, so {} there would pass for part of this run; "
                                   "clear the folder, or write elsewhere",
                                   plural(count, "output"), join(extra)));
}

void claim_outputs(const std::string& folder, size_t count, Destinations& destinations) {
  std::vector<std::string> paths;
  for (size_t index = 0; index < count; ++index) paths.push_back(output_path(folder, index));
  destinations.claim_in(folder, paths, FileKind::Array);
  check_no_extra_outputs(folder, count);
}

struct Result {
  std::vector<Input> inputs;
  std::vector<Tensor> outputs;
  double seconds = 0;
  std::vector<Prediction> predictions;
};

class RunCommand final : public ModelCommand {
 public:
  RunCommand() : ModelCommand("run", "Run a model once, and summarise or save its outputs") {
    add(path_flag("-o,--output", "DIR", "Write DIR/output_0.npy, DIR/output_1.npy, ...", folder_));
    add(path_flag("--dump", "DIR", "Write each workload's outputs to DIR as .npy files", dump_));
    add({"--labels", "FILE", "Print the top five classes, named by this file's lines",
         [this](const std::string& text) { labels_.emplace(text); }});
  }

 private:
  ExitStatus run_on(const Model& model) override {
    Destinations files =
        labels_ ? destinations(model, std::vector{labels_->path()}) : destinations(model);
    if (folder_) claim_outputs(*folder_, model.outputs().size(), files);
    if (dump_) claim_dump(*dump_, files);
    Session session(model);
    Result result;
    result.inputs = given_inputs(model);
    require_all(model, result.inputs);
    const double start = now();
    const std::vector<Tensor> inputs = tensors_of(result.inputs);
    result.outputs = dump_ ? run_and_dump(session, inputs, run_options(), *dump_, files)
                           : session.run(inputs, run_options());
    result.seconds = now() - start;
    if (labels_) result.predictions = labels_->best(result.outputs, kPredictionsShown);
    if (folder_) write_outputs(*folder_, result.outputs);
    const Json idle = report_idle_backends(session);
    wants_json() ? print_json(model, result, idle) : print_text(model, result);
    return ExitStatus::Done;
  }

  void print_text(const Model& model, const Result& result) const {
    print_title(fmt::format("ran in {} on {}", format_seconds(result.seconds),
                            plural(static_cast<size_t>(model.threads()), "thread")));
    Table table = input_table(model, result.inputs);
    for (size_t index = 0; index < result.outputs.size(); ++index) {
      const Tensor& output = result.outputs[index];
      table.add_row({fmt::format("output {}", index), type_and_shape(output.info()),
                     model.outputs()[index].name});
      table.add_note(describe_values(output));
      if (folder_) table.add_note("saved as " + output_path(*folder_, index));
    }
    fmt::print("{}", table.text());
    if (labels_) fmt::print("\n{}", prediction_table(result.predictions).text());
  }

  void print_json(const Model& model, const Result& result, const Json& idle) const {
    std::vector<Json> outputs;
    for (size_t index = 0; index < result.outputs.size(); ++index) {
      const Tensor& output = result.outputs[index];
      const Statistics found = statistics_of(output);
      std::vector<Json::Member> item = tensor_members(model.outputs()[index].name, output.info());
      item.insert(item.end(), {{"min", found.min},
                               {"mean", found.mean},
                               {"max", found.max},
                               {"argmax", found.argmax},
                               {"nans", found.nans}});
      if (folder_) item.emplace_back("file", output_path(*folder_, index));
      outputs.push_back(Json::object(item));
    }
    std::vector<Json::Member> members{{"run_ms", 1000 * result.seconds},
                                      {"inputs", inputs_json(model, result.inputs)},
                                      {"outputs", outputs},
                                      {"idle_backends", idle}};
    if (labels_) members.emplace_back("top", predictions_json(result.predictions));
    fmt::print("{}", Json::object(members).text());
  }

  std::optional<std::string> folder_;
  std::optional<std::string> dump_;
  std::optional<Labels> labels_;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace lamina::cli
