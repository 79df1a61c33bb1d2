#include "runtime/cache_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/errors.h"
#include "core/strings.h"
#include "graph/value.h"
#include "lamina/layers/control_flow.h"
#include "lamina/layers/movement.h"
#include "layers/permutation.h"

namespace lamina {
namespace {

/// Optimum's merged decoders have a branch for the first run, and one for the others.
constexpr std::string_view kFlagName = "use_cache_branch";

bool mentions(std::string_view text, std::string_view word) {
  return text.find(word) != std::string_view::npos;
}

/// What a pair's names share: ".0.key" of "past_key_values.0.key" and of "present.0.key".
std::optional<std::string_view> cache_stem(std::string_view name, std::string_view tense) {
  if (!name.starts_with(tense))
    return mentions(name, "kv_cache") ? std::optional(name) : std::nullopt;
  name.remove_prefix(tense.size());
  for (const std::string_view word : {"_key_values", "_key_value"}) {
    if (name.starts_with(word)) return name.substr(word.size());
  }
  return name;
}

/// The indices of an input and of its output, by the input's name.
using CachePairs = std::map<std::string_view, std::pair<size_t, size_t>>;

CachePairs find_pairs(const Graph& graph) {
  std::map<std::string_view, size_t> presents;
  for (size_t output = 0; output < graph.outputs().size(); ++output) {
    if (const auto stem = cache_stem(graph.outputs()[output].name, "present"))
      presents.emplace(*stem, output);
  }
  CachePairs pairs;
  for (size_t input = 0; input < graph.inputs().size(); ++input) {
    const std::string& name = graph.inputs()[input].name;
    const auto stem = cache_stem(name, "past");
    if (auto present = stem ? presents.extract(*stem) : decltype(presents)::node_type())
      pairs[name] = {input, present.mapped()};
  }
  return pairs;
}

CacheEntry describe_entry(const Port& port, const TensorInfo& info) {
  if (!info.shape.is_ranked())
    throw InvalidArgument(
        fmt::format("kv_cache needs the rank of input {}; state its shape", quote(port.name)));
  CacheEntry entry{
      port.name, info, {}, {}, mentions(port.name, "encoder") || mentions(port.name, "cross")};
  std::vector<size_t> free;
  for (size_t axis = 0; axis < info.shape.rank(); ++axis) {
    if (info.shape[axis] == kUnknown) free.push_back(axis);
  }
  if (!free.empty() && free.back() > 0) {
    entry.position_axis = free.back();
    free.pop_back();
  }
  if (free.size() > 1) {
    throw InvalidArgument(
        fmt::format("kv_cache takes a free batch and a free length, but input {} is {}; state its "
                    "other extents",
                    quote(port.name), to_string(info.shape)));
  }
  if (!free.empty()) entry.batch_axis = free[0];
  return entry;
}

/// A transpose cannot cancel against one inside a branch or a loop.
std::vector<bool> computed_after_control_flow(const Graph& graph) {
  std::vector<bool> is_after(graph.tensor_count());
  for (const Node& node : graph.nodes()) {
    const bool follows = node.layer.is<If>() || node.layer.is<While>() ||
                         (node.inputs.size() == 1 && node.inputs[0] != kAbsent &&
                          is_after[index_of(node.inputs[0])]);
    for (const TensorId output : node.outputs) is_after[index_of(output)] = follows;
  }
  return is_after;
}

/// Builds the graph around the model's own.
class CacheWrapper {
 public:
  explicit CacheWrapper(const Graph& inner)
      : inner_(inner), pairs_(find_pairs(inner)), arguments_(inner.inputs().size(), kAbsent) {
    if (pairs_.empty())
      throw InvalidArgument(
          "kv_cache is set, but no input named 'past...' has an output named 'present...'");
    if (!inner.states().empty())
      throw InvalidArgument("kv_cache is set, but the model has state of its own");
  }

  Graph wrap(CacheLayout& layout) && {
    const std::span<const Port> inputs = inner_.inputs();
    const auto flag = std::ranges::find_if(inputs, [&](const Port& port) {
      const TensorInfo& info = inner_.info(port.tensor);
      return port.name == kFlagName && info.type == DataType::Bool && info.shape == Shape{1};
    });
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (!pairs_.contains(inputs[input].name) &&
          inputs.begin() + static_cast<ptrdiff_t>(input) != flag)
        add_input(input, {});
    }
    const std::vector<bool> is_late = computed_after_control_flow(inner_);
    std::vector<Permutation> orders;
    std::vector<bool> is_present(inner_.outputs().size());
    for (const auto& [name, pair] : pairs_) {
      const Port& port = inputs[pair.first];
      CacheEntry& entry =
          layout.entries.emplace_back(describe_entry(port, inner_.info(port.tensor)));
      const bool grows = entry.position_axis && !entry.is_written_once &&
                         !is_late[index_of(inner_.outputs()[pair.second].tensor)];
      orders.push_back(grows ? put_positions_first(entry) : Permutation());
      entry.info = outer_.info(add_input(pair.first, orders.back()));
      is_present[pair.second] = true;
    }
    layout.has_flag = flag != inputs.end();
    if (layout.has_flag) add_input(static_cast<size_t>(flag - inputs.begin()), {});

    const std::vector<TensorId> results = outer_.append(inner_, arguments_);
    for (size_t output = 0; output < results.size(); ++output) {
      const Port& port = inner_.outputs()[output];
      if (!is_present[output]) outer_.add_output(port.name, results[output], port.axis_names);
    }
    for (auto order = orders.begin(); const auto& [name, pair] : pairs_) {
      const TensorId result = results[pair.second];
      outer_.add_output(
          inner_.outputs()[pair.second].name,
          order->empty() ? result : outer_.add(Transpose{*order}, {result}, {std::string(name)}));
      ++order;
    }
    return std::move(outer_);
  }

 private:
  static Permutation put_positions_first(CacheEntry& entry) {
    const auto axis = static_cast<int64_t>(std::exchange(entry.position_axis, 0).value_or(0));
    if (entry.batch_axis) ++*entry.batch_axis;
    return joined(joined({axis}, axis_range(0, axis)),
                  axis_range(axis + 1, static_cast<int64_t>(entry.info.shape.rank())));
  }

  /// With its axes in `order`, unless that is empty.
  TensorId add_input(size_t index, const Permutation& order) {
    const Port& port = inner_.inputs()[index];
    const TensorInfo& info = inner_.info(port.tensor);
    if (order.empty())
      return arguments_[index] =
                 outer_.add_input(port.name, info, port.usual_shape, port.axis_names);
    const auto reordered = [&](const Shape& shape) {
      return Shape(permuted(Integers(shape.begin(), shape.end()), order));
    };
    const TensorId input = outer_.add_input(
        port.name, info.with_shape(reordered(info.shape)), reordered(port.usual_shape),
        port.axis_names.empty() ? port.axis_names : permuted(port.axis_names, order));
    arguments_[index] = outer_.add(Transpose{inverse(order)}, {input}, {port.name});
    return input;
  }

  const Graph& inner_;
  CachePairs pairs_;
  Graph outer_;
  std::vector<TensorId> arguments_;
};

}  // namespace

CacheLayout lay_out_cache(Graph& graph, size_t capacity) {
  CacheLayout layout{.capacity = capacity};
  if (capacity > 0) graph = CacheWrapper(graph).wrap(layout);
  return layout;
}

}  // namespace lamina
