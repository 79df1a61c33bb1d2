#include <dlfcn.h>
#include <fmt/core.h>

#include "command.h"
#include "conformance/entry_points.h"
#include "flag_values.h"
#include "lamina/error.h"
#include "text.h"

namespace lamina::cli {
namespace {

size_t parse_count(std::string_view text, int64_t least) {
  return static_cast<size_t>(parse_integer(text, least, 1'000'000'000));
}

const ConformanceKit& load_kit() {
  void* const library = dlopen(LAMINA_CONFORMANCE_LIBRARY, RTLD_NOW);
  const void* const kit = library != nullptr ? dlsym(library, "lamina_conformance_kit") : nullptr;
  if (kit == nullptr) {
    throw FileError(
        fmt::format("cannot load the conformance kit, which `make` builds: {}", dlerror()));
  }
  return *static_cast<const ConformanceKit*>(kit);
}

class ConformCommand final : public Command {
 public:
  ConformCommand() : Command("conform", "Check a backend's answers on generated cases") {
    using Text = const std::string&;
    add({"BACKEND", "", "The backend to check", [this](Text text) { options_.backend = text; }});
    add({"--layer", "NAME", "Check only this layer or chain",
         [this](Text text) { options_.layer = text; }});
    add({"--seed", "N", fmt::format("Which cases to generate (default {})", options_.seed),
         [this](Text text) {
           options_.seed = static_cast<uint64_t>(parse_integer(text, 0, INT64_MAX));
         }});
    add({"--case", "TYPE/N", "Replay one case of the layer",
         [this](Text text) { options_.only_case = text; }});
    add({"--cases-per-type", "N",
         fmt::format("The fewest accepted cases of each layer and type (default {})",
                     options_.cases_per_type),
         [this](Text text) { options_.cases_per_type = parse_count(text, 1); }});
    add({"--cases", "N",
         fmt::format("Accepted cases to aim for in all (default {})", options_.cases),
         [this](Text text) { options_.cases = parse_count(text, 0); }});
    add({"--jobs", "N", "Child processes at once (default: one for each core)",
         [this](Text text) { options_.jobs = static_cast<int>(parse_count(text, 0)); }});
    add({"--timeout", "SECONDS",
         fmt::format("The longest that one case may take (default {})", options_.timeout_seconds),
         [this](Text text) { options_.timeout_seconds = parse_seconds(text); }});
    add(option_flag(backend_options_));
    add({"--matrix", "", "Print the layers and types that BACKEND, or each of A,B, accepts",
         [this](Text) { matrix_ = true; }});
    add(json_flag(json_));
  }

  ExitStatus run() override { return matrix_ ? print_matrix() : check(); }

 private:
  ExitStatus print_matrix() const {
    if (json_ || !backend_options_.empty() || !options_.layer.empty()) {
      throw InvalidArgument("--matrix cannot be combined with --json, --option or --layer");
    }
    fmt::print("{}", load_kit().matrix(split(options_.backend, ',')));
    return ExitStatus::Done;
  }

  ExitStatus check() {
    for (const auto& [backend, settings] : backend_options_) {
      if (backend != options_.backend) {
        throw InvalidArgument(fmt::format("there is an option for {}, but {} is being checked",
                                          quote(backend), quote(options_.backend)));
      }
      options_.backend_options.insert(options_.backend_options.end(), settings.begin(),
                                      settings.end());
    }
    const ConformanceKit& kit = load_kit();
    const ConformanceReport report = kit.check(options_);
    fmt::print("{}\n", json_ ? kit.as_json(report) : kit.as_text(report));
    return report.failures.empty() ? ExitStatus::Done : ExitStatus::Failed;
  }

  ConformanceOptions options_;
  std::vector<BackendOptions> backend_options_;
  bool matrix_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_conform_command() { return std::make_unique<ConformCommand>(); }

}  // namespace lamina::cli
