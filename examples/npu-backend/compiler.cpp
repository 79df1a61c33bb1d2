#include "compiler.h"

#include <lamina/backend/quantized.h>
#include <lamina/backend/rounding.h>
#include <lamina/layers/convolution.h>
#include <lamina/layers/elementwise.h>
#include <lamina/layers/movement.h>
#include <lamina/layers/pooling.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "chip.h"

namespace npu {
namespace {

using namespace lamina;

std::optional<Refusal> fits_workspace(const Operation& operation) {
  const auto fits = [](const std::optional<TensorInfo>& tensor) {
    return !tensor || (tensor->shape.elements() > 0 && tensor->bytes() <= kWorkspaceBytes);
  };
  if (std::ranges::all_of(operation.inputs(), fits) && fits(operation.output()))
    return std::nullopt;
  return Refusal{"shape", "a tensor", "empty, too large or of unknown size", {"1 byte to 8 MiB"}};
}

std::optional<Refusal> has_bias(const Operation& operation) {
  if (operation.has_input(2)) return std::nullopt;
  return Refusal{"input", "input 2", "absent", {"a bias"}};
}

std::optional<Refusal> has_like_terms(const Operation& operation) {
  if (operation.input(0).shape == operation.input(1).shape && !operation.input(0).constant &&
      !operation.input(1).constant)
    return std::nullopt;
  return Refusal{
      "shape", "an input", "constant or broadcast", {"two run-time inputs of one shape"}};
}

Scale scale_of(FixedPointScale scale) { return {scale.multiplier, scale.shift}; }
Scale scale_of(double factor) { return scale_of(FixedPointScale::of(factor)); }

class Compiler {
 public:
  explicit Compiler(const Region& region) : region_(region), bytes_(sizeof(Program)) {
    for (const auto& ports : {region.inputs(), region.outputs()}) {
      for (const TensorId tensor : ports) places_.emplace(tensor, Operand{ports_++, 0, 0, {}});
    }
  }

  std::vector<std::byte> finish() {
    for (const Node& node : region_.nodes) program_.commands[program_.count++] = translate(node);
    if (!overflowing_.empty())
      throw HandBack(overflowing_, "with these weights, its sums could overflow 32 bits");
    std::memcpy(bytes_.data(), &program_, sizeof program_);
    return std::move(bytes_);
  }

 private:
  Command translate(const Node& node) {
    const Operation operation = region_.graph.operation(node);
    const double input_scale = operation.input(0).quantization.scale();
    const double output_scale = operation.output().quantization.scale();
    Command command{};
    command.kind = Command::Kind::Rescale;
    command.a = command.b = operand(node.inputs[0]);
    command.y = operand(node.outputs[0]);
    command.scales[2] = scale_of(input_scale / output_scale);
    command.least = INT8_MIN;
    command.most = INT8_MAX;
    if (const auto* convolution = node.layer.get_if<Convolution2d>()) {
      const Shape& filter = operation.input(1).shape;
      command.kind = Command::Kind::Convolve;
      command.groups = convolution->groups;
      set_window(command, *convolution, {filter[1], filter[2]});
      add_filters(command, node, operation);
    } else if (const auto* pool = node.layer.get_if<Pooling2d>()) {
      const bool averages = pool->function == PoolingFunction::Average;
      command.kind = averages ? Command::Kind::PoolSum : Command::Kind::PoolMax;
      set_window(command, *pool, {pool->window[0], pool->window[1]});
      if (averages)
        command.scales[2] =
            scale_of(input_scale / output_scale / pool->window[0] / pool->window[1]);
    } else if (const auto* clamp = node.layer.get_if<Activation>()) {
      const Store store = Store::of(operation.output());
      command.most = store(static_cast<float>(clamp->b / output_scale));
      command.least = std::min(store(static_cast<float>(clamp->a / output_scale)), command.most);
    } else if (node.layer.is<ElementwiseBinary>()) {
      const double other_scale = operation.input(1).quantization.scale();
      const double unit = 2 * std::max(input_scale, other_scale);
      command.kind = Command::Kind::Add;
      command.b = operand(node.inputs[1]);
      command.scales = {scale_of(input_scale / unit), scale_of(other_scale / unit),
                        scale_of(unit / output_scale / (1 << Command::kHeadroom))};
    }
    return command;
  }

  Operand operand(TensorId tensor) {
    const TensorInfo& info = region_.graph.info(tensor);
    const auto bytes = static_cast<int32_t>(info.bytes());
    const auto [place, is_new] =
        places_.emplace(tensor, Operand{Operand::kInWorkspace, workspace_used_, 0, {}});
    if (is_new) workspace_used_ += bytes;
    Operand result = place->second;
    result.zero_point = info.quantization.zero_point();
    result.shape = {1, 1, 1, bytes};
    if (info.shape.rank() == 4) std::ranges::copy(info.shape, result.shape.begin());
    return result;
  }

  static void set_window(Command& command, const auto& layer, std::array<int64_t, 2> taps) {
    for (size_t axis = 0; axis < 2; ++axis) {
      const WindowAxis window = window_axis(layer, axis, command.a.shape[axis + 1], taps[axis]);
      command.window[axis] = {static_cast<int32_t>(taps[axis]), layer.strides[axis],
                              layer.dilations[axis], static_cast<int32_t>(window.pad_before)};
    }
  }

  void add_filters(Command& command, const Node& node, const Operation& operation) {
    const Tensor weights = region_.graph.constant(node.inputs[1]).value();
    const Tensor biases = region_.graph.constant(node.inputs[2]).value();
    const Quantization& scales = operation.input(1).quantization;
    const size_t terms = weights.info().elements() / command.y.shape[3];
    std::vector<Channel> channels;
    for (const int32_t bias : biases.values<int32_t>()) {
      const size_t output = channels.size();
      int64_t largest = std::abs(int64_t{bias});
      for (const int8_t weight : weights.values<int8_t>().subspan(output * terms, terms))
        largest += int64_t{255} * std::abs(weight - scales.zero_point(output));
      if (largest > INT32_MAX) overflowing_.push_back(&node);
      channels.push_back({bias, scales.zero_point(output),
                          scale_of(FixedPointScale::of_product(
                              operation.input(0).quantization.scale(), scales.scale(output),
                              operation.output().quantization.scale()))});
    }
    bytes_.resize((bytes_.size() + kAlignment - 1) / kAlignment * kAlignment);
    command.constants = static_cast<int32_t>(bytes_.size());
    for (const auto more : {std::as_bytes(std::span(channels)), weights.bytes()})
      bytes_.insert(bytes_.end(), more.begin(), more.end());
  }

  const Region& region_;
  Program program_{};
  std::vector<std::byte> bytes_;
  std::unordered_map<TensorId, Operand> places_;
  int32_t ports_ = 0;
  int32_t workspace_used_ = 0;
  std::vector<const Node*> overflowing_;
};

std::optional<Refusal> arrives_at_run_time(const Operation& operation) {
  if (!operation.input(0).constant) return std::nullopt;
  return Refusal{"constant", "input 0", "a constant", {"a run-time tensor"}};
}

}  // namespace

KernelTable kernels() {
  // A whole region is compiled at once, so no kernel makes a workload of its own.
  KernelTable table;
  const auto add = [&](const LayerType& layer, const char* name, std::vector<Rule> rules) {
    rules.insert(rules.end(), {type_in(input(0), {DataType::Int8}), is_quantized(input(0)),
                               is_per_tensor(input(0)), same_type(input(0), output(0)),
                               is_per_tensor(output(0)), arrives_at_run_time, fits_workspace});
    table.add({&layer, name, std::move(rules), nullptr});
  };
  const Rule channels_last = field_in("layout", {"ChannelsLast"});
  add(Convolution2d::layer_type(), "convolve",
      {channels_last, type_in(input(1), {DataType::Int8}), has_bias});
  add(Pooling2d::layer_type(), "pool_max", {field_in("function", {"Max"}), channels_last});
  add(Pooling2d::layer_type(), "pool_sum",
      {field_in("function", {"Average"}), channels_last, field_in("padding", {"Explicit"}),
       field_in("pad_before", {"[0, 0]"}), field_in("pad_after", {"[0, 0]"}),
       field_in("round_up", {"false"})});
  add(ElementwiseBinary::layer_type(), "add",
      {field_in("operation", {"Add"}), same_type(input(0), input(1)), has_like_terms});
  add(Activation::layer_type(), "clamp", {field_in("function", {"Clamp"})});
  add(Reshape::layer_type(), "copy", {});
  return table;
}

size_t layers_in_program(const Region& region) {
  size_t count = 0;
  size_t bytes = 0;
  for (; count < std::min(region.nodes.size(), kMostCommands); ++count) {
    bytes += region.graph.info(region.nodes[count].outputs[0]).bytes();
    if (bytes > kWorkspaceBytes) break;
  }
  return count;
}

std::vector<std::byte> compile(const Region& region) { return Compiler(region).finish(); }

}  // namespace npu
