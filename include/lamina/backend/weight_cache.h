#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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
  using Compile = std::function<std::vector<std::byte>()>;
  using Make = std::function<std::shared_ptr<const void>()>;

  WeightCache();
  WeightCache(const WeightCache&) = delete;
  WeightCache& operator=(const WeightCache&) = delete;
  virtual ~WeightCache();

  /// The entry under `key`, or else what `make()` returns. The key must determine the type and the
  /// content: build it from the format's name and each `ConstantData::key()`.
  template <class Function>
  auto get(const std::string& key, const Function& make) {
    using T = decltype(make());
    return std::static_pointer_cast<const T>(get_erased(
        key, [&]() -> std::shared_ptr<const void> { return std::make_shared<const T>(make()); }));
  }
  virtual std::shared_ptr<const void> get_erased(const std::string& key, const Make& make);

  /// The `bytes` that `fill` makes of `sources`, some of which may be absent. `format` must tell
  /// apart all else that they depend on, even between processes.
  virtual std::shared_ptr<const Tensor> get_bytes(std::string_view format,
                                                  std::span<const ConstantData> sources,
                                                  size_t bytes, const Fill& fill);
  /// The bytes under `key`, which all models in the process share. A second caller waits for the
  /// first.
  virtual std::shared_ptr<const Tensor> get_program(const std::string& key, const Compile& compile);
  /// A constant's values as they are, for a plan to keep.
  std::shared_ptr<const void> get_values(const ConstantData& constant);

  /// Keeps programs, and large bytes and values, in `folder`, and maps them from there. Call it
  /// before any other use. Throws FileError if the folder cannot be made.
  void use_folder(const std::string& folder);

  /// For `get`: identifies what `format` makes of `sources`.
  static std::string key_of(std::string_view format, std::span<const ConstantData> sources);

 private:
  struct Entries;

  std::unique_ptr<Entries> entries_;
};

}  // namespace lamina
