// What a run costs through the C API, beside the C++ API: `make bench-c`.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <vector>

#include "lamina/c.h"
#include "lamina/lamina.h"

namespace {

void check(lamina_status status) {
  if (status != LAMINA_OK) throw lamina::Error(lamina_last_error());
}

struct Way {
  const char* name;
  std::function<void()> run;
  double best_seconds = 1e9;
};

/// The ways take turns, so that a busy machine slows all of them alike.
void time_ways(std::vector<Way> ways) {
  constexpr int kCalls = 50;
  for (int round = 0; round < 1000; ++round) {
    for (Way& way : ways) {
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < kCalls; ++call) way.run();
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      way.best_seconds = std::min(way.best_seconds, taken.count() / kCalls);
    }
  }
  for (const Way& way : ways) std::printf("%9.0f ns  %s\n", way.best_seconds * 1e9, way.name);
}

/// For a model with one input and one output, of fixed shapes.
void time_model(const char* path) {
  lamina::Session session(lamina::load(path, {.threads = 1}));
  const std::vector<lamina::Tensor> inputs{lamina::Tensor(session.model().inputs()[0].info)};
  std::vector<lamina::Tensor> outputs = session.run(inputs);

  lamina_options* options = nullptr;
  lamina_model* model = nullptr;
  lamina_session* handle = nullptr;
  const lamina_model_info* info = nullptr;
  check(lamina_options_create(&options));
  check(lamina_options_set_threads(options, 1));
  check(lamina_model_load(path, options, &model));
  check(lamina_model_describe(model, &info));
  check(lamina_session_create(model, &handle));
  const lamina_tensor input{info->inputs[0].info, inputs[0].data(), inputs[0].bytes().size()};
  const lamina_buffer buffer{outputs[0].data(), outputs[0].bytes().size()};
  lamina_tensor output;

  std::puts(path);
  time_ways(
      {{"Session::run_into", [&] { session.run_into(inputs, outputs); }},
       {"Session::run", [&] { session.run(inputs); }},
       {"lamina_session_run_into",
        [&] { check(lamina_session_run_into(handle, &input, 1, &buffer, &output, 1)); }},
       {"lamina_session_run", [&] { check(lamina_session_run(handle, &input, 1, &output, 1)); }}});
  lamina_session_free(handle);
  lamina_model_free(model);
  lamina_options_free(options);
}

}  // namespace

int main(int argc, char** argv) {
  for (int index = 1; index < argc; ++index) time_model(argv[index]);
}
