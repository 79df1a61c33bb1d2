#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lamina::cli {

/// A JSON value to print. It hides nlohmann-json, which is slow to compile, in one source file.
class Json {
 public:
  using Member = std::pair<std::string, Json>;

  Json();  ///< null
  // NOLINTBEGIN(google-explicit-constructor): values convert, so that objects read as literals.
  Json(bool value);
  Json(int64_t value);
  Json(uint64_t value);
  Json(int32_t value) : Json(int64_t{value}) {}
  Json(uint32_t value) : Json(uint64_t{value}) {}
  /// NaN and the infinities, which JSON lacks, become null.
  Json(double value);
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(const std::vector<Json>& items);
  template <class T>
  Json(const std::vector<T>& items) : Json(std::vector<Json>(items.begin(), items.end())) {}
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  // NOLINTEND(google-explicit-constructor)

  /// Keeps the members in order. Their names must differ.
  static Json object(const std::vector<Member>& members);

  /// ASCII, whatever the strings hold, and ending in a newline. A byte that is not UTF-8 becomes
  /// U+FFFD.
  std::string text() const;

 private:
  struct Value;
  explicit Json(Value&& value);

  std::shared_ptr<const Value> value_;
};

}  // namespace lamina::cli
