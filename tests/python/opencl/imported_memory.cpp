// Runs GpuAcc on the caller's own memory, which Python cannot offer. Exits with 0 if all is well.

#include <array>
#include <cstdio>
#include <vector>

#include "lamina/layers/pooling.h"
#include "lamina/session.h"

namespace {

using namespace lamina;

constexpr size_t kAlignment = 4096;

/// Takes the greater of two pixels. With 3 channels, a vector would hang over the input's end.
bool pools_in_place(size_t channels, size_t misalignment) {
  const TensorInfo image{{1, 1, 3, static_cast<int64_t>(channels)}};
  const TensorInfo result{{1, 1, 2, static_cast<int64_t>(channels)}};
  Graph graph;
  graph.add_output("y", graph.add(Pooling2d{.window = {1, 2}}, {graph.add_input("x", image)}));
  Options options;
  options.backends = {"GpuAcc"};
  Session session(Model(graph, options));

  alignas(kAlignment) std::array<float, 32> x{};
  alignas(kAlignment) std::array<float, 32> y{};
  const std::vector inputs{session.import_memory(image, &x[misalignment])};
  std::vector outputs{session.import_memory(result, y.data())};
  Traffic traffic;
  const RunOptions observed{.observer = [&](const WorkloadRun& run) { traffic += run.traffic; }};
  bool is_right = true;
  for (const float factor : {1.0F, 2.0F}) {
    for (size_t i = 0; i < 3 * channels; ++i) x[misalignment + i] = factor * static_cast<float>(i);
    session.run_into(inputs, outputs, observed);
    for (size_t i = 0; i < 2 * channels; ++i)
      is_right = is_right && y[i] == factor * static_cast<float>(i + channels);
  }
  std::printf("%zu channels: %s, %zu uploads, %zu downloads\n", channels,
              is_right ? "right" : "wrong", traffic.uploads, traffic.downloads);
  return is_right && traffic.uploads == 2 * misalignment && traffic.downloads == 0;
}

}  // namespace

int main() try {
  return pools_in_place(8, 0) && pools_in_place(3, 0) && pools_in_place(8, 1) ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
