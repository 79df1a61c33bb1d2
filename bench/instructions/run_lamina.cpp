// usage: run_lamina MODEL FAST_MATH FOLDER...
// Runs a model on the inputs in each folder, and marks each run for counter.cpp.
#include <unistd.h>

#include <span>
#include <string>
#include <vector>

#include "lamina/lamina.h"
#include "lamina/npy.h"

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv, argv + argc);
  const lamina::BackendOptions options{"CpuAcc", {{"FastMathEnabled", arguments.at(2) == "True"}}};
  lamina::Session session(lamina::load(arguments[1], {.threads = 1, .backend_options = {options}}));
  for (const std::string& folder : std::span(arguments).subspan(3)) {
    std::vector<lamina::Tensor> inputs;
    while (inputs.size() < session.model().inputs().size())
      inputs.push_back(
          lamina::read_npy(folder + "/input_" + std::to_string(inputs.size()) + ".npy"));
    getppid();
    session.run(inputs);
    getppid();
  }
}
