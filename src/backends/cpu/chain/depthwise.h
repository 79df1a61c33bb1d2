// What both methods of depthwise convolution share.
#pragma once

#include <algorithm>
#include <cstddef>

#include "cpu/chain/filter.h"
#include "cpu/products/depthwise_tiles.h"

namespace lamina::cpu {

DepthwiseLine line_of(const Filter& filter);

/// How threads share the vectors of channels, and how many of them go through a band together.
class ChannelGroups {
 public:
  /// A group keeps `cells` floats of each channel in L1.
  ChannelGroups(size_t channels, size_t cells, InstructionSet set);

  size_t lanes() const { return lanes_; }
  size_t shares() const { return shares_; }
  /// The last vector steps back to end with the channels.
  Interval channels_of(Interval vectors) const {
    return {std::min(vectors.begin * lanes_, channels_ - std::min(lanes_, channels_)),
            std::min(vectors.end * lanes_, channels_)};
  }

  /// Calls `body(vectors)` for each group in a share, or just once unless `divides`.
  template <class Body>
  void for_each(Share share, bool divides, const Body& body) const {
    const Interval own = vectors_of(share);
    const size_t groups = divides ? divide_rounding_up(own.size(), group_vectors_) : 1;
    for (size_t group = 0; group < groups; ++group) {
      const Interval some = Share{group, groups}.of(own.size());
      body(Interval{own.begin + some.begin, own.begin + some.end});
    }
  }

 private:
  Interval vectors_of(Share share) const;

  size_t channels_;
  size_t lanes_;
  size_t shares_;
  size_t group_vectors_;
};

}  // namespace lamina::cpu
