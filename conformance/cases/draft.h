#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "conformance/cases/case.h"
#include "conformance/cases/kind.h"

namespace lamina::conformance {

enum class Size : uint8_t {
  Tiny,
  Medium,  ///< Straddles vector widths and register tiles.
  Large,   ///< Worth threads, cache blocking and Winograd.
};

/// A case that is being written: what a generator draws shapes and tensors from, and adds layers
/// to. Every result that no layer reads becomes an output.
class Draft : public Random {
 public:
  /// Whether the backend under test takes a layer. If it is empty, all do.
  using Welcome = std::function<bool(const Operation&)>;

  Draft(const Random& random, Kind kind, Size size, bool is_chain, Welcome welcome = {});

  Kind kind() const { return kind_; }
  Style style() const { return case_.style; }
  bool is_chain() const { return is_chain_; }
  bool is_large() const { return size_ == Size::Large; }
  /// The argument for this case's size.
  int64_t by_size(int64_t tiny, int64_t medium, int64_t large) const;
  Kind any_kind(Kinds kinds);

  /// Positive, and often next to a vector width.
  int64_t extent(int64_t limit = INT64_MAX);
  /// Now and then empty.
  Shape shape(size_t min_rank = 0, size_t max_rank = 6);
  Shape filled_shape(size_t min_rank = 0, size_t max_rank = 6);
  /// A shape that broadcasts to `shape`.
  Shape part_of(const Shape& shape);
  /// `axis` as a descriptor may spell it: half the time from the end.
  int32_t spelled(size_t axis, size_t rank);

  /// With a quantisation that suits the values, if `kind` is quantised.
  TensorInfo describe(Kind kind, const Shape& shape, const Values& values = {});
  /// These three are of the case's kind. An operand is an input or a constant.
  TensorId input(const Shape& shape, const Values& values = {});
  TensorId constant(const Shape& shape, const Values& values = {});
  TensorId operand(const Shape& shape, const Values& values = {});
  TensorId input_of(const TensorInfo& info, const Values& values = {});
  TensorId constant_of(const TensorInfo& info, const Values& values = {});
  TensorId operand_of(const TensorInfo& info, const Values& values = {});
  /// An input or a constant, as `info` says.
  TensorId tensor_of(const TensorInfo& info, const Values& values);
  /// Constant more often than an operand is, and alike for all of one case's weights.
  TensorId weight_of(const TensorInfo& info, const Values& values = {});
  TensorId literal(const Tensor& value) { return case_.graph.add_constant(value); }
  /// A constant of the case's kind, which must be a float.
  TensorId scalar(double value);

  /// Adds a layer whose outputs keep its input's quantisation, and returns the first.
  TensorId add(const Layer& layer, const std::vector<TensorId>& inputs);
  std::vector<TensorId> add_multi(const Layer& layer, const std::vector<TensorId>& inputs);
  /// Adds a layer whose output, if it is quantised, gets a quantisation that fits its values.
  TensorId compute(const Layer& layer, const std::vector<TensorId>& inputs);
  TensorId compute(const Layer& layer, const std::vector<TensorId>& inputs,
                   const Quantization& output);
  /// A quantisation for storing `tensor` as `type`.
  Quantization fit(TensorId tensor, DataType type);

  /// Copies, since adding to the graph moves the originals.
  TensorInfo info(TensorId tensor) const { return case_.graph.info(tensor); }
  Shape shape_of(TensorId tensor) const { return case_.graph.info(tensor).shape; }
  Tensor value_of(TensorId constant) const { return case_.graph.constant(constant).value(); }

  TensorId last_result() const { return case_.graph.nodes().back().outputs.at(0); }

  /// Computes a tensor that a generator asked for as an input or constant, or gives `kAbsent`.
  using Disguise = std::function<TensorId(const TensorInfo&, const Values&)>;
  void disguise(Disguise with) { disguise_ = std::move(with); }

  bool is_last_layer_welcome() const {
    return !welcome_ || welcome_(case_.graph.operation(case_.graph.nodes().back()));
  }
  /// Plain data and constant weights. Call it first.
  void be_ordinary() {
    case_.style = Style::Ordinary;
    has_constant_weights_ = true;
  }

  /// Makes `tensor` an output even if a layer reads it.
  void expose(TensorId tensor);
  void allow_qdq_groups() { case_.has_qdq_groups = true; }
  /// Starts the graph that the backend is given in place of this one. It has this one's inputs so
  /// far, which keep their ids if they came first, and needs the same outputs.
  Graph& restate();

  Case finish() &&;

 private:
  /// The values that the tensors have in the first run.
  std::vector<Tensor> sample(const std::vector<TensorId>& tensors);

  Case case_;
  Kind kind_;
  Size size_;
  bool is_chain_;
  bool has_constant_weights_;
  Welcome welcome_;
  Disguise disguise_;
  std::vector<Tensor> samples_;
  size_t sampled_nodes_ = 0;
};

}  // namespace lamina::conformance
