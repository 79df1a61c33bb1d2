#pragma once

#include <memory>
#include <vector>

#include "sdk/device_link.h"

namespace lamina {

/// The caller's memory that a session's devices may use in place. An entry lasts as long as the
/// tensor that was given out for it.
class Imports {
 public:
  Tensor add(const TensorInfo& info, void* address);
  Tensor add(const TensorInfo& info, int descriptor, size_t offset);

  /// Null unless these bytes start an import. It is then held until `end_run`.
  Residence* use(const void* address, size_t bytes) {
    return entries_.empty() ? nullptr : find(address, bytes);
  }
  /// Brings back what devices have written.
  void fetch();
  void end_run() noexcept;

 private:
  struct Entry;

  Tensor remember(const TensorInfo& info, std::shared_ptr<Entry> entry);
  Residence* find(const void* address, size_t bytes);

  std::vector<std::weak_ptr<Entry>> entries_;
  std::vector<std::shared_ptr<Entry>> in_use_;
};

}  // namespace lamina
