#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <functional>
#include <thread>
#include <vector>

#include "heap.h"
#include "lamina/c.h"
#include "support/samples.h"

namespace lamina::test {
namespace {

#define ASSERT_OK(call) ASSERT_EQ(call, LAMINA_OK) << lamina_last_error()

/// Of `onnx_bytes`, whose output has the shape of its input.
class CSession : public testing::Test {
 protected:
  static constexpr size_t kFloatsInRow = size_t{16} * 32;

  void SetUp() override {
    ASSERT_OK(lamina_model_load_memory(onnx_bytes().data(), onnx_bytes().size(), nullptr, &model_));
    ASSERT_OK(lamina_session_create(model_, &session_));
    ASSERT_OK(lamina_session_set_timeout(session_, 600));
    ASSERT_OK(lamina_session_set_cancel_callback(session_, [](void*) { return false; }, nullptr));
  }

  void TearDown() override {
    lamina_model_free(model_);
    lamina_session_free(session_);
  }

  lamina_tensor input(int64_t rows) const {
    return {{LAMINA_FLOAT32, {4, {1, 16, rows, 32}}, {}, false},
            ones_.data(),
            rows * kFloatsInRow * sizeof(float)};
  }

  /// In the third of three passes, since results that are fed back take turns in two blocks.
  static size_t settled_allocations(const std::function<void()>& pass) {
    pass();
    pass();
    const size_t before = allocations();
    pass();
    return allocations() - before;
  }

  std::vector<float> ones_ = std::vector<float>(12 * kFloatsInRow, 1);
  lamina_model* model_ = nullptr;
  lamina_session* session_ = nullptr;
  lamina_tensor output_{};
};

TEST_F(CSession, AllocatesNothingForResultsOfChangingSizes) {
  const auto pass = [&] {
    for (const int64_t rows : {3, 12, 1}) {
      const lamina_tensor given = input(rows);
      ASSERT_OK(lamina_session_run(session_, &given, 1, &output_, 1));
      ASSERT_EQ(output_.bytes, given.bytes);
    }
  };
  EXPECT_EQ(settled_allocations(pass), 0);
}

TEST_F(CSession, AllocatesNothingWithTheCallersBuffer) {
  std::vector<float> room(ones_.size());
  const lamina_buffer buffer{room.data(), room.size() * sizeof(float)};
  const auto pass = [&] {
    for (const int64_t rows : {3, 12, 1}) {
      const lamina_tensor given = input(rows);
      ASSERT_OK(lamina_session_run_into(session_, &given, 1, &buffer, &output_, 1));
      ASSERT_EQ(output_.data, room.data());
    }
  };
  EXPECT_EQ(settled_allocations(pass), 0);
}

TEST_F(CSession, AllocatesNothingWhenAResultIsFedBack) {
  output_ = input(2);
  const auto pass = [&] { ASSERT_OK(lamina_session_run(session_, &output_, 1, &output_, 1)); };
  EXPECT_EQ(settled_allocations(pass), 0);
}

TEST_F(CSession, ThreadsShareAModel) {
  const lamina_tensor given = input(4);
  ASSERT_OK(lamina_session_run(session_, &given, 1, &output_, 1));
  const auto work = [&] {
    lamina_session* own = nullptr;
    lamina_tensor found;
    ASSERT_OK(lamina_session_create(model_, &own));
    ASSERT_OK(lamina_session_run(own, &given, 1, &found, 1));
    EXPECT_EQ(std::memcmp(found.data, output_.data, found.bytes), 0);
    lamina_session_free(own);
  };
  const std::array<std::jthread, 2> threads{std::jthread(work), std::jthread(work)};
}

TEST_F(CSession, AForeignExceptionDoesNotCross) {
  const lamina_tensor given = input(1);
  const auto throws = [](void*) -> bool { throw 7; };
  ASSERT_OK(lamina_session_set_cancel_callback(session_, throws, nullptr));
  EXPECT_EQ(lamina_session_run(session_, &given, 1, &output_, 1), LAMINA_INTERNAL_ERROR);
  ASSERT_OK(lamina_session_set_cancel_callback(session_, nullptr, nullptr));
  ASSERT_OK(lamina_session_run(session_, &given, 1, &output_, 1));
}

/// Makes and frees one of everything, and stops at the first failure.
lamina_status use_everything(int& releases) {
  lamina_options* options = nullptr;
  lamina_file* file = nullptr;
  lamina_names* names = nullptr;
  lamina_model* model = nullptr;
  lamina_session* session = nullptr;
  lamina_state* state = nullptr;
  lamina_report* report = nullptr;
  lamina_backend* backend = nullptr;
  lamina_support* support = nullptr;
  static constexpr std::array<float, 512> kZeros{};
  lamina_tensor tensor{{LAMINA_FLOAT32, {4, {1, 16, 1, 32}}, {}, false}, kZeros.data(), 2048};
  const lamina_tensor_info* operand = &tensor.info;
  const lamina_operation softmax{"Softmax", 0, nullptr, 1, &operand, 0, nullptr};
  const auto release = [](void* count) { ++*static_cast<int*>(count); };

  lamina_status status =
      lamina_file_from_memory(onnx_bytes().data(), onnx_bytes().size(), release, &releases, &file);
  if (status == LAMINA_OK) status = lamina_options_create(&options);
  if (status == LAMINA_OK) status = lamina_options_set_threads(options, 1);
  if (status == LAMINA_OK) status = lamina_options_set_shape(options, "x", &tensor.info.shape);
  if (status == LAMINA_OK) status = lamina_list_backends(&names);
  if (status == LAMINA_OK) status = lamina_file_load(file, options, &model);
  if (status == LAMINA_OK) status = lamina_session_create(model, &session);
  if (status == LAMINA_OK) status = lamina_session_run(session, &tensor, 1, &tensor, 1);
  if (status == LAMINA_OK) status = lamina_session_get_state(session, &state);
  if (status == LAMINA_OK) status = lamina_session_explain(session, &report);
  if (status == LAMINA_OK) status = lamina_backend_open("CpuRef", nullptr, 0, &backend);
  if (status == LAMINA_OK) status = lamina_backend_check(backend, &softmax, &support);
  lamina_options_free(options);
  lamina_file_free(file);
  lamina_names_free(names);
  lamina_model_free(model);
  lamina_session_free(session);
  lamina_state_free(state);
  lamina_report_free(report);
  lamina_backend_free(backend);
  lamina_support_free(support);
  return status;
}

TEST(CApi, AFailedAllocationIsAStatusAndLeaksNothing) {
  int releases = 0;
  ASSERT_OK(use_everything(releases));
  const size_t first = allocations();
  ASSERT_OK(use_everything(releases));
  const size_t total = allocations() - first;
  size_t failures = 0;
  // Loading makes the allocations in the middle, and has tests of its own.
  const auto is_sampled = [&](size_t n) { return n < 32 || n + 128 > total || n % 29 == 0; };
  for (size_t allowed = 0; allowed < total; ++allowed) {
    if (!is_exhaustive() && !is_sampled(allowed)) continue;
    const size_t before = live_bytes();
    releases = 0;
    const lamina_status status = [&] {
      const Shortage shortage(allowed, allowed % 2 == 0 ? 1 : SIZE_MAX);
      return use_everything(releases);
    }();
    ASSERT_TRUE(status == LAMINA_OK || status == LAMINA_OUT_OF_MEMORY) << lamina_last_error();
    ASSERT_EQ(live_bytes(), before) << allowed;
    ASSERT_EQ(releases, 1) << allowed;
    failures += status == LAMINA_OUT_OF_MEMORY ? 1 : 0;
  }
  EXPECT_GT(failures, 128);
}

}  // namespace
}  // namespace lamina::test
