#include <gtest/gtest.h>

#include <atomic>
#include <cmath>

#include "known_models.h"

namespace driftfield::known {
namespace {

struct Solution : PathRecorder {
  Solution(const ModelData& model, const Rows& starts, const TrajectoryOptions& options)
      : summaries(IntegrateTrajectory(Model(model), starts, options, MakeSink())) {}

  std::vector<TrajectorySummary> summaries;
};

// The largest distance from the Hopf system's exact solution, from (radius, 0).
double ComputeHopfError(const PathRecorder::Path& path, double radius) {
  double worst = 0;
  for (Index row = 0; row < path.states.rows(); ++row) {
    const double t = path.times[row];
    const double r = 1 / std::sqrt(1 + (1 / (radius * radius) - 1) * std::exp(-2 * t));
    worst = std::max(worst, std::hypot(path.states(row, 0) - r * std::cos(t),
                                       path.states(row, 1) - r * std::sin(t)));
  }
  return worst;
}

TEST(Trajectory, DenseOutputMeetsTheTolerance) {
  for (const double tolerance : {1e-5, 1e-8, 1e-11}) {
    const Solution solution(MakeHopfModel(), Rows{{2.0, 0.0}},
                            {.duration = 10, .step = 0.003, .relative_tolerance = tolerance});
    EXPECT_LT(ComputeHopfError(solution.paths[0], 2), 150 * tolerance);
    EXPECT_FALSE(solution.summaries[0].stiff);
    EXPECT_LT(solution.summaries[0].steps, 8 * std::pow(tolerance, -0.2));
  }
}

TEST(Trajectory, RowsComeEveryStepAndAtTheEnd) {
  EXPECT_EQ(
      Solution(MakeHopfModel(), Rows{{1.0, 0.0}}, {.duration = 0.35, .step = 0.1}).paths[0].times,
      (std::vector{0.0, 0.1, 0.2, 0.3, 0.35}));
  EXPECT_EQ(CountOutputTimes(0.07, 0.01), 8);
  EXPECT_EQ(CountOutputTimes(-1, 5), 2);
  EXPECT_EQ(Solution(MakeHopfModel(), Rows{{1.0, 0.0}}, {.times = {0}}).paths[0].states,
            (Rows{{1.0, 0.0}}));
}

TEST(Trajectory, ManyStartsGoBackwardInOrder) {
  const Rows starts = Vector::LinSpaced(200, 0.1, 0.9) * Rows{{1.0, 0.0}};
  const Solution solution(MakeHopfModel(), starts, {.times = {-0.5, -1, -3}});
  ASSERT_EQ(solution.paths.size(), 200);
  for (Index i = 0; i < 200; ++i) {
    ASSERT_EQ(solution.paths[i].times.size(), 3);
    EXPECT_LT(ComputeHopfError(solution.paths[i], starts(i, 0)), 1e-6);
  }
}

TEST(Trajectory, LongOutputIsStreamedInPieces) {
  const Solution solution(MakeHopfModel(), Rows{{2.0, 0.0}}, {.duration = 10, .step = 1e-4});
  EXPECT_EQ(solution.paths[0].times.size(), 100'001);
  EXPECT_LT(ComputeHopfError(solution.paths[0], 2), 1e-6);
}

TEST(Trajectory, StiffFieldsTakeFewSteps) {
  // x decays as 1 / (1 + t), and y follows x^2 at the rate 1e8.
  const ModelData model =
      MakePolynomialModel(2, {{0, -1, {0, 0}}, {1, 1e8, {0, 0}}, {1, -1e8, {1}}});
  const Solution solution(model, Rows{{1.0, 0.0}}, {.duration = 100, .step = 0.37});
  EXPECT_TRUE(solution.summaries[0].stiff);
  EXPECT_LT(solution.summaries[0].steps, 2000);
  const PathRecorder::Path& path = solution.paths[0];
  for (Index row = 1; row < path.states.rows(); ++row) {
    EXPECT_NEAR(path.states(row, 0), 1 / (1 + path.times[row]), 1e-6);
    EXPECT_NEAR(path.states(row, 1), std::pow(1 + path.times[row], -2), 1e-6);
  }
}

TEST(Trajectory, StableSpiralTakesFewSteps) {
  const ModelData model = MakePolynomialModel(
      2, {{0, 1, {}}, {0, -0.1, {0}}, {0, -1, {1}}, {1, 1, {0}}, {1, -0.1, {1}}});
  const Solution solution(model, Rows{{1.0, 0.0}}, {.duration = 1e12, .step = 1e11});
  EXPECT_EQ(solution.summaries[0].reason, StopReason::kFinished);
  EXPECT_LT(solution.summaries[0].steps, 3000);
}

TEST(Trajectory, ALargeStiffRingRelaxesAtItsExactRate) {
  constexpr int kSize = 1000;
  const ModelData heat =
      MakeRingModel(kSize, {-1, 0, 1}, {{0, 1e4, {0}}, {0, -2e4, {1}}, {0, 1e4, {2}}});
  const double wave = 2 * std::acos(-1.0) / kSize;
  const Rows start = (wave * Vector::LinSpaced(kSize, 0, kSize - 1)).array().sin().transpose();
  const Solution solution(heat, start, {.times = {2}, .relative_tolerance = 1e-6});
  EXPECT_LT(solution.summaries[0].steps, 300);
  const double decay = std::exp(-2 * 2e4 * (1 - std::cos(wave)));
  EXPECT_LT((solution.paths[0].states - decay * start).cwiseAbs().maxCoeff(), 1e-4);
}

TEST(Trajectory, SummaryReportsStopReasonAndOutsideFraction) {
  const ModelData model =
      AddSupport(MakeHopfModel(), SampleTrack(MakeHopfModel(), Vector{{1.0, 0.0}}, 3000, 0.1, 1));
  const Solution back(model, Rows{{5.0, 0.0}}, {.duration = 10, .step = 0.001});
  const auto& inside = back.paths[0].inside;
  const double outside = static_cast<double>(std::count(inside.begin(), inside.end(), 0)) / 1e4;
  EXPECT_GT(outside, 0.05);
  EXPECT_NEAR(back.summaries[0].outside_share, outside, 1e-3);

  EXPECT_EQ(Solution(model, Rows{{5.0, 0.0}}, {.duration = -1e3, .step = 1}).summaries[0].reason,
            StopReason::kDiverged);
  const Solution cut(model, Rows{{1.0, 0.0}}, {.duration = 1e3, .step = 1, .max_steps = 50});
  EXPECT_EQ(cut.summaries[0].reason, StopReason::kStepLimit);
  EXPECT_LE(cut.paths[0].times.back(), cut.summaries[0].end_time);
}

TEST(Trajectory, ThrowingFromACallbackStopsEndlessWork) {
  const Model model(MakeHopfModel());
  const TrajectoryOptions endless{.duration = 1e12, .step = 1e11, .max_steps = 1LL << 60};
  const auto cancel = [](auto&&...) { throw Error(ErrorCode::kDeadlineExceeded, "too late"); };
  std::atomic<int> calls = 0;
  ExpectError(
      [&] {
        IntegrateTrajectory(
            model, Rows::Ones(9, 2), endless, [](const PathPiece&) {},
            [&](auto...) {
              if (++calls == 5) cancel();
            });
      },
      "too late", ErrorCode::kDeadlineExceeded);
  ExpectError([&] { IntegrateTrajectory(model, Rows::Ones(5000, 2), {.times = {1}}, cancel); },
              "too late", ErrorCode::kDeadlineExceeded);
}

TEST(Trajectory, RejectsInvalidRequests) {
  const auto request = [](const Rows& starts, const TrajectoryOptions& options) {
    return [=] { Solution(MakeHopfModel(), starts, options); };
  };
  const Rows start{{1.0, 0.0}};
  ExpectError(request(Rows{{1.0}}, {.duration = 1, .step = 1}), "has 2 coordinates");
  ExpectError(request(Rows{{1.0, std::nan("")}}, {.duration = 1, .step = 1}), "x2 is nan");
  ExpectError(request(start, {.duration = 1, .step = 0}), "step");
  ExpectError(request(start, {.duration = INFINITY, .step = 1}), "duration");
  ExpectError(request(start, {.times = {1, 3, 2}}), "entry 2");
  ExpectError(request(start, {.times = {1}, .relative_tolerance = 0}), "relative_tolerance");
  ExpectError(request(start, {.duration = 1e200, .step = 1e-200}), "limit",
              ErrorCode::kLimitExceeded);
}

}  // namespace
}  // namespace driftfield::known
