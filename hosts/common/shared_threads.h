#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "lamina/backend/thread_pool.h"
#include "lamina/session.h"

namespace lamina::hosts {

/// Makes the sessions of a plug-in's partitions, so that one's idle threads do not spin on the
/// cores that the next one needs. Any thread may use it, and the sessions may outlive it.
class SharedThreads {
 public:
  Session session(Model model) {
    std::shared_ptr<ThreadPool> threads = pool(model.threads());
    return {std::move(model), std::move(threads)};
  }

 private:
  std::shared_ptr<ThreadPool> pool(int size) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<ThreadPool>& found = pools_[size];
    if (!found) found = std::make_shared<ThreadPool>(size);
    return found;
  }

  std::mutex mutex_;
  std::map<int, std::shared_ptr<ThreadPool>> pools_;
};

}  // namespace lamina::hosts
