#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace lamina {

struct Plan;

/// A model's most recently used plans. Safe to use from any thread.
class PlanCache {
 public:
  /// Null if there is none. It allocates nothing.
  std::shared_ptr<const Plan> find(const std::string& key);
  /// Returns the plan that is now under `key`, which another thread may have made.
  std::shared_ptr<const Plan> remember(const std::string& key, std::shared_ptr<const Plan> plan);
  /// Returns whether there were any.
  bool forget();

 private:
  using Recent = std::list<std::pair<std::string, std::shared_ptr<const Plan>>>;

  std::mutex mutex_;
  /// Most recently used first.
  Recent recent_;
  std::unordered_map<std::string_view, Recent::iterator> by_key_;
  size_t bytes_ = 0;
};

}  // namespace lamina
