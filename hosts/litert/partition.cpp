#include "partition.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "host_tensor.h"
#include "lamina/error.h"

namespace lamina::litert {
namespace {

/// Keeps `view` if the host's buffer has not moved, which is usual.
void point_at(const abi::Tensor& tensor, const TensorInfo& info, Tensor& view) {
  if (view && view.data() == tensor.data) return;
  if (info.bytes() > 0 && (tensor.data == nullptr || tensor.bytes < info.bytes()))
    throw RunError("the host has no memory for a tensor of " + to_string(info));
  // An empty tensor may have no address.
  static constexpr std::max_align_t kNowhere{};
  view = Tensor::borrow(info, tensor.data != nullptr ? tensor.data : &kNowhere);
}

void deliver(const Tensor& result, abi::Context& context, abi::Tensor& tensor) {
  const size_t bytes = result.bytes().size();
  const bool fits = shape_of(tensor) == result.shape() && tensor.bytes >= bytes &&
                    (tensor.data != nullptr || bytes == 0);
  if (!fits && tensor.storage != abi::Storage::Dynamic)
    throw RunError("the host's buffer does not fit a result of " + to_string(result.info()));
  if (!fits) resize(context, tensor, result.shape());
  if (bytes > 0) std::memcpy(tensor.data, result.data(), bytes);
}

Shape covering(const Shape& taken, const Shape& given) {
  if (taken.rank() != given.rank()) return given;
  Shape shape = taken;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != given[axis]) shape[axis] = kUnknown;
  }
  return shape;
}

}  // namespace

Partition::Partition(Excerpt excerpt, Model model, Options options, std::vector<int32_t> idle,
                     std::shared_ptr<hosts::SharedThreads> threads)
    : excerpt_(std::move(excerpt)),
      options_(std::move(options)),
      idle_(std::move(idle)),
      threads_(std::move(threads)),
      session_(threads_->session(std::move(model))) {}

void Partition::widen_for(std::span<const Shape> shapes) {
  const std::span<const PortInfo> ports = session_.model().inputs();
  const auto takes = [](const PortInfo& port, const Shape& shape) {
    return port.info.shape.is_compatible_with(shape);
  };
  if (std::ranges::equal(ports, shapes, takes)) return;
  Options options = options_;
  for (size_t slot = 0; slot < ports.size(); ++slot)
    options.shapes.push_back({ports[slot].name, covering(ports[slot].info.shape, shapes[slot])});
  session_ = threads_->session(Model(excerpt_.read(options), options));
}

void Partition::prepare(abi::Context& context) {
  std::vector<Shape> shapes;
  for (const int32_t index : excerpt_.inputs()) shapes.push_back(shape_of(context.tensors[index]));
  widen_for(shapes);
  const Model& model = session_.model();
  const std::vector<Shape> results = model.output_shapes(shapes);

  given_.clear();
  for (const PortInfo& port : model.inputs())
    given_.push_back(port.info.with_shape(shapes[given_.size()]));
  inputs_.assign(given_.size(), {});
  expected_.clear();
  outputs_.assign(results.size(), {});
  for (size_t slot = 0; slot < results.size(); ++slot) {
    abi::Tensor& tensor = context.tensors[excerpt_.outputs()[slot]];
    const TensorInfo& info = model.outputs()[slot].info;
    expected_.push_back(info.with_shape(results[slot]));
    if (tensor.is_variable != 0) {
      outputs_[slot] = Tensor(info.with_shape(shape_of(tensor)));
    } else if (results[slot].is_static()) {
      resize(context, tensor, results[slot]);
    } else if (tensor.storage == abi::Storage::Arena) {
      tensor.storage = abi::Storage::Dynamic;
      tensor.data = nullptr;
      // To the plain host a loop's results may be fixed, so a caller may take their address now.
      resize(context, tensor, shape_of(tensor));
    }
  }
  // Otherwise the host would set memory aside for them.
  for (const int32_t index : idle_) {
    abi::Tensor& tensor = context.tensors[index];
    resize(context, tensor, Shape(std::vector<int64_t>(shape_of(tensor).rank())));
  }
}

void Partition::run(abi::Context& context) {
  for (size_t slot = 0; slot < inputs_.size(); ++slot)
    point_at(context.tensors[excerpt_.inputs()[slot]], given_[slot], inputs_[slot]);
  for (size_t slot = 0; slot < outputs_.size(); ++slot) {
    abi::Tensor& tensor = context.tensors[excerpt_.outputs()[slot]];
    if (tensor.is_variable != 0) continue;
    if (!expected_[slot].shape.is_static()) {
      outputs_[slot] = {};
      continue;
    }
    // The host may free a dynamic tensor after each use.
    if (tensor.storage == abi::Storage::Dynamic && tensor.data == nullptr)
      resize(context, tensor, expected_[slot].shape);
    point_at(tensor, expected_[slot], outputs_[slot]);
  }
  session_.run_into(inputs_, outputs_);
  for (size_t slot = 0; slot < outputs_.size(); ++slot) {
    abi::Tensor& tensor = context.tensors[excerpt_.outputs()[slot]];
    const Tensor& result = outputs_[slot];
    if (result.data() != tensor.data) deliver(result, context, tensor);
  }
}

}  // namespace lamina::litert
