#include "exercise.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "lamina/error.h"
#include "lamina/session.h"

namespace lamina::fuzz {
namespace {

constexpr Limits kLimits{.tensor_bytes = size_t{256} << 10U,
                         .memory_bytes = size_t{32} << 20U,
                         .layers = 2000,
                         .subgraph_depth = 8,
                         .folding_work = size_t{1} << 21U};

// No limit bounds the time of a run, so these two do.
constexpr int64_t kMostMultiplyAdds = int64_t{1} << 22U;
constexpr int kMostSteps = 500;

[[noreturn]] void report_finding(const char* text) {
  std::fprintf(stderr, "FINDING: %s\n", text);
  std::abort();
}

void require_promises_kept(const Report& report) {
  for (const LayerReport& layer : report.layers) {
    for (const Support& support : layer.refusals) {
      for (const Refusal& refusal : support.refusals) {
        if (refusal.rule == "compile") report_finding(refusal.text.c_str());
      }
    }
  }
}

bool is_quick(const Report& report) {
  int64_t allowed = kMostMultiplyAdds;
  return std::ranges::all_of(
      report.layers, [&](const LayerReport& layer) { return (allowed -= layer.macs) >= 0; });
}

uint64_t hash_of(std::span<const uint8_t> bytes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

Exercise::Exercise(std::span<const uint8_t> input) : random_(hash_of(input)) {
  options_.limits = kLimits;
  options_.threads = one_in(8) ? 3 : 1;
  options_.simplify = !one_in(8);
  if (one_in(4)) {
    options_.backends = {"CpuRef"};
  } else if (one_in(8)) {
    options_.backend_options = {{"CpuAcc", {{"InstructionSet", "Baseline"}}}};
  }
}

Tensor Exercise::make_input(const TensorInfo& info) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kExtremes = {
      -kInfinity, kInfinity, std::numeric_limits<double>::quiet_NaN(), -1.0, -3.0, 1e5, 2e9};
  Tensor tensor(info);
  const std::span<std::byte> bytes = tensor.bytes();
  // Repeating a short pattern keeps large inputs cheap.
  std::array<double, 13> values{};
  const uint64_t bound = 2 + (random_() % 3);
  for (double& value : values) value = static_cast<double>(random_() % bound);
  if (one_in(6)) values[random_() % 2] = kExtremes[random_() % kExtremes.size()];
  Tensor pattern = Tensor::of<double>({std::ssize(values)}, values).converted(info.type);
  if (one_in(8)) {
    for (std::byte& byte : pattern.bytes()) byte = static_cast<std::byte>(random_());
  }
  const std::span<const std::byte> period = pattern.bytes();
  for (size_t start = 0; start < bytes.size(); start += period.size()) {
    std::copy_n(period.begin(), std::min(period.size(), bytes.size() - start), &bytes[start]);
  }
  return tensor;
}

std::vector<Tensor> Exercise::run(const std::function<Model()>& load, std::vector<Tensor> inputs) {
  try {
    return load_and_run(load, inputs) ? inputs : std::vector<Tensor>();
  } catch (const BackendError& error) {
    report_finding(error.what());
  } catch (const OutOfMemory& error) {
    report_finding(error.what());
  } catch (const Error&) {
    return {};
  }
}

bool Exercise::load_and_run(const std::function<Model()>& load, std::vector<Tensor>& inputs) {
  const Model model = load();
  std::vector<Shape> shapes;
  for (const PortInfo& port : model.inputs()) {
    Shape& shape = shapes.emplace_back(port.usual_shape.is_ranked() ? port.usual_shape : Shape{2});
    for (size_t axis = 0; axis < port.info.shape.rank(); ++axis) {
      if (port.info.shape[axis] == kUnknown) shape[axis] = std::min<int64_t>(shape[axis], 16);
    }
  }
  const Report report = model.explain(shapes);
  was_planned_ = report.is_placed();
  require_promises_kept(report);
  if (!is_quick(report)) return false;

  Session session(model);
  for (size_t index = inputs.size(); index < shapes.size(); ++index) {
    inputs.push_back(make_input(model.inputs()[index].info.with_shape(shapes[index])));
  }
  int steps = 0;
  session.run(inputs, {.cancelled = [&] { return ++steps > kMostSteps; }});
  require_promises_kept(session.explain());
  return true;
}

int exercise_file(std::span<const uint8_t> file) {
  Exercise exercise(file);
  exercise.run([&] { return load(std::as_bytes(file), exercise.options()); });
  return exercise.verdict();
}

}  // namespace lamina::fuzz
