#include "json.h"

#include <nlohmann/json.hpp>

namespace lamina::cli {

using nlohmann::ordered_json;

struct Json::Value {
  explicit Value(ordered_json value) : json(std::move(value)) {}

  ordered_json json;
};

Json::Json(Value&& value) : value_(std::make_shared<const Value>(std::move(value.json))) {}
Json::Json() : Json(Value(nullptr)) {}
Json::Json(bool value) : Json(Value(value)) {}
Json::Json(int64_t value) : Json(Value(value)) {}
Json::Json(uint64_t value) : Json(Value(value)) {}
Json::Json(double value) : Json(Value(value)) {}
Json::Json(std::string_view text) : Json(Value(std::string(text))) {}

Json::Json(const std::vector<Json>& items) {
  ordered_json array = ordered_json::array();
  for (const Json& item : items) array.push_back(item.value_->json);
  value_ = std::make_shared<const Value>(std::move(array));
}

Json Json::object(const std::vector<Member>& members) {
  ordered_json object = ordered_json::object();
  // Looking each name up would take quadratic time, and a model's metadata may have very many.
  auto& list = object.get_ref<ordered_json::object_t&>();
  list.reserve(members.size());
  for (const auto& [name, member] : members) list.emplace_back(name, member.value_->json);
  return Json(Value(std::move(object)));
}

std::string Json::text() const {
  return value_->json.dump(2, ' ', /*ensure_ascii=*/true, ordered_json::error_handler_t::replace) +
         '\n';
}

}  // namespace lamina::cli
