// Finds a decoder's key-value cache among its inputs and outputs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lamina/graph.h"

namespace lamina {

/// An input, and the output that is its value in the next run.
struct CacheEntry {
  std::string name;
  /// As the graph takes it. Only the two axes below are free.
  TensorInfo info;
  std::optional<size_t> position_axis;
  std::optional<size_t> batch_axis;
  /// Attention over an encoder's output: the first run gives it, and later ones only read it.
  bool is_written_once;

  bool operator==(const CacheEntry&) const = default;
};

struct CacheLayout {
  /// By name. They are the graph's last inputs and its last outputs, in this order.
  std::vector<CacheEntry> entries{};
  size_t capacity = 0;
  /// Whether one more input follows them, which says if the cache holds anything.
  bool has_flag = false;

  size_t inputs() const { return entries.size() + (has_flag ? 1 : 0); }
  bool operator==(const CacheLayout&) const = default;
};

/// Moves the cache's ports behind the others. Where it pays, it also makes positions their
/// outermost axis, so that a longer cache starts with the bytes of a shorter one. Does nothing if
/// `capacity` is 0. Throws InvalidArgument if the graph has no cache that a session can keep.
CacheLayout lay_out_cache(Graph& graph, size_t capacity);

}  // namespace lamina
