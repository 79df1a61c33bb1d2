#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "lamina/settings.h"
#include "lamina/shape.h"

namespace lamina {

/// What a model may ask for. Past one of these, Lamina throws LimitExceeded instead of trying.
struct Limits {
  size_t tensor_bytes = size_t{4} << 30;
  /// All tensors together, for one session.
  size_t memory_bytes = size_t{16} << 30;
  /// Layers in all of a model's graphs, after operators have expanded.
  size_t layers = 1'000'000;
  /// Nesting of branches, loop bodies and functions.
  size_t subgraph_depth = 32;
  /// Arithmetic on constants while one plan is made, in elements and multiply-adds.
  size_t folding_work = size_t{1} << 34;
};

struct InputShape {
  std::string input;
  Shape shape;
};

/// Sends layers to one backend, whatever the order of the list.
struct Pin {
  /// A layer's name in the model, or a type such as "Softmax". A name wins over a type.
  std::string layer;
  std::string backend;
};

struct Options {
  /// In order of preference: each layer goes to the first that accepts it.
  std::vector<std::string> backends{"CpuAcc", "CpuRef"};
  /// Threads for each session, the caller's included. 0 means one for each core that the process
  /// may use, but for little ones.
  int threads = 0;
  /// Replaces the shapes that a file declares for its inputs. `kUnknown` frees an extent.
  std::vector<InputShape> shapes{};
  /// Which of a TFLite file's signatures to load; by default its main graph.
  std::string signature{};
  std::vector<BackendOptions> backend_options{};
  /// Whether to fold constants and rewrite the graph before backends are asked.
  bool simplify = true;
  /// Whether a refused layer is offered to the same backend again in an equal form: another layout,
  /// signedness or rank, as float32 if it was float16, or taken apart.
  bool adapt = true;
  /// A pinned layer that its backend refuses goes nowhere else.
  std::vector<Pin> pins{};
  /// If set, a session throws UnsupportedModel rather than run any layer on another backend,
  /// unless that layer is pinned there.
  std::string require{};
  /// If not 0, a session throws UnsupportedModel rather than run a plan of more partitions.
  size_t max_partitions = 0;
  Limits limits{};
  /// If not 0, each session keeps a decoder's key-value cache, with room for so many positions.
  /// The model then lacks its `past` inputs and its `present` outputs. See docs/generation.md.
  size_t kv_cache = 0;

  /// A folder in which large packed weights are kept for later loads, and which processes may
  /// share. It is made if it is missing. Empty means none.
  std::string weight_cache{};
};

}  // namespace lamina
