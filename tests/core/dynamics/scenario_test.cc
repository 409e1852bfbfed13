// Paths and fixed points of models with covariates, against closed forms.
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "core/basis/term.h"
#include "core/model/model_data.h"
#include "driftfield/dynamics.h"
#include "tests/core/error_matchers.h"

namespace driftfield {
namespace {

// dx = rate (f - x) dt + sqrt(2 diffusion) dW, where f is the covariate's first feature: itself, or
// the cosine of its phase. The covariate's range is from -2 to 2.
Model MakeTrackingModel(const Covariate& covariate, double rate = 1, double diffusion = 0.02) {
  const bool is_periodic = covariate.period > 0;
  Unit unit{{Site{{0, 1}, {0}}}};
  unit.input_map.inputs = {
      {}, {0, is_periodic ? covariate.period / (2 * std::numbers::pi) : 1, is_periodic}};
  unit.drift = {{kConstant, MultiplyMonomial(kConstant, 0), MultiplyMonomial(kConstant, 1)},
                Matrix{{0.0}, {-rate}, {rate}}};
  unit.log_diffusion = {{kConstant}, Matrix{{std::log(diffusion)}}};
  unit.support.covariate_count = 1;
  ModelData data{.units = {unit}};
  data.description.system = {.coordinates = {{"x"}}, .covariates = {covariate}};
  data.description.covariate_ranges = {is_periodic ? CovariateRange{0, covariate.period}
                                                   : CovariateRange{-2, 2}};
  data.description.sample.resize(0, 2);
  data.description.typical_step = 0.1;
  return Model(std::move(data));
}

// The last state, and whether it is inside.
std::pair<double, bool> IntegrateToEnd(const Model& model, double start, double duration,
                                       const Scenario& scenario, bool expects_stiff = false) {
  std::pair<double, bool> end;
  const auto summaries =
      IntegrateTrajectory(model, Rows{{start}}, {.times = {duration}, .scenario = scenario},
                          [&](const PathPiece& piece) {
                            end = {piece.states(0, 0), piece.inside[0]};
                          });
  EXPECT_EQ(summaries[0].reason, StopReason::kFinished);
  EXPECT_EQ(summaries[0].stiff, expects_stiff);
  return end;
}

const Covariate kCosineSeason{"t", CovariateSource::kTime, 2 * std::numbers::pi};

// The periodic solution of x' = rate (cos t - x).
double ComputeSeasonalResponse(double t, double rate = 1) {
  return rate * (rate * std::cos(t) + std::sin(t)) / (rate * rate + 1);
}

TEST(Scenario, TrajectoriesFollowASeasonForwardAndBackward) {
  for (const double duration : {5.0, -2.0}) {
    EXPECT_NEAR(IntegrateToEnd(MakeTrackingModel(kCosineSeason), ComputeSeasonalResponse(100),
                               duration, {.time = 100})
                    .first,
                ComputeSeasonalResponse(100 + duration), 1e-6);
  }
}

TEST(Scenario, TheStiffMethodFollowsASeason) {
  EXPECT_NEAR(IntegrateToEnd(MakeTrackingModel(kCosineSeason, 1e5), 0, 5, {.time = 1}, true).first,
              ComputeSeasonalResponse(6, 1e5), 1e-6);
}

TEST(Scenario, NoStepPassesOverAPulse) {
  const Scenario scenario{
      .covariates = {{"u", {0, 0, 1, 1, 0, 0}, {10, 50, 50 + 1e-9, 50.01, 50.01 + 1e-9, 60}}}};
  const Model model = MakeTrackingModel({"u"}, 1, 1e-20);
  const double expected = (1 - std::exp(-0.01)) * std::exp(-0.99);
  EXPECT_NEAR(IntegrateToEnd(model, 0, 41, scenario).first, expected, 1e-6);
  double end = 0;
  SimulatePaths(model, Vector::Zero(1), {.duration = 41, .step = 41, .scenario = scenario},
                [&](const PathPiece& piece) { end = piece.states(piece.states.rows() - 1, 0); });
  EXPECT_NEAR(end, expected, 0.3 * expected);
}

TEST(Scenario, NothingPullsACovariateBackIntoItsRange) {
  const auto [end, is_inside] =
      IntegrateToEnd(MakeTrackingModel({"u"}), 0, 10, {.covariates = {{"u", {3}}}});
  EXPECT_NEAR(end, 3 * (1 - std::exp(-10)), 1e-6);
  EXPECT_FALSE(is_inside);
}

// So many paths make the fan restart its ensembles between batches of rows.
TEST(Scenario, AFanFollowsASeason) {
  const SimulationOptions options{
      .duration = 6, .step = 0.05, .paths = 20'000, .scenario = {.time = 2}};
  Index row_count = 0;
  ForecastFan(MakeTrackingModel(kCosineSeason), Vector::Constant(1, ComputeSeasonalResponse(2)),
              options, {}, [&](const FanPiece& piece) {
                for (Index row = 0; row < piece.mean.rows(); ++row, ++row_count)
                  EXPECT_NEAR(piece.mean(row, 0), ComputeSeasonalResponse(2 + piece.times[row]),
                              0.005);
              });
  EXPECT_EQ(row_count, 121);
}

// Under the trend, x = t - 1 from the start at x = -1.
TEST(Scenario, FirstPassageFollowsATrend) {
  const Passage passage =
      FirstPassage(MakeTrackingModel({"t", CovariateSource::kTime}, 1, 1e-8),
                   Vector::Constant(1, -1), {.duration = 3, .paths = 20, .scenario = {.time = 0}},
                   {Vector::Constant(1, 0.5), Vector::Constant(1, HUGE_VAL)});
  EXPECT_NEAR(passage.mean, 1.5, 0.01);
}

TEST(Scenario, AScanSpansTheRangeOfTheCovariate) {
  const std::vector<FixedPoint> points =
      FindFixedPoints(MakeTrackingModel({"u"}, 3), FixedPointOptions{.scan = "u"});
  ASSERT_EQ(points.size(), 41);
  EXPECT_EQ(points.front().covariates[0], -2);
  for (const FixedPoint& point : points) {
    EXPECT_NEAR(point.position[0], point.covariates[0], 1e-8);
    EXPECT_NEAR(point.restoring_rate, 3, 1e-6);
  }
}

TEST(Scenario, IsRefusedWithTheNameOfTheCovariate) {
  const Model model = MakeTrackingModel({"u"});
  const auto integrate = [&](const Scenario& scenario) {
    return [&model, scenario] { IntegrateToEnd(model, 0, 5, scenario); };
  };
  EXPECT_THAT(integrate({}), ThrowsErrorContaining("covariate 'u' has no value"));
  EXPECT_THAT(integrate({.covariates = {{"w", {1}}}}),
              ThrowsErrorContaining("no measured covariate 'w'"));
  EXPECT_THAT(integrate({.covariates = {{"u", {1, 2}, {0, 4}}}}),
              ThrowsErrorContaining("covariate 'u' ends at the time 4, but is needed until 5"));
  EXPECT_THAT(integrate({-1, {{"u", {1, 2}, {0, 9}}}}),
              ThrowsErrorContaining("begins at the time 0"));
  EXPECT_THAT(integrate({.covariates = {{"u", {1, 2}, {9, 0}}}}),
              ThrowsErrorContaining("must be finite and increase"));
  EXPECT_THAT(integrate({.covariates = {{"u", {1, 2}}}}),
              ThrowsErrorContaining("2 values and 0 times"));
  EXPECT_THAT(
      [&] {
        FindFixedPoints(model, FixedPointOptions{.scenario = {.covariates = {{"u", {3}}}}});
      },
      ThrowsErrorContaining("3 is outside the range"));
  EXPECT_THAT([] { IntegrateToEnd(MakeTrackingModel(kCosineSeason), 0, 1, {}); },
              ThrowsErrorContaining("needs `start_time`"));
}

}  // namespace
}  // namespace driftfield
