#pragma once

// The C structs that show C++ values. They point into those values, and into a `Store`.

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lamina/c.h"
#include "lamina/report.h"

namespace lamina::c {

/// Keeps whatever C structs point at, and never moves it.
class Store {
 public:
  template <class T>
  const T& keep(T value) {
    const T* kept = new T(std::move(value));
    // One deleter type keeps the smart pointer from being instantiated for each T.
    Item item(kept, [](const void* erased) { delete static_cast<const T*>(erased); });
    items_.push_back(std::move(item));
    return *kept;
  }

  /// An array of `view(item)` for each of `items`.
  template <class Range, class View>
  const auto* array(const Range& items, const View& view) {
    std::vector<decltype(view(*items.begin()))> views;
    views.reserve(items.size());
    for (const auto& item : items) views.push_back(view(item));
    return keep(std::move(views)).data();
  }

 private:
  using Item = std::unique_ptr<const void, void (*)(const void*)>;
  std::vector<Item> items_;
};

/// A C struct that the caller is to free, with all that it points at.
template <class View>
struct Owned : View {
  Store store{};
};

/// `fill` takes a store and returns the struct.
template <class Fill>
auto* make_owned(const Fill& fill) {
  Store store;
  const auto view = fill(store);
  return new Owned<std::remove_const_t<decltype(view)>>{view, std::move(store)};
}

template <class View>
void free_owned(View* view) {
  delete static_cast<Owned<View>*>(view);
}

lamina_names to_c(std::span<const std::string> names, Store& store);
lamina_support to_c(const Support& support, Store& store);
lamina_workload to_c(const WorkloadReport& workload, Store& store);

/// For the caller to free.
lamina_names* new_names(std::vector<std::string> names);
lamina_report* new_report(Report report);

}  // namespace lamina::c
