// The light layers that stand between convolutions, so that a chain need not end at them.
#include "cpu/chain/simple_ops.h"

#include <algorithm>

#include "cpu/chain/method.h"
#include "cpu/simd/binary.h"
#include "cpu/simd/move.h"
#include "cpu/simd/unary.h"
#include "cpu/workloads/byte_table.h"
#include "cpu/workloads/registrar.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/pooling.h"
#include "layers/permutation.h"

namespace lamina::cpu {
namespace {

template <class Function>
std::unique_ptr<ChainOp> make_op(Function function, size_t work = 0) {
  struct Adapter final : ChainOp {
    Adapter(Function body, size_t work) : body(body), work(work) {}
    void run(const Job& job) const override { body(job); }
    size_t work_bytes(size_t /*rows*/) const override { return work; }
    Function body;
    size_t work;
  };
  return std::make_unique<Adapter>(function, work);
}

template <class T>
size_t count_of(const Job& job) {
  return job.pixels(sizeof(T));
}

template <class To>
std::unique_ptr<ChainOp> recode(void (*kernel)(const uint8_t*, ByteCoding, To*, size_t),
                                ByteCoding coding) {
  return make_op([=](const Job& job) {
    kernel(job.input.at<uint8_t>(job.rows.begin), coding, job.output.at<To>(job.rows.begin),
           count_of<To>(job));
  });
}

void describe_pass(const Operation& /*operation*/, InstructionSet set, ChainTensor& tensor) {
  tensor.row_cycles = vector_cycles(4 * tensor.shape.width, tensor.shape.channels, set);
}

bool is_float_image(const TensorInfo& info, InstructionSet set) {
  return info.type == DataType::Float32 && info.shape.rank() == 4 &&
         static_cast<size_t>(info.shape[3]) >= float_lanes(set);
}

float scale_ratio(const Operation& operation, size_t slot) {
  return operation.input(slot).quantization.scale() / operation.output().quantization.scale();
}

bool is_quantized_add(const Operation& operation, InstructionSet /*set*/) {
  const auto* binary = operation.layer().get_if<ElementwiseBinary>();
  if (binary == nullptr || binary->operation != BinaryOperation::Add) return false;
  const TensorInfo& output = operation.output();
  const auto is_plain = [&](const TensorInfo& info) {
    return info.type == output.type && info.is_quantized() && !info.quantization.is_per_axis() &&
           info.shape == output.shape;
  };
  return output.shape.rank() > 0 && is_8_bit(output.type) && is_plain(output) &&
         is_plain(operation.input(0)) && is_plain(operation.input(1)) &&
         UINT8_MAX * (scale_ratio(operation, 0) + scale_ratio(operation, 1)) < kLargestCodeResult;
}

std::unique_ptr<ChainOp> make_quantized_add(const OpRecipe& recipe) {
  const Operation& operation = recipe.layer.operation();
  CodePair pair{code_format(operation.input(0)), code_format(operation.input(1)),
                code_format(operation.output()), scale_ratio(operation, 0),
                scale_ratio(operation, 1)};
  pair.output_format.low = recipe.epilogue.bounds().low;
  pair.output_format.high = recipe.epilogue.bounds().high;
  return make_op([pair, add = code_pair_kernel(recipe.set, CodeFormula::Sum, 1)](const Job& job) {
    const size_t y = job.rows.begin;
    add(job.input.at(y), job.second.at(y), pair, job.output.at(y), count_of<uint8_t>(job));
  });
}

WindowAxis pooling_axis(const Operation& operation, size_t axis) {
  const auto& layer = operation.as<Pooling2d>();
  return window_axis(layer, axis, operation.input(0).shape[axis + 1], layer.window[axis]);
}

bool is_max_pool(const Operation& operation, InstructionSet set) {
  const auto* layer = operation.layer().get_if<Pooling2d>();
  if (layer == nullptr || layer->function != PoolingFunction::Max ||
      layer->layout != Layout::ChannelsLast || !is_float_image(operation.input(0), set)) {
    return false;
  }
  const auto every_window_has_cells = [&](size_t index) {
    const WindowAxis axis = pooling_axis(operation, index);
    return axis.dilation == 1 && axis.input > 0 && axis.pad_before < axis.size &&
           RowWindow::of(axis).begin(axis.output - 1) < axis.input;
  };
  return every_window_has_cells(0) && every_window_has_cells(1);
}

void describe_max_pool(const Operation& operation, InstructionSet set, ChainTensor& tensor) {
  const Size2 window = operation.as<Pooling2d>().window;
  tensor.window = RowWindow::of(pooling_axis(operation, 0));
  tensor.is_pointwise = false;
  tensor.row_cycles =
      vector_cycles(2 * tensor.shape.width, tensor.shape.channels, set) * window[0] * window[1];
}

std::unique_ptr<ChainOp> make_max_pool(const OpRecipe& recipe) {
  const Operation& operation = recipe.layer.operation();
  const ImageShape input = ImageShape::of(operation.input(0));
  const WindowAxis columns = pooling_axis(operation, 1);
  const MaxLine line{input.channels,
                     input.width,
                     static_cast<size_t>(columns.output),
                     static_cast<size_t>(columns.size),
                     static_cast<size_t>(columns.stride),
                     static_cast<size_t>(columns.pad_before)};
  const auto pool = [=, window = RowWindow::of(pooling_axis(operation, 0)),
                     kernels = &row_kernels(recipe.set)](const Job& job) {
    auto* const down = reinterpret_cast<float*>(job.work);
    for (size_t y = job.rows.begin; y < job.rows.end; ++y) {
      const int64_t top = window.begin(static_cast<int64_t>(y));
      const auto first = static_cast<size_t>(std::max<int64_t>(top, 0));
      const size_t end = std::min(static_cast<size_t>(top + window.extent), input.height);
      const float* most = job.input.at<float>(first);
      for (size_t row = first + 1; row < end; row += 2, most = down) {
        kernels->max_of_rows(most, job.input.at<float>(row),
                             job.input.at<float>(std::min(row + 1, end - 1)), down,
                             input.row_elements());
      }
      kernels->max_along_row(most, line, job.output.at<float>(y));
    }
  };
  return make_op(pool, input.row_elements() * sizeof(float));
}

bool is_channel_pad(const Operation& operation, InstructionSet set) {
  const auto* layer = operation.layer().get_if<Pad>();
  if (layer == nullptr || layer->mode != PadMode::Constant || operation.has_input(1) ||
      !is_float_image(operation.input(0), set)) {
    return false;
  }
  const auto is_zero = [](int64_t amount) { return amount == 0; };
  return std::ranges::all_of(layer->before, is_zero) &&
         std::all_of(layer->after.begin(), layer->after.end() - 1, is_zero);
}

std::unique_ptr<ChainOp> make_channel_pad(const OpRecipe& recipe) {
  const ImageShape input = ImageShape::of(recipe.layer.operation().input(0));
  const ImageShape output = ImageShape::of(recipe.layer.operation().output());
  return make_op([=, pad = row_kernels(recipe.set).pad_channels](const Job& job) {
    pad(job.input.at<float>(job.rows.begin), input.channels, job.output.at<float>(job.rows.begin),
        output.channels, job.pixels(output.channels * sizeof(float)));
  });
}

bool is_float_activation(const Operation& operation, InstructionSet /*set*/) {
  return operation.layer().is<Activation>() && operation.input(0).type == DataType::Float32 &&
         operation.input(0).shape.rank() > 0;
}

std::unique_ptr<ChainOp> make_activation(const OpRecipe& recipe) {
  const auto& layer = recipe.layer.operation().as<Activation>();
  return make_op([layer, apply = unary_kernel(recipe.set, layer.function)](const Job& job) {
    apply(job.input.at<float>(job.rows.begin), job.output.at<float>(job.rows.begin),
          count_of<float>(job), layer.a, layer.b);
  });
}

/// Smaller tensors stay in cache anyway, and would only lengthen the search for chains.
bool is_large_arithmetic(const Operation& operation, InstructionSet set) {
  constexpr size_t kFewestElements = 16'384;
  return (operation.layer().is<ElementwiseBinary>() || operation.layer().is<Prelu>()) &&
         is_float_image(operation.output(), set) &&
         operation.output().elements() >= kFewestElements;
}

std::unique_ptr<ChainOp> make_arithmetic(const OpRecipe& recipe) {
  const size_t channels = as_size(recipe.layer.operation().output().shape.back());
  return make_op(
      [channels, fused = recipe.epilogue, finish = row_kernels(recipe.set).finish](const Job& job) {
        finish(job.input.at<float>(job.rows.begin), channels, job.pixels(channels * sizeof(float)),
               fused.epilogue(Format::Float), job.destination(job.rows.begin));
      });
}

bool is_table(const Operation& operation, InstructionSet set) {
  return ByteTable::of(operation, set) && operation.input(0).shape.rank() > 0;
}

std::unique_ptr<ChainOp> make_table(const OpRecipe& recipe) {
  return make_op([table = *ByteTable::of(recipe.layer.operation(), recipe.set)](const Job& job) {
    table.apply(job.input.at<uint8_t>(job.rows.begin), job.output.at<uint8_t>(job.rows.begin),
                count_of<uint8_t>(job));
  });
}

bool moves_channels_last(const Operation& operation, InstructionSet /*set*/) {
  const TensorInfo& input = operation.input(0);
  return operation.layer().is<Transpose>() && input.type == DataType::Float32 &&
         ImageShape::is_image(input.shape) &&
         permutation_of(operation.layer()) == to_channels_last(input.shape.rank());
}

void describe_channels_last(const Operation& /*operation*/, InstructionSet set,
                            ChainTensor& tensor) {
  tensor.is_pointwise = false;
  tensor.row_cycles = vector_cycles(6, tensor.shape.row_elements(), set);
  // Each call reads a piece of every channel, and short pieces waste their cache lines.
  tensor.fewest_pixels = 256;
}

std::unique_ptr<ChainOp> make_channels_last(const OpRecipe& recipe) {
  const ImageShape image = ImageShape::of(recipe.layer.operation().output());
  return make_op([image, transpose = move_kernels(recipe.set).transpose](const Job& job) {
    const size_t line_bytes = image.width * sizeof(float);
    transpose({job.input.data + job.rows.begin * line_bytes,
               static_cast<ptrdiff_t>(image.height * line_bytes), job.output.at(job.rows.begin),
               static_cast<ptrdiff_t>(image.channels * sizeof(float)), image.channels},
              job.rows.size() * image.width, sizeof(float));
  });
}

/// A transcendental function or a look-up takes some ten operations.
void describe_function(const Operation& /*operation*/, InstructionSet set, ChainTensor& tensor) {
  tensor.row_cycles = vector_cycles(10, tensor.shape.row_elements(), set);
}

}  // namespace

std::unique_ptr<ChainOp> make_conversion(InstructionSet set, Format to, ByteCoding coding) {
  const RowKernels& kernels = row_kernels(set);
  if (to == Format::CentredInt16) return recode(kernels.widen, coding);
  if (to == Format::CentredFloat) return recode(kernels.widen_to_floats, coding);
  return make_op([flip = kernels.flip, bits = coding.product_flip()](const Job& job) {
    flip(job.input.at<uint8_t>(job.rows.begin), bits, job.output.at<uint8_t>(job.rows.begin),
         count_of<uint8_t>(job));
  });
}

std::unique_ptr<ChainOp> make_dynamic_quantization(InstructionSet set, Format to) {
  return make_op([kernels = &row_kernels(set), to](const Job& job) {
    const float* from = job.input.at<float>(job.rows.begin);
    if (to == Format::CentredInt16) {
      kernels->quantize_to_int16(from, job.range, job.output.at<int16_t>(job.rows.begin),
                                 count_of<int16_t>(job));
    } else {
      kernels->quantize_to_bytes(from, job.range, to, job.output.at<uint8_t>(job.rows.begin),
                                 count_of<uint8_t>(job));
    }
  });
}

std::unique_ptr<ChainOp> make_copy_op() {
  return make_op([](const Job& job) {
    std::copy_n(job.input.at(job.rows.begin), count_of<std::byte>(job),
                job.output.at(job.rows.begin));
  });
}

const Method kQuantizedAdd{"add", is_quantized_add, describe_pass, make_quantized_add,
                           true,  nullptr};
const Method kMaxPool{"max pool", is_max_pool, describe_max_pool, make_max_pool, false};
const Method kChannelPad{"pad", is_channel_pad, describe_pass, make_channel_pad, false};
const Method kActivation{"activation", is_float_activation, describe_function, make_activation,
                         false};
const Method kChannelsLast{"transpose", moves_channels_last, describe_channels_last,
                           make_channels_last, false};
const Method kArithmetic{"arithmetic", is_large_arithmetic, describe_pass, make_arithmetic};
const Method kTable{"table", is_table, describe_function, make_table, false, nullptr};

}  // namespace lamina::cpu
