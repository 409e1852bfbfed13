// Fits with hidden states and measurement models, against the simulated truth.
#include <tbb/global_control.h>

#include "tests/core/estimation/fitting.h"

namespace driftfield {
namespace {

// x'' = force(x, v) + 0.6 dW/dt, so D = 0.18. The columns are x and v.
Rows SimulateInertialTrack(const std::function<double(double, double)>& force, Index row_count,
                           std::uint64_t seed = 1) {
  constexpr int kSubstepCount = 20;
  constexpr double kSubstep = 0.1 / kSubstepCount;
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  Rows states(row_count, 2);
  double x = 0.5;
  double v = 0;
  for (Index row = 0; row < row_count; ++row) {
    states.row(row) << x, v;
    for (int k = 0; k < kSubstepCount; ++k) {
      x += kSubstep / 2 * v;
      v += kSubstep * force(x, v) + 0.6 * std::sqrt(kSubstep) * normal(random);
      x += kSubstep / 2 * v;
    }
  }
  return states;
}

double ComputeDuffingForce(double x, double v) { return x - x * x * x - 0.5 * v; }

ModelPtr FitWithOptions(const Rows& states, double time_step, const FitOptions& options) {
  Observations data(MakeSystem(states.cols()));
  data.AddTrack("", states, time_step);
  return Fit(std::move(data), options);
}

ModelPtr AppendRows(const Model& model, const Rows& states, double time_step) {
  Observations data(MakeSystem(states.cols()));
  data.AddTrack("", states, time_step);
  return Append(*Model::Deserialize(model.Serialize()), std::move(data));
}

auto HasVerdictText(const std::string& text) {
  return Contains(testing::Field(&Verdict::message, HasSubstr(text)));
}

TEST(StateSpaceTest, FindsSecondOrderFromNoisyPositionsOnAnyThreadCount) {
  const Rows positions =
      AddMeasurementNoise(SimulateInertialTrack(ComputeDuffingForce, 10'000).leftCols(1), 0.03);
  const ModelPtr model = FitTrack(positions, 0.1);
  const Description& description = model->description();
  ASSERT_EQ(description.order, 2);
  ExpectTerms(*model, 1, {{"x1", 1}, {"x1^3", -1}, {"x1_dot", -0.5}});
  EXPECT_NEAR(description.equations[1].mean_diffusion, 0.18, 0.015);
  EXPECT_NEAR(std::sqrt(description.equations[0].measurement_variance), 0.03, 0.001);
  EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kMeasurementNoise));
  EXPECT_LT(std::abs(description.profiles[0].residual_autocorrelation[1]), 0.08);

  const tbb::global_control one_thread(tbb::global_control::max_allowed_parallelism, 1);
  EXPECT_TRUE(FitTrack(positions, 0.1)->Serialize() == model->Serialize());
}

TEST(StateSpaceTest, SeparatesColoredNoiseFromTheDrift) {
  // The second coordinate is the colored noise, which is hidden from the fit.
  const auto drift = [](const Vector& z) {
    return Vector{{z[0] - std::pow(z[0], 3) + 3 * z[1], -z[1]}};
  };
  const ModelPtr model =
      FitTrack(SimulateTrack(drift, Vector::Zero(2), {15'000, 0.1, 0.25}).leftCols(1), 0.1);
  const Equation& equation = model->description().equations[0];
  ASSERT_EQ(model->description().order, 1);
  EXPECT_NEAR(equation.noise_correlation_time, 1, 0.25);
  EXPECT_NEAR(equation.mean_diffusion, 0.25 * 0.25 / 2, 0.003);
  EXPECT_NEAR(model->Evaluate(Rows{{1.4}}).drift(0, 0), 1.4 - std::pow(1.4, 3), 0.2);
}

TEST(StateSpaceTest, DetectsAnExposure) {
  const Rows fine = SimulateTrack(OuDrift, Vector::Zero(1), {200'000, 0.3 / 20, 1, 1});
  const ModelPtr model =
      FitTrack(Rows(fine.reshaped(20, 10'000).colwise().mean().transpose()), 0.3);
  EXPECT_DOUBLE_EQ(model->description().exposure, 0.3);
  ExpectTerms(*model, 0, {{"x1", -1}});
  EXPECT_NEAR(model->description().equations[0].mean_diffusion, 0.5, 0.03);
}

TEST(StateSpaceTest, RecoversAnOdeUnderNoiseThatGrowsWithTheValue) {
  const auto drift = [](const Vector& z) { return Vector{{z[0] * (1 - z[1]), z[1] * (z[0] - 1)}}; };
  const Rows states = SimulateTrack(drift, Vector{{3, 1}}, {400, 0.1, 0});
  const ModelPtr model =
      FitTrack(states.array() * AddMeasurementNoise(Rows::Ones(400, 2), 0.05).array(), 0.1);
  ASSERT_EQ(model->description().order, 1);
  EXPECT_LT(ComputeDriftError(*model, drift, states), 0.02);
  EXPECT_NEAR(model->description().equations[0].relative_measurement_sd, 0.05, 0.008);
}

TEST(StateSpaceTest, UsesRowsThatHoldOneCoordinateEach) {
  const Rows states = SimulateTrack(HopfDrift, Vector{{1, 0}}, {8000, 0.05, 0.4});
  Rows values = states;
  for (Index row = 0; row < values.rows(); ++row) values(row, row % 2) = NAN;
  const ModelPtr model = FitTrack(values, 0.05);
  EXPECT_EQ(model->description().partial_rows, 8000);
  EXPECT_EQ(model->description().gap_rows, 0);
  EXPECT_LT(ComputeDriftError(*model, HopfDrift, states), 0.12);
}

TEST(StateSpaceTest, CleanFirstOrderDataSelectNoHiddenState) {
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    const ModelPtr model =
        FitTrack(SimulateTrack(DoubleWellDrift, Vector::Ones(1), {2000, 0.05, 0.7, 5, seed}), 0.05);
    EXPECT_NE(model->description().solver_summary->discretization, Discretization::kKalmanFilter);
  }
}

TEST(StateSpaceTest, AnIncrementalAppendKeepsTheLawAndFindsABreak) {
  const ModelPtr model =
      FitTrack(SimulateInertialTrack(ComputeDuffingForce, 30'000).leftCols(1), 0.1);
  const ModelPtr extended =
      AppendRows(*model, SimulateInertialTrack(ComputeDuffingForce, 2500, 2).leftCols(1), 0.1);
  ExpectTerms(*extended, 1, {{"x1", 1}, {"x1^3", -1}, {"x1_dot", -0.5}});
  EXPECT_LT(GetTerms(*extended, 1)["x1_dot"].standard_error,
            GetTerms(*model, 1)["x1_dot"].standard_error);
  EXPECT_THAT(GetVerdictKinds(*extended), IsEmpty());

  const auto other_force = [](double x, double v) { return -2 * x - v; };
  EXPECT_THAT(GetVerdictKinds(
                  *AppendRows(*model, SimulateInertialTrack(other_force, 1000).leftCols(1), 0.1)),
              Contains(kChangingDynamics));
}

TEST(StateSpaceTest, AnAppendKeepsFirstOrderAndSuggestsARefit) {
  const Rows positions = SimulateInertialTrack(ComputeDuffingForce, 4000).leftCols(1);
  const ModelPtr small = FitTrack(positions.topRows(25), 0.1);
  ASSERT_EQ(small->description().order, 1);
  const ModelPtr extended = AppendRows(*small, positions, 0.1);
  EXPECT_EQ(extended->description().order, 1);
  EXPECT_THAT(extended->description().verdicts, HasVerdictText("refit"));
}

TEST(StateSpaceTest, ColoredNoiseDoesNotReplaceTheDriftOfASmoothFlow) {
  // Two phase oscillators without noise: x' = 1.4 + sin(y) cos(x), y' = 1 + sin(y) cos(x).
  Rows phases(200, 2);
  double x = 2;
  double y = 1;
  for (Index row = 0; row < phases.rows(); ++row) {
    phases.row(row) << x, y;
    for (int k = 0; k < 1000; ++k) {
      const double coupling = std::sin(y) * std::cos(x);
      x += 5e-5 * (1.4 + coupling);
      y += 5e-5 * (1 + coupling);
    }
  }
  const ModelPtr model = FitTrack(phases, 0.05);
  for (const Equation& equation : model->description().equations)
    EXPECT_GT(equation.explained_share, 0.5);
}

TEST(StateSpaceTest, TreatsClippedValuesAsCensored) {
  const auto force = [](double x, double v) { return -x - 0.5 * v; };
  const Rows positions = AddMeasurementNoise(SimulateInertialTrack(force, 6000).leftCols(1), 0.02);
  const ModelPtr model = FitTrack(positions.cwiseMin(0.7), 0.1);
  ASSERT_EQ(model->description().order, 2);
  ExpectTerms(*model, 1, {{"x1", -1}, {"x1_dot", -0.5}});
  EXPECT_NEAR(model->description().equations[1].mean_diffusion, 0.18, 0.025);
  EXPECT_THAT(GetVerdictKinds(*model), UnorderedElementsAre(kMeasurementNoise, kWall));
}

TEST(StateSpaceTest, IncrementalAppendsKeepTheClippingLimit) {
  const auto force = [](double x, double v) { return -x - 0.5 * v; };
  const Rows positions = SimulateInertialTrack(force, 30'000).leftCols(1);
  const ModelPtr model = FitTrack(AddMeasurementNoise(positions, 0.02).cwiseMin(0.7), 0.1);
  ASSERT_EQ(model->description().order, 2);
  // These values never arrive at the limit, so they cannot show it. Their steps are all excluded.
  const ModelPtr extended = AppendRows(*model, Rows::Constant(3000, 1, 0.7), 0.1);
  EXPECT_NEAR(extended->description().equations[1].mean_diffusion,
              model->description().equations[1].mean_diffusion, 0.002);
  EXPECT_NEAR(GetTerms(*extended, 1)["x1"].coefficient, GetTerms(*model, 1)["x1"].coefficient,
              0.01);
}

TEST(StateSpaceTest, AFitThatPredictsWorseThanARegressionGetsAVerdict) {
  // The declared noise is far too large, so the filter lags behind the values.
  const ModelPtr model =
      FitWithOptions(SimulateDoubleWellTrack(3000), 0.05, {.measurement_sds = {{"x1", 1}}});
  EXPECT_THAT(GetVerdictKinds(*model), Contains(kPoorFit));
}

TEST(StateSpaceTest, FindsNoiseThatGrowsWithTheValueInShortRecords) {
  const auto drift = [](const Vector& x) { return Vector{{x[0] * (1 - std::pow(x[0] / 2, 1.5))}}; };
  const Rows states = SimulateTrack(drift, Vector::Constant(1, 0.1), {100, 0.1, 0});
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    std::mt19937_64 random(seed);
    const ModelPtr model =
        FitTrack(states.array() * (1 + 0.05 * SampleNormalMatrix(100, 1, random).array()), 0.1);
    EXPECT_THAT(GetVerdictKinds(*model), Contains(kMeasurementNoise)) << seed;
    EXPECT_LT(ComputeDriftError(*model, drift, states), 0.25) << seed;
  }
}

TEST(StateSpaceTest, AShortFlowWithMissingRowsGetsNoHiddenState) {
  const auto drift = [](const Vector& z) {
    return Vector{{z[1], -2 * std::sin(z[0]) - 0.1 * z[1] * std::abs(z[1])}};
  };
  const Rows states = SimulateTrack(drift, Vector{{3, 0}}, {240, 0.06, 0, 200});
  std::mt19937_64 random(3);
  std::vector<Index> rows;
  std::vector<double> times;
  for (Index row = 0; row < states.rows(); ++row) {
    if (random() % 2 == 0) continue;
    rows.push_back(row);
    times.push_back(0.06 * static_cast<double>(row));
  }
  Observations data(MakeSystem(2));
  data.AddTrack("", Rows(states(rows, Eigen::all)), times);
  const ModelPtr model = Fit(std::move(data));
  ASSERT_EQ(model->description().order, 1);
  EXPECT_EQ(model->description().equations[1].colored_noise_variance, 0);
  EXPECT_LT(ComputeDriftError(*model, drift, states), 0.02);
}

TEST(StateSpaceTest, InertiaBelowTheSelectionMarginGetsAVerdict) {
  const auto force = [](double x, double v) { return -x - 2 * v; };
  int checked_count = 0;
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    const Rows positions = SimulateInertialTrack(force, 360, seed)(Eigen::seqN(0, 120, 3), {0});
    const ModelPtr model = FitTrack(AddMeasurementNoise(positions, 0.02), 0.3);
    const Description& description = model->description();
    if (description.solver_summary->discretization == Discretization::kKalmanFilter) continue;
    ++checked_count;
    EXPECT_THAT(description.verdicts, HasVerdictText("may have a hidden state")) << seed;
    EXPECT_THAT(description.verdicts, HasVerdictText("under the selection margin")) << seed;
  }
  EXPECT_GT(checked_count, 0);
}

TEST(StateSpaceTest, SelectionStatesWhyAHypothesisWasExcluded) {
  // The columns are the positions of an oscillator on a nearly circular orbit.
  const auto drift = [](const Vector& z) { return Vector{{z[2], z[3], -z[0], -z[1]}}; };
  const auto force = [](double x, double v) { return -x - 0.05 * v; };
  Rows positions = SimulateTrack(drift, Vector{{1, 0, 0, 1}}, {200, 0.1, 0, 200}).leftCols(2);
  for (Index j = 0; j < 2; ++j)
    positions.col(j) += 0.05 * SimulateInertialTrack(force, 200, j + 1).col(0);

  const ModelPtr model =
      FitWithOptions(positions, 0.1, {.measurement_sds = {{"x1", 0}, {"x2", 0}}});
  ASSERT_EQ(model->description().order, 1);
  EXPECT_THAT(model->description().selection, HasSubstr("the record is short"));
  EXPECT_THAT(model->description().selection, testing::Not(HasSubstr("must gain")));
  EXPECT_THAT(model->description().verdicts, HasVerdictText("since the record is short"));

  const ModelPtr white = FitWithOptions(positions, 0.1, {.noise_model = NoiseModel::kWhite});
  EXPECT_THAT(white->description().selection, HasSubstr("Second order was not tried"));
  EXPECT_THAT(white->description().selection, testing::Not(HasSubstr("uncorrelated")));
}

TEST(StateSpaceTest, AConservedSumIsDetectedInRoundedValuesAndByTheFilter) {
  Rows states(2000, 3);
  states.leftCols(2) = 0.05 * SimulateTrack(OuDrift, Vector::Zero(2), {2000, 0.1, 1});
  states.col(2) = 1 - states.leftCols(2).rowwise().sum().array();
  for (const double scale : {1e5, 1e6, 1e7}) {
    EXPECT_THAT(FitTrack((scale * states).array().round() / scale, 0.1)->description().verdicts,
                HasVerdictText("increment of x3"))
        << scale;
  }
  const ModelPtr filtered =
      FitWithOptions(states.topRows(500), 0.1, {.order = 1, .measurement_sds = {{"x1", 0}}});
  EXPECT_THAT(filtered->description().verdicts, HasVerdictText("increment of x3"));
}

TEST(StateSpaceTest, CorrelatedCoordinatesHaveNoConservedSum) {
  Rows states = SimulateTrack(OuDrift, Vector::Zero(2), {2000, 0.1, 1});
  states.col(1) = states.col(0) + 0.001 * states.col(1);
  EXPECT_THAT(GetVerdictKinds(*FitTrack(states, 0.1)), testing::Not(Contains(kUnchecked)));
}

TEST(StateSpaceTest, AConservedSumIsFittedWithAVerdict) {
  const Rows x = SimulateDoubleWellTrack(5000);
  Rows states(x.rows(), 2);
  states << x, 5 - x.array();
  const ModelPtr model = FitTrack(states, 0.05);
  const auto drift = [](const Vector& z) {
    return Vector{{z[0] - std::pow(z[0], 3), std::pow(z[0], 3) - z[0]}};
  };
  EXPECT_LT(ComputeDriftError(*model, drift, states), 0.3);
  ASSERT_THAT(GetVerdictKinds(*model), ElementsAre(kUnchecked));
  EXPECT_THAT(model->description().verdicts[0].message, HasSubstr("increment of x2"));
}

TEST(StateSpaceTest, OptionsOverrideTheSelection) {
  const Rows positions = SimulateInertialTrack(ComputeDuffingForce, 3000).leftCols(1);
  const ModelPtr model =
      FitWithOptions(positions, 0.1, {.order = 1, .noise_model = NoiseModel::kWhite});
  EXPECT_EQ(model->dimension(), 1);
  EXPECT_THAT(GetVerdictKinds(*model), Contains(kMemory));
}

}  // namespace
}  // namespace driftfield
