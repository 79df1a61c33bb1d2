#include "dump.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <set>

#include "files.h"
#include "lamina/error.h"
#include "model_command.h"
#include "progress_line.h"
#include "text.h"

namespace lamina::cli {
namespace {

/// A loop can make any number of calls.
constexpr size_t kMostFiles = 10'000;
constexpr size_t kLongestName = 80;

/// The number keeps the files apart and in order, whatever becomes of the name.
std::string file_name(size_t number, std::string name) {
  name.erase(0, name.size() - std::min(name.size(), kLongestName));
  const auto is_unsafe = [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; };
  std::ranges::replace_if(name, is_unsafe, '_');
  return fmt::format("{:04}_{}.npy", number, name);
}

std::set<std::string> planned_names(const Model& model, const std::vector<Tensor>& inputs) {
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);
  std::set<std::string> names;
  for (const LayerReport& layer : model.explain(shapes).layers) names.insert(layer.name);
  return names;
}

/// Passes over the layers that simplification absorbed, which may have come earlier.
const std::string& last_layer(const WorkloadReport& workload, const std::set<std::string>& names) {
  const auto found = std::find_if(workload.layers.rbegin(), workload.layers.rend(),
                                  [&](const std::string& name) { return names.contains(name); });
  return found != workload.layers.rend() ? *found : workload.layers.back();
}

std::string index_path(const std::string& folder) { return folder + "/index.json"; }

/// The number, if the file is named as this dump or an earlier one would name it.
std::optional<size_t> dump_number(const std::string& file) {
  constexpr size_t kDigits = 4;
  size_t number = 0;
  const char* const end = std::from_chars(file.data(), file.data() + file.size(), number).ptr;
  if (end != file.data() + kDigits || *end != '_' || !file.ends_with(".npy")) return std::nullopt;
  return number;
}

/// The files in the folder that a run of these layers is likely to replace.
std::vector<std::string> files_at_stake(const std::string& folder,
                                        const std::set<std::string>& names) {
  std::set<std::string> as_first;
  for (const std::string& name : names) as_first.insert(file_name(0, name));
  std::vector<std::string> paths;
  for (const std::string& file : names_in(folder)) {
    if (dump_number(file) && as_first.contains("0000" + file.substr(4))) {
      paths.push_back(fmt::format("{}/{}", folder, file));
    }
  }
  return paths;
}

void note_leftovers(const std::string& folder, const std::set<std::string>& written) {
  std::vector<std::string> others = names_in(folder);
  std::erase_if(others,
                [&](const auto& file) { return !dump_number(file) || written.contains(file); });
  if (others.empty()) return;
  fmt::print(
      stderr,
      "lamina: note: {} also holds {} from before, such as {}; index.json lists only this run's\n",
      quote(folder), plural(others.size(), "array"), quote(others[0]));
}

}  // namespace

void claim_dump(const std::string& folder, Destinations& destinations) {
  destinations.claim_in(folder, std::vector{index_path(folder)}, FileKind::DumpIndex);
}

std::vector<Tensor> run_and_dump(Session& session, const std::vector<Tensor>& inputs,
                                 RunOptions options, const std::string& folder,
                                 Destinations& destinations) {
  const std::set<std::string> names = planned_names(session.model(), inputs);
  destinations.claim_in(folder, files_at_stake(folder, names), FileKind::Array);
  make_folder(folder);
  std::optional<ProgressLine> line(std::in_place);
  std::vector<Json> entries;
  std::set<std::string> written;
  options.observer = [&](const WorkloadRun& run) {
    (*line)("saving tensors", 0, 0);
    const std::string& name = last_layer(run.workload, names);
    for (const Tensor& output : run.outputs) {
      if (entries.size() == kMostFiles)
        throw LimitExceeded(fmt::format("the dump has more than {} tensors", kMostFiles));
      const std::string file = file_name(entries.size(), name);
      const std::string path = fmt::format("{}/{}", folder, file);
      // Layers that are planned during the run bring new names.
      destinations.claim_in(folder, {&path, 1}, FileKind::Array);
      write_array(path, output);
      written.insert(file);
      std::vector<Json::Member> members = tensor_members(name, output.info());
      members.insert(members.end(), {{"file", file}, {"layers", run.workload.layers}});
      entries.push_back(Json::object(members));
    }
  };
  std::vector<Tensor> outputs = session.run(inputs, options);
  line.reset();
  write_text(index_path(folder), Json(entries).text());
  note_leftovers(folder, written);
  return outputs;
}

}  // namespace lamina::cli
