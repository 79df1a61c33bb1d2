// Each test gives the kit a backend with one deliberate fault.

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <cstring>

#include "faulty_backend.h"
#include "lamina/error.h"
#include "lamina/layers/convolution.h"
#include "lamina/layers/elementwise.h"

namespace lamina::test {
namespace {

const std::vector<Rule> kFloat32Only{type_in(input(0), {DataType::Float32})};

std::string problems_with(std::string_view layer, std::vector<Rule> rules, MakeWorkload make) {
  const FaultyBackend backend(layer, std::move(rules), std::move(make));
  return problems_of(check_conformance(FaultyBackend::options_for(layer)));
}

std::string problems_with_floor(Fault fault, size_t scratch_bytes = 0) {
  return problems_with("Floor", kFloat32Only, reference_then(std::move(fault), scratch_bytes));
}

#define EXPECT_REPORTED(problems, text) EXPECT_PRED_FORMAT2(testing::IsSubstring, text, problems)

TEST(Checker, PassesABackendWithNoFault) {
  const FaultyBackend backend("Floor", kFloat32Only, reference_then({}));
  const ConformanceReport report = check_conformance(FaultyBackend::options_for("Floor"));
  EXPECT_EQ(problems_of(report), "");
  EXPECT_EQ(report.accepted(), 8);
  EXPECT_GT(report.refused(), 0);
}

TEST(Checker, CatchesAYesThatDoesNotBuild) {
  const auto make = [](KernelContext&) -> std::unique_ptr<Workload> {
    throw BackendError("later");
  };
  EXPECT_REPORTED(problems_with("Floor", kFloat32Only, make), "accepted, but did not build: later");
}

TEST(Checker, CatchesAYesThatThrowsWhenRun) {
  EXPECT_REPORTED(problems_with_floor([](auto&, auto&) { throw std::out_of_range("oops"); }),
                  "it threw: oops");
}

TEST(Checker, CatchesAKernelThatEndsTheProcess) {
  EXPECT_REPORTED(problems_with_floor([](auto&, auto&) { _exit(0); }), "it crashed: exit status 0");
}

TEST(Checker, CatchesAHang) {
  const FaultyBackend backend("Floor", kFloat32Only, reference_then([](auto&, auto&) { pause(); }));
  ConformanceOptions options = FaultyBackend::options_for("Floor");
  options.only_case = "float32/0";
  options.timeout_seconds = 1;
  EXPECT_REPORTED(problems_of(check_conformance(options)), "it hung");
}

TEST(Checker, CatchesIgnoredDilation) {
  const auto make = [](KernelContext& context) {
    Convolution2d layer = context.operation().as<Convolution2d>();
    layer.dilations = {1, 1};
    return make_workload([layer, operation = context.operation()](const RunContext& run) {
      run_as_reference(layer, operation, run);
    });
  };
  EXPECT_REPORTED(
      problems_with("Convolution2d", {kFloat32Only[0], field_in("padding", {"Same"})}, make),
      "but CpuRef gives");
}

TEST(Checker, CatchesOneElementThatIsOffByOneStep) {
  const auto fault = [](const Operation&, const RunContext& run) { *run.output<int8_t>() ^= 1; };
  EXPECT_REPORTED(
      problems_with("FullyConnected", {type_in(input(0), {DataType::Int8})}, reference_then(fault)),
      "(tolerance 0); 1 of");
}

TEST(Checker, CatchesAWritePastEitherEnd) {
  EXPECT_REPORTED(problems_with_floor([](const Operation& operation, const RunContext& run) {
                    run.output<float>()[operation.output().elements()] = 0;
                  }),
                  "it crashed");
  EXPECT_REPORTED(
      problems_with_floor([](auto&, const RunContext& run) { run.output<float>()[-1] = 0; }),
      "wrote outside output 0");
}

TEST(Checker, CatchesAReadPastEitherEnd) {
  for (const bool is_after : {false, true}) {
    const auto fault = [=](const Operation& operation, const RunContext& run) {
      const volatile float* data = run.input<float>(0);
      [[maybe_unused]] const float unused =
          is_after ? data[operation.input(0).elements()] : data[-1];
    };
    EXPECT_REPORTED(problems_with_floor(fault), "it crashed");
  }
}

TEST(Checker, CatchesAChangedInput) {
  const auto fault = [](auto&, const RunContext& run) {
    *const_cast<uint8_t*>(run.input<uint8_t>(0)) ^= 1;
  };
  EXPECT_REPORTED(problems_with_floor(fault), "wrote to input 0");
}

/// Copies its input, and says that it extends it.
struct ExtendingCopy final : Workload {
  ExtendingCopy(size_t bytes, bool clears_first) : bytes(bytes), clears_first(clears_first) {}

  bool extends_input() const override { return true; }
  void run(const RunContext& context) const override {
    if (clears_first) std::memset(context.output(0), 0, bytes);
    std::memmove(context.output(0), context.input(0), bytes);
  }

  size_t bytes;
  bool clears_first;
};

TEST(Checker, CatchesAnExtensionThatFailsInPlace) {
  const auto problems = [](bool clears_first) {
    return problems_with("Reshape", kFloat32Only, [=](KernelContext& context) {
      return std::make_unique<ExtendingCopy>(context.operation().output().bytes(), clears_first);
    });
  };
  EXPECT_EQ(problems(false), "");
  EXPECT_REPORTED(problems(true), "gives another result in place");
}

TEST(Checker, CatchesAnOutputThatIsTakenToStartAsZeros) {
  const auto make = [](KernelContext& context) {
    return make_workload([count = context.operation().output().elements()](const RunContext& run) {
      for (size_t i = 0; i < count; ++i)
        run.output<float>()[i] += std::floor(run.input<float>(0)[i]);
    });
  };
  EXPECT_REPORTED(problems_with("Floor", kFloat32Only, make), "but CpuRef gives");
}

TEST(Checker, CatchesMisusedScratchSpace) {
  const auto trusts_it = [](auto&, const RunContext& run) {
    *run.output<float>() += static_cast<float>(*run.scratch);
  };
  EXPECT_REPORTED(problems_with_floor(trusts_it, 10), "but CpuRef gives");
  const auto overruns_it = [](auto&, const RunContext& run) { run.scratch[10] = {}; };
  EXPECT_REPORTED(problems_with_floor(overruns_it, 10), "outside its scratch space");
}

TEST(Checker, CatchesAResultThatIsKeptFromTheFirstRun) {
  const auto make = [](KernelContext& context) {
    return reference_then([kept = std::make_shared<std::string>()](const Operation& operation,
                                                                   const RunContext& run) {
      if (kept->empty()) kept->assign(run.output<char>(), operation.output().bytes());
      kept->copy(run.output<char>(), kept->size());
    })(context);
  };
  EXPECT_REPORTED(problems_with("Floor", kFloat32Only, make), "in the second run");
}

TEST(Checker, CatchesAPackedFormThatDependsOnTheShape) {
  const auto make = [](KernelContext& context) {
    const auto shape =
        context.pack("shape", {}, [&] { return context.operation().output().shape; });
    return reference_then([shape](const Operation& operation, const RunContext& run) {
      if (*shape != operation.output().shape) *run.output<float>() = 1234.5F;
    })(context);
  };
  EXPECT_REPORTED(problems_with("Activation", kFloat32Only, make), "in a run re-planned for");
}

/// What the kit says of a Gather that calls `instead` where CpuRef reports a bad index.
std::string problems_with_bad_index(void (*instead)()) {
  return problems_with("Gather", kFloat32Only, [=](KernelContext& context) {
    return make_workload([=, operation = context.operation()](const RunContext& run) {
      try {
        run_as_reference(operation.layer(), operation, run);
      } catch (const RunError&) {
        instead();
      }
    });
  });
}

TEST(Checker, CatchesABadIndexThatIsIgnoredOrNotNamed) {
  EXPECT_REPORTED(problems_with_bad_index([] {}), "is out of range, but the run did not fail");
  EXPECT_REPORTED(problems_with_bad_index([] { throw RunError("no"); }), "does not name index");
}

TEST(Checker, CatchesARefusalWithNoReason) {
  const Rule silent = [](const Operation&) { return Refusal{}; };
  EXPECT_REPORTED(problems_with("Floor", {silent}, reference_then({})), "a refusal must name");
}

TEST(Checker, CatchesAYesThatDoesNotHoldForEveryExtent) {
  const Rule narrow = [](const Operation& operation) -> std::optional<Refusal> {
    if (operation.input(0).shape.elements() <= 3) return std::nullopt;  // Forgets kUnknown.
    return Refusal{"size", "input 0", "large", {"small"}};
  };
  EXPECT_REPORTED(problems_with("Floor", {narrow}, reference_then({})), "but refuses");
}

TEST(Checker, CatchesAClaimOnEveryUnknownOperator) {
  const auto make = [](KernelContext&) { return make_workload([](const RunContext&) {}); };
  EXPECT_REPORTED(problems_with("StandIn", {}, make), "NoSuchOperator");
}

/// Each layer alone is right, but an activation that follows another is dropped.
class CarelessFuser final : public Backend {
 public:
  explicit CarelessFuser(KernelTable table) : Backend("Faulty", {}, std::move(table)) {}

  std::vector<Step> compile(const Region& region) const override {
    std::vector<Step> steps = Backend::compile(region);
    if (steps.size() > 1)
      steps[1].workload = make_view(region.graph.info(steps[1].outputs[0]).bytes());
    return steps;
  }
};

TEST(Checker, CatchesAWrongFusion) {
  KernelTable table;
  table.add<Activation>("plain", kFloat32Only, reference_then({}));
  const FaultyBackend backend(std::make_shared<CarelessFuser>(table));
  EXPECT_EQ(problems_of(check_conformance(FaultyBackend::options_for("Activation"))), "");
  EXPECT_REPORTED(problems_of(check_conformance(FaultyBackend::options_for("unary-run"))),
                  "but CpuRef gives");
}

}  // namespace
}  // namespace lamina::test
