#include "plan/loop_plan.h"

#include <algorithm>
#include <cstdlib>
#include <unordered_map>
#include <unordered_set>

#include "graph/editor.h"
#include "graph/nodes.h"
#include "graph/value.h"
#include "lamina/layer_type.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/movement.h"
#include "plan/block.h"
#include "plan/loop_batching.h"

namespace lamina {
namespace {

class LoopDissector {
 public:
  LoopDissector(Graph body, size_t carried)
      : body_(std::move(body)), indices_(body_), carried_(carried) {
    for (const Port& port : body_.inputs()) arguments_.push_back(port.tensor);
    for (const Port& port : body_.outputs()) results_.push_back(indices_.unchanged(port.tensor));
    for (const TensorId argument : arguments_) value_of(argument);
    // A constant names the first argument, though there may be none.
    plan_.increments.resize(arguments_.size() + 1);
  }

  std::optional<LoopPlan> run(const Graph& condition) && {
    find_counters();
    if (!read_condition(condition) || !sort_results()) return std::nullopt;
    const size_t written = body_.nodes().size();
    for (size_t index = 0; index < written; ++index) classify(Node(body_.nodes()[index]));
    make_stages();
    plan_.value_count = values_.size();
    return std::move(plan_);
  }

 private:
  enum class Change : uint8_t {
    /// It follows from constants. Each block that reads it works it out, as it would have.
    Constant,
    Never,
    /// With the rows that the turn reads, and with nothing else.
    WithRows,
    WithState,
  };
  struct Facts {
    Change change = Change::Constant;
    /// For one that changes with rows: that of many turns, and which way it runs.
    TensorId stack = kAbsent;
    int64_t direction = 0;
  };

  Facts& facts(TensorId tensor) { return facts_[tensor]; }
  uint32_t value_of(TensorId tensor) {
    return values_.emplace(tensor, static_cast<uint32_t>(values_.size())).first->second;
  }
  bool is_steady(size_t argument) const {
    return argument >= carried_ || results_[argument] == arguments_[argument];
  }
  bool counts(const Affine& index) const { return plan_.change(index) != 0; }

  void find_counters() {
    for (uint32_t argument = 0; argument < arguments_.size(); ++argument) {
      const TensorId own = arguments_[argument];
      facts(own).change = is_steady(argument) ? Change::Never : Change::WithState;
      if (is_steady(argument)) continue;
      const std::optional<Affine> next = indices_.scalar(results_[argument]);
      if (next && next->argument == argument && next->sign == 1 &&
          body_.info(results_[argument]) == body_.info(own))
        plan_.increments[argument] = next->offset;
    }
  }

  static bool is_true_constant(const Graph& graph, TensorId tensor) {
    return graph.constant(tensor) && graph.info(tensor).elements() == 1 &&
           graph.constant(tensor).value().to_integers()[0] != 0;
  }

  bool read_condition(const Graph& condition) {
    const TensorId verdict = condition.outputs()[0].tensor;
    const TensorInfo& info = condition.info(verdict);
    if (info.type != DataType::Bool) return false;
    const LoopIndices indices(condition);
    plan_.asks_condition = !info.shape.is_static() || info.elements() != 1 ||
                           std::ranges::any_of(condition.nodes(), has_effect);
    std::vector<TensorId> terms{verdict};
    std::unordered_set<TensorId> seen;
    while (!terms.empty() && !plan_.asks_condition) {
      const TensorId term = terms.back();
      terms.pop_back();
      if (!seen.insert(term).second || is_true_constant(condition, term)) continue;
      const Node* node = indices.producer(term);
      const auto flag = std::ranges::find(condition.inputs(), term, &Port::tensor);
      if (flag != condition.inputs().end()) {
        plan_.flags.push_back(static_cast<uint32_t>(flag - condition.inputs().begin()));
      } else if (node != nullptr && passes_terms_on(node->layer)) {
        terms.insert(terms.end(), node->inputs.begin(), node->inputs.end());
      } else {
        plan_.asks_condition = node == nullptr || !read_limit(*node, indices);
      }
    }
    const auto stays_true = [&](uint32_t flag) {
      return is_steady(flag) || is_true_constant(body_, results_[flag]);
    };
    is_counted_ = !plan_.asks_condition && std::ranges::all_of(plan_.flags, stays_true);
    return true;
  }

  static bool has_effect(const Node& node) { return node.outputs.empty(); }
  static bool passes_terms_on(const Layer& layer) {
    const auto* logical = layer.get_if<LogicalBinary>();
    return logical != nullptr ? logical->operation == LogicalOperation::And : layer.is<Reshape>();
  }

  bool read_limit(const Node& node, const LoopIndices& indices) {
    using enum ComparisonOperation;
    const auto* layer = node.layer.get_if<Comparison>();
    if (layer == nullptr || layer->operation == Equal || layer->operation == NotEqual) return false;
    const size_t first = layer->operation == Less || layer->operation == LessOrEqual ? 0 : 1;
    const std::optional<Affine> lesser = indices.scalar(node.inputs[first]);
    const std::optional<Affine> greater = indices.scalar(node.inputs[1 - first]);
    const auto is_foreseen = [&](const Affine& value) {
      return value.sign == 0 || is_steady(value.argument) || counts(value);
    };
    if (!lesser || !greater || !is_foreseen(*lesser) || !is_foreseen(*greater) ||
        lesser->offset < -kLargestIndex || lesser->offset > kLargestIndex)
      return false;
    const bool is_strict = layer->operation == Less || layer->operation == Greater;
    plan_.limits.push_back(
        {lesser->plus(is_strict ? 0 : -1), *greater,
         indices.producer(node.inputs[1 - first]) == nullptr && !counts(*greater)});
    return true;
  }

  LoopPlan::Row row_of(const RowAccess& access) {
    return {value_of(access.whole), value_of(access.part), access.index, access.unit_axes};
  }
  bool can_walk(const RowAccess& access) const {
    const TensorInfo& whole = body_.info(access.whole);
    return counts(access.index) && whole.shape.is_ranked() && whole.shape.rank() > 0 &&
           whole.shape.rank() + access.unit_axes <= Shape::kMaxRank &&
           !whole.quantization.is_per_axis() && !is_4_bit(whole.type);
  }

  /// Returns false if a carried value is sure to change its shape.
  bool sort_results() {
    std::vector<TensorId> parts;
    for (uint32_t argument = 0; argument < carried_; ++argument) {
      if (is_steady(argument) || plan_.increments[argument] != 0) continue;
      const TensorInfo& before = body_.info(arguments_[argument]);
      const TensorInfo& after = body_.info(results_[argument]);
      if (!before.shape.is_compatible_with(after.shape)) return false;
      const std::optional<RowAccess> write = indices_.row_written_in(results_[argument]);
      if (write && write->whole == arguments_[argument] && can_walk(*write) &&
          before.quantization == after.quantization) {
        plan_.writes.push_back(row_of(*write));
        parts.push_back(write->part);
      } else {
        plan_.states.push_back(argument);
        step_outputs_.push_back(results_[argument]);
      }
    }
    step_outputs_.insert(step_outputs_.end(), parts.begin(), parts.end());
    step_outputs_.insert(step_outputs_.end(), results_.begin() + static_cast<ptrdiff_t>(carried_),
                         results_.end());
    return true;
  }

  void classify(const Node& node) {
    Change change = Change::Constant;
    for (const TensorId input : node.inputs) change = std::max(change, facts(input).change);
    if (change == Change::WithState && read_row(node)) return;
    // Quantised groups are recognised later, and only within one block.
    const bool can_move =
        change == Change::Constant || (!node.layer.is<Quantize>() && !node.layer.is<Dequantize>());
    if (!can_move || !node.layer.type().is_pure || !are_ranked(body_, node.outputs) ||
        (change == Change::WithRows && !stack_up(node)))
      change = Change::WithState;
    for (const TensorId output : node.outputs) facts(output).change = change;
  }

  /// A lookup along an inner axis reads a row of the transposed tensor.
  std::optional<RowAccess> inner_row_read_by(const Node& node) {
    const auto* layer = node.layer.get_if<Gather>();
    if (layer == nullptr || layer->batch_dims != 0 || !is_counted_) return std::nullopt;
    const std::optional<Affine> index = indices_.scalar(node.inputs[1]);
    if (!index || body_.info(node.inputs[1]).shape.rank() != 0) return std::nullopt;
    RowAccess access{node.inputs[0], node.outputs[0], *index, 0};
    if (!can_walk(access)) return std::nullopt;
    const size_t added = body_.nodes().size();
    access.whole = move_axis(Value(body_, access.whole), layer->axis, 0).id();
    GraphEditor::name_nodes(body_, added, node.name);
    facts(access.whole).change = Change::Never;
    return access;
  }

  bool read_row(const Node& node) {
    if (facts(node.inputs[0]).change != Change::Never) return false;
    std::optional<RowAccess> access = indices_.row_read_by(node);
    if (!access) access = inner_row_read_by(node);
    if (!access || !can_walk(*access)) return false;
    reads_.push_back(*access);
    read_parts_.insert(access->part);
    const int64_t direction = plan_.change(access->index);
    if (!is_counted_ || std::abs(direction) != 1) {
      facts(access->part).change = Change::WithState;
      return true;
    }
    const TensorInfo whole = body_.info(access->whole);
    Shape shape{kUnknown};
    for (size_t axis = 0; axis < access->unit_axes; ++axis) shape.push_back(1);
    for (const int64_t extent : whole.shape.extents().subspan(1)) shape.push_back(extent);
    facts(access->part) = {Change::WithRows, body_.add_input("", whole.with_shape(shape)),
                           direction};
    return true;
  }

  bool stack_up(const Node& node) {
    std::vector<TensorId> stacks;
    int64_t direction = 0;
    for (const TensorId input : node.inputs) {
      const Facts own = facts(input);
      if (own.direction * direction < 0) return false;
      if (own.direction != 0) direction = own.direction;
      stacks.push_back(own.stack);
    }
    const std::optional<std::vector<TensorId>> outputs = add_for_many_turns(body_, node, stacks);
    for (size_t slot = 0; outputs && slot < outputs->size(); ++slot)
      facts(node.outputs[slot]) = {Change::WithRows, (*outputs)[slot], direction};
    return outputs.has_value();
  }

  /// The layers behind `outputs`, as far back as tensors that `is_given`, which go into `inputs`.
  template <class IsGiven>
  LoopPlan::Stage stage_for(const std::vector<TensorId>& outputs, bool has_effects,
                            std::vector<TensorId>& inputs, const IsGiven& is_given) {
    std::vector<bool> is_needed(body_.tensor_count());
    std::unordered_set<TensorId> given;
    const auto need = [&](TensorId tensor) {
      if (tensor == kAbsent || body_.constant(tensor)) return;
      if (!is_given(tensor)) {
        is_needed[index_of(tensor)] = true;
      } else if (given.insert(tensor).second) {
        inputs.push_back(tensor);
      }
    };
    std::ranges::for_each(outputs, need);
    std::vector<size_t> nodes;
    for (size_t index = body_.nodes().size(); index-- > 0;) {
      const Node& node = body_.nodes()[index];
      const auto is_read = [&](TensorId output) { return is_needed[index_of(output)]; };
      if (!std::ranges::any_of(node.outputs, is_read) && !(has_effects && has_effect(node)))
        continue;
      nodes.push_back(index);
      std::ranges::for_each(node.inputs, need);
    }
    if (nodes.empty() && outputs.empty()) return {};
    std::ranges::reverse(nodes);
    LoopPlan::Stage stage{std::make_shared<Block>(
        std::make_shared<const Graph>(GraphEditor::excerpt(body_, nodes, inputs, outputs)),
        Role{})};
    for (const TensorId input : inputs) stage.inputs.push_back(value_of(input));
    for (const TensorId output : outputs) stage.outputs.push_back(value_of(output));
    return stage;
  }

  void make_stages() {
    const std::unordered_set<TensorId> arguments(arguments_.begin(), arguments_.end());
    const auto never_changes = [&](TensorId tensor) {
      return facts(tensor).change == Change::Never;
    };
    std::vector<TensorId> step_inputs;
    plan_.step = stage_for(step_outputs_, true, step_inputs, [&](TensorId tensor) {
      return arguments.contains(tensor) || read_parts_.contains(tensor) || never_changes(tensor) ||
             facts(tensor).change == Change::WithRows;
    });

    const auto stack_of = [&](TensorId part) {
      return LoopPlan::Stack{value_of(facts(part).stack), value_of(part), facts(part).direction};
    };
    std::vector<TensorId> stacks;
    for (const TensorId input : step_inputs) {
      if (facts(input).change != Change::WithRows || read_parts_.contains(input)) continue;
      stacks.push_back(facts(input).stack);
      plan_.batch_outputs.push_back(stack_of(input));
    }
    std::unordered_set<TensorId> read_stacks;
    for (const RowAccess& read : reads_) read_stacks.insert(facts(read.part).stack);
    std::vector<TensorId> batch_inputs;
    plan_.batch = stage_for(stacks, false, batch_inputs, [&](TensorId tensor) {
      return read_stacks.contains(tensor) || never_changes(tensor);
    });

    std::vector<TensorId> wanted = step_inputs;
    wanted.insert(wanted.end(), batch_inputs.begin(), batch_inputs.end());
    for (const RowAccess& read : reads_) {
      plan_.reads.push_back(row_of(read));
      wanted.push_back(read.whole);
      if (facts(read.part).stack != kAbsent) plan_.batch_inputs.push_back(stack_of(read.part));
    }
    std::erase_if(wanted, [&](TensorId x) { return !never_changes(x) || arguments.contains(x); });
    std::ranges::sort(wanted);
    wanted.erase(std::ranges::unique(wanted).begin(), wanted.end());
    std::vector<TensorId> setup_inputs;
    plan_.setup = stage_for(wanted, false, setup_inputs,
                            [&](TensorId tensor) { return arguments.contains(tensor); });
  }

  Graph body_;
  LoopIndices indices_;
  size_t carried_;
  std::vector<TensorId> arguments_;
  std::vector<TensorId> results_;
  /// Whether a loop that starts is sure to take all the turns that its limits allow.
  bool is_counted_ = false;
  std::unordered_map<TensorId, Facts> facts_;
  std::vector<RowAccess> reads_;
  std::unordered_set<TensorId> read_parts_;
  std::vector<TensorId> step_outputs_;
  std::unordered_map<TensorId, uint32_t> values_;
  LoopPlan plan_;
};

}  // namespace

std::optional<LoopPlan> take_apart(const Graph& condition, Graph body, size_t carried) {
  return LoopDissector(std::move(body), carried).run(condition);
}

}  // namespace lamina
