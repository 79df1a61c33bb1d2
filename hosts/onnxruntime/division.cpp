#include "division.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "common/judgement.h"
#include "lamina/layers/control_flow.h"
#include "lamina/layers/structural.h"
#include "lamina/text.h"
#include "reservations.h"
#include "translation.h"

namespace lamina::ort {
namespace {

/// The host takes about as long to call a node, which a partition of many small ones saves.
constexpr double kWorkOfACall = 5000;

/// For the names that layers can have, the node of the partition that they come from.
using Origins = std::unordered_multimap<std::string_view, size_t>;

void add_origins(Origins& origins, const HostNode& node, size_t index) {
  origins.emplace(node.name, index);
  for (const HostAttribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (const HostNode& inner : attribute.graph->nodes) add_origins(origins, inner, index);
  }
}

bool has_free_extent(const HostValue* value) {
  return value->extents &&
         std::ranges::any_of(*value->extents, [](int64_t extent) { return extent < 0; });
}

class Divider {
 public:
  Divider(const HostGraph& graph, const hosts::HostOptions& options, LentWeights& weights)
      : graph_(graph),
        options_(options),
        model_options_(hosts::with_last_resort(options.model)),
        weights_(weights) {
    for (const HostNode& node : graph.nodes) reasons_.push_back(reservation(node));
  }

  Division run() && {
    // Leaving a node may split its partition, and each new one has to be planned in its turn.
    std::vector<Partition> partitions;
    for (bool is_settled = false; !is_settled;) {
      partitions = find_partitions(graph_, reasons_);
      std::erase_if(accepted_, [&](const auto& entry) {
        return std::ranges::find(partitions, entry.first, &Partition::nodes) == partitions.end();
      });
      for (const Partition& partition : partitions) {
        if (!accepted_.contains(partition.nodes)) judge(partition);
      }
      is_settled = accepted_.size() == partitions.size();
    }
    Division division;
    for (const Partition& partition : partitions) {
      auto& [plan, too_small] = accepted_.at(partition.nodes);
      if (too_small) {
        leave(partition, *too_small);
      } else {
        division.claims.push_back({partition.nodes, std::move(plan)});
      }
    }
    division.reasons = std::move(reasons_);
    return division;
  }

 private:
  struct Accepted {
    PlannedPartition plan;
    std::optional<std::string> too_small;
  };

  Model model_of(const Partition& partition) const {
    return Model(translate(graph_, partition, weights_, model_options_), model_options_);
  }

  PlannedPartition models_of(const Partition& partition) const {
    Partition usual = partition;
    std::vector<DefaultInput> defaults;
    for (const HostValue* input : partition.inputs) {
      if (!input->initializer) continue;
      usual.constants.push_back(input);
      const HostTensor& usual_value = *input->initializer;
      defaults.push_back({input->name,
                          {usual_value.extents.begin(), usual_value.extents.end()},
                          {usual_value.bytes.begin(), usual_value.bytes.end()},
                          usual_value.bytes.data()});
    }
    if (defaults.empty()) return {model_of(partition)};
    std::erase_if(usual.inputs,
                  [](const HostValue* input) { return input->initializer.has_value(); });
    return {model_of(usual), std::move(defaults), model_of(partition)};
  }

  /// Accepts the partition, or leaves at least one of its nodes.
  void judge(const Partition& partition) {
    if (partition.outputs.empty()) return leave(partition, "nothing reads its result");
    Origins origins;
    for (const size_t index : partition.nodes) add_origins(origins, graph_.nodes[index], index);
    try {
      PlannedPartition planned = models_of(partition);
      const Model& model = planned.model;
      const std::optional<std::vector<Shape>> shapes = model.trial_shapes();
      if (!shapes) {
        std::ignore = model.explain();  // If that fails too, it names the layer.
        return leave(partition, "Lamina found no input shapes for which to plan its partition");
      }
      const Report plan = model.explain(*shapes);
      std::vector<hosts::Objection> objections = hosts::objections(plan, options_);
      object_to_growth(plan, origins, objections);
      if (objections.empty()) {
        const double calls = kWorkOfACall * static_cast<double>(origins.size());
        accepted_.emplace(
            partition.nodes,
            Accepted{std::move(planned), hosts::not_worth_a_boundary(plan, options_, calls)});
      } else if (!leave_culprits(objections, origins)) {
        leave(partition, objections[0].reason);
      }
    } catch (const Error& error) {
      if (!leave_culprits({{objection_in(error.what(), origins)}}, origins))
        leave(partition, error.what());
    }
  }

  /// A layer on CpuRef that is trifling at a trial size need not be so in a run.
  void object_to_growth(const Report& plan, const Origins& origins,
                        std::vector<hosts::Objection>& objections) const {
    if (model_options_.backends.front() == "CpuRef") return;
    for (const LayerReport& layer : plan.layers) {
      const auto origin = origins.find(layer.name);
      if (layer.backend != "CpuRef" || origin == origins.end()) continue;
      const HostNode& node = graph_.nodes[origin->second];
      if (node.name == layer.name && std::ranges::any_of(node.reads, has_free_extent))
        objections.push_back({{layer.name}, layer.type + " would run on CpuRef, at any size"});
    }
  }

  /// An error names its layer, if it has one.
  static hosts::Objection objection_in(const std::string& message, const Origins& origins) {
    hosts::Objection objection{{}, message};
    for (const auto& [name, index] : origins) {
      if (message.find("layer " + quote(name)) != std::string::npos)
        objection.layers.emplace_back(name);
    }
    return objection;
  }

  /// Returns whether it found any.
  bool leave_culprits(const std::vector<hosts::Objection>& objections, const Origins& origins) {
    bool has_found = false;
    for (const hosts::Objection& objection : objections) {
      for (const std::string& layer : objection.layers) {
        for (auto [entry, end] = origins.equal_range(layer); entry != end; ++entry) {
          if (reasons_[entry->second].empty()) reasons_[entry->second] = objection.reason;
          has_found = true;
        }
      }
    }
    return has_found;
  }

  void leave(const Partition& partition, const std::string& reason) {
    for (const size_t index : partition.nodes) reasons_[index] = reason;
  }

  const HostGraph& graph_;
  const hosts::HostOptions& options_;
  Options model_options_;
  LentWeights& weights_;
  Reasons reasons_;
  std::map<std::vector<size_t>, Accepted> accepted_;
};

}  // namespace

Division divide(const HostGraph& graph, const hosts::HostOptions& options, LentWeights& weights) {
  return Divider(graph, options, weights).run();
}

bool may_take_whole(const HostGraph& control_flow, const hosts::HostOptions& options) {
  if (!reservation(control_flow.nodes[0]).empty()) return false;
  const Partition partition = partition_of(control_flow, {0});
  // A sequence may come from the same partition in the end, but the node cannot be read alone.
  const auto is_plain = [](const HostValue* value) { return is_plain_tensor(*value); };
  if (!std::ranges::all_of(partition.inputs, is_plain) ||
      !std::ranges::all_of(partition.outputs, is_plain))
    return true;
  try {
    LentWeights weights;
    return hosts::untranslated(translate(control_flow, partition, weights, options.model)).empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace lamina::ort
