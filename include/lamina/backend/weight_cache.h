#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "lamina/constant_data.h"
#include "lamina/export.h"

namespace lamina {

/// Lets a model's plans share what is derived from its constants. An entry lasts while some plan
/// holds it, except that the latest bytes made from a constant in a file last as long as the cache.
/// Safe to use from any thread.
class LAMINA_API WeightCache {
 public:
  /// Writes a packed form. The memory is aligned to 64 bytes, and is not cleared.
  using Fill = std::function<void(std::byte* to)>;

  WeightCache();
  WeightCache(const WeightCache&) = delete;
  WeightCache& operator=(const WeightCache&) = delete;
  ~WeightCache();

  /// The entry under `key`, or else what `make()` returns. The key must determine the type and the
  /// content: build it from the format's name and each `ConstantData::key()`.
  template <class Make>
  auto get(const std::string& key, const Make& make) {
    using T = decltype(make());
    return std::static_pointer_cast<const T>(get_erased(
        key, [&]() -> std::shared_ptr<const void> { return std::make_shared<const T>(make()); }));
  }

  /// The `bytes` that `fill` makes of `sources`, some of which may be absent. `format` must tell
  /// apart all else that they depend on, even between processes.
  std::shared_ptr<const Tensor> get_bytes(std::string_view format,
                                          std::span<const ConstantData> sources, size_t bytes,
                                          const Fill& fill);
  /// A constant's values as they are, for a plan to keep.
  std::shared_ptr<const void> get_values(const ConstantData& constant);

  /// Keeps large results of the two functions above in `folder`, and maps them from there. Call it
  /// before any other use. Throws FileError if the folder cannot be made.
  void use_folder(const std::string& folder);

  /// For `get`: identifies what `format` makes of `sources`.
  static std::string key_of(std::string_view format, std::span<const ConstantData> sources);

 private:
  struct Entries;

  std::shared_ptr<const void> get_erased(const std::string& key,
                                         const std::function<std::shared_ptr<const void>()>& make);

  std::unique_ptr<Entries> entries_;
};

}  // namespace lamina
