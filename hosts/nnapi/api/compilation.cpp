#include <algorithm>
#include <map>
#include <mutex>

#include "api/objects.h"
#include "convert/convert.h"
#include "lamina/session.h"
#include "lamina/support.h"

namespace lamina::nnapi {

/// A compilation's models, one for each set of omitted inputs, and their idle sessions.
class Runners {
 public:
  Runners(const Definition& definition, Options options)
      : definition_(definition), options_(std::move(options)) {}

  /// Throws unless the backends can run every operation. Plans now whatever can be.
  void prepare() {
    const auto may_lose_input = [&](const Operation& operation) {
      return definition_.may_lose_input(operation);
    };
    if (std::ranges::any_of(definition_.operations, may_lose_input)) return require_support();
    const std::vector<bool> omitted(definition_.inputs.size());
    Graph graph = convert(definition_);
    if (!is_settled(graph)) require_support();
    const Model model(std::move(graph), options_);
    try {
      variants_.emplace(omitted, Variant{model}).first->second.idle.emplace_back(model);
    } catch (const UnsupportedModel&) {
      require_support();  // It logs the reasons operation by operation.
      throw;
    }
  }

  void run(std::vector<Tensor> inputs, std::span<Tensor> outputs, const RunOptions& options) {
    std::vector<bool> omitted;
    for (const Tensor& input : inputs) omitted.push_back(!input);
    std::erase_if(inputs, [](const Tensor& input) { return !input; });
    Session session = take(omitted);
    session.run_into(inputs, outputs, options);
    const std::scoped_lock lock(mutex_);
    variants_.at(omitted).idle.push_back(std::move(session));
  }

 private:
  struct Variant {
    Model model;
    std::vector<Session> idle{};
  };

  void require_support() const {
    const std::vector<bool> answers = supported_operations(definition_, options_.backends);
    for (size_t index = 0; index < answers.size(); ++index) {
      if (!answers[index])
        invalid("no permitted device runs {}", definition_.operations[index].name);
    }
  }

  Session take(const std::vector<bool>& omitted) {
    const std::scoped_lock lock(mutex_);
    if (!variants_.contains(omitted)) {
      variants_.emplace(omitted, Variant{Model(convert(definition_, omitted), options_)});
    }
    Variant& variant = variants_.at(omitted);
    if (variant.idle.empty()) return Session(variant.model);
    Session session = std::move(variant.idle.back());
    variant.idle.pop_back();
    return session;
  }

  const Definition& definition_;
  Options options_;
  std::mutex mutex_;
  std::map<std::vector<bool>, Variant> variants_;
};

const OperandType& Role::type() const {
  const Definition& model = *compilation->model;
  const uint32_t operand =
      is_input ? at(model.inputs, index, "input") : at(model.outputs, index, "output");
  return model.operands[operand].type;
}

namespace {

void require_unfinished(const ANeuralNetworksCompilation* compilation) {
  require_pointers(compilation);
  require_state(compilation->state == State::Building, "the compilation is finished");
}

Options options_of(const ANeuralNetworksCompilation& compilation) {
  Options options{.backends = compilation.backends};
  if (compilation.cache_directory.empty()) return options;
  const Setting directory{"CacheDirectory", compilation.cache_directory};
  for (const std::string& backend : options.backends) {
    if (has_capability(default_options(backend), directory.name)) {
      options.backend_options.push_back({backend, {directory}});
    }
  }
  return options;
}

}  // namespace
}  // namespace lamina::nnapi

using namespace lamina::nnapi;

void ANeuralNetworksCompilation::require_finished() const {
  require_state(state == State::Finished, "the compilation is unfinished or failed");
}

void ANeuralNetworksCompilation::require_one_device() const {
  require_data(has_one_device, "the compilation was not made for exactly one device");
}

void ANeuralNetworksCompilation::run(std::vector<lamina::Tensor> inputs,
                                     std::span<lamina::Tensor> outputs,
                                     const lamina::RunOptions& options) const {
  runners->run(std::move(inputs), outputs, options);
}

int ANeuralNetworksCompilation_create(ANeuralNetworksModel* model,
                                      ANeuralNetworksCompilation** compilation) {
  return guarded([&] {
    require_pointers(model, compilation);
    *compilation = nullptr;
    *compilation = new ANeuralNetworksCompilation{model->finished(), default_backends()};
  });
}

int ANeuralNetworksCompilation_createForDevices(ANeuralNetworksModel* model,
                                                const ANeuralNetworksDevice* const* devices,
                                                uint32_t count,
                                                ANeuralNetworksCompilation** compilation) {
  return guarded([&] {
    require_pointers(model, devices, compilation);
    *compilation = nullptr;
    const std::vector<std::string> backends = backends_of(devices, count);
    *compilation = new ANeuralNetworksCompilation{model->finished(), backends, count == 1};
  });
}

void ANeuralNetworksCompilation_free(ANeuralNetworksCompilation* compilation) {
  delete compilation;
}

int ANeuralNetworksCompilation_setPreference(ANeuralNetworksCompilation* compilation,
                                             int32_t preference) {
  return guarded([&] {
    require_unfinished(compilation);
    checked_index(preference, ANEURALNETWORKS_PREFER_SUSTAINED_SPEED + 1, "preference");
  });
}

int ANeuralNetworksCompilation_setCaching(ANeuralNetworksCompilation* compilation,
                                          const char* directory, const uint8_t* token) {
  return guarded([&] {
    require_pointers(directory, token);
    require_unfinished(compilation);
    // Backends key their files by content, so a reused token cannot bring back the wrong model.
    compilation->cache_directory = directory;
  });
}

int ANeuralNetworksCompilation_setPriority(ANeuralNetworksCompilation* compilation, int priority) {
  return guarded([&] {
    require_unfinished(compilation);
    if (priority != ANEURALNETWORKS_PRIORITY_LOW && priority != ANEURALNETWORKS_PRIORITY_MEDIUM &&
        priority != ANEURALNETWORKS_PRIORITY_HIGH) {
      invalid("there is no priority {}", priority);
    }
  });
}

int ANeuralNetworksCompilation_setTimeout(ANeuralNetworksCompilation* compilation,
                                          uint64_t /*nanoseconds*/) {
  return guarded([&] {
    require_unfinished(compilation);
    compilation->require_one_device();
  });
}

int ANeuralNetworksCompilation_finish(ANeuralNetworksCompilation* compilation) {
  return guarded([&] {
    require_unfinished(compilation);
    compilation->state = State::Rejected;
    compilation->runners = std::make_shared<Runners>(*compilation->model, options_of(*compilation));
    compilation->runners->prepare();
    compilation->state = State::Finished;
  });
}
