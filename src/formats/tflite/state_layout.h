#pragma once

// The state of a whole file. Every signature's graph carries all of it, in one order, so that
// sessions of different signatures can share it.

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tflite/model_file.h"

namespace lamina::tflite {

/// Its numbers are indices of `slots`, unless they say otherwise.
struct StateLayout {
  struct Slot {
    std::string name;
    TensorInfo info;
    /// If there is none, it starts as zeros.
    ConstantData initial{};

    /// Shares nothing with the file, which it would keep in memory.
    Tensor initial_value() const;
  };

  struct Resource {
    size_t slot = 0;
    /// If it has no initial value: an int32 that is 1 until the first assignment, and then 0.
    std::optional<size_t> unassigned{};
  };

  /// A subgraph that CALL_ONCE runs. Its values are the variables' initial ones.
  struct Initializer {
    /// For each of its assignments.
    std::vector<size_t> slots{};
    /// If it computes them, or another subgraph may assign one of them first: a bool that is true
    /// until it has run.
    std::optional<size_t> pending{};
  };

  /// The main graph, or that of a signature.
  struct EntryPoint {
    struct Use {
      bool is_initializer = false;
      /// A slot, or an initialiser's subgraph.
      size_t index = 0;
    };

    /// Its variable tensors and initialisers, in the order in which it meets them.
    std::vector<Use> uses{};
  };

  std::vector<Slot> slots;
  std::map<std::string, Resource> resources;
  /// For each variable tensor that outlasts a run, by subgraph and index.
  std::map<std::pair<size_t, int32_t>, size_t> tensors;
  /// These two are by subgraph.
  std::map<size_t, Initializer> initializers;
  std::map<size_t, EntryPoint> entry_points;
};

/// Passes over malformed operators, which are errors only for the signature that has them. Throws
/// LimitExceeded if the state is too large.
StateLayout lay_out_state(const ModelFile& model, const Limits& limits);

/// The state when only this entry point has run, given the values of all that it `uses`.
std::vector<Tensor> complete_state(const StateLayout& layout, size_t graph,
                                   std::span<const Tensor> used);

}  // namespace lamina::tflite
