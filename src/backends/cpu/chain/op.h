#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "cpu/products/epilogue.h"
#include "cpu/products/share.h"

#include "lamina/tensor.h"
#include "numerics/dynamic_range.h"

namespace lamina::cpu {

/// The rows of an image, or a ring that holds the latest of them.
struct Rows {
  std::byte* data = nullptr;
  size_t row_bytes = 0;
  size_t capacity = 1;
  size_t origin = 0;  ///< A row that lies at `data`.

  size_t slot(size_t row) const {
    const size_t distance = row - origin;
    return distance < capacity ? distance : distance % capacity;
  }
  template <class T = std::byte>
  T* at(size_t row) const {
    return reinterpret_cast<T*>(data + slot(row) * row_bytes);
  }
};

/// One call of an op. Its rows are adjacent in `output` and `second`, and in `input` too if the
/// op is pointwise.
struct Job {
  Rows input;
  Rows second;  ///< Has no data if the op reads one tensor.
  Rows output;
  Interval rows;
  Share channels;
  std::byte* work;
  const std::byte* prepared;  ///< The part of scratch that `Prepared` refers to.
  DynamicRange range;         ///< Of the chain's first input, if it measures that.

  /// Those of the output. A row may be a single one, if the chain works along a line.
  size_t pixels(size_t pixel_bytes) const { return rows.size() * output.row_bytes / pixel_bytes; }
  Destination destination(size_t row) const {
    return {output.at(row), second.data == nullptr ? nullptr : second.at<float>(row)};
  }
};

/// Computes some rows of a layer's output.
class ChainOp {
 public:
  ChainOp() = default;
  ChainOp(const ChainOp&) = delete;
  ChainOp& operator=(const ChainOp&) = delete;
  virtual ~ChainOp() = default;

  virtual void run(const Job& job) const = 0;
  /// The size of `Job::work` for a call of up to so many rows.
  virtual size_t work_bytes(size_t /*rows*/) const { return 0; }
  /// A word for reports, if the weights or the data let it take a shorter way than its method's.
  virtual std::string_view shortcut() const { return {}; }
};

/// Weights or biases in the form that an op reads: made at planning if they are constant, and
/// otherwise in scratch at the start of each run. By default there are none.
class Prepared {
 public:
  Prepared() = default;
  explicit Prepared(std::shared_ptr<const Tensor> constant) : constant_(std::move(constant)) {}
  explicit Prepared(size_t scratch_offset) : scratch_offset_(scratch_offset) {}

  /// Null unless they are constant.
  const std::byte* constant() const { return constant_ ? constant_->bytes().data() : nullptr; }

  template <class T = std::byte>
  const T* in(const Job& job) const {
    if (constant_) return static_cast<const T*>(constant_->data());
    if (scratch_offset_ == kNone) return nullptr;
    return reinterpret_cast<const T*>(job.prepared + scratch_offset_);
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  std::shared_ptr<const Tensor> constant_;
  size_t scratch_offset_ = kNone;
};

}  // namespace lamina::cpu
