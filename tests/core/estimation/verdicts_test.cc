// The verdicts on data that violate the assumptions of the default estimator, and their text.
#include "core/diagnostics/verdicts.h"

#include "core/diagnostics/append_verdicts.h"
#include "tests/core/estimation/fitting.h"

namespace driftfield {
namespace {

TEST(Auto, ReportsAutocorrelationAndStructuralBreak) {
  const DriftFunction inertial = [](const Vector& x) {
    return Vector{{10 * x[1], -x[0] - 5 * x[1]}};
  };
  EXPECT_THAT(
      GetVerdictKinds(*FitTrack(SimulateTrack(inertial, Vector::Zero(2), {}).leftCols(1), 0.05)),
      Contains(kMemory));

  Rows states(20'000, 1);
  states.topRows(10'000) = SimulateTrack(OuDrift, Vector::Zero(1), {});
  states.bottomRows(10'000) = SimulateTrack([](const Vector& x) -> Vector { return -3 * x; },
                                            states.row(9999), {.seed = 2});
  EXPECT_THAT(GetVerdictKinds(*FitTrack(states, 0.05)), ElementsAre(kChangingDynamics));
}

std::string JoinVerdictMessages(const Model& model) {
  std::string text;
  for (const Verdict& verdict : model.description().verdicts) text += verdict.message;
  return text;
}

TEST(Auto, NamesArtifactsOfTheRecording) {
  const Rows states = SimulateTrack(OuDrift, Vector::Zero(1), {3000});
  const Rows held = Rows(states.replicate(1, 3)).reshaped<Eigen::RowMajor>();
  EXPECT_THAT(JoinVerdictMessages(*FitTrack(held, 0.05 / 3)), HasSubstr("fit one row in 3."));

  Rows angles = SimulateTrack([](const Vector&) { return Vector::Ones(1); }, Vector::Zero(1),
                              {3000, 0.05, 0.3});
  angles = angles.unaryExpr([](double angle) { return std::remainder(angle, 2 * M_PI); });
  EXPECT_THAT(JoinVerdictMessages(*FitTrack(angles, 0.05)), HasSubstr("--periodic"));
  System system = MakeSystem(1);
  system.coordinates[0].period = 2 * M_PI;
  EXPECT_THAT(GetVerdictKinds(*FitTrack(angles, 0.05, system)), IsEmpty());

  Rows glitches = states;
  glitches(Eigen::seq(500, 2500, 700), 0).setConstant(100);
  EXPECT_THAT(JoinVerdictMessages(*FitTrack(glitches, 0.05)),
              testing::Not(HasSubstr("--periodic")));

  const Rows noise = AddMeasurementNoise(Rows::Zero(3001, 1), 1);
  EXPECT_THAT(JoinVerdictMessages(*FitTrack(noise.bottomRows(3000) - noise.topRows(3000), 1)),
              HasSubstr("anticorrelated"));
  EXPECT_THAT(JoinVerdictMessages(*FitTrack(noise, 1)), HasSubstr("nearly independent"));
}

// The verdicts on 100 tracks of 200 rows, which `make_track` gives for each seed.
std::vector<VerdictKind> FitTracksForVerdicts(
    const std::function<Rows(std::uint64_t)>& make_track) {
  Observations data(MakeSystem(1));
  for (std::uint64_t seed = 1; seed <= 100; ++seed) data.AddTrack("", make_track(seed), 0.05);
  return GetVerdictKinds(*Fit(std::move(data)));
}

Rows SimulateOuTrack(std::uint64_t seed) {
  return SimulateTrack(OuDrift, Vector::Zero(1), {300, 0.05, 1, 2, seed}).bottomRows(200);
}

TEST(Auto, ReportsTracksThatDifferOrChange) {
  EXPECT_THAT(FitTracksForVerdicts(SimulateOuTrack), IsEmpty());
  EXPECT_THAT(FitTracksForVerdicts([](std::uint64_t seed) -> Rows {
                return SimulateOuTrack(seed).array() + 1.2 * std::sin(static_cast<double>(seed));
              }),
              ElementsAre(kMemory));
  EXPECT_THAT(FitTracksForVerdicts([](std::uint64_t seed) -> Rows {
                return SimulateOuTrack(seed) * (seed % 2 == 0 ? 1 : 0.3);
              }),
              Contains(kChangingDynamics));
  EXPECT_THAT(FitTracksForVerdicts([](std::uint64_t seed) {
                Rows states = SimulateOuTrack(seed);
                states.bottomRows(100) =
                    SimulateTrack([](const Vector& x) -> Vector { return -4 * x; }, states.row(100),
                                  {100, 0.05, 1, 2, 1000 + seed});
                return states;
              }),
              ElementsAre(kChangingDynamics));
}

TEST(Auto, ReportsStructuralBreakAtAppend) {
  const ModelPtr model =
      FitTrack(SimulateTrack(OuDrift, Vector::Zero(1), {400'000, 0.05, 1, 1}), 0.05);
  const auto append_track = [&](double rate, double noise) {
    Observations appended(MakeSystem(1));
    appended.AddTrack("",
                      SimulateTrack([&](const Vector& x) -> Vector { return -rate * x; },
                                    Vector::Zero(1), {5000, 0.05, noise, 1, 2}),
                      0.05);
    return GetVerdictKinds(*Append(*model, std::move(appended)));
  };
  EXPECT_THAT(append_track(1, 1), IsEmpty());
  EXPECT_THAT(append_track(3, 1), Contains(kChangingDynamics));
  EXPECT_THAT(append_track(1, 1.3), Contains(kChangingDynamics));
}

TEST(Auto, ReportsNoVerdictForNoiselessData) {
  const DriftFunction pendulum = [](const Vector& x) {
    return Vector{{x[1], -std::sin(x[0]) - 0.1 * x[1]}};
  };
  EXPECT_THAT(GetVerdictKinds(
                  *FitTrack(SimulateTrack(pendulum, Vector{{2.8, 0}}, {1000, 0.05, 0, 50}), 0.05)),
              IsEmpty());
}

TEST(VerdictText, DefaultDiagnosticsGiveNoVerdict) {
  EXPECT_THAT(BuildVerdicts(MakeSystem(1), {{{.name = "x1"}}}), IsEmpty());
}

TEST(VerdictText, NamesStatisticAndThresholdOfSignificantTestsOnly) {
  using Break = StructuralBreak;
  const Diagnostics diagnostics{{
      {.name = "a", .lag1_autocorrelation = {0.03, 0.05}, .increment_size = {0.9, 0.7}},
      {.name = "b",
       .long_run_variance = {2.5, 1.3},
       .structural_break =
           Break{Break::Segments::kThirdsOfDataset, Break::Quantity::kDrift, {1234.4, 36.1}}},
  }};
  const std::vector<Verdict> verdicts = BuildVerdicts(MakeSystem(2), diagnostics);
  ASSERT_EQ(verdicts.size(), 3);
  EXPECT_EQ(verdicts[0].kind, kMemory);
  EXPECT_THAT(verdicts[0].subjects, ElementsAre("b"));
  EXPECT_THAT(verdicts[0].message, HasSubstr("b (long-run variance ratio 2.5, threshold 1.3)"));
  EXPECT_EQ(verdicts[1].kind, kCoarseSampling);
  EXPECT_THAT(verdicts[1].message, HasSubstr("90% of the standard deviation, threshold 70%"));
  EXPECT_EQ(verdicts[2].kind, kChangingDynamics);
  EXPECT_THAT(verdicts[2].message, HasSubstr("late rows: chi-square 1234, threshold 36.1"));
}

TEST(AppendVerdicts, KeepsPreviousVerdictsAndRemovesUnderpoweredOnes) {
  const std::vector<Verdict> previous = {
      {kWall, {}, "old wall"}, {kOutliers, {}, "old outliers"}, {kNoDrift, {}, "old no drift"}};
  const std::vector<Verdict> current = {
      {kMemory, {}, "memory"}, {kOutliers, {}, "outliers"}, {kChangingDynamics, {}, "change"}};
  const auto merge = [&](double step_count, bool has_break) {
    std::vector<std::string> messages;
    for (const Verdict& verdict : MergeAppendVerdicts(previous, current, step_count, has_break))
      messages.push_back(verdict.message);
    return messages;
  };
  EXPECT_THAT(merge(2000, false), ElementsAre("memory", "outliers", "change", "old wall"));
  EXPECT_THAT(merge(1999, false), ElementsAre("outliers", "old wall"));
  EXPECT_THAT(merge(1999, true), ElementsAre("outliers", "change", "old wall"));
}

}  // namespace
}  // namespace driftfield
