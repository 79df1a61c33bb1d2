#pragma once

#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "abi.h"
#include "lamina/error.h"

namespace lamina::ort {

/// Calls into ONNX Runtime. A process may hold several copies of it, so this is never global.
class Host {
 public:
  explicit Host(const abi::Function* table) : table_(table) {}

  /// A status other than success becomes an exception.
  template <class Result, class... Parameters>
  auto call(abi::Entry<Result(Parameters...)> entry,
            std::type_identity_t<Parameters>... arguments) const {
    if constexpr (std::is_same_v<Result, abi::Status*>) {
      check(function(entry)(arguments...));
    } else {
      return function(entry)(arguments...);
    }
  }

  /// The same for a function of the table for providers.
  template <class... Parameters>
  void call_for_provider(abi::Entry<abi::Status*(Parameters...)> entry,
                         std::type_identity_t<Parameters>... arguments) const {
    check(Host(call(abi::kProviderTable)).function(entry)(arguments...));
  }

  template <class Object, class Property>
  Property get(abi::Getter<Object, Property> getter, const Object* object) const {
    Property property{};
    call(getter, object, &property);
    return property;
  }

  template <class Object, class Item>
  std::vector<Item> list(abi::List<Object, Item> list, const Object* object) const {
    std::vector<Item> items(get(list.count, object));
    if (!items.empty()) call(list.fill, object, items.data(), items.size());
    return items;
  }

  /// Takes an object that the caller has to release.
  template <class Object>
  std::shared_ptr<Object> own(Object* object, abi::Entry<void(Object*)> release) const {
    return {object, function(release)};
  }

  /// Does the work of a call from the host, into which no exception may pass.
  template <class Work>
  abi::Status* guard(const Work& work) const noexcept {
    try {
      work();
      return nullptr;
    } catch (const InvalidArgument& error) {
      return function(abi::kCreateStatus)(abi::ErrorCode::InvalidArgument, error.what());
    } catch (const std::exception& error) {
      return function(abi::kCreateStatus)(abi::ErrorCode::Fail, error.what());
    } catch (...) {
      return function(abi::kCreateStatus)(abi::ErrorCode::Fail, "Lamina met an unknown exception");
    }
  }

  template <class Signature>
  Signature* function(abi::Entry<Signature> entry) const {
    return reinterpret_cast<Signature*>(table_[entry.position]);
  }

 private:
  void check(abi::Status* status) const {
    if (status != nullptr)
      throw Error(call(abi::kStatusMessage, own(status, abi::kReleaseStatus).get()));
  }

  const abi::Function* table_;
};

}  // namespace lamina::ort
