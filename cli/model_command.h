#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "command.h"
#include "destinations.h"
#include "inputs/inputs.h"
#include "json.h"
#include "lamina/model.h"
#include "lamina/session.h"
#include "table.h"

namespace lamina::cli {

/// A subcommand that takes a model, its inputs and the flags for loading it.
class ModelCommand : public Command {
 public:
  ModelCommand(std::string_view name, std::string_view summary);

  ExitStatus run() final;

 protected:
  virtual ExitStatus run_on(const Model& model) = 0;

  const std::string& path() const { return path_; }
  const Options& options() const { return options_; }
  bool wants_json() const { return json_; }
  const RunOptions& run_options() const { return run_options_; }
  /// Reading and importing the file, and any planning that `given_inputs` did.
  double load_seconds() const { return load_seconds_; }
  std::vector<Input> given_inputs(const Model& model);
  /// Guards the model, its inputs and `other_sources`.
  Destinations destinations(const Model& model, std::vector<std::string> other_sources = {}) const;

  /// Says on standard error which of the backends that the user named had no part in the session's
  /// last run, and returns the same for JSON.
  Json report_idle_backends(const Session& session) const;
  /// Prints the model's path and, after it, `summary`.
  void print_title(std::string_view summary) const;

 private:
  std::string path_;
  Options options_;
  /// Empty unless `--backends` is given.
  std::vector<std::string> listed_backends_;
  InputLimits limits_;
  RunOptions run_options_;
  std::vector<std::string> input_arguments_;
  Normalization normalization_;
  bool json_ = false;
  double load_seconds_ = 0;
  /// Ends the message of an error that inputs which were not given may have caused.
  std::string assumptions_;
};

/// A row for each input, with its type, shape and name, and a note of its origin.
Table input_table(const Model& model, std::span<const Input> inputs);
/// "int8 [1, 3]".
std::string type_and_shape(const TensorInfo& info);
/// `name`, `dtype` and `shape`, and `scale` and `zero_point` if it has one of each.
std::vector<Json::Member> tensor_members(const std::string& name, const TensorInfo& info);
Json inputs_json(const Model& model, std::span<const Input> inputs);

}  // namespace lamina::cli
