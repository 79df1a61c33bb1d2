#include "division.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "common/judgement.h"
#include "host_tensor.h"
#include "lamina/error.h"
#include "lamina/layers/control_flow.h"
#include "lamina/layers/structural.h"
#include "node_options.h"
#include "screening.h"

namespace lamina::litert {
namespace {

/// The host takes about 0.1 us to get from one node to the next, in which it could do this much.
constexpr double kWorkOfANode = 10'000;

/// What one of the host's groups has to compute.
struct Task {
  /// The group's own first node.
  size_t first = 0;
  /// With the nodes that work out its weights, wherever the host has put those.
  std::vector<size_t> nodes{};
  std::vector<int32_t> outputs{};
  std::vector<int32_t> idle{};

  auto operator<=>(const Task&) const = default;
};

/// A plan drops what nothing reads, but an unknown operator may be there for its side effects.
std::vector<hosts::Objection> dropped_from(const Report& plan,
                                           std::vector<hosts::Objection> unknown) {
  std::erase_if(unknown, [&](const hosts::Objection& each) {
    return std::ranges::find(plan.layers, each.layers[0], &LayerReport::name) != plan.layers.end();
  });
  return unknown;
}

/// Offers the host's groups to Lamina. Each objection leaves more nodes with the host, which then
/// forms other groups, until Lamina is content with all of them.
///
/// Nodes that only work out weights, such as a DEQUANTIZE of a constant, get special treatment. The
/// host would put them all in the first group, and hand their results on as inputs. Instead, each
/// partition folds those that it reads.
class Divider {
 public:
  Divider(const HostGraph& graph, Subgraphs& subgraphs, const hosts::HostOptions& options,
          std::shared_ptr<hosts::SharedThreads> threads)
      : graph_(graph),
        subgraphs_(subgraphs),
        options_(options),
        model_options_(hosts::with_last_resort(options.model)),
        threads_(std::move(threads)),
        is_main_(graph.is_main()) {
    for (const HostNode& node : graph.nodes()) reasons_.push_back(screen(graph, node, subgraphs));
    if (!is_main_ && is_one_scalar_operator())
      reasons_[0] = "it may be the body of a reduction, which the host looks into";
    find_results();
  }

  Division run() && {
    std::vector<HostGroup> groups;
    std::map<Task, std::unique_ptr<Partition>> accepted;
    for (bool is_settled = false; !is_settled;) {
      find_weights();
      groups = graph_.groups(claimed());
      std::map<Task, std::unique_ptr<Partition>> earlier = std::exchange(accepted, {});
      is_settled = true;
      for (const HostGroup& group : groups) {
        const Task task = task_of(group);
        std::unique_ptr<Partition>& partition = accepted[task] = std::move(earlier[task]);
        if (!partition) partition = offer(task, group);
        is_settled &= partition != nullptr;
      }
    }
    return conclude(groups, accepted);
  }

 private:
  bool is_one_scalar_operator() const {
    const auto is_scalar = [&](int32_t index) {
      return index != abi::kNoTensor &&
             std::ranges::all_of(values(graph_.tensor(index).shape),
                                 [](int32_t extent) { return extent == 1; });
    };
    return graph_.nodes().size() == 1 && std::ranges::all_of(graph_.nodes()[0].inputs, is_scalar);
  }

  /// The host does not list the subgraph's outputs, but they are those of a group of all its nodes.
  void find_results() {
    std::vector<size_t> all(graph_.nodes().size());
    std::iota(all.begin(), all.end(), 0);
    for (const HostGroup& group : graph_.groups(all))
      results_.insert(group.outputs.begin(), group.outputs.end());
  }

  void find_weights() {
    weight_makers_.clear();
    const auto is_fixed = [&](int32_t index) {
      return index == abi::kNoTensor || is_constant(graph_.tensor(index)) ||
             weight_makers_.contains(index);
    };
    const auto is_internal = [&](int32_t index) {
      return !results_.contains(index) && !graph_.readers(index).empty();
    };
    for (size_t position = 0; position < reasons_.size(); ++position) {
      const HostNode& node = graph_.nodes()[position];
      if (reasons_[position] || node.code == schema::BuiltinOperator::CUSTOM ||
          !subgraphs_of(graph_, node).empty() || !std::ranges::all_of(node.inputs, is_fixed) ||
          !std::ranges::all_of(node.outputs, is_internal))
        continue;
      for (const int32_t output : node.outputs) weight_makers_[output] = position;
    }
  }

  bool makes_weights(size_t position) const {
    return !reasons_[position] && weight_makers_.contains(graph_.nodes()[position].outputs[0]);
  }

  /// The host must work out the weights of its own nodes, or it would not know them for constants.
  std::vector<size_t> claimed() const {
    std::vector<bool> is_claimed(reasons_.size());
    const auto is_ours = [&](int32_t tensor) {
      return std::ranges::all_of(graph_.readers(tensor),
                                 [&](size_t reader) -> bool { return is_claimed[reader]; });
    };
    std::vector<size_t> positions;
    for (size_t position = reasons_.size(); position-- > 0;) {
      is_claimed[position] =
          !reasons_[position] && (!makes_weights(position) ||
                                  std::ranges::all_of(graph_.nodes()[position].outputs, is_ours));
      if (is_claimed[position]) positions.push_back(position);
    }
    std::ranges::reverse(positions);
    return positions;
  }

  Task task_of(const HostGroup& group) const {
    Task task{group.nodes[0]};
    for (const int32_t output : group.outputs)
      (weight_makers_.contains(output) ? task.idle : task.outputs).push_back(output);
    std::set<size_t> nodes;
    std::vector<size_t> waiting = group.nodes;
    std::erase_if(waiting, [&](size_t position) { return makes_weights(position); });
    while (!waiting.empty()) {
      const size_t position = waiting.back();
      waiting.pop_back();
      if (!nodes.insert(position).second) continue;
      for (const int32_t input : graph_.nodes()[position].inputs) {
        if (const auto maker = weight_makers_.find(input); maker != weight_makers_.end())
          waiting.push_back(maker->second);
      }
    }
    task.nodes.assign(nodes.begin(), nodes.end());
    return task;
  }

  /// Null if it has left some of the task's nodes with the host.
  std::unique_ptr<Partition> offer(const Task& task, const HostGroup& group) {
    try {
      Excerpt excerpt(graph_, subgraphs_, task.nodes, task.outputs);
      Graph graph = excerpt.read(model_options_);
      std::vector<hosts::Objection> unknown = hosts::untranslated(graph);
      Model model(std::move(graph), model_options_);
      const Report plan = model.explain(model.trial_shapes().value_or(std::vector<Shape>()));
      if (heed(hosts::objections(plan, options_), excerpt, task) ||
          heed(dropped_from(plan, std::move(unknown)), excerpt, task))
        return nullptr;
      const bool is_whole = is_main_ && group.nodes.size() == graph_.nodes().size();
      if (!is_whole && !task.nodes.empty()) {
        const auto runs = [&](size_t position) { return !makes_weights(position); };
        const double overhead =
            kWorkOfANode * static_cast<double>(std::ranges::count_if(task.nodes, runs));
        if (const auto reason = hosts::not_worth_a_boundary(plan, options_, overhead)) {
          leave(task, *reason);
          return nullptr;
        }
      }
      return std::make_unique<Partition>(std::move(excerpt), std::move(model), model_options_,
                                         task.idle, threads_);
    } catch (const Error& error) {
      if (task.nodes.empty()) throw;
      if (!leave_unreadable(task)) leave(task, error.what());
      return nullptr;
    }
  }

  bool heed(std::span<const hosts::Objection> objections, const Excerpt& excerpt,
            const Task& task) {
    bool has_named_a_node = false;
    for (const hosts::Objection& objection : objections) {
      for (const std::string& layer : objection.layers) {
        const std::optional<size_t> position = excerpt.node_named(layer);
        if (position && !reasons_[*position]) reasons_[*position] = objection.reason;
        has_named_a_node |= position.has_value();
      }
    }
    if (!has_named_a_node && !objections.empty()) leave(task, objections[0].reason);
    return !objections.empty();
  }

  /// Finds the nodes behind an error by reading each alone. Returns whether there were any.
  bool leave_unreadable(const Task& task) {
    bool has_found = false;
    for (const size_t position : task.nodes) {
      try {
        const Excerpt alone(graph_, subgraphs_, {&position, 1}, graph_.nodes()[position].outputs);
        for (const hosts::Objection& unknown : hosts::untranslated(alone.read(model_options_)))
          reasons_[position] = unknown.reason;
      } catch (const Error& error) {
        reasons_[position] = error.what();
      }
      has_found |= reasons_[position].has_value();
    }
    return has_found;
  }

  void leave(const Task& task, const std::string& reason) {
    for (const size_t position : task.nodes) {
      if (!makes_weights(position)) reasons_[position] = reason;
    }
  }

  Division conclude(std::span<const HostGroup> groups,
                    std::map<Task, std::unique_ptr<Partition>>& accepted) const {
    Division division;
    std::map<size_t, size_t> group_of;
    for (size_t number = 0; number < groups.size(); ++number) {
      const HostGroup& group = groups[number];
      for (const size_t position : group.nodes) group_of[position] = number;
      division.partitions[graph_.nodes()[group.nodes[0]].index] =
          std::move(accepted.at(task_of(group)));
    }
    for (size_t position = 0; position < reasons_.size(); ++position) {
      const HostNode& node = graph_.nodes()[position];
      if (const auto group = group_of.find(position); group != group_of.end()) {
        division.taken.push_back(node.index);
        division.log.taken(node.type, graph_.name_of(node), group->second);
      } else {
        division.log.left(node.type, graph_.name_of(node),
                          reasons_[position].value_or("it works out weights for the host's nodes"));
      }
    }
    return division;
  }

  const HostGraph& graph_;
  Subgraphs& subgraphs_;
  const hosts::HostOptions& options_;
  Options model_options_;
  std::shared_ptr<hosts::SharedThreads> threads_;
  bool is_main_;
  /// For each node that stays with the host for a reason of its own.
  std::vector<std::optional<std::string>> reasons_;
  std::set<int32_t> results_;
  /// From each tensor that follows from constants alone to the position of its node.
  std::map<int32_t, size_t> weight_makers_;
};

}  // namespace

Division divide(const HostGraph& graph, Subgraphs& subgraphs, const hosts::HostOptions& options,
                const std::shared_ptr<hosts::SharedThreads>& threads) {
  return Divider(graph, subgraphs, options, threads).run();
}

}  // namespace lamina::litert
