#include "lamina/backend/workload.h"

#include <cstring>

namespace lamina {
namespace {

class View final : public Workload {
 public:
  explicit View(size_t bytes) : bytes_(bytes) {}

  void run(const RunContext& context) const override {
    std::memcpy(context.output(), context.input(0), bytes_);
  }
  bool is_view() const override { return true; }

 private:
  size_t bytes_;
};

}  // namespace

std::unique_ptr<Workload> make_view(size_t bytes) { return std::make_unique<View>(bytes); }

}  // namespace lamina
