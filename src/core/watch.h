#pragma once

#include "lamina/backend/checkpoint.h"

namespace lamina {

/// While it lasts, `checkpoint` on this thread calls `look` now and then, which throws to end the
/// work. It hides any outer watch.
class Watch {
 public:
  /// `look` must outlive the watch.
  template <class Look>
  explicit Watch(const Look& look)
      : Watch(&look, [](const void* erased) { (*static_cast<const Look*>(erased))(); }) {}
  /// Watches nothing.
  Watch() : Watch(nullptr, [](const void*) {}) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  /// Does nothing if this thread has no watch.
  static void look_now();
  /// This thread's, or null.
  static const Watch* innermost();
  void look() const { call_(look_); }

 private:
  Watch(const void* look, void (*call)(const void*));

  const void* look_;
  void (*call_)(const void*);
  const Watch* outer_;
};

}  // namespace lamina
