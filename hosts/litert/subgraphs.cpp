#include "subgraphs.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace lamina::litert {
namespace {

/// `abi::File` is the host's private business, so it is believed only if it says that the constant
/// lies within a sound file.
const schema::Model* file_behind(const abi::Context& context) {
  constexpr size_t kLargestFile = size_t{1} << 40U;
  for (const abi::Tensor& tensor : std::span(context.tensors, context.tensor_count)) {
    if (!is_constant(tensor) || tensor.file == nullptr) continue;
    const auto [start, size] = std::pair(tensor.file->start, tensor.file->size);
    const auto offset =
        reinterpret_cast<uintptr_t>(tensor.data) - reinterpret_cast<uintptr_t>(start);
    if (size > kLargestFile || offset >= size) continue;
    if (reinterpret_cast<uintptr_t>(start) % alignof(flatbuffers::uoffset_t) != 0) return nullptr;
    flatbuffers::Verifier verifier(start, std::min<size_t>(size, FLATBUFFERS_MAX_BUFFER_SIZE - 1));
    return schema::VerifyModelBuffer(verifier) ? schema::GetModel(start) : nullptr;
  }
  return nullptr;
}

std::vector<int32_t> indices_in(const flatbuffers::Vector<int32_t>* list) {
  return list != nullptr ? std::vector<int32_t>(list->begin(), list->end())
                         : std::vector<int32_t>();
}

bool agree(const Callee& callee, const schema::SubGraph& stored) {
  for (uint32_t index = 0; const HostNode& node : callee.graph.nodes()) {
    const schema::Operator& op = *stored.operators()->Get(index++);
    if (!std::ranges::equal(node.inputs, indices_in(op.inputs())) ||
        !std::ranges::equal(node.outputs, indices_in(op.outputs())))
      return false;
  }
  const auto is_readable = [&](int32_t index) {
    return callee.graph.has_tensor(index) && !unreadable(callee.graph.tensor(index));
  };
  return std::ranges::all_of(callee.inputs, is_readable) &&
         std::ranges::all_of(callee.outputs, is_readable);
}

}  // namespace

const Callee* Subgraphs::find(int32_t index) {
  auto found = known_.find(index);
  if (found == known_.end()) found = known_.emplace(index, read(index)).first;
  return found->second ? &*found->second : nullptr;
}

std::optional<Callee> Subgraphs::read(int32_t index) {
  abi::Context* opened = nullptr;
  if (caller_.open_subgraph(&caller_, index, &opened) != abi::Status::Ok) return std::nullopt;
  const auto close = [&](abi::Context* /*context*/) { caller_.close_subgraph(&caller_, index); };
  const std::unique_ptr<abi::Context, decltype(close)> context(opened, close);

  if (file_ == nullptr) file_ = file_behind(caller_);
  if (file_ == nullptr) file_ = file_behind(*context);
  if (file_ == nullptr || file_->subgraphs() == nullptr ||
      std::cmp_greater_equal(index, file_->subgraphs()->size()))
    return std::nullopt;
  const schema::SubGraph& stored = *file_->subgraphs()->Get(index);
  Callee callee{HostGraph(*context, stored.operators() != nullptr ? stored.operators()->size() : 0),
                indices_in(stored.inputs()), indices_in(stored.outputs())};
  if (!agree(callee, stored)) return std::nullopt;
  return callee;
}

}  // namespace lamina::litert
