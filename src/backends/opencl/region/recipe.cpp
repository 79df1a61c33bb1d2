#include "opencl/region/recipe.h"

#include <algorithm>
#include <map>

namespace lamina::opencl {
namespace {

class BufferPool {
 public:
  explicit BufferPool(std::vector<size_t>& sizes) : sizes_(sizes) {}

  /// The smallest idle buffer that is large enough, or else the largest, enlarged.
  size_t take(size_t bytes) {
    if (idle_.empty()) {
      sizes_.push_back(bytes);
      return sizes_.size() - 1;
    }
    const auto fit = idle_.lower_bound(bytes);
    const size_t buffer = idle_.extract(fit != idle_.end() ? fit : std::prev(fit)).mapped();
    sizes_[buffer] = std::max(sizes_[buffer], bytes);
    return buffer;
  }

  void give_back(size_t buffer) { idle_.emplace(sizes_[buffer], buffer); }

 private:
  std::vector<size_t>& sizes_;
  /// By size.
  std::multimap<size_t, size_t> idle_;
};

/// A session's regions share its buffers by number, so their large ones should coincide.
void put_largest_first(Recipe& recipe) {
  std::multimap<size_t, size_t, std::greater<>> by_size;
  for (const size_t bytes : recipe.scratch_bytes) by_size.emplace(bytes, by_size.size());
  std::vector<size_t> numbers(by_size.size());
  recipe.scratch_bytes.clear();
  for (const auto& [bytes, buffer] : by_size) {
    numbers[buffer] = recipe.scratch_bytes.size();
    recipe.scratch_bytes.push_back(bytes);
  }
  for (Value& value : recipe.values) {
    if (value.scratch) value.scratch = numbers[*value.scratch];
  }
}

}  // namespace

void assign_homes(Recipe& recipe) {
  std::vector<Value>& values = recipe.values;
  size_t port = 0;
  for (const std::vector<ValueId>* ports : {&recipe.inputs, &recipe.outputs}) {
    for (const ValueId id : *ports) {
      if (!values[id].constant && !values[id].port) values[id].port = port;
      ++port;
    }
  }
  const auto is_scratch = [&](ValueId id) {
    return id != kNoValue && !values[id].constant && !values[id].port;
  };
  std::vector<size_t> uses_left(values.size());
  for (const Launch& launch : recipe.launches) {
    for (const ValueId id : launch.operands) {
      if (is_scratch(id)) ++uses_left[id];
    }
  }

  BufferPool pool(recipe.scratch_bytes);
  for (const Launch& launch : recipe.launches) {
    for (const ValueId id : launch.operands) {
      if (is_scratch(id) && !values[id].scratch) values[id].scratch = pool.take(values[id].bytes);
    }
    for (const ValueId id : launch.operands) {
      if (is_scratch(id) && --uses_left[id] == 0) pool.give_back(values[id].scratch.value_or(0));
    }
  }
  put_largest_first(recipe);
}

size_t Recipe::working_bytes() const {
  size_t bytes = 0;
  for (const size_t own : scratch_bytes) bytes += own + kSlackBytes;
  for (const ValueId id : inputs) bytes += values[id].bytes + kSlackBytes;
  for (const ValueId id : outputs) bytes += values[id].bytes + kSlackBytes;
  return bytes;
}

}  // namespace lamina::opencl
