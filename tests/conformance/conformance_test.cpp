#include "lamina/conformance.h"

#include <gtest/gtest.h>

#include <fstream>
#include <iterator>

#include "conformance/generators.h"
#include "cpu/simd/instruction_set.h"
#include "faulty_backend.h"
#include "support/errors.h"

namespace lamina::test {
namespace {

void expect_clean(ConformanceOptions options) {
  options.cases_per_type = 5;
  options.cases = 0;
  const ConformanceReport report = check_conformance(options);
  EXPECT_TRUE(report.failures.empty()) << to_string(report);
  EXPECT_GT(report.accepted(), 1000);
}

TEST(Conformance, CpuRefKeepsItsPromises) { expect_clean({.backend = "CpuRef"}); }

TEST(Conformance, CpuAccKeepsItsPromisesOnEveryInstructionSet) {
  uint64_t seed = 1;
  for (const cpu::InstructionSet set : cpu::runnable_instruction_sets()) {
    expect_clean({.backend = "CpuAcc",
                  .backend_options = {{"InstructionSet", std::string(name_of(set))}},
                  .seed = ++seed});
  }
}

TEST(Conformance, TheLayerMatrixIsCurrent) {
  std::ifstream page(LAMINA_SOURCE_DIR "/docs/layers.md");
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(page), {}),
            support_matrix({"CpuRef", "CpuAcc"}))
      << "run: lamina conform CpuRef,CpuAcc --matrix > docs/layers.md";
}

TEST(Conformance, FillsTheQuotaOfATypeThatIsSeldomAccepted) {
  const FaultyBackend backend(
      "Activation", {type_in(input(0), {DataType::Float16}), field_in("function", {"Tanh", "Elu"})},
      reference_then({}));
  ConformanceOptions options = FaultyBackend::options_for("Activation");
  options.cases_per_type = 20;
  EXPECT_EQ(check_conformance(options).accepted(), 20);
  options.cases = 50;
  EXPECT_EQ(check_conformance(options).accepted(), 50);
}

class WrongOnLongRows : public testing::Test {
 protected:
  FaultyBackend backend{"Floor",
                        {type_in(input(0), {DataType::Float32})},
                        reference_then([](const Operation& operation, const RunContext& run) {
                          if (operation.output().elements() > 30) run.output<float>()[30] = 0.5F;
                        })};
  ConformanceOptions options = FaultyBackend::options_for("Floor");
};

TEST_F(WrongOnLongRows, AFailureReplaysAlone) {
  options.seed = 9;
  options.backend_options = {{"Mode", std::string("it's; odd")}};
  const ConformanceFailure failure = check_conformance(options).failures.at(0);
  EXPECT_EQ(failure.replay, "lamina conform Faulty --layer Floor --seed 9 --case " +
                                failure.case_id + R"( --option 'Faulty.Mode=it'\''s; odd')");

  options.only_case = failure.case_id;
  const ConformanceReport again = check_conformance(options);
  EXPECT_EQ(again.accepted() + again.refused(), 0);
  EXPECT_EQ(again.failures.at(0).problem, failure.problem);
  EXPECT_EQ(again.failures.at(0).description, failure.description);
}

TEST_F(WrongOnLongRows, TheReportedCaseIsSmall) {
  // The smallest cases that fail do so only once they are re-planned for a larger shape.
  const ConformanceFailure failure = check_conformance(options).failures.at(0);
  const size_t index = std::stoul(failure.case_id.substr(failure.case_id.find('/') + 1));
  const conformance::Case sample = conformance::generator_named("Floor").draw(
      {}, options.seed, index, conformance::size_of_case({}, index));
  EXPECT_LE(sample.shapes()[0].elements(), 30) << failure.description;
}

TEST(Conformance, ReportsCountsAsJson) {
  const ConformanceReport report{"B",
                                 3,
                                 {{"Floor", "float32", false, 4, 1},
                                  {"Floor", "qint8", false, 2, 0},
                                  {"unary-run", "qint8", true, 5, 0}},
                                 {{"Floor", "qint8/2", "wrong \x1b", "Floor()", "lamina"}}};
  const std::string json = to_json(report);
  for (const char* part : {R"("cases": 13)", R"("accepted": 11)", R"("refused": 1)",
                           R"("failures": 1)", R"("Floor": 6)", R"("unary-run": 5)"}) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, part, json);
  }
  EXPECT_EQ(to_string(report).find('\x1b'), std::string::npos);
}

TEST(Conformance, StartsTheBackendOnlyInAChild) {
  int starts = 0;
  register_backend({"Absent", {}, [&](std::span<const Setting>) -> std::shared_ptr<const Backend> {
                      ++starts;
                      throw BackendError("no device");
                    }});
  EXPECT_ERROR(check_conformance({.backend = "Absent"}), BackendError, "no device");
  EXPECT_EQ(starts, 0);
  unregister_backend("Absent");
}

TEST(Conformance, RejectsWhatItDoesNotKnow) {
  EXPECT_ERROR(check_conformance({.backend = "Npu"}), InvalidArgument, "CpuRef");
  EXPECT_ERROR(check_conformance({.backend = "CpuRef", .backend_options = {{"Turbo", true}}}),
               InvalidArgument, "Turbo");
  EXPECT_ERROR(check_conformance({.backend = "CpuRef", .layer = "Conv"}), InvalidArgument,
               "Convolution2d");
  EXPECT_ERROR(check_conformance({.backend = "CpuRef", .only_case = "float32/1"}), InvalidArgument,
               "its layer");
  EXPECT_ERROR(check_conformance({.backend = "CpuRef", .cases_per_type = 0}), InvalidArgument,
               "cases_per_type");
  EXPECT_ERROR(support_matrix({"Npu"}), InvalidArgument, "Npu");
  for (const char* id : {"float32", "float32/", "float32/1x", "bool/1", "/"}) {
    EXPECT_ERROR(check_conformance({.backend = "CpuRef", .layer = "Floor", .only_case = id}),
                 InvalidArgument, "there is no case");
  }
}

}  // namespace
}  // namespace lamina::test
