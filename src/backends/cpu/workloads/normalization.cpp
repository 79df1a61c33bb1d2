// Layers that normalise along an axis.
#include "lamina/layers/normalization.h"

#include <array>

#include "cpu/workloads/lines.h"
#include "layers/extents.h"

namespace lamina::cpu {
namespace {

std::unique_ptr<Workload> make_unit_length(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<L2Normalization>();
  return make_lines(context, set, layer.axis, normalize_kernels(set).unit_length, layer.epsilon);
}

std::unique_ptr<Workload> make_layer_normalization(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<LayerNormalization>();
  const Shape& shape = context.operation().input(0).shape;
  return make_workload([kernel = normalize_kernels(set).standardize, epsilon = layer.epsilon,
                        extents = AxisExtents::of(shape, resolve_axis(layer.axis, shape.rank()),
                                                  shape.rank())](const RunContext& run) {
    for_lines(run, extents, [&](const AxisLines& lines, size_t) {
      kernel(lines, epsilon, {{run.input<float>(1)}, {run.input<float>(2)}});
    });
  });
}

std::unique_ptr<Workload> make_rms_normalization(KernelContext& context, InstructionSet set) {
  const auto& layer = context.operation().as<RmsNormalization>();
  const Shape& shape = context.operation().input(0).shape;
  return make_workload([kernel = normalize_kernels(set).unit_power, epsilon = layer.epsilon,
                        extents = AxisExtents::of(shape, resolve_axis(layer.axis, shape.rank()),
                                                  shape.rank())](const RunContext& run) {
    for_lines(run, extents,
              [&](const AxisLines& lines, size_t) { kernel(lines, epsilon, run.input<float>(1)); });
  });
}

std::unique_ptr<Workload> make_instance_normalization(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const auto& layer = operation.as<InstanceNormalization>();
  const Shape& shape = operation.input(0).shape;
  const bool planar = layer.layout == Layout::ChannelsFirst;
  const auto is_scalar = [&](size_t slot) {
    return operation.has_input(slot) && operation.input(slot).elements() == 1;
  };
  return make_workload(
      [kernel = normalize_kernels(set).standardize, epsilon = layer.epsilon, planar,
       scalars = std::array{is_scalar(1), is_scalar(2)}, planes = static_cast<size_t>(shape[1]),
       extents = planar ? AxisExtents::of(shape, 2, shape.rank())
                        : AxisExtents::of(shape, 1, shape.rank() - 1)](const RunContext& run) {
        const auto standardize = [&](const AxisLines& lines, size_t channel) {
          const auto parameter = [&](size_t i) -> AffineTerm {
            const float* values = run.input<float>(i + 1);
            return {values == nullptr || scalars[i] ? values : values + channel,
                    scalars[i] || planar};
          };
          kernel(lines, epsilon, {parameter(0), parameter(1)});
        };
        if (!planar) return for_lines(run, extents, standardize);
        share_out(run.threads, extents.outer, extents.length * kNormalizeWork,
                  [&](Interval part, size_t) {
                    for (size_t i = part.begin; i < part.end; ++i) {
                      const size_t first = i * extents.length;
                      standardize({run.input<float>(0) + first, run.output<float>() + first, 1,
                                   extents.length, 1},
                                  i % planes);
                    }
                  });
      });
}

std::unique_ptr<Workload> make_code_unit_length(KernelContext& context, InstructionSet set) {
  const TensorInfo& input = context.operation().input(0);
  const auto& layer = context.operation().as<L2Normalization>();
  const auto normalize = [kernel = normalize_kernels(set).exact_unit_length,
                          epsilon = layer.epsilon](const AxisLines& lines) {
    kernel(lines, epsilon);
  };
  return make_on_codes(context, set, AxisExtents::along(input.shape, layer.axis),
                       input.quantization.scale(), normalize);
}

}  // namespace

void add_normalization_kernels(const Registrar& registrar) {
  registrar.add_float<L2Normalization>("l2 normalization", make_unit_length);
  registrar.add_bytes<L2Normalization>("l2 normalization", make_code_unit_length);
  registrar.add_float<LayerNormalization>("layer normalization", make_layer_normalization);
  registrar.add_float<RmsNormalization>("rms normalization", make_rms_normalization);
  registrar.add_float<InstanceNormalization>("instance normalization", make_instance_normalization);
}

}  // namespace lamina::cpu
