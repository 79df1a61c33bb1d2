#include <gtest/gtest.h>

#include <array>

#include "support/errors.h"
#include "support/graphs.h"
#include "support/samples.h"

namespace lamina::test {
namespace {

TEST(OutputBuffers, TakeAnOutputWhoseShapeDependsOnTheData) {
  Session session{Model(non_zero_elements())};
  std::array<float, 3> room{9, 9, 9};
  std::vector<OutputBuffer> buffers{{std::as_writable_bytes(std::span(room))}};
  const auto run_on = [&](const std::vector<float>& values) {
    return session.run({floats({4}, values)}, {.buffers = buffers})[0];
  };
  EXPECT_EQ(run_on({0, 5, 0, 7}).shape(), Shape{2});
  EXPECT_EQ(room, (std::array<float, 3>{5, 7, 9}));

  EXPECT_ERROR(run_on({1, 2, 3, 4}), InvalidArgument, "takes 16 bytes, but its buffer has 12");
  buffers[0].is_optional = true;
  EXPECT_EQ(run_on({1, 2, 3, 4}).to_reals(), (std::vector<double>{1, 2, 3, 4}));
  EXPECT_EQ(room, (std::array<float, 3>{5, 7, 9}));

  buffers.emplace_back();
  EXPECT_ERROR(run_on({1, 2, 3, 4}), InvalidArgument, "2 buffers were given for 1 outputs");
}

TEST(OutputBuffers, AreAskedForOnceTheShapeIsKnown) {
  Session session{Model(non_zero_elements())};
  std::vector<float> room;
  const auto allocate = [&](size_t /*output*/, const TensorInfo& info) -> void* {
    room.resize(info.elements());
    return room.size() < 4 ? room.data() : nullptr;
  };
  const auto run_on = [&](const std::vector<float>& values) {
    return session.run({floats({4}, values)}, {.allocate = allocate})[0];
  };
  const Tensor placed = run_on({0, 5, 0, 7});
  EXPECT_EQ(placed.data(), room.data());
  EXPECT_EQ(room, (std::vector<float>{5, 7}));

  const Tensor declined = run_on({1, 2, 3, 4});
  EXPECT_NE(declined.data(), room.data());
  EXPECT_EQ(declined.to_reals(), (std::vector<double>{1, 2, 3, 4}));
}

TEST(OutputShapes, AreKnownBeforeARunUnlessTheDataDecide) {
  Graph graph;
  const TensorId x = graph.add_input("x", {{kUnknown, 6}});
  graph.add_output("y", graph.add(Reshape{{-1, 2}}, {x}));
  const Model model(graph);
  const auto shape_for = [&](const Shape& input) { return model.output_shapes({&input, 1})[0]; };
  EXPECT_EQ(shape_for({5, 6}), (Shape{15, 2}));
  EXPECT_ERROR(shape_for({5, 7}), InvalidArgument, "[5, 7]");
  EXPECT_FALSE(Model(non_zero_elements()).output_shapes(std::array{Shape{4}})[0].is_static());
}

}  // namespace
}  // namespace lamina::test
