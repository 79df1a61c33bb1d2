// TensorFlow writes a dilated convolution as a plain one between SpaceToBatchNd and BatchToSpaceNd.

#include <algorithm>

#include "lamina/layers/convolution.h"
#include "lamina/layers/movement.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

/// The layers before a BatchToSpaceNd, which all have one reader.
class BatchedConvolution {
 public:
  BatchedConvolution(Rewriter& graph, const Node& last)
      : graph_(graph), back_(last.layer.as<BatchToSpaceNd>()), result_(last.outputs[0]) {
    TensorId tensor = last.inputs[0];
    const TensorId line = tensor;
    skip_reshape(tensor);
    if (const Node* activation = graph.solely_made_by<Activation>(tensor)) {
      activation_ = *activation;
      tensor = activation->inputs[0];
    }
    const Node* convolution = graph.readers(tensor) == 1 ? graph.producer(tensor) : nullptr;
    if (convolution == nullptr || convolution->inputs.size() < 2 ||
        convolution->inputs[0] == kAbsent)
      return;
    TensorId batches = convolution->inputs[0];
    skip_reshape(batches);
    const Node* first = graph.made_by<SpaceToBatchNd>(batches);
    if (first == nullptr || graph.rank(tensor) != 4 || graph.rank(convolution->inputs[0]) != 4)
      return;
    forth_ = first->layer.as<SpaceToBatchNd>();
    if (forth_.block != back_.block || forth_.layout != Layout::ChannelsLast ||
        back_.layout != Layout::ChannelsLast)
      return;
    // A line is convolved as an image of one row or of one column.
    const auto is_image_of = [&](TensorId image, TensorId whole, int64_t unit_axis) {
      Dims dims = graph.dims(whole);
      if (unit_axis > 0 && dims.size() == 3) dims.insert(dims.begin() + unit_axis, 1);
      return graph.dims(image) == dims;
    };
    for (const int64_t unit_axis : {0, 1, 2}) {
      if (forth_.block.size() != (unit_axis == 0 ? 2 : 1) ||
          !is_image_of(convolution->inputs[0], batches, unit_axis) ||
          !is_image_of(tensor, line, unit_axis) || graph.rank(batches) != forth_.block.size() + 2)
        continue;
      convolution_ = *convolution;
      source_ = first->inputs[0];
      unit_axis_ = unit_axis;
      return;
    }
  }

  template <class Convolution>
  Replacement dilated() {
    if (!convolution_ || !convolution_->layer.is<Convolution>()) return std::nullopt;
    Convolution layer = convolution_->layer.as<Convolution>();
    if (layer.layout != Layout::ChannelsLast || layer.padding != Padding::Explicit ||
        layer.strides != Size2{1, 1})
      return std::nullopt;
    for (size_t i = 0; i < forth_.block.size(); ++i) {
      const size_t axis = unit_axis_ == 1 ? 1 : i;
      const int64_t block = forth_.block[i];
      if (block > INT32_MAX || std::max(forth_.pad_before[i], forth_.pad_after[i]) > INT32_MAX)
        return std::nullopt;
      const int64_t dilation = layer.dilations[axis] * block;
      const int64_t before =
          layer.pad_before[axis] * block + forth_.pad_before[i] - back_.crop_before[i];
      const int64_t after =
          layer.pad_after[axis] * block + forth_.pad_after[i] - back_.crop_after[i];
      if (std::min(before, after) < 0 || std::max({dilation, before, after}) > INT32_MAX)
        return std::nullopt;
      layer.dilations[axis] = static_cast<int32_t>(dilation);
      layer.pad_before[axis] = static_cast<int32_t>(before);
      layer.pad_after[axis] = static_cast<int32_t>(after);
    }
    if (graph_.info(source_).shape.elements() == 0 || graph_.info(result_).shape.elements() == 0)
      return std::nullopt;
    std::vector<TensorId> inputs = convolution_->inputs;
    inputs[0] = unit_axis_ > 0 ? unsqueeze(graph_[source_], unit_axis_).id() : source_;
    std::vector<TensorId> image = graph_.rebuild(*convolution_, layer, std::move(inputs));
    if (activation_) image = graph_.rebuild(*activation_, activation_->layer, image);
    return replaced_by(unit_axis_ > 0 ? squeeze(graph_[image[0]], unit_axis_) : graph_[image[0]]);
  }

 private:
  void skip_reshape(TensorId& tensor) const {
    const Node* reshape = graph_.readers(tensor) == 1 ? graph_.reshaped_by(tensor) : nullptr;
    if (reshape != nullptr) tensor = reshape->inputs[0];
  }

  Rewriter& graph_;
  SpaceToBatchNd forth_;
  BatchToSpaceNd back_;
  TensorId result_;
  TensorId source_ = kAbsent;
  std::optional<Node> convolution_;
  std::optional<Node> activation_;
  int64_t unit_axis_ = 0;  // Where a line has gained an axis; 0 for an image.
};

}  // namespace

Replacement use_dilation(Rewriter& graph, const Node& node) {
  if (!node.layer.is<BatchToSpaceNd>()) return std::nullopt;
  BatchedConvolution found(graph, node);
  if (Replacement dense = found.dilated<Convolution2d>()) return dense;
  return found.dilated<DepthwiseConvolution2d>();
}

}  // namespace lamina
