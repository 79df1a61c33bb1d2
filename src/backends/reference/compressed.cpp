// A compressed product is the float one, on the values that its input and its weights stand for.

#include "lamina/layers/compressed.h"

#include <array>

#include "core/budget.h"
#include "lamina/backend/checkpoint.h"
#include "lamina/backend/elements.h"
#include "lamina/layers/matrix.h"
#include "layers/extents.h"
#include "numerics/scratch_plan.h"
#include "reference/dynamic_rounding.h"
#include "reference/kernels.h"
#include "reference/reference_backend.h"

namespace lamina::reference {
namespace {

/// Where a layer has its codes, and how they divide into blocks.
struct Coding {
  size_t codes_slot;
  size_t scales_slot;
  /// The codes are [outer, extent, inner], with blocks along the middle axis.
  size_t extent;
  size_t inner;
  size_t block;
  int32_t zero_point = 0;

  template <class T>
  static Coding of(const Operation& operation, size_t codes_slot, size_t scales_slot, size_t axis) {
    const Shape& shape = operation.input(codes_slot).shape;
    const T& layer = operation.as<T>();
    return {codes_slot,
            scales_slot,
            static_cast<size_t>(shape[axis]),
            static_cast<size_t>(shape.elements(axis + 1, shape.rank())),
            static_cast<size_t>(layer.block > 0 ? layer.block : shape[axis]),
            layer.zero_point};
  }

  void decompress(const Operation& operation, const RunContext& run, float* to) const {
    const TensorInfo& info = operation.input(codes_slot);
    const ElementReader codes(info, run.input(codes_slot));
    const float* const scales = run.input<float>(scales_slot);
    std::optional<ElementReader> zeros;
    if (operation.has_input(scales_slot + 1))
      zeros.emplace(operation.input(scales_slot + 1), run.input(scales_slot + 1));
    for (size_t i = 0, count = info.elements(); i < count; ++i) {
      const size_t line = i / inner;
      const size_t entry =
          ((((line / extent) * divide_rounding_up(extent, block)) + (line % extent / block)) *
           inner) +
          (i % inner);
      const auto steps =
          static_cast<float>(codes.stored(i) - (zeros ? zeros->stored(entry) : zero_point));
      to[i] = scales != nullptr ? steps * scales[entry] : steps;
      checkpoint(1);
    }
  }
};

void round_block(std::span<float> values) {
  float peak = 0;
  for (const float value : values)
    peak = std::isnan(value) ? value : std::max(peak, std::abs(value));
  const float scale = scale_spanning(peak, INT8_MAX);
  for (float& value : values) value = std::rint(value / scale) * scale;
}

size_t elements_in_a_range(const Operation& operation) {
  const auto* convolution = operation.layer().get_if<CompressedConvolution2d>();
  const Shape& shape = operation.input(0).shape;
  return static_cast<size_t>(
      shape.elements(convolution != nullptr && convolution->by_sample ? 1 : 0, shape.rank()));
}

class CompressedProduct final : public Workload {
 public:
  CompressedProduct(const Operation& operation, const Layer& plain, InputQuantization rounding,
                    const Coding& coding)
      : operation_(operation),
        rounding_(rounding),
        coding_(coding),
        plain_(build_plain(operation, plain)) {
    scratch_.reserve<std::byte>(plain_->scratch_bytes());
    input_ = scratch_.reserve<float>(operation.input(0).elements());
    weights_ = scratch_.reserve<float>(operation.input(1).elements());
  }

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const RunContext& run) const override {
    const std::span<float> input = input_.in(run);
    std::copy_n(run.input<float>(0), input.size(), input.begin());
    const size_t ranged = elements_in_a_range(operation_);
    for (size_t i = 0; rounding_ == InputQuantization::ByTensor && i < input.size(); i += ranged)
      round_by_tensor(input.subspan(i, ranged));
    for (size_t i = 0; rounding_ == InputQuantization::ByRow && i < input.size();
         i += coding_.extent)
      round_block(input.subspan(i, coding_.extent));
    for (size_t i = 0; rounding_ == InputQuantization::ByBlock && i < input.size();) {
      const size_t count = std::min(kInputBlock, coding_.extent - (i % coding_.extent));
      round_block(input.subspan(i, count));
      i += count;
    }
    coding_.decompress(operation_, run, weights_.in(run).data());
    const std::array<const void*, 3> inputs{input.data(), weights_.in(run).data(), run.input(2)};
    plain_->run({inputs, run.outputs, run.scratch, run.threads});
  }

 private:
  static std::unique_ptr<Workload> build_plain(const Operation& operation, const Layer& layer) {
    const Allowance own_layer(Allowance::Kind::Layers, 1);
    Graph graph;
    std::vector<TensorId> inputs;
    for (size_t slot = 0; slot < 3 && operation.has_input(slot); ++slot)
      inputs.push_back(graph.add_input("", {operation.input(slot).shape}));
    graph.add(layer, std::move(inputs));
    WeightCache unused;
    const Region region{graph, graph.nodes(), {}, 1, unused};
    KernelContext context(region, graph.nodes()[0]);
    static const KernelTable kPlainKernels = kernels();
    return kPlainKernels.find(context.operation())->make(context);
  }

  Operation operation_;
  InputQuantization rounding_;
  Coding coding_;
  std::unique_ptr<Workload> plain_;
  ScratchPlan scratch_;
  ScratchArray<float> input_;
  ScratchArray<float> weights_;
};

std::unique_ptr<Workload> make_compressed_dense(KernelContext& context) {
  const Operation& operation = context.operation();
  const auto& layer = operation.as<CompressedFullyConnected>();
  return std::make_unique<CompressedProduct>(
      operation, FullyConnected{layer.inputs_major}, layer.input_quantization,
      Coding::of<CompressedFullyConnected>(operation, 1, 3, layer.inputs_major ? 0 : 1));
}

std::unique_ptr<Workload> make_compressed_convolution(KernelContext& context) {
  const Operation& operation = context.operation();
  const auto& layer = operation.as<CompressedConvolution2d>();
  const Convolution2d plain{layer.strides,   layer.dilations, layer.padding, layer.pad_before,
                            layer.pad_after, layer.groups,    layer.layout};
  const auto filter = static_cast<size_t>(operation.input(1).shape.elements(1, 4));
  return std::make_unique<CompressedProduct>(operation, plain, InputQuantization::ByTensor,
                                             Coding{1, 3, filter, 1, filter});
}

std::unique_ptr<Workload> make_decompression(KernelContext& context) {
  const Operation& operation = context.operation();
  const size_t axis =
      resolve_axis(operation.as<Decompress>().axis, operation.output().shape.rank());
  return make_workload(
      [operation, coding = Coding::of<Decompress>(operation, 0, 1, axis)](const RunContext& run) {
        coding.decompress(operation, run, run.output<float>());
      });
}

std::unique_ptr<Workload> make_dynamic_quantization(KernelContext& context) {
  return make_workload([count = context.operation().input(0).elements()](const RunContext& run) {
    const std::span values(run.input<float>(0), count);
    const DynamicRange range = range_of_values(values);
    for (size_t i = 0; i < count; ++i)
      run.output<uint8_t>()[i] = static_cast<uint8_t>(range.quantize(values[i]));
    *run.output<float>(1) = range.scale;
    *run.output<uint8_t>(2) = static_cast<uint8_t>(range.zero_point);
  });
}

}  // namespace

void add_compressed_kernels(KernelTable& table) {
  table.add<Decompress>("decompress", {}, make_decompression);
  table.add<DynamicQuantize>("dynamic quantize", {}, make_dynamic_quantization);
  table.add<CompressedFullyConnected>("compressed product", {}, make_compressed_dense);
  table.add<CompressedConvolution2d>("compressed convolution", {}, make_compressed_convolution);
}

}  // namespace lamina::reference
