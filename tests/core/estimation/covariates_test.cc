// Fits with covariates, seasons and trends, against known dynamics.
#include <gtest/gtest.h>

#include <numbers>

#include "driftfield/dynamics.h"
#include "driftfield/filtering.h"
#include "tests/core/error_matchers.h"
#include "tests/core/estimation/fitting.h"

namespace driftfield {
namespace {

constexpr double kForcedStep = 0.1;
constexpr double kSeasonPeriod = 7.3;
const Covariate kInputCovariate{"u"};
const Covariate kSeasonCovariate{"t", CovariateSource::kTime, kSeasonPeriod};
const Covariate kTrendCovariate{"t", CovariateSource::kTime};

using TimeFunction = std::function<double(double)>;

double ComputeSmoothInput(double t) { return std::sin(0.31 * t) + std::sin(0.83 * t + 1); }
double ComputeSeasonalForce(double t) { return std::cos(2 * std::numbers::pi * t / kSeasonPeriod); }

// Rows of (x, input(t)) for dx = drift(x, t) dt + sqrt(2 diffusion(t)) dW.
Rows SimulateForcedTrack(
    const std::function<double(double, double)>& drift, const TimeFunction& input, Index row_count,
    std::uint64_t seed = 1, const TimeFunction& diffusion = [](double) { return 0.125; }) {
  constexpr int kSubstepCount = 10;
  constexpr double h = kForcedStep / kSubstepCount;
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  Rows rows(row_count, 2);
  double x = 0;
  for (Index row = 0; row < row_count; ++row) {
    rows.row(row) << x, input(static_cast<double>(row) * kForcedStep);
    for (int k = 0; k < kSubstepCount; ++k) {
      const double t = static_cast<double>(row) * kForcedStep + k * h;
      const double noise = std::sqrt(2 * diffusion(t + h / 2) * h) * normal(random);
      x += h / 2 * (drift(x, t) + drift(x + h * drift(x, t) + noise, t + h)) + noise;
    }
  }
  return rows;
}

Rows SimulateDrivenDecay(Index row_count, std::uint64_t seed = 1) {
  return SimulateForcedTrack([](double x, double t) { return 2 * ComputeSmoothInput(t) - x; },
                             ComputeSmoothInput, row_count, seed);
}

Rows SimulateSeasonalDecay(Index row_count, std::uint64_t seed = 1) {
  return SimulateForcedTrack([](double x, double t) { return ComputeSeasonalForce(t) - x; },
                             ComputeSmoothInput, row_count, seed)
      .leftCols(1);
}

System MakeForcedSystem(std::vector<Covariate> covariates) {
  return {.coordinates = {{"x"}}, .covariates = std::move(covariates)};
}

ModelPtr FitForcedTrack(const Rows& rows, std::vector<Covariate> covariates,
                        const FitOptions& options = {}) {
  Observations data(MakeForcedSystem(std::move(covariates)));
  data.AddTrack("a", rows, kForcedStep);
  return Fit(std::move(data), options);
}

std::string GetChangeMessage(const Model& model) {
  const std::vector<Verdict>& verdicts = model.description().verdicts;
  const auto verdict = std::ranges::find(verdicts, kChangingDynamics, &Verdict::kind);
  return verdict == verdicts.end() ? "" : verdict->message;
}

TEST(Covariates, RecoversTheEffectOfASmoothInput) {
  const ModelPtr model = FitForcedTrack(SimulateDrivenDecay(5000), {kInputCovariate});
  ExpectTerms(*model, 0, {{"x", -1}, {"u", 2}});
  EXPECT_THAT(model->description().equations[0].diffusion_inputs, IsEmpty());
  EXPECT_THAT(GetVerdictKinds(*model), IsEmpty());
  const Rows points{{0.5, 1}, {-1, 0.2}};
  EXPECT_EQ(Model::Deserialize(model->Serialize())->Evaluate(points).drift,
            model->Evaluate(points).drift);
}

// A polynomial through six rows of such an input is far from its mean over the step.
TEST(Covariates, AreLinearBetweenRowsThatAreIndependent) {
  std::mt19937_64 random(3);
  const Matrix knots = SampleNormalMatrix(4002, 1, random);
  const auto input = [&](double t) {
    const auto row = static_cast<Index>(t / kForcedStep + 1e-9);
    return std::lerp(knots(row), knots(row + 1), t / kForcedStep - static_cast<double>(row));
  };
  const Rows rows =
      SimulateForcedTrack([&](double x, double t) { return 5 * input(t) - x; }, input, 4000);
  ExpectTerms(*FitForcedTrack(rows, {kInputCovariate}), 0, {{"x", -1}, {"u", 5}});
}

TEST(Covariates, MayBeConstantInEachTrackAndActOnTheDiffusion) {
  Observations data(MakeForcedSystem({kInputCovariate}));
  for (int track = 0; track < 12; ++track) {
    const double dose = track % 4;
    data.AddTrack("",
                  SimulateForcedTrack([&](double x, double) { return 0.5 * dose - x; },
                                      [&](double) { return dose; }, 500, track,
                                      [&](double) { return 0.1 * std::exp(0.4 * dose); }),
                  kForcedStep);
  }
  const ModelPtr model = Fit(std::move(data));
  ExpectTerms(*model, 0, {{"x", -1}, {"u", 0.5}});
  EXPECT_THAT(model->description().equations[0].diffusion_inputs, ElementsAre("u"));
  const Evaluation between = model->Evaluate(Rows{{0.7, 1.5}}, {.diffusion = true});
  EXPECT_NEAR(between.diffusion(0, 0), 0.1 * std::exp(0.6), 0.015);
  EXPECT_EQ(between.inside[0], 1);
}

TEST(Covariates, WithoutAnEffectSeldomEnter) {
  int entry_count = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const Rows rows =
        SimulateForcedTrack([](double x, double) { return -x; }, ComputeSmoothInput, 500, seed);
    const ModelPtr model = FitForcedTrack(rows, {kInputCovariate});
    const Equation& equation = model->description().equations[0];
    entry_count += std::ranges::count(equation.inputs, "u") > 0 ||
                   std::ranges::count(equation.diffusion_inputs, "u") > 0;
  }
  EXPECT_LE(entry_count, 2);  // A rate of 5% exceeds this in 8% of such sets of seeds.
}

TEST(Covariates, DoNotChangeWhichStepsAreOutliers) {
  Rows rows = SimulateDrivenDecay(3000);
  rows(1000, 0) += 5;
  const ModelPtr model = FitForcedTrack(rows, {kInputCovariate});
  EXPECT_GT(model->description().wild_steps, 0);
  ExpectTerms(*model, 0, {{"x", -1}, {"u", 2}});
  EXPECT_EQ(FitForcedTrack(rows, {kInputCovariate})->Serialize(), model->Serialize());
}

TEST(Covariates, AreExtrapolatedWithoutARestoringForce) {
  const ModelPtr model = FitForcedTrack(SimulateDrivenDecay(5000), {kInputCovariate});
  const Evaluation result =
      model->Evaluate(Rows{{1, 1.9}, {1, 2.5}, {1, 1e50}}, {.standard_errors = true});
  EXPECT_THAT(result.inside, ElementsAre(1, 0, 0));
  EXPECT_NEAR(result.drift(1, 0), 2 * 2.5 - 1, 0.2);
  EXPECT_GT(result.standard_errors(1, 0), result.standard_errors(0, 0));
  EXPECT_TRUE(result.drift.allFinite());
}

TEST(Covariates, WorkWithMeasurementNoiseAndRowsWithoutAValue) {
  Rows rows = SimulateDrivenDecay(6000);
  rows.leftCols(1) = AddMeasurementNoise(rows.leftCols(1), 0.2);
  for (Index row = 0; row < rows.rows(); ++row) {
    if (row % 3 > 0) rows(row, 0) = NAN;
  }
  const ModelPtr model = FitForcedTrack(rows, {kInputCovariate});
  EXPECT_EQ(model->description().partial_rows, 4000);
  ExpectTerms(*model, 0, {{"x", -1}, {"u", 2}});
  EXPECT_NEAR(model->description().equations[0].measurement_variance, 0.04, 0.012);
}

TEST(Covariates, DriveASecondOrderModel) {
  constexpr int kSubstepCount = 50;
  constexpr double h = kForcedStep / kSubstepCount;
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal;
  Rows rows(4000, 2);
  double x = 0, v = 0;
  for (Index step = 0; step < rows.rows() * kSubstepCount; ++step) {
    const double u = ComputeSmoothInput(static_cast<double>(step) * h);
    if (step % kSubstepCount == 0) rows.row(step / kSubstepCount) << x + 0.02 * normal(random), u;
    v += h * (1.5 * u - 2 * x - 0.5 * v) + 0.5 * std::sqrt(h) * normal(random);
    x += h * v;
  }
  const ModelPtr model = FitForcedTrack(rows, {kInputCovariate});
  ASSERT_EQ(model->description().order, 2);
  ExpectTerms(*model, 1, {{"x", -2}, {"x_dot", -0.5}, {"u", 1.5}});
  const auto points = FindFixedPoints(*model, {.scenario = {.covariates = {{"u", {1}}}}});
  ASSERT_EQ(points.size(), 1);
  EXPECT_NEAR(points[0].position[0], 0.75, 4 * points[0].standard_error[0]);
}

TEST(Covariates, PredictFollowsTheInputWithoutAnyValue) {
  const ModelPtr model = FitForcedTrack(SimulateDrivenDecay(5000), {kInputCovariate});
  const Rows truth = SimulateDrivenDecay(600, 2);
  Rows rows = truth;
  rows.col(0).tail(590).setConstant(NAN);
  rows(300, 1) = NAN;
  const Vector times = Vector::LinSpaced(600, 0, 599 * kForcedStep);
  const std::int64_t length = 600;
  const auto predict = [&] { return Predict(*model, {rows, {times.data(), 600}, {&length, 1}}); };
  const Prediction prediction = predict();
  const Vector errors = (prediction.mean.col(0) - truth.col(0)).tail(500);
  EXPECT_LT(errors.norm() / std::sqrt(500), 0.5);
  EXPECT_NEAR(prediction.sd(599, 0), std::sqrt(0.125), 0.03);
  rows(599, 1) = NAN;
  EXPECT_THAT(predict, ThrowsErrorContaining("covariate 'u' is missing"));
}

TEST(Seasons, ContinueAcrossPiecesAndAppends) {
  const Rows rows = SimulateSeasonalDecay(3000);
  const ModelPtr whole = FitForcedTrack(rows, {kSeasonCovariate});
  ExpectTerms(*whole, 0, {{"x", -1}, {"cos(0.86071*t)", 1}});

  Observations first(MakeForcedSystem({kSeasonCovariate}));
  first.AddTrack("a", rows.topRows(701), kForcedStep);
  first.AddTrack("a", rows.middleRows(701, 1000), kForcedStep);
  Observations rest(MakeForcedSystem({kSeasonCovariate}));
  rest.AddTrack("a", rows.bottomRows(1299), kForcedStep);
  const ModelPtr appended = Append(*Fit(std::move(first)), std::move(rest));
  const Rows points{{0, 1}, {0.5, 1004}};
  EXPECT_TRUE(appended->Evaluate(points).drift.isApprox(whole->Evaluate(points).drift, 1e-3));
}

TEST(Seasons, FindARateThatPeaksTwiceInEachPeriod) {
  const auto compute_rate = [](double t) { return 1 + 0.8 * ComputeSeasonalForce(2 * t); };
  const Rows rows = SimulateForcedTrack([&](double x, double t) { return -compute_rate(t) * x; },
                                        ComputeSmoothInput, 6000);
  const ModelPtr model = FitForcedTrack(rows.leftCols(1), {kSeasonCovariate});
  for (const double t : {0.0, kSeasonPeriod / 4, kSeasonPeriod / 2})
    EXPECT_NEAR(model->Evaluate(Rows{{0.5, t}}).drift(0, 0), -0.5 * compute_rate(t), 0.15) << t;
}

TEST(Seasons, AreOutsideTheDataAtPhasesWithoutRows) {
  const Rows rows = SimulateSeasonalDecay(73 * 40);
  Observations data(MakeForcedSystem({kSeasonCovariate}));
  for (Index cycle = 0; cycle < 40; ++cycle)
    data.AddTrack("", rows.middleRows(73 * cycle, 30), kForcedStep);
  data.AddTrack("", rows.topRows(2), std::vector{73.0, 73.1});
  EXPECT_THAT(Fit(std::move(data))->Evaluate(Rows{{0, 1 + 3 * kSeasonPeriod}, {0, 5}}).inside,
              ElementsAre(1, 0));
}

TEST(Trends, GiveTheRestoringRateOverTimeAndGrowByAppends) {
  const auto compute_rate = [](double t) { return 2 - t / 600; };
  const Rows rows = SimulateForcedTrack([&](double x, double t) { return -compute_rate(t) * x; },
                                        ComputeSmoothInput, 10'000)
                        .leftCols(1);
  Observations rest(MakeForcedSystem({kTrendCovariate}));
  rest.AddTrack("a", rows.bottomRows(2000), kForcedStep);
  const ModelPtr model =
      Append(*FitForcedTrack(rows.topRows(8000), {kTrendCovariate}), std::move(rest));
  EXPECT_NEAR(model->description().covariate_ranges[0].highest, 999.9, 1e-6);
  const auto points = FindFixedPoints(*model, {.scan = "t", .scan_values = {100, 900}});
  ASSERT_EQ(points.size(), 2);
  for (const FixedPoint& point : points) {
    // The interval is 4 standard errors wide.
    EXPECT_NEAR(point.restoring_rate, compute_rate(point.covariates[0]),
                point.restoring_rate_high - point.restoring_rate_low);
  }
  EXPECT_GT(points[0].restoring_rate_low, points[1].restoring_rate_high);
}

TEST(TimeDependence, NamesAnUndeclaredCycleAndItsPeriod) {
  const std::string message = GetChangeMessage(*FitForcedTrack(SimulateSeasonalDecay(3000), {}));
  const std::size_t flag = message.find("--season ");
  ASSERT_NE(flag, std::string::npos) << message;
  EXPECT_NEAR(std::stod(message.substr(flag + 9)), kSeasonPeriod, 0.03);
}

TEST(TimeDependence, NamesAnUndeclaredTrend) {
  const Rows rows =
      SimulateForcedTrack([](double x, double t) { return t / 200 - x; }, ComputeSmoothInput, 4000)
          .leftCols(1);
  EXPECT_THAT(GetChangeMessage(*FitForcedTrack(rows, {})), HasSubstr("--trend"));
  EXPECT_EQ(GetChangeMessage(*FitForcedTrack(rows, {kTrendCovariate})), "");
}

TEST(Covariates, ThatTheDataCannotShowAreRefusedByName) {
  Rows rows = SimulateDrivenDecay(200);
  const auto fit = [&](Index column_count, const std::vector<Covariate>& covariates) {
    return [=] { FitForcedTrack(rows.leftCols(column_count), covariates); };
  };
  EXPECT_THAT(fit(1, {{"t", CovariateSource::kTime, 25}}),
              ThrowsErrorContaining("longer than the record"));
  EXPECT_THAT(fit(1, {{"t", CovariateSource::kTime, 0.2}}),
              ThrowsErrorContaining("twice the median"));
  EXPECT_THAT(fit(1, {kInputCovariate}), ThrowsErrorContaining("1 measured covariates"));
  EXPECT_THAT(fit(2, {{"x"}}), ThrowsErrorContaining("'x' is the name of a covariate"));
  rows.col(1).setLinSpaced(3, 5);
  EXPECT_THAT(fit(2, {kInputCovariate, kTrendCovariate}),
              ThrowsErrorContaining("covariate 'u' and the trend are the same"));
  rows.col(1).setConstant(3);
  EXPECT_THAT(fit(2, {kInputCovariate}), ThrowsErrorContaining("covariate 'u' is 3 in every row"));
}

}  // namespace
}  // namespace driftfield
