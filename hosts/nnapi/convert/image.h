#pragma once

#include "convert/call.h"
#include "lamina/layers/movement.h"

namespace lamina::nnapi {

/// An input in the layout that the flag in `slot` gives, seen as NHWC.
class Image {
 public:
  /// Input 0.
  Image(Site& call, size_t slot) : Image(call, slot, 0, call[0]) {}
  /// An input as float32.
  static Image widened(Site& call, size_t slot, size_t input = 0) {
    return {call, slot, input, call.widened(input)};
  }

  TensorId nhwc() const { return nhwc_; }
  Shape shape() const { return call_.shape(nhwc_); }
  Tensors restored(TensorId result) const {
    return {is_nchw_ ? call_.add(Transpose{{0, 3, 1, 2}}, {result}) : result};
  }

 private:
  Image(Site& call, size_t slot, size_t input, TensorId tensor)
      : call_(call), is_nchw_(call.flag(slot)), nhwc_(tensor) {
    call.shape(input, 4);
    if (is_nchw_) nhwc_ = call.add(Transpose{{0, 2, 3, 1}}, {nhwc_});
  }

  Site& call_;
  bool is_nchw_;
  TensorId nhwc_;
};

}  // namespace lamina::nnapi
