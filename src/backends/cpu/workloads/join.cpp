// Concat and Stack. Each row of the output is a row of each input in turn.

#include "cpu/simd/move.h"
#include "cpu/workloads/byte_table.h"
#include "cpu/workloads/parallel.h"
#include "cpu/workloads/registrar.h"
#include "cpu/workloads/shuffle.h"
#include "lamina/layers/movement.h"
#include "layers/extents.h"

namespace lamina::cpu {
namespace {

class Join final : public Workload {
 public:
  using Tables = std::vector<std::optional<ByteTable>>;

  /// `tables` requantise the inputs, if any needs it.
  Join(size_t axis, std::span<const TensorInfo* const> inputs, const TensorInfo& output,
       std::shared_ptr<const Tables> tables, const MoveKernels& move)
      : axis_(axis),
        move_(move),
        tables_(std::move(tables)),
        rows_(static_cast<size_t>(output.shape.elements(0, axis))),
        row_bytes_(output.bytes() / rows_),
        element_bytes_(size_of(output.type)) {
    widths_.reserve(inputs.size());
    for (const TensorInfo* input : inputs) widths_.push_back(input->bytes() / rows_);
    if (!tables_) shuffle_ = narrow_shuffle();
  }

  bool is_view() const override { return widths_.size() == 1 && !tables_; }

  bool extends_input() const override { return rows_ == 1 && !tables_; }

  std::unique_ptr<Workload> resized(const Resizing& tensors) const override {
    return std::make_unique<Join>(axis_, tensors.inputs, *tensors.outputs[0], tables_, move_);
  }

  void run(const RunContext& run) const override {
    if (rows_ > 1) {
      return share_out(run.threads, rows_, row_bytes_ / element_bytes_,
                       [&](Interval rows, size_t) { copy_rows(run, rows); });
    }
    // A session's cache is its own output already.
    const size_t done = run.input(0) == run.output() ? widths_[0] : 0;
    share_elements(run.threads, (row_bytes_ - done) / element_bytes_, 1, [&](Interval part) {
      copy(run, {0, 1}, {done + part.begin * element_bytes_, done + part.end * element_bytes_});
    });
  }

 private:
  /// For inputs of a channel or two.
  std::optional<Shuffle> narrow_shuffle() const {
    constexpr size_t kLeastRows = 64;
    if (rows_ < kLeastRows || rows_ * row_bytes_ < Shuffle::kLeastBytes ||
        row_bytes_ > Shuffle::kLongestRow || row_bytes_ >= widths_.size() * kShuffleBytes)
      return std::nullopt;
    std::vector<Shuffle::Origin> row;
    for (size_t slot = 0; slot < widths_.size(); ++slot) {
      for (size_t i = 0; i < widths_[slot]; ++i) row.push_back({slot, static_cast<ptrdiff_t>(i)});
    }
    return Shuffle::of(std::move(row), {widths_.begin(), widths_.end()}, move_);
  }

  void copy_rows(const RunContext& run, Interval rows) const {
    if (shuffle_) return shuffle_->run(run.inputs, run.output<std::byte>(), rows);
    // A strip of the output stays in the L1 cache while each input adds its part.
    constexpr size_t kStripBytes = 16384;
    const size_t strip = std::max<size_t>(kStripBytes / row_bytes_, 4);
    for (size_t row = rows.begin; row < rows.end; row += strip)
      copy(run, {row, std::min(row + strip, rows.end)}, {0, row_bytes_});
  }

  /// `bytes` are some of each row's.
  void copy(const RunContext& run, Interval rows, Interval bytes) const {
    for (size_t slot = 0, first = 0; slot < widths_.size(); first += widths_[slot++]) {
      const size_t width = widths_[slot];
      const Interval own{std::max(first, bytes.begin), std::min(first + width, bytes.end)};
      if (own.empty()) continue;
      const auto* from = run.input<uint8_t>(slot) + rows.begin * width + (own.begin - first);
      auto* to = run.output<uint8_t>() + rows.begin * row_bytes_ + own.begin;
      if (tables_ && (*tables_)[slot]) {
        for (size_t row = 0; row < rows.size(); ++row)
          (*tables_)[slot]->apply(from + row * width, to + row * row_bytes_, own.size());
      } else {
        move_.copy(
            {reinterpret_cast<const std::byte*>(from), static_cast<ptrdiff_t>(width),
             reinterpret_cast<std::byte*>(to), static_cast<ptrdiff_t>(row_bytes_), rows.size()},
            own.size());
      }
    }
  }

  size_t axis_;
  const MoveKernels& move_;
  std::shared_ptr<const Tables> tables_;
  size_t rows_;
  size_t row_bytes_;
  size_t element_bytes_;
  /// Of each input's rows, in bytes.
  std::vector<size_t> widths_;
  std::optional<Shuffle> shuffle_;
};

template <class Joining>
std::unique_ptr<Workload> make_join(KernelContext& context, InstructionSet set) {
  const Operation& operation = context.operation();
  const TensorInfo& output = operation.output();
  std::vector<const TensorInfo*> inputs;
  for (size_t slot = 0; slot < operation.inputs().size(); ++slot)
    inputs.push_back(&operation.input(slot));
  std::shared_ptr<Join::Tables> tables;
  if (std::ranges::any_of(inputs, [&](const TensorInfo* input) {
        return input->quantization != output.quantization;
      })) {
    tables = std::make_shared<Join::Tables>();
    for (const TensorInfo* input : inputs)
      tables->push_back(ByteTable::requantizing(*input, output, set));
  }
  return std::make_unique<Join>(resolve_axis(operation.as<Joining>().axis, output.shape.rank()),
                                inputs, output, std::move(tables), move_kernels(set));
}

template <class Joining>
void add_joining(const Registrar& registrar) {
  registrar.add<Joining>("join", make_join<Joining>, {keeps_quantization()});
  registrar.add_bytes<Joining>("join", make_join<Joining>);
}

}  // namespace

void add_join_kernels(const Registrar& registrar) {
  add_joining<Concat>(registrar);
  add_joining<Stack>(registrar);
}

}  // namespace lamina::cpu
