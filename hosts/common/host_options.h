#pragma once

#include <span>
#include <string>
#include <utility>

#include "lamina/options.h"

namespace lamina::hosts {

/// A plug-in's options, which docs/hosts.md describes.
struct HostOptions {
  /// For each partition's model.
  Options model{};
  /// Whether to print who got each node, and why.
  bool explain = false;
  /// Whether nodes may stay with the host. Otherwise one that does is an error.
  bool fallback = true;
  /// The least `Operation::work` for which a part of a model is taken from the host.
  double min_partition_work = 20'000;
};

/// A name and a value.
using TextOption = std::pair<std::string, std::string>;

/// Loads any backends' libraries that the options name. Throws InvalidArgument, naming the option,
/// if one is unknown or has a bad value.
HostOptions parse_options(std::span<const TextOption> given, HostOptions defaults = {});

}  // namespace lamina::hosts
