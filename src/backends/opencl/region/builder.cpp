#include "opencl/region/builder.h"

#include <limits>

#include "core/checked.h"
#include "core/constant_keys.h"
#include "graph/nodes.h"

namespace lamina::opencl {
namespace {

std::string weight_key(std::string_view kind, std::string_view content) {
  std::string key = "GpuAcc";
  append_key(key, kind);
  append_key(key, content);
  return key;
}

int64_t turns_of(const Walk& walk) {
  int64_t turns = walk.is_empty() ? 0 : walk.row().count;
  for (const Walk::Loop& loop : walk.outer()) turns *= loop.count;
  return turns;
}

constexpr size_t kWideCopyBytes = 16;

/// A copy's loops over runs of `length` elements, if all of it lies in such runs, aligned.
std::optional<Loops> in_runs(Loops loops, int length) {
  bool is_whole = loops.strides[0][0] == 1 && loops.strides[0][1] == 1;
  const auto divide = [&](int& number) {
    is_whole = is_whole && number % length == 0;
    number /= length;
  };
  divide(loops.count[0]);
  for (size_t tensor = 0; tensor < 2; ++tensor) {
    divide(loops.origin[tensor]);
    for (int loop = 1; loop < loops.depth; ++loop) divide(loops.strides[loop][tensor]);
  }
  return is_whole ? std::optional(loops) : std::nullopt;
}

}  // namespace

Format format_of(const TensorInfo& info) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (is_float(info.type)) return {0, 0, -kInfinity, kInfinity};
  const int flip = info.type == DataType::Int8 ? 128 : 0;
  const int zero = info.quantization.zero_point() + flip;
  return {flip, zero, static_cast<float>(-zero), static_cast<float>(255 - zero)};
}

Loops loops_of(const Walk& walk) {
  Loops loops{};
  const auto narrow = [](const Offsets& from, std::span<int> to) {
    for (size_t tensor = 0; tensor < to.size(); ++tensor)
      to[tensor] = static_cast<int>(from[tensor]);
  };
  const auto add = [&](const Walk::Loop& loop) {
    loops.count[loops.depth] = static_cast<int>(loop.count);
    narrow(loop.strides, loops.strides[loops.depth++]);
  };
  narrow(walk.origin(), loops.origin);
  add(walk.row());
  for (size_t index = walk.outer().size(); index-- > 0;) add(walk.outer()[index]);
  return loops;
}

std::string aligned_macro(int length, int64_t row) {
  return row % length == 0 ? " -DALIGNED_" + std::to_string(length) : "";
}

Variant by_channel_tiles(std::string_view kernel, const TensorInfo& output) {
  const int64_t channels = output.shape.back();
  const int64_t tiles = divide_rounding_up<int64_t>(channels, kTileChannels);
  return {{kernel, size_of(output.type), aligned_macro(kTileChannels, channels)},
          static_cast<size_t>(output.shape.elements(0, 3) * tiles)};
}

Builder::Builder(const Region& region, const Device& device, const KernelOptions& options)
    : region_(region), device_(device), options_(options), fused_(region.nodes.size()) {
  for (const Node& node : region.nodes) {
    for (const TensorId tensor : node.inputs) {
      ++uses_[tensor].readers_here;
      uses_[tensor].reader = &node;
    }
    for (const TensorId tensor : node.outputs) uses_[tensor].is_made_here = true;
  }
}

bool Builder::advance() {
  while (next_ < fused_.size() && fused_[next_]) ++next_;
  if (next_ == fused_.size()) return false;
  node_ = last_fused_ = &region_.nodes[next_++];
  operation_ = region_.graph.operation(*node_);
  return true;
}

Recipe Builder::finish() {
  for (const TensorId tensor : region_.inputs()) recipe_.inputs.push_back(value_of(tensor));
  for (const TensorId tensor : region_.outputs()) recipe_.outputs.push_back(value_of(tensor));
  assign_homes(recipe_);
  return std::move(recipe_);
}

ValueId Builder::shared_constant(const std::string& key, const std::function<Buffer()>& make) {
  std::shared_ptr<const Buffer> buffer = region_.weights.get(key, make);
  recipe_.values.push_back({buffer->bytes, std::move(buffer)});
  return static_cast<ValueId>(recipe_.values.size() - 1);
}

ConstantData Builder::constant(size_t slot) const {
  return operation_->has_input(slot) ? region_.graph.constant(node_->inputs[slot]) : ConstantData();
}

std::string Builder::packing_key(std::string_view format,
                                 std::initializer_list<size_t> slots) const {
  std::vector<ConstantData> sources;
  for (const size_t slot : slots) sources.push_back(constant(slot));
  return weight_key("packed", WeightCache::key_of(format, sources));
}

ValueId Builder::in_vectors(ValueId value, int64_t channels) {
  if (value != kNoValue && channels % kTileChannels != 0) recipe_.values[value].needs_slack = true;
  return value;
}

ValueId Builder::temporary(size_t bytes) {
  recipe_.values.push_back({bytes});
  return static_cast<ValueId>(recipe_.values.size() - 1);
}

ValueId Builder::upload(std::span<const std::byte> bytes) {
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return shared_constant(weight_key("table", content), [&] { return device_.upload(bytes); });
}

ValueId Builder::value_of(TensorId tensor) {
  Use& use = uses_[tensor];
  if (use.value != kNoValue) return use.value;
  if (const ConstantData& constant = region_.graph.constant(tensor)) {
    use.value = shared_constant(weight_key("as it is", constant.key()),
                                [&] { return device_.upload(constant.value().bytes()); });
    return use.value;
  }
  use.value = temporary(region_.graph.info(tensor).bytes());
  return use.value;
}

ValueId Builder::input(size_t slot) {
  return operation_->has_input(slot) ? value_of(node_->inputs[slot]) : kNoValue;
}

ValueId Builder::rearranged(size_t slot, const Walk& walk) {
  const TensorInfo& info = operation_->input(slot);
  if (walk.outer().empty()) return input(slot);
  const ConstantData& constant = region_.graph.constant(node_->inputs[slot]);
  if (!constant) {
    const ValueId result = temporary(info.bytes());
    copy(walk, info.type, input(slot), result);
    return result;
  }
  const Loops loops = loops_of(walk);
  const std::string_view order(reinterpret_cast<const char*>(&loops), sizeof loops);
  return shared_constant(weight_key(order, constant.key()), [&] {
    std::vector<std::byte> bytes(info.bytes());
    copy_elements(walk, size_of(info.type), constant.value().data(), bytes.data());
    return device_.upload(bytes);
  });
}

ValueId Builder::output(size_t slot) { return value_of(last_fused_->outputs[slot]); }

const TensorInfo& Builder::output_info() const {
  return region_.graph.info(last_fused_->outputs[0]);
}

void Builder::alias_output(ValueId value) { uses_[last_fused_->outputs[0]].value = value; }

std::optional<Builder::Follower> Builder::follower() const {
  const TensorId result = last_fused_->outputs[0];
  const Use& use = uses_.at(result);
  if (use.readers_here != 1 || region_.readers(result) != 1) return std::nullopt;
  return Follower{use.reader, region_.graph.operation(*use.reader),
                  use.reader->inputs[0] == result ? 0U : 1U};
}

ValueId Builder::other_input(const Follower& follower) {
  const TensorId tensor = follower.node->inputs[1 - follower.slot];
  const Use& use = uses_[tensor];
  return use.is_made_here ? use.value : value_of(tensor);
}

void Builder::fuse(const Follower& follower) {
  last_fused_ = follower.node;
  fused_[static_cast<size_t>(follower.node - region_.nodes.data())] = true;
}

void Builder::copy(const Walk& walk, DataType type, ValueId from, ValueId to) {
  const auto per_item = static_cast<int>(kWideCopyBytes / size_of(type));
  if (const std::optional<Loops> wide = in_runs(loops_of(walk), per_item)) {
    launch({{{"copy", 1, " -DWIDE"}, static_cast<size_t>(turns_of(walk) / per_item)}}, *wide,
           {to, from});
  } else {
    launch("copy", type, turns_of(walk), loops_of(walk), {to, from});
  }
}

void Builder::look_up(const std::array<uint8_t, 256>& bytes, int64_t count, ValueId from,
                      ValueId to) {
  launch("lookup", DataType::UInt8, divide_rounding_up<int64_t>(count, 4), static_cast<int>(count),
         {to, from, table(bytes)});
}

void Builder::add_launch(std::vector<Variant> variants, std::string arguments,
                         std::vector<ValueId> operands) {
  if (variants[0].items == 0) return;
  recipe_.launches.push_back(
      {std::move(variants), std::move(arguments), std::move(operands), describe(*node_)});
}

}  // namespace lamina::opencl
