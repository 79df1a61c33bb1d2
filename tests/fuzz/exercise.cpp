#include "exercise.h"

#include <algorithm>
#include <string_view>

#include "c_use.h"
#include "cache_folder.h"
#include "findings.h"
#include "lamina/stored_model.h"

namespace lamina::fuzz {
namespace {

std::vector<Shape> first_shapes(const Model& model) {
  std::vector<Shape> shapes;
  for (const PortInfo& port : model.inputs()) {
    Shape& shape = shapes.emplace_back(port.usual_shape.is_ranked() ? port.usual_shape : Shape{2});
    for (size_t axis = 0; axis < port.info.shape.rank(); ++axis) {
      if (port.info.shape[axis] == kUnknown) shape[axis] = std::min<int64_t>(shape[axis], 16);
    }
  }
  return shapes;
}

std::vector<InputShape> with_axes_freed(const Model& model, Choices& choices) {
  std::vector<InputShape> freed;
  for (const PortInfo& port : model.inputs()) {
    Shape shape = port.info.shape;
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      if (!choices.one_in(3)) shape[axis] = kUnknown;
    }
    freed.push_back({port.name, shape});
  }
  return freed;
}

}  // namespace

Exercise::Exercise(std::span<const uint8_t> input) : choices_(input) {
  options_.limits = kLimits;
  options_.threads = choices_.one_in(8) ? 3 : 1;
  options_.simplify = !choices_.one_in(8);
  if (choices_.one_in(4)) {
    options_.backends = {"CpuRef"};
  } else if (choices_.one_in(8)) {
    options_.backend_options = {{"CpuAcc", {{"InstructionSet", "Baseline"}}}};
  }
}

std::optional<FirstRun> Exercise::run(const Load& load, std::vector<Tensor> inputs) {
  std::optional<FirstRun> first;
  succeeds([&] {
    first = use_a_session(load, std::move(inputs));
    // Less seldom packs into the 64 KiB from which the cache keeps a file.
    if (first && weight_bytes_ >= size_t{24} << 10U && choices_.one_in(2))
      use_the_weight_cache(load, *first);
  });
  return first;
}

std::optional<FirstRun> Exercise::use_a_session(const Load& load, std::vector<Tensor> inputs) {
  Model model = load(options_);
  const std::vector<Shape> shapes = first_shapes(model);
  if (choices_.one_in(4)) {
    options_.shapes = with_axes_freed(model, choices_);
    model = load(options_);
  }
  const Report report = model.explain(shapes);
  was_planned_ = report.is_placed();
  weight_bytes_ = report.weight_bytes;
  require_promises_kept(report);
  if (!is_quick(report)) return std::nullopt;

  Session session(model);
  if (inputs.empty()) inputs = make_inputs(model, shapes, choices_);
  const auto outputs = try_run(session, inputs);
  if (!outputs) return std::nullopt;
  const Report followed = session.explain();
  require_promises_kept(followed);
  const bool is_random =
      std::ranges::count(followed.layers, "RandomNumbers", &LayerReport::type) > 0;
  const FirstRun first{inputs, *outputs, !is_random};
  keep_using(session, first, choices_);
  return first;
}

void Exercise::use_the_weight_cache(const Load& load, const FirstRun& first) {
  const CacheFolder folder;
  Options options = options_;
  options.weight_cache = folder.path();
  const auto repeat = [&](std::string_view when) {
    Session session(load(options));
    if (const auto outputs = try_run(session, first.inputs)) first.require_repeated(*outputs, when);
  };
  repeat("with an empty weight cache");
  if (folder.is_empty()) return;
  folder.damage(choices_);
  repeat("with a used weight cache");
}

int exercise_file(std::span<const uint8_t> file) {
  Exercise exercise(file);
  Choices& choices = exercise.choices();
  Options& options = exercise.options();
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.find("present") != std::string_view::npos && !choices.one_in(4))
    options.kv_cache = 1 + choices.below(40);
  if (choices.one_in(4)) {
    succeeds([&] {
      const TensorInfo info{{std::ssize(file)}, DataType::UInt8};
      const auto names = StoredModel(Tensor::borrow(info, file.data())).signatures(kLimits);
      if (!names.empty()) options.signature = choices.pick(names);
    });
  }
  const std::optional<FirstRun> first =
      exercise.run([&](const Options& given) { return load(std::as_bytes(file), given); });
  if (choices.one_in(6)) use_from_c(file, options, first, choices);
  return exercise.verdict();
}

}  // namespace lamina::fuzz
