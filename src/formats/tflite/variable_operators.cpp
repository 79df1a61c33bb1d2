#include "tflite/variable_operators.h"

#include <algorithm>

#include "core/checked.h"
#include "core/strings.h"
#include "tflite/site.h"

namespace lamina::tflite {
namespace {

void require_arity(const FileOperator& op, size_t inputs, size_t outputs) {
  if (op.inputs.size() != inputs || op.outputs.size() != outputs ||
      std::ranges::count(op.inputs, kNoTensor) > 0) {
    invalid("{} has {} inputs and {} outputs; {} and {} are expected", op.type, op.inputs.size(),
            op.outputs.size(), inputs, outputs);
  }
}

}  // namespace

bool is_variable_operator(const FileOperator& op) {
  return !op.is_custom && (op.type == "VAR_HANDLE" || op.type == "READ_VARIABLE" ||
                           op.type == "ASSIGN_VARIABLE" || op.type == "CALL_ONCE");
}

void VariableHandles::add(const FileOperator& op) {
  require_arity(op, 0, 1);
  const std::string container = option_of(op, "container").text;
  names_[op.outputs[0]] =
      (container.empty() ? "" : container + "/") + option_of(op, "shared_name").text;
}

const std::string* VariableHandles::find(int32_t tensor) const {
  const auto found = names_.find(tensor);
  return found != names_.end() ? &found->second : nullptr;
}

const std::string& VariableHandles::variable_of(const FileOperator& op) const {
  const bool assigns = op.type == "ASSIGN_VARIABLE";
  require_arity(op, assigns ? 2 : 1, assigns ? 0 : 1);
  const std::string* name = find(op.inputs[0]);
  if (name == nullptr) refuse("its variable does not come from VAR_HANDLE");
  return *name;
}

size_t initializer_of(const ModelFile& model, const FileOperator& call_once) {
  require_arity(call_once, 0, 0);
  return subgraph_index(model, call_once, "init_subgraph_index");
}

bool computes_values(const FileGraph& initializer) {
  return std::ranges::any_of(initializer.operators, [&](const FileOperator& op) {
    if (op.type != "ASSIGN_VARIABLE") return op.type != "VAR_HANDLE";
    return !initializer.tensors[op.inputs[1]].constant;
  });
}

void for_each_initial_value(
    const FileGraph& initializer,
    const std::function<void(const std::string& variable, const FileTensor& value)>& visit) {
  VariableHandles handles;
  for (const FileOperator& op : initializer.operators) {
    if (op.type == "VAR_HANDLE") {
      handles.add(op);
      continue;
    }
    if (op.type != "ASSIGN_VARIABLE") continue;
    const std::string& name = handles.variable_of(op);
    const FileTensor& value = initializer.tensors[op.inputs[1]];
    if (!value.obstacle.empty() || value.kind == TensorKind::Resource ||
        !value.info.shape.is_static())
      refuse("variable {} cannot start as tensor {}", quote(name), quote(value.name));
    visit(name, value);
  }
}

}  // namespace lamina::tflite
