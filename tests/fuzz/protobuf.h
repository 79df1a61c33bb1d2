#pragma once

#include <functional>
#include <span>

#include "tree.h"

namespace lamina::fuzz {

/// In messages of kind `outer`, field `number` is one of kind `inner`. The whole file is of kind 0.
struct Nesting {
  template <class Number>
  constexpr Nesting(int outer, Number number, int inner)
      : outer(outer), number(static_cast<uint32_t>(number)), inner(inner) {}

  int outer;
  uint32_t number;
  int inner;
};
using Nestings = std::span<const Nesting>;

std::optional<Fields> decode_protobuf(std::string_view bytes, Nestings nestings);
std::string encode_protobuf(const Fields& message);

/// Calls `visit` on each message of one kind, at any depth.
void for_each_message(Fields& file, Nestings nestings, int kind,
                      const std::function<void(Fields&)>& visit);

}  // namespace lamina::fuzz
