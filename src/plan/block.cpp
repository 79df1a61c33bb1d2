#include "plan/block.h"

#include <algorithm>
#include <ranges>

#include "core/constant_keys.h"
#include "plan/loop_planner.h"
#include "plan/planner.h"

namespace lamina {
namespace {

/// Each new form of one rank is wider than the last, so few blocks ever need more than two.
constexpr size_t kMostForms = 4;

}  // namespace

std::shared_ptr<const Plan> Block::plan(Arguments arguments, std::string& key,
                                        const PlanContext& context) {
  try {
    return find_or_make(arguments, key, context);
  } catch (const LimitExceeded&) {
    if (!context.plans.forget()) throw;
  }
  forget();
  return find_or_make(arguments, key, context);
}

std::vector<TensorInfo> Block::foresee_outputs(Arguments arguments,
                                               const PlanContext& context) const {
  const PlanningScope scope(context);
  const std::shared_ptr<const Graph> source = graph();
  Graph bound = *source;
  ConstantFolder folder(context);
  try {
    bind_block(bound, role_, InputPattern(arguments, {}).inputs(), folder, context);
  } catch (const InvalidModel&) {
    return outputs_of(*source);
  }
  return outputs_of(bound);
}

void Block::forget() {
  std::vector<std::shared_ptr<Form>> forms;  // Destroyed after the lock is released.
  {
    const std::scoped_lock lock(mutex_);
    if (graph_) return forms.swap(forms_);
    forms = forms_;
  }
  const std::shared_ptr<const Routine>& routine = forms[0]->only_plan()->routine;
  if (!routine) return;
  for (const Instruction& instruction : routine->instructions) {
    for (const std::shared_ptr<Block>& block : instruction.blocks) block->forget();
    if (instruction.planner) instruction.planner->forget();
  }
}

std::shared_ptr<const Graph> Block::graph() const {
  const std::scoped_lock lock(mutex_);
  return graph_;
}

std::shared_ptr<const Plan> Block::find_or_make(Arguments arguments, std::string& key,
                                                const PlanContext& context) {
  std::shared_ptr<Form> form = find_form(arguments);
  if (!form) form = add_form(arguments, context);
  if (form->only_plan()) return form->only_plan();

  key.clear();
  append_key(key, form->id());
  for (const Argument& argument : arguments) append_key(key, argument.info->shape.extents());
  for (const size_t input : form->deciding_inputs())
    key.append(static_cast<const char*>(arguments[input].data()), arguments[input].info->bytes());
  if (auto found = context.plans.find(key)) return found;
  return context.plans.remember(key, form->plan(arguments, context));
}

std::shared_ptr<Form> Block::find_form(Arguments arguments) const {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      forms_, [&](const auto& form) { return form->pattern().admits(arguments); });
  return found != forms_.end() ? *found : nullptr;
}

std::shared_ptr<Form> Block::add_form(Arguments arguments, const PlanContext& context) {
  std::unique_lock planning(planning_, std::defer_lock);
  if (role_.standing.is_fixed) planning.lock();
  std::shared_ptr<Form> akin;
  std::shared_ptr<const Graph> source;
  {
    const std::scoped_lock lock(mutex_);
    source = graph_;
    for (const std::shared_ptr<Form>& form : forms_) {
      if (form->pattern().admits(arguments)) return form;
      if (form->pattern().is_akin(arguments)) akin = form;
    }
  }
  InputPattern pattern =
      akin ? akin->pattern().widened(arguments) : InputPattern(arguments, role_.expected);
  auto form = std::make_shared<Form>(source, role_, std::move(pattern), context);

  std::shared_ptr<Form> evicted;  // Destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  forms_.push_back(form);
  if (forms_.size() > kMostForms) {
    evicted = std::move(forms_.front());
    forms_.erase(forms_.begin());
  }
  // Nothing will be planned again, so whatever the plan does not use itself can go: above all the
  // weights as the file had them.
  if (role_.standing.is_fixed) graph_.reset();
  return form;
}

}  // namespace lamina
