// Elementwise layers that broadcast their inputs.
#include "cpu/workloads/broadcast.h"

#include <cstring>

#include "cpu/simd/integers.h"
#include "cpu/workloads/blocks.h"

namespace lamina::cpu {
namespace {

Walk walk_of(const BroadcastPass& pass) {
  std::vector<Shape> shapes;
  for (const TensorInfo& input : pass.inputs) shapes.push_back(input.shape);
  return broadcast_walk(pass.output.shape, shapes);
}

class Broadcast final : public Workload {
 public:
  explicit Broadcast(const BroadcastPass& pass)
      : blocks_(Blocks::of(walk_of(pass))),
        ops_(pass.ops),
        inputs_(pass.inputs.size()),
        output_bytes_(size_of(pass.output.type)) {
    for (size_t slot = 0; slot < inputs_; ++slot) bytes_[slot] = size_of(pass.inputs[slot].type);
  }

  void run(const RunContext& run) const override {
    const size_t work = 1 + ops_.size();
    blocks_.for_each(run.threads, work, [&](const Offsets& at, size_t rows, size_t columns) {
      BroadcastBlock block{{},
                           run.output<std::byte>() + static_cast<size_t>(at[0]) * output_bytes_,
                           static_cast<size_t>(blocks_.rows.strides[0]),
                           rows,
                           columns};
      for (size_t slot = 0; slot < inputs_; ++slot) {
        block.operands[slot] = {
            run.input<std::byte>(slot) + static_cast<size_t>(at[slot + 1]) * bytes_[slot],
            static_cast<size_t>(blocks_.rows.strides[slot + 1]),
            blocks_.columns.strides[slot + 1] == 0};
      }
      if (can_join_rows(block)) {
        run_joined(block);
      } else {
        run_tiles(block);
      }
    });
  }

 private:
  /// Joining this many rows leaves no partial vector, whatever their length.
  static constexpr size_t kJoinedRows = 16;
  static constexpr size_t kShortRow = 64;
  /// A result of this many elements is still in L1 when the next op reads it.
  static constexpr size_t kTile = 1024;

  /// Short rows, as of an image's channels against one value for each, are mostly overhead.
  static bool can_join_rows(const BroadcastBlock& block) {
    const auto varies_by_row_alone = [](const BlockOperand& operand) {
      return operand.is_scalar && operand.row_step != 0;
    };
    return block.columns <= kShortRow && block.rows >= 4 * kJoinedRows &&
           std::none_of(block.operands.begin(), block.operands.end(), varies_by_row_alone);
  }

  /// Writes out the operands that repeat, so that groups of rows become single rows.
  void run_joined(BroadcastBlock block) const {
    alignas(64) std::byte patterns[kMostOperands][kJoinedRows * kShortRow * sizeof(int64_t)];
    for (size_t slot = 0; slot < inputs_; ++slot) {
      BlockOperand& operand = block.operands[slot];
      operand.row_step *= kJoinedRows;
      if (operand.is_scalar || operand.row_step != 0) continue;
      const size_t bytes = block.columns * bytes_[slot];
      std::memcpy(patterns[slot], operand.data, bytes);
      for (size_t done = bytes; done < kJoinedRows * bytes; done *= 2) {
        std::memcpy(patterns[slot] + done, patterns[slot], done);
      }
      operand.data = patterns[slot];
    }
    const size_t rest = block.rows % kJoinedRows * block.columns;
    block.rows /= kJoinedRows;
    block.columns *= kJoinedRows;
    block.output_step = block.columns;
    run_tiles(block);
    run_ops(part_of(block, {block.rows, block.rows + 1}, {0, rest}));
  }

  void run_tiles(const BroadcastBlock& block) const {
    if (ops_.size() == 1) return run_ops(block);
    const size_t height = std::max<size_t>(kTile / block.columns, 1);
    for (size_t row = 0; row < block.rows; row += height) {
      for (size_t column = 0; column < block.columns; column += kTile) {
        run_ops(part_of(block, {row, std::min(row + height, block.rows)},
                        {column, std::min(column + kTile, block.columns)}));
      }
    }
  }

  BroadcastBlock part_of(BroadcastBlock block, Interval rows, Interval columns) const {
    for (size_t slot = 0; slot < inputs_; ++slot) {
      BlockOperand& operand = block.operands[slot];
      const size_t first = rows.begin * operand.row_step + (operand.is_scalar ? 0 : columns.begin);
      operand.data = static_cast<const std::byte*>(operand.data) + first * bytes_[slot];
    }
    block.output = static_cast<std::byte*>(block.output) +
                   (rows.begin * block.output_step + columns.begin) * output_bytes_;
    block.rows = rows.size();
    block.columns = columns.size();
    return block;
  }

  void run_ops(const BroadcastBlock& block) const {
    BroadcastBlock own = block;
    for (const BroadcastOp& op : ops_) {
      for (size_t i = 0; i < kMostOperands; ++i) {
        own.operands[i] = op.sources[i] == BroadcastOp::kResult
                              ? BlockOperand{block.output, block.output_step}
                              : block.operands[op.sources[i]];
      }
      op.kernel(own, op.parameters);
    }
  }

  Blocks blocks_;
  std::vector<BroadcastOp> ops_;
  size_t inputs_;
  std::array<size_t, kMostOperands> bytes_{};
  size_t output_bytes_;
};

BinaryParameters parameters_of(const Operation& operation) {
  const TensorInfo& a = operation.input(0);
  const TensorInfo& b = operation.input(1);
  const TensorInfo& output = operation.output();
  return {.a_format = byte_format(a),
          .b_format = byte_format(b),
          .output_format = byte_format(output),
          .a_scale = a.quantization.scale(),
          .b_scale = b.quantization.scale(),
          .output_scale = output.quantization.scale()};
}

BroadcastKernel for_type(BroadcastKernels kernels, DataType type) {
  return size_of(type) == 1 ? kernels.bytes : kernels.floats;
}

bool is_index_type(DataType type) { return type == DataType::Int32 || type == DataType::Int64; }

std::unique_ptr<Workload> make_alone(const Operation& operation, const BroadcastOp& op) {
  BroadcastPass pass{{}, operation.output(), {op}};
  for (size_t slot = 0; operation.has_input(slot); ++slot) {
    pass.inputs.push_back(operation.input(slot));
  }
  return pass.workload();
}

std::unique_ptr<Workload> make_arithmetic(KernelContext& context, InstructionSet set) {
  return make_alone(context.operation(), BroadcastOp::of_arithmetic(context.operation(), set));
}

std::unique_ptr<Workload> make_comparison(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const ComparisonOperation comparison = operation.as<Comparison>().operation;
  const DataType type = operation.input(0).type;
  return make_alone(operation,
                    {is_index_type(type) ? integer_kernel(type, comparison)
                                         : for_type(comparison_kernels(set, comparison), type),
                     parameters_of(operation)});
}

std::unique_ptr<Workload> make_logical(KernelContext& context, InstructionSet /*set*/) {
  const Operation& operation = context.operation();
  return make_alone(operation, {logical_kernel(operation.as<LogicalBinary>().operation)});
}

std::unique_ptr<Workload> make_select(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  return make_alone(operation, {for_type(select_kernels(set), operation.output().type)});
}

Rule has_kernel(const std::function<BroadcastKernel(BinaryOperation)>& kernel_for) {
  return field_where("operation", enum_names(BinaryOperation{}), [&](size_t value) {
    return kernel_for(static_cast<BinaryOperation>(value)) != nullptr;
  });
}

}  // namespace

BroadcastOp BroadcastOp::of_arithmetic(const Operation& operation, InstructionSet set) {
  const auto* binary = operation.layer().get_if<ElementwiseBinary>();
  const DataType type = operation.output().type;
  if (is_index_type(type)) return {integer_kernel(type, binary->operation)};
  const BroadcastKernels kernels =
      binary != nullptr ? binary_kernels(set, binary->operation) : prelu_kernels(set);
  return {for_type(kernels, type), parameters_of(operation)};
}

std::unique_ptr<Workload> BroadcastPass::workload() const {
  return std::make_unique<Broadcast>(*this);
}

void add_broadcast_kernels(const Registrar& registrar) {
  using enum DataType;
  const InstructionSet set = registrar.set();
  const Rule integers = type_in(input(0), {Int32, Int64});
  registrar.add_float<ElementwiseBinary>(
      "binary", make_arithmetic,
      {has_kernel([&](BinaryOperation value) { return binary_kernels(set, value).floats; })});
  registrar.add_bytes<ElementwiseBinary>(
      "binary", make_arithmetic,
      {has_kernel([&](BinaryOperation value) { return binary_kernels(set, value).bytes; })});
  registrar.add<ElementwiseBinary>(
      "binary integer", make_arithmetic,
      {integers, has_kernel([](BinaryOperation value) { return integer_kernel(Int32, value); })});
  registrar.add_float<Prelu>("prelu", make_arithmetic);
  registrar.add_bytes<Prelu>("prelu", make_arithmetic);
  registrar.add_float<Comparison>("comparison", make_comparison);
  registrar.add<Comparison>("comparison 8-bit", make_comparison, {is_8_bit(input(0))});
  registrar.add<Comparison>("comparison integer", make_comparison, {integers});
  registrar.add<LogicalBinary>("logical", make_logical);
  registrar.add<Select>(
      "select", make_select,
      {type_in(input(1), {Float32, Int32, UInt32, Int8, UInt8}), keeps_quantization(1)});
}

}  // namespace lamina::cpu
