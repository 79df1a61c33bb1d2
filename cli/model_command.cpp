#include "model_command.h"

#include <fmt/core.h>

#include <algorithm>

#include "flag_values.h"
#include "idle_backends.h"
#include "lamina/error.h"
#include "lamina/text.h"
#include "text.h"
#include "timing.h"

namespace lamina::cli {
namespace {

std::vector<double> parse_deviations(const std::string& text) {
  std::vector<double> values = parse_numbers(text);
  if (std::ranges::find(values, 0) != values.end()) throw InvalidArgument("cannot divide by 0");
  if (std::ranges::all_of(values, [](double value) { return value > 0 && value < 1; })) {
    fmt::print(stderr,
               "lamina: note: --mean and --std apply to pixels from 0 to 255; if yours are meant "
               "for 0 to 1, multiply both by 255\n");
  }
  return values;
}

/// A made-up shape or integer can fail a model that is sound.
std::string describe_assumptions(const Model& model, std::span<const Input> inputs) {
  std::vector<std::string> assumed;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const auto& [name, info, usual_shape, axis_names] = model.inputs()[index];
    const bool safe = info.shape.is_static() && (is_float(info.type) || info.is_quantized());
    if (inputs[index].tensor || safe) continue;
    assumed.push_back(quote(name) + " as " + type_and_shape(info.with_shape(usual_shape)));
  }
  if (assumed.empty()) return {};
  return "; the cause may be inputs that were made up for want of -i or --shape: " + join(assumed);
}

}  // namespace

ModelCommand::ModelCommand(std::string_view name, std::string_view summary)
    : Command(name, summary) {
  using Text = const std::string&;
  add({"MODEL", "", "A .tflite or .onnx file", [this](Text text) { path_ = text; }});
  add({"-i,--input", "[NAME=]FILE", "A .npy, JPEG, PNG or BMP file; repeat for each input",
       [this](Text text) { input_arguments_.push_back(text); }});
  add({"--mean", "M[,M,M]", "An image's pixels, 0 to 255, become (pixel - mean) / std (default 0)",
       [this](Text text) { normalization_.mean = parse_numbers(text); }});
  add({"--std", "S[,S,S]", "(default 255); with neither, pixels span an 8-bit input's range",
       [this](Text text) { normalization_.deviation = parse_deviations(text); }});
  add({"--shape", "NAME=1x128", "Replace an input's shape; ? frees an extent", [this](Text text) {
         InputShape given = parse_input_shape(text);
         std::erase_if(options_.shapes, [&](const auto& old) { return old.input == given.input; });
         options_.shapes.push_back(std::move(given));
       }});
  add({"--signature", "NAME", "Load this signature of a TFLite file",
       [this](Text text) { options_.signature = text; }});
  add(backends_flag(listed_backends_,
                    "In order of preference (default " + join(options_.backends, ",") + ")"));
  add(option_flag(options_.backend_options));
  add({"--pin", "LAYER=BACKEND", "Send a layer, by name or type, to one of the backends",
       [this](Text text) {
         Pin pin = parse_pin(text);
         std::erase_if(options_.pins, [&](const Pin& old) { return old.layer == pin.layer; });
         options_.pins.push_back(std::move(pin));
       }});
  add({"--require", "BACKEND",
       "Exit with 1 unless every layer that is not pinned runs on this backend", [this](Text text) {
         if (text.empty()) throw InvalidArgument("the backend's name is empty");
         options_.require = text;
       }});
  add({"--max-partitions", "N", "Exit with 1 if the plan has more partitions", [this](Text text) {
         options_.max_partitions = static_cast<size_t>(parse_integer(text, 1, INT32_MAX));
       }});
  add({"--threads", "N", "Threads to run on (default 0: one for each fast core)",
       [this](Text text) { options_.threads = static_cast<int>(parse_integer(text, 0, 1024)); }});
  add({"--no-simplify", "", "Offer the layers to the backends as the file has them",
       [this](Text) { options_.simplify = false; }});
  add({"--weight-cache", "FOLDER", "Keep packed weights here, for later loads to map",
       [this](Text text) {
         if (text.empty()) throw InvalidArgument("the folder's name is empty");
         options_.weight_cache = text;
       }});
  add({"--timeout", "SECONDS", "Cancel a run that takes longer, and exit with 1",
       [this](Text text) { run_options_.timeout_seconds = parse_seconds(text); }});
  add({"--limit", "NAME=N", "Change a limit, as in memory_bytes=2GiB; repeat for each",
       [this](Text text) {
         set_limit(limits_, text);
         options_.limits = static_cast<const Limits&>(limits_);
       }});
  add(json_flag(json_));
}

ExitStatus ModelCommand::run() {
  if (!listed_backends_.empty()) options_.backends = listed_backends_;
  const double start = now();
  const Model model = load(path_, options_);
  load_seconds_ = now() - start;
  // Planning finds faults in a model too, but no longer knows its file.
  const auto about_file = [&](const Error& error) { return quote(path_) + ": " + error.what(); };
  try {
    return run_on(model);
  } catch (const InvalidModel& error) {
    throw InvalidModel(about_file(error) + assumptions_);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(error.what() + assumptions_);
  } catch (const RunError& error) {
    throw RunError(about_file(error) + assumptions_);
  } catch (const UnsupportedModel& error) {
    throw UnsupportedModel(about_file(error));
  } catch (const LimitExceeded& error) {
    throw LimitExceeded(about_file(error));
  }
}

std::vector<Input> ModelCommand::given_inputs(const Model& model) {
  const auto plan = [&](std::span<const Shape> shapes) {
    const double start = now();
    model.explain(shapes);
    load_seconds_ += now() - start;
  };
  std::vector<Input> inputs = read_inputs(model, input_arguments_, normalization_, limits_, plan);
  assumptions_ = describe_assumptions(model, inputs);
  return inputs;
}

Destinations ModelCommand::destinations(const Model& model,
                                        std::vector<std::string> other_sources) const {
  for (std::string& file : input_files(model, input_arguments_)) {
    other_sources.push_back(std::move(file));
  }
  return {path_, std::move(other_sources)};
}

Json ModelCommand::report_idle_backends(const Session& session) const {
  std::vector<std::string> named = listed_backends_;
  for (const BackendOptions& given : options_.backend_options) named.push_back(given.backend);
  for (const Pin& pin : options_.pins) named.push_back(pin.backend);
  std::vector<Json> entries;
  if (named.empty()) return entries;
  for (const auto& [backend, reason] : idle_backends(named, options_, session.explain())) {
    fmt::print(stderr, "lamina: note: {}\n", printable(reason));
    entries.push_back(Json::object({{"backend", backend}, {"reason", reason}}));
  }
  return entries;
}

void ModelCommand::print_title(std::string_view summary) const {
  fmt::print("{}: {}\n\n", bold(printable(path_)), summary);
}

Table input_table(const Model& model, std::span<const Input> inputs) {
  Table table("<<<");
  for (size_t index = 0; index < inputs.size(); ++index) {
    table.add_row({fmt::format("input {}", index), type_and_shape(inputs[index].tensor.info()),
                   model.inputs()[index].name});
    table.add_note(inputs[index].origin);
  }
  return table;
}

std::string type_and_shape(const TensorInfo& info) {
  return to_string(TensorInfo{info.shape, info.type});
}

std::vector<Json::Member> tensor_members(const std::string& name, const TensorInfo& info) {
  std::vector<Json> extents;
  for (const int64_t extent : info.shape) extents.push_back(extent == kUnknown ? Json() : extent);
  std::vector<Json::Member> members{{"name", name},
                                    {"dtype", to_string(info.type)},
                                    {"shape", info.shape.is_ranked() ? Json(extents) : Json()}};
  if (info.is_quantized() && !info.quantization.is_per_axis()) {
    members.emplace_back("scale", info.quantization.scale());
    members.emplace_back("zero_point", info.quantization.zero_point());
  }
  return members;
}

Json inputs_json(const Model& model, std::span<const Input> inputs) {
  const std::vector<Shape> shapes = shapes_of(model, inputs);
  std::vector<Json> items;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const PortInfo& port = model.inputs()[index];
    items.push_back(Json::object(tensor_members(port.name, port.info.with_shape(shapes[index]))));
  }
  return items;
}

}  // namespace lamina::cli
