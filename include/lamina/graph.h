#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lamina/constant_data.h"
#include "lamina/export.h"
#include "lamina/layer.h"
#include "lamina/operation.h"
#include "lamina/tensor.h"

namespace lamina {

class DimNames;
struct Metadata;

/// Names a tensor within one graph.
enum class TensorId : uint32_t {};
/// Fills the slot of an optional input that is not there.
inline constexpr TensorId kAbsent{UINT32_MAX};
constexpr size_t index_of(TensorId id) { return static_cast<size_t>(id); }

/// A layer in its place in a graph.
struct Node {
  Layer layer;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  /// The model's own name. Layers that come from one operator of a file share it.
  std::string name;
  /// The model's other layers that simplification merged into this one.
  std::vector<std::string> absorbed{};
  /// Whether it is the float32 form of a float16 layer, and so may multiply in half precision.
  bool was_float16 = false;
  /// Whether it only converts a tensor for a backend that takes a layer in another form. The CPU
  /// runs it if no listed backend does.
  bool is_conversion = false;
};

/// An input or output of a graph.
struct Port {
  std::string name;
  TensorId tensor;
  /// For an input: the shape to plan for when the caller gives none.
  Shape usual_shape{};
  /// None, or one for each axis, which may be empty. Free axes with one name are usually equal.
  std::vector<std::string> axis_names{};
};

/// A value that a session carries from run to run: `next` of one run is `current` of the next.
struct StateVariable {
  TensorId current;
  TensorId next;
  ConstantData initial;
};

struct LayerOptions {
  std::string name{};
  /// For each quantised output. One that is left out takes the first input's.
  std::vector<Quantization> quantization{};
};

/// Layers and tensors, in an order in which they can run. It is its own builder, and is always
/// valid: a call that would break it throws InvalidModel, naming the layer, and changes nothing.
class LAMINA_API Graph {
 public:
  /// By default, unknown extents are 1 in the usual shape.
  TensorId add_input(std::string name, const TensorInfo& info,
                     const Shape& usual_shape = Shape::unranked(),
                     std::vector<std::string> axis_names = {});
  TensorId add_constant(const Tensor& value, std::string name = {});
  TensorId add_constant(ConstantData value, std::string name = {});
  /// Adds a layer that has one output.
  TensorId add(Layer layer, std::vector<TensorId> inputs, LayerOptions options = {});
  /// Adds a layer that has any number of outputs.
  std::vector<TensorId> add_multi(Layer layer, std::vector<TensorId> inputs,
                                  LayerOptions options = {});
  /// Adds all of `other`'s layers, fed by `inputs`, and returns what were its outputs.
  std::vector<TensorId> append(const Graph& other, std::span<const TensorId> inputs);
  void add_output(std::string name, TensorId tensor, std::vector<std::string> axis_names = {});

  /// Adds a state variable, and returns its value at the start of a run.
  TensorId add_state(std::string name, const Tensor& initial);
  /// Makes `next` the value of the state variable `current` in the following run.
  void update_state(TensorId current, TensorId next);

  void set_name(TensorId tensor, std::string name);
  /// What `Model::metadata` will give. Copies of the graph share it.
  void set_metadata(Metadata metadata);
  const Metadata& metadata() const;

  std::span<const Node> nodes() const { return nodes_; }
  std::span<const Port> inputs() const { return inputs_; }
  std::span<const Port> outputs() const { return outputs_; }
  std::span<const StateVariable> states() const { return states_; }

  size_t tensor_count() const { return tensors_.size(); }
  /// These references last until the graph is next changed.
  const TensorInfo& info(TensorId tensor) const { return entry(tensor).info; }
  const std::string& name(TensorId tensor) const { return entry(tensor).name; }
  /// Tests false unless the tensor is a constant.
  const ConstantData& constant(TensorId tensor) const { return entry(tensor).constant; }
  /// One of this graph's layers with its tensors' descriptions.
  Operation operation(const Node& node) const;

 private:
  friend class GraphEditor;
  friend class DimNames;

  struct Entry {
    TensorInfo info;
    std::string name{};
    ConstantData constant{};
  };

  /// Belongs to one object, and is not copied.
  struct Attachment {
    Attachment() = default;
    Attachment(const Attachment& /*other*/) noexcept {}
    Attachment& operator=(const Attachment& /*other*/) noexcept { return *this; }

    DimNames* current = nullptr;
  };

  const Entry& entry(TensorId tensor) const;
  TensorId add_tensor(Entry entry);
  InputInfos infos(std::span<const TensorId> tensors) const;
  std::vector<TensorInfo> infer(const Layer& layer, std::span<const TensorId> inputs,
                                std::span<const Quantization> quantization) const;

  std::vector<Entry> tensors_;
  std::vector<Node> nodes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<StateVariable> states_;
  std::shared_ptr<const Metadata> metadata_;
  Attachment names_;
};

}  // namespace lamina
